"""Run one command against a scripted Messages API, in a network that has only loopback.

Standard input is JSON with the `command` and the `script`. Standard output is JSON with what the command printed, and
the requests of its conversation. Each request that offers tools gets the next step: a content block, in which
`tokens` may say how full the context is. Any other request gets "ok".
"""

import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

OK = {"type": "text", "text": "ok"}


def stream(step, model):
    if step["type"] == "tool_use":
        opening = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": step["name"], "input": {}}
        rest, reason = {"type": "input_json_delta", "partial_json": json.dumps(step["input"])}, "tool_use"
    else:
        opening, rest, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["text"]}, "end_turn"
    usage = {"input_tokens": step.get("tokens", 50), "output_tokens": 5}
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": opening}
    yield {"type": "content_block_delta", "index": 0, "delta": rest}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def serve(script, requests):
    steps = iter(script)

    class Messages(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "count_tokens" in self.path:
                kind, body = "application/json", json.dumps({"input_tokens": 50})
            else:
                if request.get("tools"):
                    requests.append(request["messages"])
                events = stream(next(steps, OK) if request.get("tools") else OK, request["model"])
                kind = "text/event-stream"
                body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Messages)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def main():
    if {name for _, name in socket.if_nameindex()} != {"lo"}:
        sys.exit("This network has more than loopback, so the client is not started.")
    job, requests = json.load(sys.stdin), []
    environment = os.environ | {"ANTHROPIC_BASE_URL": serve(job["script"], requests)}
    done = subprocess.run(
        job["command"], env=environment, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", timeout=240
    )
    json.dump({"status": done.returncode, "output": done.stdout + done.stderr, "requests": requests}, sys.stdout)


if __name__ == "__main__":
    main()
