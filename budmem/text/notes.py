"""Keep stored text plain text inside what an agent is told."""

import re

from budmem.entry import printable

# These frame the text that continues a turn, which some agents record as the user's message.
CHECK_OPENING, CHECK_CLOSING = "<budmem-check>", "</budmem-check>"

# Tags that could close budmem's own frame, or a frame that the agent puts around it.
_FRAME_TAG = re.compile(
    r"(?i)<(?=[\s/]{0,20}(?:budmem|system|user-prompt|user_query|hook_context|function_|antml))"
)


def inert(text: str) -> str:
    """Stored text, unable to close the frame or to pass for another note or a heading."""
    return _FRAME_TAG.sub("&lt;", printable(text)).replace("\n", "\n  ")
