"""Agents that say what they are told to: a line such as `inconclusive, 429, pass` has one step for each call."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import anyio
from msgspec import Struct

from orchestrator.core.calls import Backend, Call, Reply
from orchestrator.core.errors import AccountError, CallError, InputError, TransientError, did_you_mean
from orchestrator.core.tasks import batch_of
from orchestrator.testing.names import Names

Line = str | Sequence[str | Reply | BaseException]
Lines = Line | Mapping[str, Line]

ANYONE = "*"
_VERDICTS = {"pass": "PASS", "flag": "FLAG", "inconclusive": "INCONCLUSIVE", "person": "NEEDS_HUMAN"}
_WORDS = (*_VERDICTS, "empty", "cutoff", "crash", "hang", "slow", "quota", "login", "429", "500", "503")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SLOW = 60.0
_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_TOKEN = re.compile(
    rf"""(?P<comma>,) | (?P<text>'[^']*'|"[^"]*") | \$(?P<cost_usd>{_NUMBER})(?=[\s,]|$) | x(?P<times>[1-9]\d*)\b
    | (?:(?P<clause>after|for)\s+)?(?P<amount>{_NUMBER})\s*(?P<unit>ms|[smhd])\b | (?P<word>[^\s,]+)""",
    re.VERBOSE | re.IGNORECASE,
)


class Step(Struct):
    """What one call gets. With no `word`, the reply is `text` as it stands, or else the `given` object."""

    word: str | None = None
    text: str | None = None
    cost_usd: float | None = None
    seconds: float = 0.0
    retry_after: float | None = None
    times: int = 1
    given: Reply | BaseException | None = None

    async def play(self, call: Call) -> Reply:
        if self.word == "hang":
            await anyio.sleep_forever()
        await anyio.sleep(self.seconds)
        if isinstance(self.given, BaseException):
            raise self.given
        spent = None if self.cost_usd is None else Reply(cost_usd=self.cost_usd)
        match self.word:
            case "crash":
                raise CallError(self.text or "the agent crashed", spent=spent)
            case "quota" | "login":
                raise AccountError(self.text or f"the {self.word} is gone", self.word, self.retry_after, spent=spent)
            case str(status) if status.isdigit():
                raise TransientError(self.text or f"HTTP {status}", self.retry_after, spent=spent)
            case "empty":
                return Reply(cost_usd=self.cost_usd)
        text = f"{call.task} by {call.model}" if self.text is None else self.text
        incomplete = "the reply was cut off" if self.word == "cutoff" else None
        return self.given or Reply(text, _VERDICTS.get(self.word or ""), self.cost_usd, incomplete=incomplete)


class Script(Backend):
    """A back end that follows one line, or a mapping of lines by task, batch, agent, model or `*`, in that order.

    `NAME@MODEL` goes before `NAME`. A checker follows only `TASK/AGENT` or its agent's line.
    Each task goes through a line by itself, and stays on the last step. A call that has no line passes.
    """

    reports_cost = True

    def __init__(self, lines: Lines = "pass") -> None:
        self._lines: dict[str, list[Step]] = {}
        self._played: dict[str, Counter[tuple[str, str]]] = {}
        for key, line in (lines if isinstance(lines, Mapping) else {ANYONE: lines}).items():
            self[key] = line

    def __setitem__(self, key: str, line: Line) -> None:
        """Give a key a new line, which starts from its first step."""
        try:
            self._lines[key], self._played[key] = _steps(line), Counter()
        except InputError as error:
            raise InputError(f"the script for '{key}', {line!r}: {error}") from None

    async def __call__(self, call: Call, /) -> Reply:
        names = [call.task, batch_of(call.task)]
        if call.role == "checker":
            names = [*(f"{name}/{call.agent}" for name in names), call.agent]
        else:
            names.append(call.agent)
        keys = [key for name in names for key in (f"{name}@{call.model}", name)]
        for key in keys if call.role == "checker" else (*keys, call.model, ANYONE):
            if key in self._lines:
                return await self._next(key, call).play(call)
        return await Step("pass").play(call)

    def refuse_strangers(self, known: Names) -> None:
        """A misspelt key would leave its task to pass, and the test to prove nothing."""
        for key in self._lines.keys() - {ANYONE, *known}:
            name, _, model = key.partition("@")
            for part in filter(None, (*name.split("/", 1), model)):
                if part not in known:
                    hint = known.hint(part, known)
                    raise InputError(f"the script names '{part}', which is no task, agent or model of this run.{hint}")

    def _next(self, key: str, call: Call) -> Step:
        played, caller = self._played[key], (call.task, call.role)
        played[caller] += 1
        left = played[caller]
        for step in self._lines[key]:
            if (left := left - step.times) <= 0:
                break
        return step


def _steps(line: Line) -> list[Step]:
    items: Sequence[Any] = line if isinstance(line, list | tuple) else [line]
    steps = []
    for item in items or [""]:
        if isinstance(item, str):
            steps += _parse(item)
        elif isinstance(item, Reply | BaseException):
            steps.append(Step(given=item))
        else:
            raise InputError(f"expected text, a Reply or an exception, not {item!r}.")
    return steps


def _parse(line: str) -> list[Step]:
    steps = [Step()]
    for token in _TOKEN.finditer(line):
        step = steps[-1]
        if token["comma"]:
            steps.append(Step())
        elif token["text"]:
            step.text = token["text"][1:-1]
        elif token["cost_usd"]:
            step.cost_usd = float(token["cost_usd"])
        elif token["times"]:
            step.times = int(token["times"])
        elif token["amount"]:
            field = "retry_after" if (token["clause"] or "").lower() == "for" else "seconds"
            setattr(step, field, float(token["amount"]) * _SECONDS[token["unit"].lower()])
        else:
            _add_word(step, token["word"].lower())
    return [_completed(step) for step in steps]


def _add_word(step: Step, word: str) -> None:
    if word in ("after", "for"):
        raise InputError(f"`{word}` needs a time with its unit, such as `{word} 30s`.")
    if word not in _WORDS and not re.fullmatch(r"5\d\d", word):
        hint = did_you_mean(word, _WORDS)
        raise InputError(f"'{word}' is not a step.{hint} Use {', '.join(_WORDS)}, or a reply in quotes.")
    if word == "slow":
        step.seconds = step.seconds or _SLOW
    elif step.word:
        raise InputError(f"put a comma between '{step.word}' and '{word}'.")
    else:
        step.word = word


def _completed(step: Step) -> Step:
    if step == Step():
        raise InputError("a step is empty.")
    if step.retry_after is not None and step.word != "quota" and not (step.word or "").isdigit():
        raise InputError("`for` says how long a 429, a 5xx or a quota lasts. For a slow reply, write `after`.")
    if step.word is None and step.text is None:
        step.word = "pass"
    return step
