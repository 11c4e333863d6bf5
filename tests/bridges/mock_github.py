"""GitHub's list of review comments, served on a Unix socket to the real `gh`.

budmem and gh run with their own environment, a scratch home, a made-up token and only loopback.
"""

import json
import shutil
import socketserver
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from tests.agents.client import ISOLATED, SYSTEM_PATH, why_nothing_can_be_isolated
from tests.support import BUDMEM

TOKEN = "not-a-real-token"
GH = shutil.which("gh")
_NOW = datetime.now(UTC)


def moment(days_ago=0, seconds=0):
    return f"{_NOW - timedelta(days=days_ago, seconds=-seconds):%Y-%m-%dT%H:%M:%SZ}"


def comment(number, body, *, days_ago=5, login="ada", **fields):
    """A `pull-request-review-comment` of GitHub's schema. A higher number was written later."""
    return {
        "id": number,
        "body": body,
        "path": "app/orders.py",
        "diff_hunk": "@@ -10,2 +10,3 @@ def total():\n     amount = 0\n+    print(amount)",
        "user": {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"},
        "author_association": "MEMBER",
        "html_url": f"https://github.com/shop/api/pull/7#discussion_r{2_400_000_000 + number}",
        "start_line": None,
        "original_start_line": None,
        "line": 11,
        "original_line": 11,
        "subject_type": "line",
        "created_at": moment(days_ago, number),
        "updated_at": moment(days_ago, number),
    } | fields


class GitHub:
    def __init__(self, home):
        self.home = home
        self.comments = []
        self.requests = []  # each as its host, path and query
        # By a request's number, from 1: a function that may return another answer than the usual.
        self.interruptions = {}

    def answer(self, host, target, authorization):
        """The status, the headers and the body."""
        url = urlsplit(target)
        query = dict(parse_qsl(url.query))
        self.requests.append((host, url.path, query))
        instead = self.interruptions.get(len(self.requests), lambda: None)()
        if instead:
            return instead
        if authorization != f"token {TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        if url.path.removeprefix("/api/v3") != "/repos/shop/api/pulls/comments":
            return 404, {}, {"message": "Not Found"}
        found = [each for each in self.comments if each["updated_at"] > query.get("since", "")]
        order = f"{query.get('sort', 'created')}_at"
        found.sort(
            key=lambda each: (each[order], each["id"]), reverse=query.get("direction") == "desc"
        )
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        last = -(-len(found) // size)
        relations = {"next": page + 1, "last": last} if page < last else {}
        if page > 1:
            relations |= {"prev": page - 1, "first": 1}
        url = f"https://{host}/repositories/1/pulls/comments"
        links = [
            f'<{url}?{urlencode(query | {"page": number})}>; rel="{name}"'
            for name, number in relations.items()
        ]
        return (
            200,
            {"Link": ", ".join(links)} if links else {},
            found[(page - 1) * size : page * size],
        )

    def run(self, project, *arguments, stdin="", status=0, **env):
        """Run budmem. A variable that is given as None is left out."""
        environment = {
            "PATH": f"{Path(GH).parent}:{SYSTEM_PATH}",
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "GH_TOKEN": TOKEN,
            "BUDMEM_MODEL": "none",
        } | env
        done = subprocess.run(
            [*ISOLATED, *BUDMEM, *arguments],
            cwd=project.root,
            env={name: value for name, value in environment.items() if value is not None},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == status and "Traceback" not in done.stderr, (
            done.stdout + done.stderr
        )
        return done

    def batch(self, project, *arguments, **env):
        return json.loads(
            self.run(project, "flush", "--reviews", "--json", *arguments, **env).stdout
        )


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.github.answer(
            self.headers["Host"], self.path, self.headers["Authorization"]
        )
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        kind = "text/html" if isinstance(body, bytes) else "application/json; charset=utf-8"
        for name, value in {"Content-Type": kind, "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@contextmanager
def served():
    if reason := why_nothing_can_be_isolated() if GH else "gh is not on PATH":
        pytest.skip(reason)
    # Not under pytest's folder, since a socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        github, socket = GitHub(Path(folder)), f"{folder}/github.sock"
        (github.home / ".config/gh").mkdir(parents=True)
        (github.home / ".config/gh/config.yml").write_text(
            f'version: "1"\nhttp_unix_socket: {socket}\n'
        )
        with socketserver.UnixStreamServer(socket, _Handler) as server:
            server.github = github
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield github
            finally:
                server.shutdown()
