"""A running `budmem ui`, and what a program without a browser can ask of it."""

import html
import re
import subprocess
import tempfile
from urllib.parse import urlsplit

import httpx

from tests.support import BUDMEM


class Served:
    def __init__(self, folder, *arguments):
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        command = [*BUDMEM, "ui", *(arguments or ("--no-open", "--port", "0"))]
        self.process = subprocess.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=self._errors, text=True
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address.startswith("http://127.0.0.1:"), (
            self._errors.seek(0),
            self._errors.read(),
        )
        parts = urlsplit(self.address)
        self.origin, self.port, self.token = (
            f"http://{parts.netloc}",
            parts.port,
            parts.query.removeprefix("token="),
        )
        self.http = self.stranger(params={"token": self.token}, follow_redirects=True)

    def url(self, path):
        return str(httpx.URL(self.origin + path).copy_add_param("token", self.token))

    def stranger(self, **options):
        return httpx.Client(base_url=self.origin, trust_env=False, timeout=120, **options)

    def get(self, path="/", /, status=200, **query):
        response = self.http.get(path, params=query)
        assert response.status_code == status, response.text
        return response.text

    def post(self, path, /, status=200, **form):
        response = self.http.post(path, data=form, headers={"Origin": self.origin})
        assert response.status_code == status, words(response.text)
        return response.text

    def ids(self, **view):
        return re.findall(r'class="row[^"]*" href="/entries/([\w-]+)', self.get(**view))

    def stop(self):
        self.http.close()
        self.process.terminate()
        self.process.communicate(timeout=30)
        with self._errors:
            self._errors.seek(0)
            assert b"Traceback" not in (said := self._errors.read()), said.decode()


def words(page):
    """What a page says, on one line."""
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page)).split())
