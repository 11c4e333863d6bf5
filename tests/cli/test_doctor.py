"""What `doctor` reports of a store, and the command that it names for each fault."""


def statuses(project, status):
    return {
        check["name"]: (check["status"], check["fix"])
        for check in project.json("doctor", status=status)["checks"]
    }


def test_doctor_names_the_command_that_mends_each_part(project):
    found = statuses(project, 1)
    assert (found["store"], found["embedding"], found["fts5"]) == (
        ("failed", "budmem init"),
        ("ok", None),
        ("ok", None),
    )
    assert project.files() == {}
    project.write("MEMORY.md", "".join(f"- Queue {number} is durable\n" for number in range(60)))
    found = statuses(project, 1)
    assert (found["merge driver"], found["index"]) == (
        ("failed", "budmem init"),
        ("note", "budmem index"),
    )
    assert found["skill"] == found["hooks"] == ("note", "budmem install")
    for verb in ("init", "index", "install"):
        project.run(verb)
    assert {
        status for name, (status, _) in statuses(project, 0).items() if "extra" not in name
    } == {"ok"}


def test_doctor_goes_on_past_broken_settings_and_a_missing_model(project, no_model):
    project.write("budmem.toml", "secrets = [")
    shown = project.run("doctor", status=1).stdout
    assert (
        "budmem.toml cannot be read" in shown
        and "Run: budmem index" in shown
        and "ok      fts5" in shown
    )


def test_doctor_notes_hooks_that_are_switched_off(project, no_model):
    project.write("budmem.toml", "hooks = false\n")
    project.run("install")
    assert statuses(project, 1)["hooks"] == ("note", None)
