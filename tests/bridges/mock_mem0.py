"""Hosted Mem0 and an embedding service, as far as the real clients use them, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

KEY = "m0-key-for-tests"
PAGE = 5
CREATED, UPDATED = "2025-02-03T12:00:00+00:00", "2025-06-07T12:00:00+00:00"


class MockMem0(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.items, self.writes, self.serial = {}, [], 0
        self.refused = None  # a text that cannot be added
        self.awake = threading.Event()
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def seed(self, text, metadata, user="budmem"):
        self.serial += 1
        item = {"id": f"item-{self.serial}", "memory": text, "metadata": metadata, "user_id": user}
        self.items[item["id"]] = item | {"created_at": CREATED, "updated_at": UPDATED}
        return self.items[item["id"]]

    def answer(self, method, url, body, key):
        if url.path.endswith("/embeddings"):
            return 200, {"data": [{"embedding": [0.5] * 4, "index": 0}]}
        if key != f"Token {KEY}":
            return 401, {"detail": f"Nobody has the key {key}"}
        if url.path == "/v1/ping/":
            return 200, {"org_id": "o", "project_id": "p", "user_email": "user@example.com"}
        if url.path == "/v3/memories/":
            end = PAGE * int(parse_qs(url.query)["page"][0])
            own = [item for item in self.items.values() if item["user_id"] == body["filters"]["user_id"]]
            return 200, {"results": own[end - PAGE : end], "next": "more" if end < len(own) else None}
        self.writes.append((method, body))
        return self._write(method, url.path.split("/")[3], body)

    def _write(self, method, name, body):
        if method == "DELETE":
            return 200, self.items.pop(name)
        if method == "PUT":
            self.items[name] |= {"memory": body["text"], "metadata": body["metadata"], "updated_at": "2030-01-01"}
            return 200, self.items[name]
        text = body["messages"][0]["content"]
        if text == self.refused:
            return 500, {"detail": f"Failed for {KEY}"}
        return 200, {"results": [self.seed(text if body["infer"] is False else "?", body["metadata"], body["user_id"])]}


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if not self.server.awake.is_set():
            self.server.awake.wait(60)
            return
        status, answer = self.server.answer(self.command, urlsplit(self.path), body, self.headers["Authorization"])
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = _handle  # noqa: N815

    def log_message(self, *arguments):
        pass
