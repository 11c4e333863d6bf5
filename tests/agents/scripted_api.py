"""Run one command against a scripted model, in a network that has only loopback.

Standard input is JSON with the `command` and the `script`. The model is at `URL`, and speaks the
API that a request's path names. Standard output is JSON with what the command printed, and the
requests of its conversation. Each request that offers tools gets the next step: a content block, in
which `tokens` may say how full the context is. Any other request gets "ok".

With `typing`, the command runs at a terminal. Each item is a file to wait for, and a line to type
once it exists. The command is ended after the last item.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

OK = {"type": "text", "text": "ok"}
PORT = 8741  # the network is this process's own, so the port is free
URL = f"http://127.0.0.1:{PORT}"


def anthropic(step, model):
    if step["type"] == "tool_use":
        opening = {
            "type": "tool_use",
            "id": f"toolu_{uuid4().hex}",
            "name": step["name"],
            "input": {},
        }
        rest, reason = (
            {"type": "input_json_delta", "partial_json": json.dumps(step["input"])},
            "tool_use",
        )
    else:
        opening, rest, reason = (
            {"type": "text", "text": ""},
            {"type": "text_delta", "text": step["text"]},
            "end_turn",
        )
    usage = {"input_tokens": step.get("tokens", 50), "output_tokens": 5}
    message = {
        "id": f"msg_{uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
    }
    yield {"type": "message_start", "message": message | {"usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": opening}
    yield {"type": "content_block_delta", "index": 0, "delta": rest}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def openai_responses(step, model):
    name = uuid4().hex
    if step["type"] == "text":
        item = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": step["text"]}],
        }
    elif "raw" in step["input"]:
        item = {"type": "custom_tool_call", "name": step["name"], "input": step["input"]["raw"]}
    else:
        item = {
            "type": "function_call",
            "name": step["name"],
            "arguments": json.dumps(step["input"]),
        }
    item |= {"id": f"item_{name}", "call_id": f"call_{name}", "namespace": step.get("namespace")}
    used = step.get("tokens", 50)
    usage = {"input_tokens": used, "output_tokens": 5, "total_tokens": used + 5}
    yield {"type": "response.created", "response": {"id": name}}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": {"id": name, "output": [item], "usage": usage}}


def openai_chat(step, model):
    said, reason = {"content": step.get("text")}, "stop"
    if step["type"] == "tool_use":
        function = {"name": step["name"], "arguments": json.dumps(step["input"])}
        call = {"index": 0, "id": f"call_{uuid4().hex}", "type": "function", "function": function}
        said, reason = {"tool_calls": [call]}, "tool_calls"
    used = step.get("tokens", 50)
    chunk = {"id": uuid4().hex, "object": "chat.completion.chunk", "created": 0, "model": model}
    usage = {"prompt_tokens": used, "completion_tokens": 5, "total_tokens": used + 5}
    yield chunk | {"choices": [{"index": 0, "delta": {"role": "assistant", **said}}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}


def google(step, model):
    is_call = step["type"] == "tool_use"
    part = (
        {"functionCall": {"name": step["name"], "args": step["input"]}}
        if is_call
        else {"text": step["text"]}
    )
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    yield {"candidates": [candidate], "usageMetadata": {"promptTokenCount": step.get("tokens", 50)}}


APIS = {
    "/messages": anthropic,
    "/responses": openai_responses,
    "/chat/": openai_chat,
    "/models/": google,
}


def serve(script, requests, asides):
    """Requests without tools, such as one for a title, go to `asides` and take no step."""
    steps = iter(script)

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            api = next(api for path, api in APIS.items() if path in self.path)
            if "count" in self.path:
                kind, body = "application/json", json.dumps({"input_tokens": 50, "totalTokens": 50})
            elif ":generateContent" in self.path:
                kind, body = "application/json", json.dumps(next(google(OK, "")))
            else:
                (requests if request.get("tools") else asides).append(request)
                events = api(next(steps, OK) if request.get("tools") else OK, request.get("model"))
                kind = "text/event-stream"
                body = "".join(
                    f"event: {each.get('type', 'message')}\ndata: {json.dumps(each)}\n\n"
                    for each in events
                )
                body = body.replace("event: message\n", "") + "data: [DONE]\n\n" * (
                    api is openai_chat
                )
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

    server = ThreadingHTTPServer(("127.0.0.1", PORT), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def at_terminal(command, typing):
    import pty
    import select
    import termios

    keyboard, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (50, 200))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = subprocess.Popen(command, start_new_session=True, **streams)
    screen, deadline = bytearray(), time.monotonic() + 120

    def show(seconds):
        end = time.monotonic() + seconds
        while select.select([keyboard], [], [], max(0, end - time.monotonic()))[0]:
            screen.extend(os.read(keyboard, 65536))

    for file, line in typing:
        while not os.path.exists(file) and time.monotonic() < deadline:
            show(0.1)
        for keys in (line, "\r"):
            show(1)  # a client takes keys that come together for a paste
            os.write(keyboard, keys.encode())
    os.killpg(process.pid, signal.SIGKILL)
    return int(time.monotonic() > deadline), screen.decode(errors="replace")


def in_pipe(command):
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", timeout=240
    )
    return done.returncode, done.stdout + done.stderr


def main():
    if {name for _, name in socket.if_nameindex()} != {"lo"}:
        sys.exit("This network has more than loopback, so the client is not started.")
    job, requests, asides = json.load(sys.stdin), [], []
    serve(job["script"], requests, asides)
    status, output = (
        at_terminal(job["command"], job["typing"]) if job["typing"] else in_pipe(job["command"])
    )
    json.dump(
        {"status": status, "output": output, "requests": requests, "asides": asides}, sys.stdout
    )


if __name__ == "__main__":
    main()
