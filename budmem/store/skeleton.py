"""The files that a new store starts with."""

from collections.abc import Sequence

from budmem.markdown import placement
from budmem.markdown.sections import SERVICES
from budmem.store import writer
from budmem.store.listing import README
from budmem.store.local import undo_log
from budmem.store.store import Store

_README = """\
# Memory

This folder and `../MEMORY.md` are the project's memory, for its team and their coding agents. \
They are plain markdown:
edit them by hand, review them and commit them like any other file. \
The `budmem` command adds to them and searches them.

- `YYYY-MM-DD.md` is one day's log. Other markdown files here are searched too, apart from this one.
- `../MEMORY.md` is the curated part, which agents see first. `budmem promote` puts an entry there.
- `archive/` holds the logs that `budmem clean` has moved. They are still searched.

After cloning, run `budmem init` once, so that git merges these files entry by entry.

An entry looks like this. Only the heading and the text are needed.

```markdown
## [14:32] Use structlog for logging

**Category**: convention
**Service**: api, worker
**Tags**: structlog, logging

> Always use structlog for logging in Python services.

---
```

The categories are `correction`, `pattern`, `preference`, `architecture` and `convention`.
"""


def create(store: Store, services: Sequence[str] = ()) -> list[str]:
    """Write the missing parts of a new store, and return the changed paths. `undo` skips this."""
    with store.locked(), undo_log.unrecorded():
        texts = {store.curated: placement.skeleton(services), README: _README}
        changed = [path for path, text in texts.items() if _create(store, path, text)]
        if writer.add_bullets(store, {(SERVICES, service): [] for service in services}):
            changed.append(store.curated)
        return changed


def _create(store: Store, path: str, text: str) -> bool:
    return not (store.root / path).exists() and store.rewrite(path, lambda old: old or text)
