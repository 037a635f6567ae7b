"""A decision service on loopback.

with MockDecisions(choose("analytical", "higher")) as service:
    Orchestrator(backend, {}, auto=service.settings())  # with KEY_VARIABLE set
    assert service.asked == [["capability", "depth"]]
"""

import json
from pathlib import Path

import pytest

from tests.support.mock_api import MockApi, Raw

KEY_VARIABLE = "AUTO_DECISION_CUSTOM_API_KEY"
KEY = "decision-key-0123456789"
COST = 0.001


def answer(choice, labels, share=0.7):
    rest = round((1 - share) / (len(labels) - 1), 6)
    return {
        "type": "choice",
        "choice": choice,
        "confidence": round((share - 1 / len(labels)) / (1 - 1 / len(labels)), 6),
        "probabilities": {label: share if label == choice else rest for label in labels},
    }


def choose(capability="analytical", depth="baseline", cost=COST):
    """A handler that gives these answers to whichever of the questions it is asked."""

    def handler(request):
        choices = {"capability": capability, "depth": depth}
        answers = {name: answer(choices[name], q["criteria"]) for name, q in request.body["questions"].items()}
        usage = {"input_tokens": 500, "output_tokens": 4} | ({} if cost is None else {"cost": cost})
        return Raw({"model": request.body["model"], "answers": answers, "usage": usage})

    return handler


def as_told(request):
    """Answers with the labels that the task's text holds, such as `frontier lower`."""
    words = request.body["state"].rpartition("Task:")[2].split()
    asked = request.body["questions"].items()
    return choose(**{name: word for name, question in asked for word in words if word in question["criteria"]})(request)


class MockDecisions(MockApi):
    """`handler(request)` returns a `Raw`, an `HttpError`, `Hang()` or `Drop()`."""

    def __init__(self, handler=as_told):
        super().__init__(handler)

    def answer(self, request):
        self.requests.append(request)
        return self.handler(request)

    @property
    def asked(self):
        return [list(request.body["questions"]) for request in self.requests]

    @property
    def states(self):
        return [request.body["state"] for request in self.requests]

    def settings(self, **more):
        """The keys of `[auto]` that turn AUTO on against this service."""
        return {"mode": "auto", "service": "custom", "endpoint": f"{self.url}/decide", "model": "judge-1", **more}

    def write_settings(self, rest="", **more):
        """Write them to `orchestrator.toml` in the current folder, with `rest` after them."""
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in self.settings(**more).items())
        Path("orchestrator.toml").write_text(f"[auto]\n{lines}\n{rest}")


@pytest.fixture
def service(monkeypatch):
    """A running service, with its key in the environment."""
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with MockDecisions() as service:
        yield service
