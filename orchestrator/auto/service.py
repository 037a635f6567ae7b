"""The client of a decision service. It makes one request, follows no redirect, and trusts nothing in the answer."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import anyio
import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from orchestrator.auto.load import unaccepted
from orchestrator.auto.settings import Auto
from orchestrator.auto.states import redacted
from orchestrator.backends.wire import encode
from orchestrator.core.calls import Usage
from orchestrator.core.findings import one_line
from orchestrator.core.judgements import LABELS, Answer, Judgement
from orchestrator.core.secrets import Secrets
from orchestrator.project.prices import Prices
from orchestrator.project.urls import is_loopback

if TYPE_CHECKING:
    import httpx2

MAX_ANSWER_SIZE = 64 * 1024

_Share = Annotated[float, Meta(ge=0, le=1)]
_Count = Annotated[int, Meta(ge=0, le=10**9)]
_MEANINGS = {401: "check {key}", 402: "the account is out of credit", 403: "check {key}", 429: "a rate limit"}


class _Usage(Struct):
    input_tokens: _Count | None = None
    output_tokens: _Count | None = None
    cost: Annotated[float, Meta(ge=0, le=1000)] | None = None


class _Response(Struct):
    answers: dict[str, Any] | None = None
    usage: _Usage | None = None


class _Choice(Struct):
    type: str = "choice"
    choice: str | None = None
    confidence: _Share | None = None
    probabilities: dict[str, _Share | None] | None = None


class _UnansweredError(Exception):
    """`cost_usd` is None where the service may have done the work and billed it."""

    def __init__(self, reason: str, cost_usd: float | None = None) -> None:
        super().__init__(reason)
        self.cost_usd = cost_usd


# HTTP clients, by whether they are for loopback.
Clients = dict[bool, "httpx2.AsyncClient"]


class DecisionService:
    """Keeps its connections in `clients`, until `aclose` or their owner closes them."""

    def __init__(self, prices: Prices, secrets: Secrets, clients: Clients | None = None) -> None:
        self._prices = prices
        self._secrets = secrets
        self._clients = {} if clients is None else clients

    async def ask(self, auto: Auto, state: str, questions: Sequence[str]) -> Judgement:
        """A judgement with every answer and no rungs yet; or with none, and the reason."""
        settings, start = auto.settings, time.monotonic()
        asked = {"preset": auto.preset.id, "service": settings.service, "decision_model": auto.service.model}
        if reason := unaccepted(auto):
            return replace(Judgement(reason=reason, cost_usd=0.0), **asked)
        key = os.environ.get(auto.service.key, "").strip()
        try:
            body = await self._post(auto, key, request_body(auto, state, questions))
            judgement = self._read(auto, body, questions)
        except _UnansweredError as error:
            said = redacted(str(error).replace(key, "[redacted]") if key else str(error), self._secrets)
            judgement = Judgement(reason=one_line(f"the decision service {said}"), cost_usd=error.cost_usd)
        return replace(judgement, **asked, seconds=time.monotonic() - start)

    async def aclose(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()

    async def _post(self, auto: Auto, key: str, body: bytes) -> bytes:
        service, seconds = auto.service, auto.settings.timeout
        if not key:
            raise _UnansweredError(f"has no key: set {service.key}", 0.0)
        if not re.fullmatch("[ -~]+", key):
            raise _UnansweredError(f"has no key: {service.key} holds a character that no key has", 0.0)
        import httpx2

        headers = {
            "Authorization": f"Bearer {key}",
            "Content-Type": "application/json",
            "Accept": "application/json",
            # A compressed answer could unpack to any size.
            "Accept-Encoding": "identity",
        }
        received = b""
        try:
            client = self._client(is_loopback(service.endpoint))
            with anyio.fail_after(seconds):
                async with client.stream("POST", service.endpoint, content=body, headers=headers) as response:
                    async for chunk in response.aiter_raw():
                        if len(received := received + chunk) > MAX_ANSWER_SIZE:
                            break
        except TimeoutError:
            raise _UnansweredError(f"timed out after {seconds:g} s") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ImportError, ValueError) as error:
            cost = None if isinstance(error, httpx2.ReadError | httpx2.RemoteProtocolError) else 0.0
            raise _UnansweredError(f"could not be reached: {str(error) or type(error).__name__}", cost) from None
        if not response.is_success:
            raise _UnansweredError(_refusal(response.status_code, received, service.key), 0.0)
        if len(received) > MAX_ANSWER_SIZE:
            raise _UnansweredError(f"gave an answer of over {MAX_ANSWER_SIZE // 1024} KiB")
        return received

    def _client(self, local: bool) -> "httpx2.AsyncClient":
        import httpx2

        if local not in self._clients:
            # A proxy would carry a loopback request, with its key in the clear, off this machine.
            self._clients[local] = httpx2.AsyncClient(
                trust_env=not local, follow_redirects=False, timeout=None, limits=httpx2.Limits(max_connections=None)
            )
        return self._clients[local]

    def _read(self, auto: Auto, body: bytes, questions: Sequence[str]) -> Judgement:
        cost = None
        try:
            response = msgspec.json.decode(body, type=_Response)
            cost = self._cost(auto, response.usage or _Usage())
            answers = {question: _answer(question, response.answers or {}) for question in questions}
        except (ValueError, RecursionError) as error:
            raise _UnansweredError(f"gave a malformed answer: {error}", cost) from None
        return Judgement(answers=answers, cost_usd=cost)

    def _cost(self, auto: Auto, usage: _Usage) -> float | None:
        if usage.cost is not None:
            return usage.cost
        tokens = None if usage.input_tokens is None else Usage(usage.input_tokens, usage.output_tokens or 0)
        return self._prices.of_service(auto).cost(auto.service.model, tokens)


def request_body(auto: Auto, state: str, questions: Sequence[str]) -> bytes:
    asked = {name: {"type": "choice", **msgspec.to_builtins(auto.preset.wording(name))} for name in questions}
    return encode({"model": auto.service.model, "state": state, "questions": asked})


def _answer(question: str, answers: Mapping[str, Any]) -> Answer:
    if answers.get(question) is None:
        raise ValueError(f"{question} is missing")
    try:
        given = msgspec.convert(answers[question], _Choice)
    except msgspec.ValidationError as error:
        raise ValueError(f"{question}: {str(error).replace('`$.', '`')}") from None
    if given.type != "choice" or given.choice is None:
        raise ValueError(f"{question} has no choice (its type is '{given.type}')")
    shares = given.probabilities or {}
    for label in (given.choice, *shares):
        if label not in LABELS[question]:
            raise ValueError(f"{question} has the unknown label '{label}'")
    return Answer(given.choice, given.confidence, {label: p for label, p in shares.items() if p is not None})


def _refusal(status: int, body: bytes, key: str) -> str:
    if 300 <= status < 400:
        return f"answered HTTP {status}, a redirect, which is never followed"
    meaning = f" ({_MEANINGS[status].format(key=key)})" if status in _MEANINGS else ""
    try:
        error = msgspec.json.decode(body, type=dict)
        said = error.get("error") or error.get("detail") or ""
        said = said.get("message", said) if isinstance(said, dict) else said
    except (ValueError, RecursionError):
        said = ""
    # A `detail` list repeats the request, so only a plain message is passed on.
    return f"answered HTTP {status}{meaning}" + (f": {said}" if said and isinstance(said, str) else "")
