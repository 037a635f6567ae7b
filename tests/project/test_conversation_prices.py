"""Pricing a conversation that is reported again after each of its requests."""

import pytest

from orchestrator import Reply, Usage
from orchestrator.project.prices import Prices
from orchestrator.project.settings import Price

OWN = {"small": Price(input=1e6, output=0), "large": Price(input=2e6, output=0)}


def reply(requests):
    return Reply(usage=Usage(1, 1), requests=tuple(requests))


def test_each_request_is_priced_once_among_other_conversations(monkeypatch):
    prices, priced = Prices(OWN), []
    cost = prices.cost
    monkeypatch.setattr(prices, "cost", lambda *about: priced.append(about) or cost(*about))
    conversations = {tokens: [Usage(tokens, 0) for _ in range(50)] for tokens in (1, 3)}
    for count in range(1, 51):
        for tokens, requests in conversations.items():
            assert prices.of_reply("small", reply(requests[:count])) == pytest.approx(tokens * count)
    assert len(priced) == 100


def test_conversations_that_only_start_alike_have_their_own_costs():
    prices, first = Prices(OWN), Usage(1, 0)
    asked = [("small", [Usage(2, 0)]), ("small", [Usage(5, 0)]), ("small", []), ("large", [])]
    assert [prices.of_reply(model, reply([first, *rest])) for model, rest in asked] == [3, 6, 1, 2]
