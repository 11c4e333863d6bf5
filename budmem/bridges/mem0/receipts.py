"""Mem0's reply about an `add`. Even with status 200, Mem0 may have stored nothing."""

from typing import NamedTuple


class Receipt(NamedTuple):
    status: str  # PENDING, RUNNING, SUCCEEDED or FAILED; the library gives none
    event: str  # the id with which to poll a queued add
    added: frozenset[str]  # the ids of the items that the reply names as new

    @classmethod
    def of(cls, reply: object) -> "Receipt":
        whole = reply if isinstance(reply, dict) else {"results": reply}
        results = whole.get("results")
        rows = (
            [row for row in results if isinstance(row, dict)] if isinstance(results, list) else []
        )
        # Earlier versions of the service put the status of a queued add into its result.
        head = next((each for each in (whole, *rows) if each.get("status")), {})
        added = frozenset(
            str(row["id"]) for row in rows if row.get("id") and row.get("event", "ADD") == "ADD"
        )
        return cls(str(head.get("status", "")).upper(), str(head.get("event_id") or ""), added)

    @property
    def is_queued(self) -> bool:
        return self.status in ("PENDING", "RUNNING")

    @property
    def has_failed(self) -> bool:
        return self.status == "FAILED"

    @property
    def reason(self) -> str:
        """Why the item is not in Mem0, for an add whose item did not turn up."""
        if self.is_queued:
            return "Mem0 still has it in its queue."
        return (
            "Mem0 says that it failed."
            if self.has_failed
            else "Mem0 took it, and stored no new item."
        )
