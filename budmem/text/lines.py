"""Lines, their ends, and the byte order mark that some editors put before the first."""

import io
import unicodedata
from collections.abc import Sequence

BOM = "\ufeff"


def joined(*texts: str) -> str:
    """Put the texts that are not empty on lines of their own."""
    return "\n".join(filter(None, texts))


def split_bom(text: str) -> tuple[str, str]:
    """Return a text's byte order mark or "", and the rest, for a text that is written back."""
    rest = without_bom(text)
    return text[: len(text) - len(rest)], rest


def without_bom(text: str) -> str:
    return text.removeprefix(BOM)


def with_lf(text: str) -> str:
    """Return a text as it reads, however it was saved: no byte order mark, and LF line ends."""
    return without_bom(text).replace("\r\n", "\n").replace("\r", "\n")


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Only CR, LF and CRLF end a line."""
    return io.StringIO(text, newline="").readlines()


def line_end(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def lf_or_crlf(text: str) -> str:
    """The line end for a file that is not markdown, where a lone CR ends no line."""
    return "\r\n" if "\r\n" in text else "\n"


def with_lines(text: str, lines: Sequence[str], newline: str) -> str:
    """The text with more lines at its end, which may have lacked a line end."""
    if lines and text and not text.endswith("\n"):
        text += newline
    return text + "".join(line + newline for line in lines)


def tidy(line: str) -> str:
    """Drop NULs and trailing space, compose accents, and make no-break spaces plain."""
    return unicodedata.normalize("NFC", line.replace("\0", "").rstrip()).replace("\xa0", " ")


def well_formed(text: str) -> str:
    """Replace lone surrogates, which JSON and arguments can carry and UTF-8 cannot.

    Call this where such text enters. The code behind relies on it.
    """
    return text.encode(errors="replace").decode()


def with_block(text: str, block: str) -> str:
    """Append a block after a blank line. Removing it and two line ends gives the text back."""
    end = lf_or_crlf(text)
    block = block.replace("\n", end)
    if not text:
        return block + end
    return text + end + block + end if text.endswith("\n") else text + 2 * end + block
