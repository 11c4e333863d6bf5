"""What makes the page safe to leave running."""

import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest

from budmem.web import server as routes
from tests.support import log_entry, posix_only
from tests.web.served import words

pytestmark = pytest.mark.usefixtures("no_model")


def test_every_address_needs_the_token(project, serve):
    project.write_log(log_entry("Use uv", id="uv1"))
    server, before = serve(), project.files()
    addresses = [*routes._PAGES, "GET /static/nothing", "GET /nowhere"]
    for method, path in (each.format(id="uv1", queue="review").split() for each in addresses):
        for shown in (
            {},
            {"params": {"token": server.token[:-1] + "é"}},
            {"headers": {"Cookie": f"budmem-{server.port}={server.token}"}},
        ):
            with server.stranger() as client:
                response = client.request(method, path, data={"text": "Sneak in"}, **shown)
            assert (
                response.status_code == 403
                and "uv" not in response.text
                and server.token not in response.text
            )
    assert project.files() == before
    assert "Use uv" in server.get("/entries/uv1")


def test_it_listens_on_loopback_and_refuses_other_hosts_and_origins(project, serve):
    server = serve()
    assert server.address.startswith("http://127.0.0.1:") and len(server.token) > 40
    if shutil.which("ss"):
        listening = subprocess.check_output(["ss", "-ltnH", f"sport = :{server.port}"], text=True)
        assert [line.split()[3] for line in listening.splitlines()] == [f"127.0.0.1:{server.port}"]
    for host in (
        "example.com",
        f"example.com:{server.port}",
        f"127.0.0.1.example.com:{server.port}",
        "127.0.0.1:1",
    ):
        assert server.http.get("/", headers={"Host": host}).status_code == 403
    assert server.http.get("/", headers={"Host": f"localhost:{server.port}"}).status_code == 200
    before = project.files()
    for headers in (
        {"Origin": "https://example.com"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert (
            server.http.post("/add", data={"text": "Sneak in"}, headers=headers).status_code == 403
        )
    server.get("/add", text="Sneak in")
    assert project.files() == before


def test_it_serves_no_file_but_its_own_and_always_sets_its_policy(project, serve):
    server = serve()
    for path in (
        "/MEMORY.md",
        "/static/",
        "/static/%2e%2e/access_check.py",
        "/static/..%2f..%2fentry.py",
        "/entries/..%2fMEMORY.md",
        "/tend/x",
    ):
        response = server.http.get(path)
        assert (
            response.status_code == 404
            and "Long-term" not in response.text
            and "import" not in response.text
        )
        policy = response.headers["content-security-policy"]
        assert (
            policy.startswith("default-src 'none'")
            and "unsafe" not in policy
            and "frame-ancestors 'none'" in policy
        )
    with server.stranger() as client:
        for _ in range(2):
            script = client.get("/static/page.js")
            assert (script.status_code, script.headers.get_list("x-content-type-options")) == (
                200,
                ["nosniff"],
            )


def test_a_taken_port_is_named(project, serve):
    project.run("init")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = project.run("ui", "--no-open", "--port", port := taken.getsockname()[1], status=1)
    assert done.stdout == "" and f"Port {port} is taken" in done.stderr
    assert serve("--no-open").port != serve("--no-open").port


def test_a_form_that_is_too_large_or_damaged_changes_nothing(project, serve):
    server = serve()
    before = project.files()
    assert "limit of 1 MB" in server.post("/add", text="x" * 3_000_000, status=413)
    assert (
        server.http.post("/add", content=iter([b"text="] + [b"x" * 65536] * 20)).status_code == 413
    )
    assert "limit of 100 KB" in server.post("/add", text="x" * 200_000, status=422)
    assert server.http.post("/add", content=b"text=%ff").status_code == 400
    assert project.files() == before


def test_a_store_that_has_gone_is_named_and_not_made_again(project, serve):
    project.write_log(log_entry("Use uv", id="uv1"))
    server = serve()
    server.get()
    for name in ("memory", "MEMORY.md", ".budmem"):
        (project.root / name).rename(project.root.parent / name)
    for path in (
        "/",
        "/entries/uv1",
        "/overview",
        "/tend/inbox",
        "/tend/review",
        "/try",
        "/attention",
    ):
        assert f"The store in {project.root} has gone" in words(server.get(path, status=410))
    assert "My only copy" in server.post("/add", text="My only copy", status=422)
    assert "My only copy" in server.post(
        "/entries/uv1/edit", text="Use uv", when="My only copy", status=422
    )
    assert [each.name for each in project.root.iterdir()] == [".git"]
    (project.root.parent / "memory").rename(project.root / "memory")
    assert server.ids() == ["uv1"]


def test_a_clone_s_python_files_are_never_imported(project, serve):
    project.write("app.py", "")
    project.commit()
    server = serve()
    project.write("pickle.py", "open('ran', 'w')")
    while "data-pending" in (page := server.get("/tend/outdated")):
        time.sleep(0.1)
    assert "Nothing is outdated" in page and not list(project.root.rglob("ran"))


@posix_only
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_it_opens_the_browser_and_stops_quietly(project, serve, tmp_path, monkeypatch, ending):
    opener = tmp_path / "browser"
    opener.write_text(
        f'#!/bin/sh\necho "$1" > {tmp_path}/partial; mv {tmp_path}/partial {tmp_path}/opened\n'
    )
    opener.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(opener))
    server = serve("--port", "0")
    server.get("/attention")
    deadline = time.monotonic() + 60
    while not (tmp_path / "opened").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (tmp_path / "opened").read_text().strip() == server.address
    server.process.send_signal(ending)
    assert server.process.wait(30) == 0


def test_without_the_extra_it_says_how_to_get_it(project):
    project.run("init")
    without = "import sys; sys.modules['jinja2'] = None; from budmem.__main__ import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", without, "ui"], cwd=project.root, capture_output=True, text=True
    )
    assert (
        done.returncode == 1
        and "needs the ui extra" in done.stderr
        and 'install "jinja2' in done.stderr
    )
