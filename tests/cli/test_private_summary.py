"""The summary of a branch goes to a pull request, so it quotes nothing that git ignores."""

from tests.support import log_entry


def quoted(summary):
    """Its items, less the one that only counts the undated entries."""
    return [
        line
        for line in summary.splitlines()
        if line.lstrip().startswith("- ") and "with no date" not in line
    ]


def test_a_branchs_summary_is_that_of_a_clone_without_the_ignored_files(project, no_model):
    project.write(".gitignore", "mine.md\nCLAUDE.md\n")
    project.write("MEMORY.md", "- Keep generated code as it is. <!-- id:keepaaaa -->\n")
    project.write("api/MEMORY.md", "# API\n")
    project.commit()
    project.git("switch", "-qc", "change")
    project.write(
        "api/memory/team.md",
        log_entry("Always use tabs for indentation.", **{"forbid edit": "`api/*.py`"}),
    )
    project.write("api/app.py", "x = 1\n")
    project.commit()
    commands = [{"cwd": folder, "status": None} for folder in (".", "api")]
    clean = [project.run("check", "--base", "main", **each).stdout for each in commands]
    assert all("tabs" in each and "Broken guards" in each for each in clean)

    guard = {"forbid edit": "`api/**`"}
    private = [
        log_entry("Never use tabs for indentation.", **guard),
        log_entry("Why.", id="keepaaaa", **guard),
    ]
    project.write("memory/mine.md", "".join(private))
    project.write("CLAUDE.md", "- Never use tabs for indentation here.\n")
    done = [project.run("check", "--base", "main", **each) for each in commands]
    assert [quoted(each.stdout) for each in done] == list(map(quoted, clean))
    assert all("git ignores" in each.stderr for each in done)
