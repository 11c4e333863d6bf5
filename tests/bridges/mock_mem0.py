"""Hosted Mem0 as its documentation describes it, and an embedding service, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

KEY = "m0-key-for-tests"
PAGE = 5  # the most on a page, whatever is asked for
CREATED, UPDATED = "2025-02-03T12:00:00+00:00", "2025-06-07T12:00:00+00:00"
_ENTITIES = ("user_id", "agent_id", "app_id", "run_id")


def _passes(item, filters):
    def one(key, wanted):
        if key in ("AND", "OR"):
            return (all if key == "AND" else any)(_passes(item, each) for each in wanted)
        if key == "metadata":
            return isinstance(item[key], dict) and wanted.items() <= item[key].items()
        assert key in _ENTITIES, f"Mem0 refuses the filter {key}"
        return item.get(key) == wanted

    return all(one(*each) for each in filters.items())


class MockMem0(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.items, self.writes, self.serial, self.listed = {}, [], 0, 0
        self.refused = None  # a text whose add gets a 500
        self.failing = None  # a text whose add gets the status FAILED
        self.queued_for = 0  # how often an add's event must be asked after before it is done
        self.most_metadata = 100_000  # characters of JSON
        self.events = {}
        self.errors = []  # a path's start, a status and headers, each for the next such request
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
        if self.errors and url.path.startswith(self.errors[0][0]):
            _, status, headers = self.errors.pop(0)
            return status, {"detail": f"Error {status}"}, headers
        if key != f"Token {KEY}":
            return 401, {"detail": f"Nobody has the key {key}"}
        if url.path == "/v1/ping/":
            return 200, {"org_id": "o", "project_id": "p", "user_email": "user@example.com"}
        if url.path == "/v3/memories/":
            return 200, self._page(int(parse_qs(url.query)["page"][0]), body["filters"])
        name = url.path.split("/")[3]
        if url.path.startswith("/v1/event/"):
            return 200, {"id": name, "event_type": "ADD", **next(self.events[name])}
        if body and len(json.dumps(body["metadata"])) > self.most_metadata:
            return 400, {"error": "The metadata is too long."}
        self.writes.append((method, body))
        return self._add(body) if name == "add" else self._change(method, name, body)

    def _page(self, number, filters):
        own, end = [item for item in self.items.values() if _passes(item, filters)], PAGE * number
        self.listed += len(results := own[end - PAGE : end])
        following = f"{self.url}/v3/memories/?page={number + 1}" if end < len(own) else None
        return {"count": len(own), "next": following, "results": results}

    def _change(self, method, name, body):
        if name not in self.items:
            return 404, {"error": "Memory not found!"}
        if method == "DELETE":
            del self.items[name]
            return 200, {"message": "Memory deleted successfully!"}
        self.items[name] |= {
            "memory": body["text"],
            "metadata": body["metadata"],
            "updated_at": "2030-01-01",
        }
        return 200, self.items[name]

    def _add(self, body):
        text = body["messages"][0]["content"] if body["infer"] is False else "?"
        if text == self.refused:
            return 500, {"detail": f"Failed for {KEY}"}
        name = f"event-{len(self.events)}"
        self.events[name] = self._states(text, body)
        return 200, {"event_id": name, **next(self.events[name])}

    def _states(self, text, body):
        yield from [{"status": "PENDING"}] * self.queued_for
        is_repeat = any(
            (item["memory"], item["user_id"]) == (text, body["user_id"])
            for item in self.items.values()
        )
        stored = (
            []
            if is_repeat or text == self.failing
            else [self.seed(text, body["metadata"], body["user_id"])]
        )
        results = [{"id": item["id"], "data": {"memory": text}, "event": "ADD"} for item in stored]
        while True:
            yield {"status": "FAILED" if text == self.failing else "SUCCEEDED", "results": results}


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if not self.server.awake.is_set():
            self.server.awake.wait(60)
            return
        self._send(
            *self.server.answer(
                self.command, urlsplit(self.path), body, self.headers["Authorization"]
            )
        )

    def _send(self, status, answer, headers=()):
        data = json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **dict(headers),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = _handle  # noqa: N815

    def log_message(self, *arguments):
        pass
