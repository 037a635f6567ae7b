"""CPU per call to a loopback mock: the whole of `Orchestrator`, pricing included, beside LiteLLM.

Each side runs in a process of its own, so neither the mock nor the other's imports count.
"""

import json
import math
import os
import subprocess
import sys
from collections import Counter

from benchmarks.measure import ROOT, Row
from tests.support.mock_api import MockApi

CALLS = 2000
LITELLM = ROOT / ".tools" / "litellm"
# What LiteLLM would fetch from GitHub, unless told to use its own copy.
DOWNLOADS = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
# Ids that are old enough for both sides to have the same price.
APIS = {"completions": "gpt-4o-mini", "responses": "gpt-4o-mini", "messages": "claude-haiku-4-5"}


def litellm_python():
    """LiteLLM pins its own versions of the SDKs, so it gets its own environment."""
    python = LITELLM / "bin" / "python"
    if not (LITELLM / "bin" / "litellm").exists():
        subprocess.run([sys.executable, "-m", "venv", LITELLM], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "litellm"], check=True)
    return python


def measure(python, side, api):
    with MockApi(lambda request: f"Read {request.text}") as mock:
        keys = {"OPENAI_API_KEY": "dummy", "ANTHROPIC_API_KEY": "dummy"}
        env = {"PATH": os.defpath, **keys, **{f"LITELLM_LOCAL_{name}": "True" for name in DOWNLOADS}}
        argv = [python, "-m", "benchmarks.api_callers", side, api, APIS[api], mock.url, str(CALLS)]
        result = json.loads(subprocess.run(argv, cwd=ROOT, env=env, stdout=subprocess.PIPE, check=True).stdout)
    result["asked"] = Counter((request.api, request.model, request.text) for request in mock.requests)
    return result


def rows():
    for api in APIS:
        ours, theirs = measure(sys.executable, "ours", api), measure(litellm_python(), "litellm", api)
        assert ours["asked"] == theirs["asked"], "the two sides sent different requests"
        assert ours["texts"] == theirs["texts"] == [f"Read item {number}" for number in range(CALLS)]
        assert math.isclose(ours["cost"], theirs["cost"]), "the two sides priced the calls differently"
        yield Row(
            f"{CALLS:,} API calls ({api}), 100 at once, CPU a call", ours["ms"], "ms", "LiteLLM", theirs["ms"], 0.2
        )
