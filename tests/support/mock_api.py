"""The paid APIs on loopback: Anthropic Messages, OpenAI Chat and Responses, and Gemini.

    with MockApi(lambda request: "done" if request.model == "big" else HttpError(429)) as api:
        ...  # point a client at api.url (OpenAI's clients want api.url + "/v1")
        assert [request.model for request in api.requests] == ["big"]

The handler runs on the connection's own thread, so it may block.
"""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.mock_wire import DIALECTS, Answer, ToolCall

__all__ = ["Answer", "Drop", "Hang", "HttpError", "MockApi", "Raw", "Request", "ToolCall", "in_turn"]

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    500: "api_error",
    529: "overloaded_error",
}


@dataclass
class HttpError:
    """A refusal. The body is one that every provider's client can read, unless `body` (JSON or text) replaces it."""

    status: int
    message: str = "scripted error"
    code: str | None = None
    type: str | None = None
    headers: dict = field(default_factory=dict)
    body: object = None


@dataclass
class Raw:
    """A 200 with exactly this body (JSON or text), or with this list of events as a stream."""

    body: object


class Hang:
    """No answer until the mock closes."""


class Drop:
    """The connection closes without an answer."""


@dataclass
class Request:
    path: str
    # Names are in lower case.
    headers: dict
    body: dict
    # The client's port, which tells one connection from another.
    port: int = 0

    @property
    def api(self):
        """`messages`, `completions`, `responses` or `gemini`; None for a request that asks no model."""
        last = self.path.partition("?")[0].rpartition("/")[2]
        return "gemini" if last.lower().endswith("generatecontent") else last if last in DIALECTS else None

    @property
    def model(self):
        return self.path.rpartition("/")[2].partition(":")[0] if self.api == "gemini" else self.body.get("model")

    @property
    def effort(self):
        body = self.body
        return (
            (body.get("output_config") or body.get("reasoning") or {}).get("effort")
            or body.get("reasoning_effort")
            or body.get("generationConfig", {}).get("thinkingConfig", {}).get("thinkingLevel")
        )

    @property
    def stream(self):
        return bool(self.body.get("stream")) or ":stream" in self.path

    @property
    def wants_logprobs(self):
        return bool(self.body.get("logprobs")) or "message.output_text.logprobs" in self.body.get("include", ())

    @property
    def system(self):
        turns = self.turns if isinstance(self.turns, list) else ()
        said = [turn["content"] for turn in turns if turn.get("role") in ("system", "developer")]
        return self.body.get("system") or self.body.get("instructions") or "".join(map(_text_of, said))

    @property
    def blocks(self):
        """The last turn, as a list of blocks."""
        content = self.turns[-1]["content"]
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    @property
    def schema(self):
        """The schema that the reply is held to."""
        body = self.body
        form = body.get("output_config", {}).get("format") or body.get("text", {}).get("format")
        return (form or body.get("response_format", {}).get("json_schema", {})).get("schema")

    @property
    def turns(self):
        return self.body.get("messages") or self.body.get("input") or self.body.get("contents") or []

    @property
    def text(self):
        """Every string in the conversation, one to a line."""
        return "\n".join(_strings(self.turns))

    @property
    def after_tool(self):
        """Whether the conversation holds a tool's result."""
        marks = ('"tool_result"', '"role": "tool"', '_call_output"', '"functionResponse"')
        return any(mark in json.dumps(self.turns) for mark in marks)


def _text_of(content):
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def _strings(value):
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("role", "type")]
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)


def in_turn(*answers):
    """A handler that gives these answers one after another, and then the last for ever."""
    left = list(answers)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


class MockApi:
    """`handler(request)` returns text, a `ToolCall`, an `Answer`, an `HttpError`, `Raw`, `Hang()` or `Drop()`.

    `requests` lists the calls to a model. Whatever else a client asks for goes to `aside`, and is listed in `others`.
    """

    def __init__(self, handler=lambda request: "done"):
        self.handler = handler
        self.requests = []
        self.others = []
        self.closing = threading.Event()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Connection)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def aside(self, request):
        if "count" in request.path.lower():
            return Raw({"input_tokens": 10, "totalTokens": 10})
        return HttpError(404, f"the mock has no {request.path}")

    def answer(self, request):
        (self.requests if request.api else self.others).append(request)
        return self.handler(request) if request.api else self.aside(request)


class _Server(ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def finish(self):
        with suppress(ConnectionError):
            super().finish()

    def log_message(self, *args):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        if headers.get("content-encoding") == "zstd":
            # TypeSafe's SDK compresses its requests on Python 3.14, which is the first to have this module.
            from compression import zstd

            body = zstd.decompress(body)
        request = Request(self.path, headers, json.loads(body or "{}"), self.client_address[1])
        match self.server.mock.answer(request):
            case Hang():
                self.server.mock.closing.wait()
                self.close_connection = True
            case Drop():
                self.close_connection = True
            case HttpError(status, message, code, kind, headers, None):
                kind = kind or _ERROR_TYPES.get(status, "invalid_request_error")
                error = {"type": kind, "message": message, "code": status if request.api == "gemini" else code}
                self._send({"type": "error", "error": error}, status, headers)
            case HttpError(status, headers=headers, body=body):
                self._send(body, status, headers)
            case Raw(body):
                self._send(body)
            case answer:
                if not isinstance(answer, Answer):
                    answer = Answer(tool=answer) if isinstance(answer, ToolCall) else Answer(answer)
                whole, events = DIALECTS[request.api](answer, answer.model or request.model)
                self._send(events if request.stream else whole)

    do_GET = do_HEAD = do_POST

    def _send(self, body, status=200, headers=None):
        if isinstance(body, list):
            kind, text = "text/event-stream", "".join(map(_event, body))
        elif isinstance(body, str | bytes):
            kind, text = "text/html", body
        else:
            kind, text = "application/json", json.dumps(body)
        data = text if isinstance(text, bytes) else text.encode()
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
