"""A damaged file is named to the user and the agent, with the cause and the place."""

import json
import subprocess

import pytest

from tests.agents.events import Session
from tests.support import BUDMEM, log_entry, posix_only, unprivileged

pytestmark = pytest.mark.usefixtures("no_model")

RULE = log_entry("Never use pip", id="neverpip", **{"forbid command": "`pip`"})


@pytest.mark.parametrize(
    ("damage", "line"),
    [
        (lambda data: data + b"\0", 12),
        (lambda data: data + b"\0" * 4096, 12),
        (lambda data: b"\0" * 512 + data, 1),
        (lambda data: data[:-1] + b"\0" * 64 + b"\n" + b"\0" * 64, 11),
        (lambda data: data.replace(b"> Never", b"> Ne\0ver"), 9),
    ],
)
def test_a_nul_hides_nothing_and_is_mended_without_loss(project, damage, line):
    path = project.write_log(RULE)
    clean = project.files()[path]
    project.write(path, damage(clean))
    place = f"{path}:{line}"
    listed = project.run("show", "neverpip")
    assert (
        "Never use pip" in listed.stdout and f"{place}: This line has a NUL byte" in listed.stderr
    )
    assert Session(project).denial("pip list")
    assert "check --fix" in project.run("add", "Lint with ruff", status=1).stderr
    (finding,) = project.json("check", status=1)["findings"]
    assert (finding["kind"], finding["path"], finding["line"]) == ("unreadable", path, line)
    assert place in project.run("check", "--fix").stdout and project.files()[path] == clean
    assert project.run("add", "Lint with ruff").stderr.count("NUL") == 0


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "cp1251"])
def test_another_encoding_is_never_taken_for_a_crash(project, encoding):
    data = b"# Notes\n\n" + "- Пиши тесты first\n".encode(encoding)
    project.write("MEMORY.md", data)
    assert "MEMORY.md is not UTF-8 text at line" in project.run("check", "--fix", status=1).stdout
    assert project.files()["MEMORY.md"] == data


def test_a_nul_in_a_list_of_ids_loses_no_id(project):
    project.write_log(log_entry("Lint with ruff", supersedes="oldlintr"))
    project.write("memory/.forgotten", b"oldlintr\0\0")
    project.run("check")


def _as_folder(file):
    file.unlink()
    file.mkdir()


def _as_link_out(file):
    file.unlink()
    file.symlink_to(file.parent.parent / "elsewhere.md")


DAMAGE = {
    "encoding": lambda file: file.write_bytes("- Café first\n".encode("cp1252")),
    "mode": lambda file: file.chmod(0),
    "size": lambda file: file.write_bytes(b"\n" * 500_001),
    "folder": _as_folder,
    "link": _as_link_out,
}


@posix_only
@pytest.mark.parametrize("kind", DAMAGE)
def test_the_start_hook_tells_both_of_a_curated_file_that_it_cannot_read(project, kind):
    project.write_log(RULE)
    DAMAGE[kind](project.write("MEMORY.md", "- Lint with ruff\n"))
    payload = Session(project).payload("SessionStart", source="startup").encode()
    done = subprocess.run(
        [*unprivileged(), *BUDMEM, "hook"], input=payload, capture_output=True, check=True
    )
    answer = json.loads(done.stdout)
    notes, _, status = answer["hookSpecificOutput"]["additionalContext"].partition(
        "<budmem-status>"
    )
    assert (
        "Never use pip" in notes
        and "MEMORY.md" in status
        and "MEMORY.md" in answer["systemMessage"]
    )


def test_damage_in_the_middle_of_a_conversation_is_told_once(project):
    file, session = project.write("MEMORY.md", "- Lint with ruff\n"), Session(project)
    session.start()
    DAMAGE["encoding"](file)
    assert (
        "MEMORY.md is not UTF-8" in session.prompt("Add a linter to the build")
        and "MEMORY.md" in session.said
    )
    assert not session.prompt("Now add a formatter to the build") and not session.said
