"""Escape stored text, so that it cannot pose as markup in a message to an agent."""

import re

from budmem.entry import printable

# When an agent tries to end its turn, budmem may send it a message that makes it continue. Some
# agents record that message as if the user had typed it. These tags enclose the message, so that it
# can be recognised as budmem's.
CHECK_OPENING, CHECK_CLOSING = "<budmem-check>", "</budmem-check>"

# Matches the `<` of any tag that could open or close budmem's own wrapper around a message, or a
# wrapper that the agent adds, such as `<system-reminder>`.
_FRAME_TAG = re.compile(
    r"(?i)<(?=[\s/]{0,20}(?:budmem|system|user-prompt|user_query|hook_context|function_|antml))"
)


def inert(text: str) -> str:
    """Escape stored text for use in a message to an agent.

    Control characters and tags that could close the message's wrapper are escaped. Lines after the
    first are indented, so that they cannot pass for a separate list item or a heading.
    """
    return _FRAME_TAG.sub("&lt;", printable(text)).replace("\n", "\n  ")
