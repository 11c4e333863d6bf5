"""Start a store, or set a clone up for one."""

from collections.abc import Sequence
from typing import NamedTuple

from budmem.operations.index import fetch_model
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, skeleton
from budmem.store.git import driver_setup, team_logs
from budmem.writing.drafts import accepted


class SetUp(NamedTuple):
    created: bool
    changed: list[str]  # the store's files
    model: bool
    advice: str | None


def init(store: Store, services: Sequence[str], *, team: bool) -> SetUp:
    created, advice = not store.exists, None
    changed = skeleton.create(
        store, accepted(store, SecretFilter(store), {"services": services})["services"]
    )
    changed += driver_setup.set_up(store)
    if team:
        changed += team_logs.enable(store)
    if team and store.repo is None:
        advice = (
            "Logs are named by author and branch only in a project's git repository, which this"
            " is not."
        )
    elif not team and team_logs.is_advisable(store):
        advice = (
            "This repository has a remote. `budmem init --team` keeps logs from colliding in"
            " hosted merges."
        )
    return SetUp(created, changed, fetch_model(store.config.model), advice)
