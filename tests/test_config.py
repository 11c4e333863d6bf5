import platformdirs
import pytest

from budmem import BudmemError, config


def write_users(text):
    config.user_file().parent.mkdir(parents=True)
    config.user_file().write_text(text)


def test_the_environment_overrides_the_store_which_overrides_the_user(project, monkeypatch):
    write_users("archive_days = 1\ncontext_budget = 100\nteam_logs = true\n")
    project.write(
        "budmem.toml",
        '\ufeffarchive_days = 2\r\ncontext_budget = 200\r\n[services]\r\napi = "./src/api"\r\n',
    )
    monkeypatch.setenv("BUDMEM_CONTEXT_BUDGET", "300")
    loaded = config.load(project.root)
    assert (loaded.team_logs, loaded.archive_days, loaded.context_budget) == (True, 2, 300)
    assert loaded.services == {"api": ("src/api",)}


@pytest.mark.parametrize(
    "line",
    [
        'model = "a/b"',
        'secrets = "off"',
        'secrets = "mask"',
        "detect_entropy = false",
        "notes_push = true",
        "colour = 1",
    ],
)
def test_a_clone_cannot_set_what_is_the_users_and_an_unknown_key_is_only_a_warning(
    project, caplog, line
):
    project.write("budmem.toml", line)
    assert config.load(project.root) == config.Config()
    assert line.split()[0] in caplog.text


def test_a_clone_cannot_undo_the_users_stricter_choices(project):
    write_users('secrets = "block"\nhooks = false\n')
    project.write("budmem.toml", 'secrets = "redact"\nhooks = true\n')
    loaded = config.load(project.root)
    assert (loaded.secrets, loaded.hooks) == ("block", False)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("team_logs = ", "TOML"),
        ('archive_days = "many"', "whole number"),
        ("archive_days = true", "whole number"),
        ("[services]\napi = 3", "list of paths"),
        ("hooks = true".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(project, content, cause):
    project.write("budmem.toml", content)
    with pytest.raises(BudmemError, match=cause):
        config.load(project.root)


@pytest.mark.parametrize("value", ["", "relative", "/absolute"])
def test_the_users_folders_are_those_of_platformdirs(monkeypatch, value):
    monkeypatch.setenv("XDG_CONFIG_HOME", value)
    monkeypatch.setenv("XDG_DATA_HOME", value)
    assert config.data_dir() == platformdirs.user_data_path("budmem", appauthor=False)
    assert config.user_file().parent == platformdirs.user_config_path("budmem", appauthor=False)
