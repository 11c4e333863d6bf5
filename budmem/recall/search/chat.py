"""Telling the subject of a prompt from the talk around it."""

from budmem.recall.search.query import content_words
from budmem.text.sentences import typed_sentences
from budmem.text.terms import stems

_END = 1000  # characters; what lies between the ends of a long prompt is mostly pasted, and the user is waiting

# Words that steer a conversation, or a coding agent, whatever the work is about.
_TALK = frozenset(
    stems(
        """
        actually ahead alright anyway awesome bad bye cheers cool fine good got great hello hey hi hmm lgtm nah nice
        nope oh ok okay oops perfect please right sorry sounds sure thank thanks thx well wow wrong yeah yep yes
        another anything bit else everything first last later like next now one really rest something step still stuff
        thing time today way yet
        bug code diff file function issue problem
        carry change check continue done explain finish fix get give go help keep know let look make mean need proceed
        read retry revert say see show start stop summarise summarize tell think try understand undo wait want work
        """
    )
)


def subject(prompt: str) -> str:
    """The sentences of a prompt that are about something. Of a very long prompt, only the two ends are read."""
    if len(prompt) > 2 * _END:
        prompt = f"{prompt[:_END]}\n{prompt[-_END:]}"
    pieces = typed_sentences(prompt)
    return "\n".join(piece for piece in pieces if not _TALK.issuperset(stems(" ".join(content_words(piece)))))
