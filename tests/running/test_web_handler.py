"""examples/web_handler.py as a real server, against a mock of the paid API."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2

from orchestrator import Usage
from orchestrator.project.prices import Prices
from tests.support.mock_api import Answer, MockApi
from tests.support.programs import REPOSITORY, environment

BUDGET = 0.01


def answer(request):
    is_lazy = "haiku" in request.model and "{{ braces }}" in request.text
    ticket = {"queue": "billing", "quote": "made up" if is_lazy else "charged twice"}
    return Answer(json.dumps(ticket), input_tokens=400, output_tokens=300)


def test_all_requests_share_one_budget():
    with MockApi(answer) as api:
        env = {**environment(), "ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "dummy", "BUDGET_USD": str(BUDGET)}
        argv = [sys.executable, REPOSITORY / "examples/web_handler.py", "0"]
        with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+", line)))
                with httpx2.Client(base_url=url, timeout=100, trust_env=False) as client, ThreadPoolExecutor(8) as pool:
                    first = client.post("/tickets", content="I was charged twice {{ braces }}")
                    assert client.post("/tickets", content="x" * 30_000).status_code == 413
                    later = list(pool.map(lambda _: client.post("/tickets", content="charged twice"), range(50)))
            finally:
                server.terminate()
    assert first.json() == {"queue": "billing", "quote": "charged twice"}
    assert "sonnet" in api.requests[1].model and "must be copied" in api.requests[1].text
    statuses = [response.status_code for response in later]
    assert (set(statuses), statuses.count(200)) == ({200, 503}, len(api.requests) - 2)
    assert BUDGET / 2 < sum(Prices({}).cost(request.model, Usage(400, 300)) for request in api.requests) <= BUDGET
