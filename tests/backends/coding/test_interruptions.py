"""What trouble at the ninth of ten requests costs, through the real command and each real CLI."""

import json
import re
import threading
import time

import psutil
import pytest

from orchestrator.core.calls import Usage
from orchestrator.project.prices import Prices
from tests.support.coding_agents import only
from tests.support.mock_api import Hang, HttpError
from tests.support.programs import orchestrate, start, until

FLOW = """
backend: {name}
tasks:
  fix:
    prompt: Make the nine files.
    ladder: [haiku]
    checks: [{{command: test -f made-9}}]
"""
FILES = [f"made-{number}" for number in range(1, 10)]


def prepare(desk, *faults):
    """A model that needs ten requests, and knows only what its conversation tells it."""
    left, reached = list(faults), threading.Event()

    def handler(request):
        made = len(set(re.findall(r"touch made-\d", request.text)))
        if made == 8 and left:
            reached.set()
            return left.pop(0)
        return desk.cli.run(f"touch made-{made + 1}") if made < 9 else "Done."

    desk.commit({"flow.yaml": FLOW.format(name=desk.cli.name)})
    desk.api.handler = handler
    return reached


def command(desk, *words):
    return orchestrate(*words, "--json", env=desk.env, cwd=desk.repository, timeout=300)


def assert_paid_once(desk, done, refused=1):
    assert done.returncode == 0, done.stderr
    [attempt] = json.loads(done.stdout)["tasks"]["fix"]["attempts"]
    [branch] = set(desk.git("branch", "--format=%(refname:short)").split()) - {"main"}
    assert (attempt["outcome"], desk.git("diff", "--name-only", "main", branch).split()) == ("success", FILES)
    assert len(desk.api.requests) == 10 + refused
    assert json.loads(done.stdout)["cost_usd"] == pytest.approx(10 * cost_of_a_request(desk))
    assert [path for path in desk.home.rglob("*") if path.is_file() and b"touch made-1" in path.read_bytes()] == []


def spent_so_far(desk):
    return json.loads(command(desk, "show").stdout)["tasks"]["fix"]["pending_call"]["cost_usd"] or 0


def cost_of_a_request(desk):
    return Prices({}).cost(desk.cli.models[0], Usage(100, 20))


def test_an_overload_costs_the_refused_request(desk):
    prepare(desk, HttpError(529))

    assert_paid_once(desk, command(desk, "run", "flow.yaml"))


@only("claude", "codex")
def test_so_does_one_that_outlasts_the_clis_own_retries(desk):
    prepare(desk, *[HttpError(529)] * 4)

    assert_paid_once(desk, command(desk, "run", "flow.yaml"), refused=4)


def test_a_usage_limit_costs_the_refused_request(desk):
    desk.subscribe()
    prepare(desk, desk.usage_limit(int(time.time()) + 7200))

    paused = command(desk, "run", "flow.yaml")

    assert paused.returncode == 3, paused.stderr
    assert_paid_once(desk, command(desk, "resume"))


@only("claude", "codex")
def test_so_does_a_cli_that_is_killed_for_want_of_memory(desk):
    reached = prepare(desk, Hang())

    with start("run", "flow.yaml", env=desk.env, cwd=desk.repository) as run:
        try:
            assert reached.wait(200)
            until(lambda: spent_so_far(desk) > 7.5 * cost_of_a_request(desk), 60)
            max(psutil.Process(run.pid).children(recursive=True), key=lambda child: child.memory_info().rss).kill()
            assert run.wait(200) == 0
        finally:
            run.kill()

    assert_paid_once(desk, command(desk, "show"))


def test_a_kill_costs_the_request_that_was_under_way(desk):
    reached = prepare(desk, Hang())

    with start("run", "flow.yaml", "--budget=5", env=desk.env, cwd=desk.repository) as run:
        try:
            assert reached.wait(200)
            until(lambda: spent_so_far(desk) > 7.5 * cost_of_a_request(desk), 60)
        finally:
            run.kill()
    until(lambda: not desk.processes())

    assert json.loads(command(desk, "show").stdout)["known_cost_usd"] == pytest.approx(8 * cost_of_a_request(desk))
    assert_paid_once(desk, command(desk, "resume"))


@only("claude")
def test_a_stop_before_the_first_answer_leaves_the_budget_for_the_resume(desk):
    prepare(desk)
    work, desk.api.handler = desk.api.handler, lambda request: Hang()

    with start("run", "flow.yaml", "--budget=5", env=desk.env, cwd=desk.repository) as run:
        until(lambda: desk.api.requests, 200)
        orchestrate("stop", "--now", env=desk.env, cwd=desk.repository)
        assert run.wait(60) == 3
    desk.api.handler = work

    assert_paid_once(desk, command(desk, "resume"))
