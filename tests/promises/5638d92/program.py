"""A user's program, for what release 5638d92 added to the API. Run it in a fresh clone of that release's store."""

from budmem import Memory

with Memory.find() as memory:
    (bug,) = memory.entries(kind="BUG")
    assert (bug.forbid_edits, bug.when) == (("**/*.lock",), ())
    assert [hit.entry for hit in memory.search("lock files", kind="BUG")] == [bug]
    assert memory.get("ivry3pun").confirmed == ("2026-12-28", "ky5oeo77")

    entry = memory.add(
        "Format with ruff",
        kind="IDEA",
        when=["tidying a file"],
        forbid_commands=["black"],
        forbid_edits=["api/generated.py"],
        forbid_texts=["fmt: off"],
        forbid_in=["api"],
    ).entry
    assert (entry.kind, entry.when, entry.forbid_commands) == ("IDEA", ("tidying a file",), ("black",))
    assert (entry.forbid_edits, entry.forbid_texts, entry.forbid_in) == (("api/generated.py",), ("fmt: off",), ("api",))

    edited = memory.edit(entry.id, when=[], forbid_edits=[])
    assert (edited.when, edited.forbid_edits, edited.forbid_commands) == ((), (), ("black",))

    # The API does not ask before it replaces an entry that has guards.
    successor = memory.add("Use poetry.", supersedes="r6fpavmw").entry
    assert successor.when == ("adding a package", "a build fails; the lock is old")

    results = memory.flush("Thumbnails expire hourly\nInvoices are rendered as PDF\n")
    assert [result.status for result in results] == ["added", "added"]
