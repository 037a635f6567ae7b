"""CPU per call to a loopback mock: the whole of `Orchestrator`, pricing included, beside LiteLLM and pydantic-ai.

Each side runs in a process of its own, so neither the mock nor the other's imports count.
"""

import json
import math
import os
import re
import subprocess
import sys
from collections import Counter

from benchmarks.measure import ROOT, Row, python_with
from tests.support.mock_api import MockApi

CALLS = 2000
# What LiteLLM would fetch from GitHub, unless told to use its own copy.
DOWNLOADS = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
PEERS = {"litellm": "LiteLLM", "pydantic_ai": "pydantic-ai"}
# Ids that are old enough for both sides to have the same price.
APIS = {"completions": "gpt-4o-mini", "responses": "gpt-4o-mini", "messages": "claude-haiku-4-5"}


def as_text(request):
    return f"Read {request.text}"


def as_record(request):
    item = re.search(r"(?:warm|item) \d+", request.text)[0]
    return json.dumps({"text": f"Read {item}", "words": 2, "tags": ["short", "plain"]})


def measure(side, api, at_once, answer):
    python = python_with("litellm", "litellm") if side == "litellm" else sys.executable
    with MockApi(answer) as mock:
        keys = {"OPENAI_API_KEY": "dummy", "ANTHROPIC_API_KEY": "dummy"}
        env = {"PATH": os.defpath, **keys, **{f"LITELLM_LOCAL_{name}": "True" for name in DOWNLOADS}}
        argv = [python, "-m", "benchmarks.api_callers", side, api, APIS[api], mock.url, str(CALLS), str(at_once)]
        result = json.loads(subprocess.run(argv, cwd=ROOT, env=env, stdout=subprocess.PIPE, check=True).stdout)
    result["asked"] = Counter((request.api, request.model, answer(request)) for request in mock.requests)
    return result


def compare(work, side, api, at_once, target, peer="litellm", answer=as_text):
    ours, theirs = measure(side, api, at_once, answer), measure(peer, api, at_once, answer)
    assert ours["asked"] == theirs["asked"], "the two sides sent different requests"
    assert ours["texts"] == theirs["texts"] == [f"Read item {number}" for number in range(CALLS)]
    assert math.isclose(ours["cost"], theirs["cost"]), "the two sides priced the calls differently"
    return Row(f"{work} ({api}), {at_once} at once, CPU a call", ours["ms"], "ms", PEERS[peer], theirs["ms"], target)


def one_run():
    for api in APIS:
        yield compare(f"one run of {CALLS:,} calls", "one_run", api, 100, 1 / 5)


def run_each():
    """One task for each `run`, on a long-lived `Orchestrator`."""
    for api in APIS:
        for at_once in (1, 100):
            yield compare("a run for each call", "run_each", api, at_once, 1 / 4)


def ask():
    """`ask` with a pydantic model as its `output`."""
    for api in APIS:
        for at_once in (1, 100):
            yield compare("ask with a pydantic type", "ask", api, at_once, 1 / 4, "pydantic_ai", as_record)


def rows():
    yield from one_run()
    yield from run_each()
    yield from ask()
