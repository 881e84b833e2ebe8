"""A loopback server that plays wire replies, for faults and control flow. It says nothing about any model."""

import itertools
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.background import InBackground


@dataclass
class Reply:
    calls: list = field(default_factory=list)  # (name, arguments)
    text: str = ""
    finish_reason: str | None = None
    cached_tokens: int = 0


@dataclass
class Raw:
    """A JSON body, or server-sent events when `events` is given."""

    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    events: list | None = None


class Hold:
    """Keeps a request unanswered until it is released."""

    def __init__(self, reply=None):
        self.reply, self.reached, self.released = reply, threading.Event(), threading.Event()

    def wait(self):
        assert self.reached.wait(120), "the held request never arrived"


def call(tool, **arguments):
    return Reply([(tool, arguments)])


def finish(status="completed", summary="Done.", **result):
    return call("finish", status=status, summary=summary, **result)


def error(status, message="no", headers=None, **fields):
    return Raw({"error": {"message": message, **fields}}, status, headers or {})


def last_text(request):
    return request["messages"][-1]["content"]


class Wire(InBackground, ThreadingHTTPServer):
    """Each entry of the script is a Reply, a Raw, a Hold, or a function from the request to one of them."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.headers, self.script, self.otherwise = [], [], [], None
        self.numbers, self.holds = itertools.count(1), []
        self.start()

    def play(self, *replies):
        self.script.extend(replies)

    def close(self):
        for hold in self.holds:
            hold.released.set()
        super().close()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""

    def heard(self, request, headers):
        self.requests.append(request)
        self.headers.append(headers)

    def answer(self, request):
        reply = self.script.pop(0) if self.script else self.otherwise or error(400, "the script has ended")
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Hold):
            self.holds.append(reply)
            reply.reached.set()
            reply.released.wait()
            reply = reply.reply or error(500)
        return Raw(events=_chunks(reply, next(self.numbers))) if isinstance(reply, Reply) else reply


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard(request, {"path": self.path, **{key.lower(): value for key, value in self.headers.items()}})
        raw = self.server.answer(request)
        streamed = raw.events is not None
        body = "".join(map(_frame, raw.events)) if streamed else json.dumps(raw.body)
        self.send_response(raw.status)
        for name, value in {
            "Content-Type": "text/event-stream" if streamed else "application/json",
            **raw.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def _frame(event):
    if isinstance(event, str):
        return event
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


def _chunks(reply, number):
    deltas = [{"role": "assistant", "content": reply.text}]
    for index, (name, arguments) in enumerate(reply.calls):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        first = {"index": index, "id": f"call_{number}_{index}", "function": {"name": name, "arguments": text[:5]}}
        deltas += [{"tool_calls": [first]}, {"tool_calls": [{"index": index, "function": {"arguments": text[5:]}}]}]
    reason = reply.finish_reason or ("tool_calls" if reply.calls else "stop")
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 10,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": reason}]
    return [*({"id": f"reply-{number}", "choices": [each]} for each in choices), {"choices": [], "usage": usage}]
