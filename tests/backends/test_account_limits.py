"""`[backends.TYPE]` limits every back end that calls that account."""

from pathlib import Path

import anyio
import pytest

from orchestrator import Reply, Task
from orchestrator.api import Orchestrator, Parts
from orchestrator.backends.function import FunctionBackend
from orchestrator.simulation.virtual_time import virtual_time

TABLE = "[backends.{name}]\ntype = '{kind}'\nconcurrency = 2\nrequests_per_minute = 30\n"


def limits_of(backend, table):
    Path("orchestrator.toml").write_text(table)
    spec = Orchestrator(backend, cwd=".").prepare(Task("a", model="m/x"), ready=False).specs[None]
    return spec.concurrency, spec.requests_per_minute


@pytest.mark.parametrize(
    ("keys", "limits"),
    [
        ({"batch": True}, (2, 30)),
        ({"concurrency": 1, "requests_per_minute": 90}, (1, 30)),
        ({"base_url": "https://api.anthropic.com/", "api_key_env": "ANTHROPIC_API_KEY"}, (2, 30)),
        ({"base_url": "http://127.0.0.1:9"}, (None, None)),
        ({"api_key_env": "OTHER_KEY", "concurrency": 9}, (9, None)),
        ({"type": "openai"}, (None, None)),
    ],
)
@pytest.mark.parametrize("name", ["anthropic", "Anthropic"])
def test_a_mapping_has_the_lower_of_its_own_limits_and_its_accounts(name, keys, limits):
    assert limits_of({"type": "anthropic", **keys}, TABLE.format(name=name, kind="anthropic")) == limits


def test_so_has_another_table_and_a_command():
    tables = TABLE.format(name="openai", kind="openai") + "[backends.cold]\ntype = 'openai'\ntemperature = 0"
    assert limits_of("cold", tables) == (2, 30)
    assert limits_of({"type": "command", "argv": ["cat"]}, TABLE.format(name="command", kind="command")) == (2, 30)


def test_a_table_with_a_name_of_its_own_limits_no_other():
    assert limits_of({"type": "openai"}, TABLE.format(name="slow", kind="openai")) == (None, None)


async def most_at_once(backends):
    """The most calls in flight under a table's limit of 2, with four tasks on each back end."""
    Path("orchestrator.toml").write_text("[backends.openai]\ntype = 'openai'\nconcurrency = 2")
    flying, counts = set(), []

    async def answer(call):
        flying.add(call.task)
        counts.append(len(flying))
        await anyio.sleep(0.01)
        flying.remove(call.task)
        return Reply("done")

    parts = Parts(create_backend=lambda spec: FunctionBackend(answer))
    tasks = [Task(name, backend=name, for_each=range(4)) for name in backends]
    with virtual_time():
        run = await Orchestrator(backends=backends, cwd=".", concurrency=20, parts=parts).run(tasks)
    assert run.status == "succeeded"
    return max(counts)


async def test_a_mappings_calls_wait_for_the_accounts_limit():
    assert await most_at_once({"cold": {"type": "openai", "temperature": 0}}) == 2


async def test_the_back_ends_of_one_account_share_its_limit_and_another_server_does_not():
    ours = {"cold": {"type": "openai", "temperature": 0}, "slow": {"type": "openai", "concurrency": 1}}
    assert await most_at_once(ours) == 2
    assert await most_at_once(ours | {"local": {"type": "openai", "base_url": "http://127.0.0.1:9"}}) == 6
