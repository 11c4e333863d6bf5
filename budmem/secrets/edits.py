"""Keep an entry's secrets through an edit, although the editor saw them only as hidden."""

import re
from collections import defaultdict
from collections.abc import Sequence

from budmem.errors import InvalidInputError
from budmem.secrets.filter import SecretFilter
from budmem.secrets.leak import without_redactions

_CANNOT = (
    "This has a hidden secret, and it is not clear where that belongs in the new words."
    " Edit the file by hand, or leave the hidden part out."
)
_WORDS_BEFORE = 2  # tell apart two secrets that are hidden by the same mark


def with_secrets(
    secrets: SecretFilter, typed: str, shown: str, edited: str, *, lead: str = ""
) -> str:
    """Return `edited` with each secret of `typed` in the place of the mark that hid it in `shown`.

    `lead` is what stands before the text, such as a title, if that is what makes it a secret.
    """
    values_by_mark = defaultdict(list)
    for leak in secrets.find(lead + typed):
        if leak.start >= len(lead):
            value = (lead + typed)[leak.start : leak.end]
            values_by_mark[secrets.stand_in(value, leak.type)].append(value)
    marks_back, result = shown, edited
    for mark, values in values_by_mark.items():
        marks_back = _put_back(mark, values, shown, marks_back)
        result = _put_back(mark, values, shown, result)
    if marks_back != typed and without_redactions(result) != result:
        raise InvalidInputError(_CANNOT)
    if result != edited:
        refuse_to_reveal(secrets, lead + typed, lead + result)
    return result


def refuse_to_reveal(secrets: SecretFilter, old: str, new: str) -> None:
    """Refuse an edit, such as a new title, after which the filter would miss a hidden secret."""
    shown_before, shown_next = secrets.hide(old), secrets.hide(new)
    for leak in secrets.find(old):
        value = old[leak.start : leak.end]
        if shown_next.count(value) > shown_before.count(value):
            raise InvalidInputError(
                "This would show a hidden secret. Edit the file by hand, or take the secret out."
            )


def _put_back(mark: str, values: Sequence[str], shown: str, edited: str) -> str:
    """Replace each `mark` in `edited` by the value that it stood for in `shown`."""
    *before_marks, rest = edited.split(mark)
    contexts = [_context(piece) for piece in shown.split(mark)[:-1]]
    if before_marks and len(contexts) != len(values):
        raise InvalidInputError(_CANNOT)
    pieces = []
    for number, before in enumerate(before_marks):
        if contexts.count(_context(before)) == 1:
            pieces += [before, values[contexts.index(_context(before))]]
        elif len(before_marks) == len(values):
            pieces += [before, values[number]]
        else:
            raise InvalidInputError(_CANNOT)
    return "".join(pieces) + rest


def _context(before: str) -> list[str]:
    return re.findall(r"\w+", before)[-_WORDS_BEFORE:]
