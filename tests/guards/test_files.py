"""`Forbid edit` and `Forbid text`, for the tools that write and for the shell."""

import json

import pytest

from tests.support import posix_only

PRINT = r"(?<![\w.])print\("


@pytest.mark.parametrize(
    "glob", ["src/gen/**", "src/gen", "src/gen/", "/src/gen/*.{ts,js}", "./**/gen", "src\\gen\\*"]
)
def test_no_tool_may_write_under_a_forbid_edit(agent, glob):
    agent.save(edit=glob)
    file = str(agent.project.root / "src/gen/api.ts")
    assert "`src/gen/api.ts` matches Forbid edit" in agent.writes("src/gen/api.ts")
    assert agent.edits("src/other/../gen/api.ts", "a", "b")
    assert agent.calls("MultiEdit", file_path=file, edits=[{"old_string": "a", "new_string": "b"}])
    assert agent.calls("NotebookEdit", notebook_path=file, new_source="x")
    assert agent.calls("Write", file_path="src/gen/api.ts", content="")
    assert not agent.calls("Read", file_path=file)
    assert not any(map(agent.writes, ["src/general.ts", "src/gen/../api.ts", "../src/gen/api.ts"]))


def test_a_glob_can_have_exceptions_and_a_name_with_brackets_is_itself(agent):
    agent.save(edit=["locales/*.json", "!locales/en.json", "app/[id]/page.tsx"])
    assert agent.writes("locales/de.json") and agent.writes("app/[id]/page.tsx")
    assert not agent.writes("locales/en.json")


@posix_only
def test_links_and_worktrees_lead_to_the_same_guard(agent, tmp_path):
    project = agent.save(edit="gen/**").project
    project.write("gen/a.ts", "")
    project.commit()
    (project.root / "alias").symlink_to("gen")
    (tmp_path / "outside").symlink_to(project.root)
    project.git("worktree", "add", "-q", "trees/one")
    assert all(map(agent.writes, ["alias/a.ts", "../outside/gen/a.ts", "trees/one/gen/a.ts"]))
    assert agent.runs("echo x > alias/a.ts")


@pytest.mark.parametrize(
    ("command", "denied"),
    [
        ("echo x > gen/a.ts", True),
        ("echo x >>'gen/a.ts'", True),
        ("make &> gen/a.ts", True),
        ("> gen/a.ts", True),
        ("cd gen && echo x > a.ts", True),
        ("{ echo a; echo b; } > gen/a.ts", True),
        ("cat <<EOF > gen/a.ts\nx\nEOF", True),
        ("sh -c 'echo x > gen/a.ts'", True),
        ("echo x | sudo tee -a gen/a.ts", True),
        ("sed -i 's/a/b/' gen/a.ts", True),
        ("cat gen/a.ts > copy.ts", False),
        ("wc -l < gen/a.ts 2>&1", False),
        ("sed -n 1p gen/a.ts", False),
        ("sed -i 's,gen/a.ts,b,' other.ts", False),
        ("echo '> gen/a.ts'", False),
        ("[[ b > gen/a.ts ]]", False),
        ("(cd gen && ls) > a.ts", False),
        ("cd $ELSEWHERE && echo x > gen/a.ts", False),
        ("echo x | tee $out/$gen/a.ts", False),
        ("rm -rf gen && protoc --ts_out=gen/ api.proto > build.log", False),
        ("make schema > gen/a.ts", False),
    ],
)
def test_the_shell_may_read_and_generate_but_not_redirect(agent, command, denied):
    agent.project.write("gen/a.ts", "")
    agent.save(text="Never edit gen/ by hand: run `make schema > gen/a.ts`.", edit="gen/**")
    assert bool(agent.runs(command)) == denied


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_forbid_text_fires_on_new_text_only(agent, end):
    old = "import os\nprint('old')\nprnt('typo')\n"
    agent.save(texts=PRINT).project.write("a.py", ("\ufeff" + old).replace("\n", end))
    assert not agent.writes("a.py", f"import sys\n{old}")
    assert not agent.edits("a.py", "os\nprint('old')", "os\nif os:\n    print('older')")
    assert not agent.edits("a.py", "import os", "pprint(1)")
    assert "`print(` in `a.py` matches Forbid text" in agent.writes("a.py", f"{old}print('new')\n")
    assert agent.edits("a.py", "print('old')", "print('old')\nprint('old')")
    assert agent.edits("a.py", "prn", "prin")
    assert agent.writes("b.py", "print(1)") and agent.edits("missing.py", "", "print(1)")


def test_an_edit_is_judged_with_the_text_around_it(agent):
    agent.save(texts=[PRINT, "^import mock$"]).project.write("a.py", "console.log(1)\nimport sys\n")
    assert not agent.edits("a.py", "log(1)", "print(1)")
    assert agent.edits("a.py", "sys", "mock")


def test_a_notebook_cell_keeps_what_it_had(agent):
    cells = [{"id": "one", "source": ['print("a")\n', "x = 1"]}, {"id": "two", "source": "y = 2"}]
    path = str(agent.save(texts=r'print\("').project.write("a.ipynb", json.dumps({"cells": cells})))
    denied = [
        agent.calls("NotebookEdit", notebook_path=path, cell_id=c["id"], new_source='print("a")')
        for c in cells
    ]
    assert list(map(bool, denied)) == [False, True]


def test_forbid_in_limits_text_to_files_and_rules_may_quote_it(agent):
    agent.save(texts=PRINT, within=["api/**/*.py", "!**/tests/**"])
    assert agent.writes("api/app.py", "print(1)")
    assert not any(
        agent.writes(path, "print(1)") for path in ("api/tests/a.py", "api/a.md", "web/a.py")
    )
    agent.save(texts=PRINT)
    quoting = [
        "MEMORY.md",
        "memory/2020-01-01.md",
        "CLAUDE.md",
        "web/AGENTS.md",
        ".cursor/rules/a.mdc",
        "../scratch.py",
    ]
    assert not any(agent.writes(path, "print(1)") for path in quoting)
    assert agent.writes("README.md", "print(1)") and agent.writes("src/memory/cache.py", "print(1)")


@pytest.mark.parametrize(
    ("command", "denied"),
    [
        ("cat > new.py <<'EOF'\nprint(1)\nEOF", True),
        ("echo 'print(2)' >> old.py", True),
        ("tee new.py <<< 'print(1)'", True),
        ("cat > old.py <<'EOF'\nimport os\nprint(1)\nEOF", False),
        ("echo 'print(2)' | sudo tee -a old.py", True),
        ("cat <<'EOF' | tee new.py\nprint(1)\nEOF", True),
        ("printf 'x = 1\\n%s\\n' 'print(2)' > new.py", True),
        ("echo -e 'x = 1\\nprint(2)' > new.py", True),
        ("echo 'import os' > old.py; echo 'print(1)' >> old.py", False),
        ("printf 'p%s\\n' 'print(2)' > new.py", False),
        ("echo 'print(2)' 2> new.py || tee new.py", False),
        ("python - <<'EOF' > out.py\nprint(1)\nEOF", False),
        ("grep -n 'print(' old.py > hits.py", False),
        ("echo 'print(1)' > notes.txt", False),
    ],
)
def test_text_that_the_shell_writes_counts_too(agent, command, denied):
    agent.save(texts=PRINT, within="*.py").project.write("old.py", "print(1)\n")
    assert bool(agent.runs(command)) == denied
