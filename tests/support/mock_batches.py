"""Both vendors' batch APIs on loopback, with their published limits, prices and discount.

    with MockBatches(lambda request: "done") as api:
        ...  # set ANTHROPIC_BASE_URL to api.url, or OPENAI_BASE_URL to api.url + "/v1"
        assert api.bill == ...

The handler answers each request of a batch as it would a plain one, or with `Expired()` or `Missing()`.
"""

import json
import random
import re
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

from tests.support.mock_api import Answer, Drop, HttpError, Request
from tests.support.mock_wire import DIALECTS

# Dollars for a million tokens: input, output, read from the cache, written to it.
PRICES = {
    "claude-haiku-5-5": (0.1, 0.5, 0.01, 0.125),
    "claude-sonnet-5-6": (2, 10, 0.1, 2.5),
    "gpt-6-luna": (0.1, 0.5, 0.01, 0.125),
    "gpt-6.2-sol": (2, 10, 0.1, 2.5),
}
_ERROR_TYPES = {400: "invalid_request_error", 402: "billing_error", 404: "not_found_error", 500: "api_error"}


class Expired:
    """The batch's day ended before this request was run."""


class Missing:
    """The results have no line for this request."""


@dataclass
class Batch:
    api: str
    requests: dict
    id: str = field(default_factory=lambda: f"batch_{uuid4().hex}")
    created: float = field(default_factory=time.time)
    polls: int = 0
    state: str = "running"
    # Each request's answer, once it has been run.
    answers: dict = field(default_factory=dict)
    fields: dict = field(default_factory=dict)
    lines: bytes = b""


class MockBatches:
    """A batch ends when it has been asked after `polls` times, and never while `held`.

    `before(method, path)` may answer in the API's place, and `after` may replace an answer once the work is done.
    `queue` is how many requests OpenAI takes at once. A cancelled batch has run its first `run_by_cancel`.
    """

    def __init__(self, handler=lambda request: "done", polls=1):
        self.handler, self.polls = handler, polls
        self.held, self.queue, self.run_by_cancel, self.cuts = False, None, 0, 0
        self.before = self.after = lambda method, path: None
        # Every batch that was made, those that are not deleted, and the files that are not.
        self.made, self.batches, self.files = [], {}, {}
        self.plain = []
        self.bill = 0.0
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Connection)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    @property
    def submitted(self):
        return [request for batch in self.made for request in batch.requests.values()]

    @property
    def sizes(self):
        return [len(batch.requests) for batch in self.made]

    @property
    def left_behind(self):
        """What the account still stores. OpenAI's batches cannot be deleted, and hold nothing."""
        return [*self.files, *(batch.id for batch in self.batches.values() if batch.api == "messages")]

    def add(self, api, requests, endpoint=None):
        batch = Batch(api, {name: Request(endpoint or f"/v1/{api}", {}, body) for name, body in requests.items()})
        self.batches[batch.id] = batch
        return batch

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        with self._lock:
            if early := self.before(method, url.path):
                return early
            answer = self._route(method, url.path.removeprefix("/v1/"), dict(parse_qsl(url.query)), headers, body)
            return self.after(method, url.path) or answer

    def _route(self, method, path, query, headers, body):
        api = "messages" if path.startswith("messages") else "responses"
        match method, path.removeprefix("messages/").split("/"):
            case "POST", ["messages" | "responses"]:
                self.plain.append(request := Request(path, {}, json.loads(body)))
                return self._run(request, 1.0)
            case "POST", ["batches"]:
                assert headers["content-type"] == "application/json"
                return self._create_messages(body) if api == "messages" else self._create_from_file(json.loads(body))
            case "GET", ["batches"]:
                return self._list(api, query)
            case _, ["batches", name, *rest] if name in self.batches:
                return self._act(method, self.batches[name], *rest)
            case "POST", ["files"]:
                return self._upload(headers["content-type"], body)
            case "GET", ["files"]:
                return {"data": [{"id": name, "filename": file[0]} for name, file in self.files.items()]}
            case "GET", ["files", name, "content"] if name in self.files:
                return self._download(self.files[name][1])
            case "DELETE", ["files", name] if self.files.pop(name, None):
                return {"id": name, "deleted": True}
        return HttpError(404, f"there is no {path}")

    def _act(self, method, batch, verb=None):
        if verb == "results":
            return self._download(batch.lines)
        if method == "DELETE":
            return (
                HttpError(400, "it has not ended")
                if batch.state == "running"
                else {"id": self.batches.pop(batch.id).id}
            )
        if verb == "cancel":
            if batch.state != "running":
                return HttpError(400, "it has ended")
            self._end(batch, "cancelled")
        return self._polled(batch)

    def _download(self, data):
        self.cuts -= 1
        return _Cut(data) if self.cuts >= 0 else data

    def _list(self, api, query):
        batches = [batch for batch in reversed(self.batches.values()) if batch.api == api]
        if after := query.get("after_id" if api == "messages" else "after"):
            batches = batches[[batch.id for batch in batches].index(after) + 1 :]
        limit = int(query["limit"])
        return {"data": [self._polled(batch) for batch in batches[:limit]], "has_more": len(batches) > limit}

    def _create_messages(self, body):
        entries = json.loads(body)["requests"]
        requests = {entry["custom_id"]: entry["params"] for entry in entries}
        assert len(body) <= 256e6 and 0 < len(requests) == len(entries) <= 100_000
        assert all(
            re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) and "stream" not in one for name, one in requests.items()
        )
        self.made.append(batch := self.add("messages", requests))
        return self._view(batch)

    def _upload(self, kind, body):
        parts = {}
        for part in body.split(b"--" + kind.partition("boundary=")[2].encode())[1:-1]:
            head, _, content = part.removesuffix(b"\r\n").partition(b"\r\n\r\n")
            parts[re.search(rb' name="(\w+)"', head)[1]] = head.decode(), content
        name = re.search(r'filename="(.+\.jsonl)"', parts[b"file"][0])[1]
        assert parts[b"purpose"][1] == b"batch" and len(parts[b"file"][1]) <= 200e6
        return {"id": self._store(name, parts[b"file"][1])}

    def _store(self, name, content):
        self.files[file := f"file-{uuid4().hex}"] = name, content
        return file

    def _create_from_file(self, body):
        entries = [json.loads(line) for line in self.files[body["input_file_id"]][1].splitlines()]
        requests = {entry["custom_id"]: entry["body"] for entry in entries}
        assert body["completion_window"] == "24h" and 0 < len(requests) == len(entries) <= 50_000
        assert {(entry["method"], entry["url"]) for entry in entries} == {("POST", body["endpoint"])}
        assert len({one["model"] for one in requests.values()}) == 1
        queued = sum(len(batch.requests) for batch in self.batches.values() if batch.state == "running")
        batch = self.add("responses", requests, body["endpoint"])
        batch.fields = {"input_file_id": body["input_file_id"], "metadata": body.get("metadata")}
        view = self._view(batch)
        if self.queue is not None and queued + len(requests) > self.queue:
            error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached", "line": None}
            batch.state, batch.fields["errors"] = "failed", {"data": [error]}
        elif entries[0]["body"]["model"] not in PRICES:
            error = {"code": "model_not_found", "message": "The Batch API has no such model.", "line": 1}
            batch.state, batch.fields["errors"] = "failed", {"data": [error]}
        else:
            self.made.append(batch)
        return view

    def _polled(self, batch):
        batch.polls += 1
        if batch.state == "running" and batch.polls >= self.polls and not self.held:
            self._end(batch, "completed")
        return self._view(batch)

    def _run(self, request, rate):
        answer = self.handler(request)
        if not isinstance(answer, str | Answer):
            return answer
        answer = Answer(answer) if isinstance(answer, str) else answer
        fresh = answer.input_tokens - answer.cache_read_tokens - answer.cache_write_tokens
        tokens = (fresh, answer.output_tokens, answer.cache_read_tokens, answer.cache_write_tokens)
        self.bill += rate * sum(n * price for n, price in zip(tokens, PRICES[request.model], strict=True)) / 1e6
        body = DIALECTS[request.api](answer, request.model)[0]
        if request.api == "messages" and rate < 1:
            body["usage"]["service_tier"] = "batch"
        return body

    def _end(self, batch, state):
        batch.state = state
        for place, (name, request) in enumerate(batch.requests.items()):
            batch.answers[name] = (
                None if state == "cancelled" and place >= self.run_by_cancel else self._run(request, 0.5)
            )
        answers = [(name, answer) for name, answer in batch.answers.items() if not isinstance(answer, Missing)]
        random.Random(0).shuffle(answers)
        if batch.api == "messages":
            batch.lines = _lines(_anthropic_line(*each) for each in answers)
            return
        for key, wanted in (("output_file_id", True), ("error_file_id", False)):
            if lines := _lines(_openai_line(*each) for each in answers if isinstance(each[1], dict) == wanted):
                batch.fields[key] = self._store(f"{batch.id}.jsonl", lines)

    def _view(self, batch):
        total, running = len(batch.requests), batch.state == "running"
        good = sum(isinstance(answer, dict) for answer in batch.answers.values())
        bad = len(batch.answers) - good
        if batch.api == "messages":
            counts = {"processing": total * running, "succeeded": good, "errored": bad, "canceled": 0, "expired": 0}
            return {
                "id": batch.id,
                "created_at": datetime.fromtimestamp(batch.created, UTC).isoformat().replace("+00:00", "Z"),
                "processing_status": "in_progress" if running else "ended",
                "request_counts": counts,
            }
        counts = {"total": total, "completed": good, "failed": bad}
        status = "in_progress" if running else batch.state
        return {
            "id": batch.id,
            "created_at": int(batch.created),
            "status": status,
            "request_counts": counts,
            **batch.fields,
        }


@dataclass
class _Cut:
    data: bytes


def _lines(values):
    return "".join(f"{json.dumps(value)}\n" for value in values).encode()


def _error(error):
    kind = error.type or _ERROR_TYPES.get(error.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": error.message, "code": error.code}}


def _anthropic_line(name, answer):
    if isinstance(answer, dict):
        result = {"type": "succeeded", "message": answer}
    elif isinstance(answer, HttpError):
        result = {"type": "errored", "error": _error(answer)}
    else:
        result = {"type": "expired" if answer else "canceled"}
    return {"custom_id": name, "result": result}


def _openai_line(name, answer):
    if isinstance(answer, dict):
        return {"custom_id": name, "response": {"status_code": 200, "body": answer}, "error": None}
    if isinstance(answer, HttpError):
        return {"custom_id": name, "response": {"status_code": answer.status, "body": _error(answer)}, "error": None}
    error = {"code": "batch_expired" if answer else "batch_cancelled", "message": "It was not executed."}
    return {"custom_id": name, "response": None, "error": error}


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            return

    def log_message(self, *args):
        pass

    def do_POST(self):
        body = self.rfile.read(size := int(self.headers.get("content-length", 0)))
        answer = Drop() if len(body) < size else self.server.mock.answer(self.command, self.path, self.headers, body)
        self.close_connection = isinstance(answer, Drop | _Cut)
        if isinstance(answer, Drop):
            return
        self.send_response(answer.status if isinstance(answer, HttpError) else 200)
        value = _error(answer) if isinstance(answer, HttpError) else answer.data if isinstance(answer, _Cut) else answer
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_header("content-type", "application/binary" if data is value else "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        # At a line's end, where only the provider's count shows that something is missing.
        self.wfile.write(data[: data.index(b"\n") + 1] if isinstance(answer, _Cut) else data)

    do_GET = do_DELETE = do_POST
