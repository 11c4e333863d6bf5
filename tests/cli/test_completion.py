"""What the shell's Tab key offers."""

import shutil
import subprocess

import pytest

from tests.support import log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")


def offered(project, line):
    """What completes the last word of `line`. Nothing may reach standard error meanwhile."""
    asked = {
        "_BUDMEM_COMPLETE": "bash_complete",
        "COMP_WORDS": f"budmem {line}",
        "COMP_CWORD": str(len(line.split(" "))),
    }
    done = project.run(env=asked)
    assert not done.stderr
    return [each.removeprefix("plain,") for each in done.stdout.split()]


@pytest.mark.parametrize("verb", ["add", "list"])
def test_categories_are_completed(project, verb):
    assert offered(project, f"{verb} --category co") == ["correction", "convention"]


@pytest.mark.parametrize("line", ["show aa", "forget bbbb3333 AA", "review --supersede aa"])
def test_the_ids_of_entries_are_completed(project, line):
    project.write_log(
        log_entry("The password is hunter2hunter2", id="aaaa2222"), log_entry("Two", id="bbbb3333")
    )
    assert offered(project, line) == ["aaaa2222"]


def test_the_ids_of_the_inbox_are_completed(project):
    project.write_log(log_entry("One", id="aaaa2222"))
    held = project.json("flush", "--hold", stdin="Amounts are integer cents.\n")["held"]
    assert offered(project, "flush --accept ") == held


def test_without_a_store_nothing_is_offered_or_created(project):
    assert offered(project, "add --merge ") == []
    assert project.files() == {}


@posix_only
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_the_line_that_is_advised_sets_bash_up(project):
    project.write_log(log_entry("One", id="aaaa2222"))
    advised = project.run("completion").stdout.splitlines()
    (line,) = [each for each in advised if "completion bash" in each]
    tab = "COMP_WORDS=(budmem show a); COMP_CWORD=2; _budmem_completion budmem; echo $COMPREPLY"
    done = subprocess.run(
        ["bash", "-c", f"{line}; {tab}"], cwd=project.root, capture_output=True, text=True
    )
    if "older than 4.4" in done.stderr:
        pytest.skip("needs bash 4.4")
    assert done.stdout == "aaaa2222\n"


def test_the_rules_of_rule_files_are_offered_only_once_an_id_is_begun(project):
    project.write_log(log_entry("One", id="aaaa2222"))
    project.write("CLAUDE.md", "- Prices are whole cents.\n")
    rule = project.json("search", "--mode", "keyword", "cents")["hits"][0]["id"]
    assert offered(project, "show ") == ["aaaa2222"]
    assert offered(project, f"show {rule[:5]}") == [rule]
