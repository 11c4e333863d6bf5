"""Read what a rule file imports or links to, and which paths it is for."""

import posixpath
import re
from typing import NamedTuple
from urllib.parse import unquote

from budmem.entry import MAX_CUE, shorten
from budmem.markdown.blocks import read_front_matter
from budmem.text.globs import BRACES
from budmem.text.lines import split_lines, tidy, without_bom

PROSE = (".md", ".mdc", ".markdown", ".txt")

# These are compiled on first use, since a hook imports this module and needs few of them.
_CODE_OR_COMMENT = (
    r"(?ms)^[ \t>]*+(?:(?:[-+*]|\d{1,9}[.)]) ++)?(`{3,}+(?![^`\n]*+`)|~{3,}+)"
    r".*?(?:^[ \t>]*+\1[`~]*+$|\Z)"
    r"|<!--.*?(?:-->|\Z)|(?<!`)(`++)(?:[^`\n]{1,2000}+|(?!\2(?!`))`++){1,20}+\2(?!`)"
)
_IMPORT = r"(?:(?<![^\s*\[])|(?<=\s_))@((?:\\ |[^\s\\*\]#])++)"
_MARKDOWN_PATH = r"(?<![\w./:%@-])[\w./:%-]{1,300}\.(?i:mdc?|markdown)\b"
_GLOB = rf"(?:{BRACES}|[^,])+"
_IN_BRACKETS = r"\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]"  # as a list is, and `[id]/*.[ch]` is not
_EVERYTHING = ("*", "**", "**/*", "**/**", "*.*", "**/*.*", ".", "")


class Scope(NamedTuple):
    """What a file's place says of the paths that it is for, from the git root."""

    folder: str = ""  # where the file's own globs start
    links: tuple[str, ...] = ()  # the paths of a file without globs; none means everywhere


def imports(text: str) -> list[str]:
    """Return the paths after `@`, as Claude Code finds them: outside code and comments."""
    found = re.findall(_IMPORT, prose_of(text)) if "@" in text else []
    return list(dict.fromkeys(path.replace("\\ ", " ").rstrip(".,;:!?_") for path in found))


def linked_files(text: str) -> list[str]:
    """Return the local markdown files that a rule file points to, in a link or by a path."""
    paths = (unquote(path) for path in re.findall(_MARKDOWN_PATH, text))
    return list(dict.fromkeys(path for path in paths if ":" not in path))


def prose_of(text: str) -> str:
    """Replace code and comments with a backtick on each of their lines."""
    plain = "\n".join(map(tidy, split_lines(without_bom(text))))
    return re.sub(_CODE_OR_COMMENT, lambda found: "`" + "\n`" * found[0].count("\n"), plain)


def has_scope(text: str) -> bool:
    """Whether a file's front matter says which paths it is for, as only a rule file's does."""
    return bool(_matter(text).keys() & {"paths", "globs", "applyto", "alwaysapply"})


def _matter(text: str) -> dict[str, str]:
    text = without_bom(text).lstrip()
    if not text.startswith("---"):
        return {}
    return read_front_matter([tidy(line) for line in split_lines(text)])[0]


def links_of(text: str, scope: Scope) -> tuple[str, ...]:
    """Return the paths that a rule file is for: its own globs, or else those of its place."""
    links = [
        _link(scope.folder, glob) for glob in _globs(_matter(text)) if not glob.startswith("!")
    ]
    return scope.links if not links or "" in links else tuple(dict.fromkeys(links))


def cues_of(text: str) -> tuple[str, ...]:
    """Return as a cue the description by which Cursor chooses a rule that has no globs."""
    matter = _matter(text)
    if not matter.keys() >= {"alwaysapply", "description"} or _is_always(matter) or _globs(matter):
        return ()
    return (shorten(matter["description"], MAX_CUE),)


def is_on_request(text: str) -> bool:
    """Whether Cursor gives a rule only on request: the rule is not always on, and has no globs."""
    matter = _matter(text)
    return bool(matter) and not (_is_always(matter) or _globs(matter))


def exceptions(text: str) -> list[str]:
    """Return the globs that take paths out of a rule file's scope, which a link cannot do."""
    return [glob for glob in _globs(_matter(text)) if glob.startswith("!")]


def _globs(matter: dict[str, str]) -> list[str]:
    if _is_always(matter):
        return []
    listed = matter.get("paths") or matter.get("globs") or matter.get("applyto", "")
    listed = listed[1:-1] if re.fullmatch(_IN_BRACKETS, listed) else listed
    globs = (glob.strip().strip("\"'").strip() for glob in re.findall(_GLOB, listed))
    return [glob for glob in globs if glob not in ("", "null", "~")]


def _is_always(matter: dict[str, str]) -> bool:
    return matter.get("alwaysapply", "").lower() == "true"


def _link(folder: str, glob: str) -> str:
    """Turn a glob into a link, or into "" if the glob matches everything.

    As in .gitignore, a glob of one part matches at any depth.
    """
    path = glob.replace("\\", "/").removeprefix("./").lstrip("/")
    if path in _EVERYTHING:
        return ""
    if path == glob and "/" not in path.rstrip("/") and (folder or "*" not in path):
        path = f"**/{path}"
    return posixpath.join(folder, path)
