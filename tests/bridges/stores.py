"""A store with one of every kind of entry, and ways to look at what became of it."""

import json

from budmem.bridges import export_format, import_sources, importing

# Put together here, so that no scanner takes this file for a leak.
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"

_CURATED = """\
# Long-term Memory

Read this before you touch the scheduler.

## Architecture Decisions

- Jobs are leased, and a lease lasts ninety seconds. _(2025-03-04)_ <!-- id:leaseaaa -->
- **Redis**: Redis holds nothing that we cannot rebuild.
- ~~Workers poll every second.~~

## Service-Specific

### billing

- Invoices round half to even. <!-- id:roundaaa; Tags: money; Importance: 5; \
Applies when: a fee%3B a sum -->

## Team rituals

### Fridays

**Freeze**: nothing ships after lunch.
"""
_LOG = """\
# 2025-03-04 Learnings

## [09:15] Leases [PROMOTED]

**Category**: architecture
**Service**: scheduler, worker
**Tags**: leases
**Id**: leaseaaa

> A worker leases a job for a minute.

---

## [10:00] Linter [SUPERSEDED]

**Category**: convention
**Id**: oldlintr

> Lint with flake8.

---

## [11:30] Linter

**Category**: convention
**Importance**: 4
**Confidence**: 0.8
**Links**: pyproject.toml:12, https://example.com/linting
**Source**: retro
**Kind**: decision
**Scope**: branch=main, feature=tooling
**Supersedes**: oldlintr
**Stale**: 2025-09-01
**Id**: newlintr

> Lint with ruff.

---

## [12:00] It's a note about notes: "quoted"

**Category**: pattern
**Id**: trickyaa

<!-- prettier-ignore -->
> Front matter looks like this, señor 🙂
> ---
> type: learnings
> summary: not a block
> ---
>
>
> and  so on.

---
"""
_TOPIC = """\
# Deploying

## Staging

- The staging cluster sleeps overnight.
- Wake it from the dashboard. _(2025-01-20)_

## 2025-02-01 Rollback drill

Rolling back took eleven minutes.
"""
SIZE = 13


def fill(project):
    project.write("MEMORY.md", _CURATED)
    project.write("memory/2025-03-04.md", _LOG)
    project.write("memory/deploying.md", _TOPIC)
    project.write(
        "memory/archive/2024-06-01.md", "# 2024-06-01\n\n- Certificates renew themselves in June.\n"
    )


def contents(corpus):
    """Every field of every entry by id, except the heading above an entry with its own heading."""
    found = {record["id"]: record for record in export_format.export(corpus)}
    return {
        key: record
        | ({} if record["promoted"] or record["title"] == record["section"] else {"section": None})
        for key, record in found.items()
    }


def texts(corpus):
    return sorted(record["text"] for record in export_format.export(corpus))


def answering(answer):
    return lambda waiting: [answer] * len(waiting)


ASK_NOBODY = answering(None)


def take(corpus, *rows, answer=None, dry_run=False):
    data = "".join(json.dumps(row) + "\n" for row in rows).encode()
    return importing.take_in(
        corpus, import_sources.read_export(data, "rows"), answering(answer), dry_run=dry_run
    )


def take_path(corpus, path):
    return importing.take_in(corpus, import_sources.read_path(corpus.store, path), ASK_NOBODY)


def statuses(outcomes):
    return [outcome.status for outcome in outcomes]
