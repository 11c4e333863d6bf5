"""Lines, their ends, and the byte order mark that some editors put before the first."""

import io
import unicodedata
from collections.abc import Sequence

BOM = "\ufeff"


def joined(*texts: str) -> str:
    """Join the non-empty texts with newlines."""
    return "\n".join(filter(None, texts))


def split_bom(text: str) -> tuple[str, str]:
    """Return a text's byte order mark (or "") and the rest, so that the mark can be put back."""
    rest = without_bom(text)
    return text[: len(text) - len(rest)], rest


def without_bom(text: str) -> str:
    return text.removeprefix(BOM)


def with_lf(text: str) -> str:
    """Remove a text's byte order mark, and convert its CRLF and CR line endings to LF."""
    return without_bom(text).replace("\r\n", "\n").replace("\r", "\n")


def split_lines(text: str) -> list[str]:
    """Split a text into lines that keep their endings. Only CR, LF and CRLF end a line."""
    return io.StringIO(text, newline="").readlines()


def line_end(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def lf_or_crlf(text: str) -> str:
    """Return CRLF if the text has any, and otherwise LF.

    This is for files other than markdown, in which a lone CR is not a line ending.
    """
    return "\r\n" if "\r\n" in text else "\n"


def with_lines(text: str, lines: Sequence[str], newline: str) -> str:
    """Append lines to a text, first ending its last line if that has no newline."""
    if lines and text and not text.endswith("\n"):
        text += newline
    return text + "".join(line + newline for line in lines)


def tidy(line: str) -> str:
    """Remove NULs and trailing whitespace, normalise to NFC, and make no-break spaces plain."""
    return unicodedata.normalize("NFC", line.replace("\0", "").rstrip()).replace("\xa0", " ")


def well_formed(text: str) -> str:
    """Replace lone surrogates with `?`, since they cannot be encoded as UTF-8.

    JSON and command-line arguments can contain them. Call this where such input enters the program,
    because later code assumes that all text can be encoded.
    """
    return text.encode(errors="replace").decode()


def with_block(text: str, block: str) -> str:
    """Append a block to a text, after a blank line.

    Exactly two line endings are added to a non-empty text, so removing them and the block restores
    the original, whether or not it ended with a newline.
    """
    end = lf_or_crlf(text)
    block = block.replace("\n", end)
    if not text:
        return block + end
    return text + end + block + end if text.endswith("\n") else text + 2 * end + block
