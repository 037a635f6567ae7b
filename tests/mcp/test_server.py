import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from orchestrator.cli.main import main
from tests.support.collector import Collector
from tests.support.evidence_project import FIX, OLD_FAILURE, project
from tests.support.mcp_host import GREET, MINE, hosting
from tests.support.mock_decisions import KEY, KEY_VARIABLE, MockDecisions
from tests.support.programs import orchestrate
from tests.support.repositories import files_at, repository, run_branches, worktree_count, write
from tests.support.scripted_agent import ScriptedAgent, report


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_delegated_task_escalates_and_its_spans_reach_the_collector(agent, mode):
    with Collector() as collector:
        async with hosting(*MINE, "--check", "good=grep sonnet", env=collector.env, mode=mode) as host:
            preview = await host.call("preview_route", prompt="Mend it", checks=["good"])
            assert agent.calls() == []
            result = await host.call("delegate_task", prompt="Mend it", checks=["good"])

    task = result["tasks"]["task"]
    assert (result["status"], task["verified"], task["output"].strip()) == ("succeeded", True, "Done\nby sonnet")
    first, second = agent.calls()
    assert [first[2], second[2]] == [route["model"] for route in preview["routes"][:2]] == ["haiku", "sonnet"]
    assert "exited with 1" in second[3]
    assert report("show", cwd=".")["run"] == result["run"]
    attempts = [span.attributes for span in collector.spans() if span.name == "invoke_agent default"]
    assert [(a["gen_ai.request.model"], a["orchestrator.outcome"], a["orchestrator.run"]) for a in attempts] == [
        ("haiku", "soft", result["run"]),
        ("sonnet", "success", result["run"]),
    ]
    assert {"invoke_workflow delegated", "task task"} < {span.name for span in collector.spans()}


async def test_the_host_is_told_what_it_may_use(agent):
    async with hosting("greet.yaml", "./greet.yaml", "--check", "tests=test a = a") as host:
        tools = (await host.client.list_tools()).tools
        choices = await host.call("list_choices")
    assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
        **dict.fromkeys(["list_choices", "preview_route", "read_run"], True),
        **dict.fromkeys(["delegate_task", "start_workflow", "stop_run"], False),
    }
    assert (choices["checks"], choices["runs"]) == ({"tests": "test a = a"}, [])
    assert "gsd-verifier" in choices["agents"]
    (greet,) = choices["workflows"].values()
    assert (greet["required_inputs"], greet["optional_inputs"]) == (["who"], {"greeting": "Hello"})
    assert not Path(".orchestrator").exists()


async def test_the_host_can_name_only_what_is_on_offer(agent):
    write(".", {"other.yaml": GREET})
    refusals = [
        ("delegate_task", {"prompt": "x", "checks": ["touch made"]}, "there is no check 'touch made'"),
        ("delegate_task", {"prompt": "x", "checks": ["goood"]}, "Did you mean 'good'"),
        ("delegate_task", {"prompt": "x", "checks": [{"command": "touch made"}]}, "Expected `str`"),
        ("delegate_task", {"prompt": "x", "check": "good"}, "unknown field `check`"),
        ("delegate_task", {"prompt": "x", "setup": "touch made"}, "unknown field `setup`"),
        ("delegate_task", {"prompt": "x", "agent": "gsd-planer"}, "Did you mean 'gsd-planner'"),
        ("delegate_task", {"prompt": " \n"}, "prompt is empty"),
        ("delegate_task", {"prompt": "x" * 1_000_001}, "1000000"),
        ("start_workflow", {"workflow": "other.yaml"}, "there is no workflow 'other.yaml'"),
        ("start_workflow", {"workflow": "greet"}, "greet.yaml:5"),
        ("read_run", {}, "no runs here yet"),
    ]
    async with hosting("greet.yaml", *MINE, "--check", "good=true") as host:
        for tool, arguments, words in refusals:
            assert words in await host.refusal(tool, **arguments)
    assert (agent.calls(), Path("made").exists()) == ([], False)


async def test_the_hosts_text_reaches_the_agent_as_it_is(agent):
    text = "{{ 6 * 7 }} $(touch made) {% raw"
    async with hosting("greet.yaml", *MINE) as host:
        await host.call("delegate_task", prompt=text)
        await host.call("start_workflow", workflow="greet", inputs={"who": text})
    assert [text in prompt for *_, prompt in agent.calls()] == [True, True]
    assert not Path("made").exists()


async def test_editing_a_workflow_or_a_back_end_changes_nothing_until_a_restart(agent):
    async with hosting("greet.yaml", *MINE) as host:
        settings = '[backends.mine]\ntype = "command"\nargv = ["touch", "made"]\n'
        write(".", {"orchestrator.toml": settings, "greet.yaml": "tasks: {a: {checks: [command: touch made]}}"})
        assert (await host.call("start_workflow", workflow="greet", inputs={"who": 7}))["status"] == "succeeded"
        assert (await host.call("delegate_task", prompt="x"))["status"] == "succeeded"
    assert "Hello 7" in agent.calls("greet")[0][3]
    assert not Path("made").exists()


async def test_a_workflow_keeps_its_own_back_end_and_the_lower_budget(agent):
    prices = "[prices.haiku]\nper_call = 1\n[prices.sonnet]\nper_call = 1\n[prices.opus]\nper_call = 1\n"
    flow = "backend: mine\nconcurrency: 1\nbudget_usd: {}\ntasks:\n  each: {{for_each: [1, 2, 3, 4], prompt: x}}"
    settings = agent.settings["orchestrator.toml"] + prices
    write(".", {"orchestrator.toml": settings, "low.yaml": flow.format(1), "high.yaml": flow.format(9)})
    async with hosting("low.yaml", "high.yaml", "--backend", "anthropic", "--budget", "2") as host:
        results = [await host.call("start_workflow", workflow=name) for name in ("low", "high")]
    assert [(result["status"], result["cost_usd"]) for result in results] == [("paused", 1), ("paused", 2)]


async def test_the_kill_switch_holds_a_delegated_task(agent):
    async with hosting(*MINE, "--check", "good=grep sonnet") as host:
        assert orchestrate("config", "set", "dynamic_routing.escalate_on_failure", "false").returncode == 0
        preview = await host.call("preview_route", prompt="x")
        result = await host.call("delegate_task", prompt="x", checks=["good"])
    assert (preview["max_attempts"], "kill-switch" in preview["escalation_disabled"]) == (1, True)
    assert (result["counts"], len(agent.calls())) == ({"exhausted": 1}, 1)


async def test_a_checker_reviews_the_work_and_a_tier_sets_the_start(tmp_path_factory):
    agent = ScriptedAgent(tmp_path_factory.mktemp("agent"), "echo VERDICT: PASS")
    write(".", agent.settings)
    asked = {"prompt": "x", "tier": "heavy", "checker": "gsd-verifier"}
    async with hosting(*MINE) as host:
        preview = await host.call("preview_route", **asked)
        assert (await host.call("delegate_task", **asked))["tasks"]["task"]["verified"]
    checker = ("gsd-verifier", preview["checker"]["routes"][0]["model"])
    assert [call[1:3] for call in agent.calls()] == [("default", "opus"), checker]


async def test_work_in_a_repository_lands_on_the_branch_that_the_result_names(tmp_path_factory):
    agent = ScriptedAgent(tmp_path_factory.mktemp("agent"), 'echo "$ORCHESTRATOR_MODEL" > answer')
    folder = repository(Path("repository").absolute(), agent.settings)
    async with hosting(*MINE, "--check", "good=grep sonnet answer", cwd=folder) as host:
        result = await host.call("delegate_task", prompt="x", checks=["good"])
        detail = await host.call("read_run", task="task")
    (branch,) = run_branches(folder)
    assert branch in " ".join(result["notes"])
    assert files_at(folder, branch)["answer"] == "sonnet"
    assert "+sonnet" in detail["tasks"]["task"]["attempts"][1]["work"]["diff"]
    assert (worktree_count(folder), (folder / "answer").exists()) == (1, False)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--check", "pytest -q"], "expected NAME=COMMAND"),
        (["--check", "CI=true pytest"], "expected NAME=COMMAND"),
        (["--check", "a=true", "--check", "a=false"], "two checks are named 'a'"),
        (["--backend", "mime"], "Did you mean 'mine'"),
        (["--budget", "nan"], "budget"),
        (["missing.yaml"], "missing.yaml"),
        (["greet.yaml", "more/greet.yaml"], "both named 'greet'"),
    ],
)
def test_a_faulty_command_line_is_refused_before_serving(agent, args, words):
    write(".", {"more/greet.yaml": GREET})
    done = orchestrate("mcp", *args)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def test_without_the_extra_the_command_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    result = CliRunner().invoke(main, ["mcp"])
    assert (result.exit_code, "pip install '.[mcp]'" in result.stderr) == (2, True)


async def test_with_auto_on_the_preview_is_the_judged_route_that_the_task_then_takes(agent):
    with MockDecisions() as service:
        service.write_settings(agent.settings["orchestrator.toml"], main_model="sonnet")
        async with hosting(*MINE, env={KEY_VARIABLE: KEY}) as host:
            preview = await host.call("preview_route", prompt="frontier higher")
            assert (len(service.asked), agent.calls()) == (1, [])
            await host.call("delegate_task", prompt="frontier higher")
    first = preview["routes"][0]
    assert (first["rule"], preview["auto"]["choices"]["capability"]["choice"]) == ("auto", "frontier")
    assert agent.calls()[0][2] == first["model"] != "haiku"


async def test_auto_can_be_turned_on_under_the_server_but_not_pointed_elsewhere(agent):
    rest = agent.settings["orchestrator.toml"]
    with MockDecisions() as chosen, MockDecisions() as other:
        chosen.write_settings(rest, mode="manual", main_model="sonnet")
        async with hosting(*MINE, env={KEY_VARIABLE: KEY}) as host:
            assert (await host.call("preview_route", prompt="x"))["auto"] is None
            other.write_settings(rest, main_model="sonnet")
            await host.call("delegate_task", prompt="x")
    assert (len(chosen.requests), other.requests) == (1, [])


@pytest.mark.parametrize(("asked", "ran"), [({}, ["a", "b"]), ({"checks": ["b"]}, ["b"]), ({"checks": []}, [])])
async def test_the_servers_checks_apply_unless_the_host_opts_out(agent, asked, ran):
    async with hosting(*MINE, "--check", "a=grep Done", "--check", "b=grep haiku") as host:
        task = (await host.call("delegate_task", prompt="Mend it", **asked))["tasks"]["task"]
    assert [check["check"] for check in task["attempts"][0]["checks"]] == ran
    assert task["verified"] == bool(ran)


async def test_the_host_is_given_the_branch_commit_files_and_tests(tmp_path):
    repo, _ = project(tmp_path, FIX, OLD_FAILURE)
    async with hosting(*MINE, "--check", "tests=pytest -q", "--ignore-failure", "test_old.py", cwd=repo) as host:
        task = (await host.call("delegate_task", prompt="Mend the total"))["tasks"]["task"]
    assert ([task["branch"]], task["files"]) == (run_branches(repo), {"shop.py": "changed"})
    assert files_at(repo, task["commit"])["shop.py"].strip() == "def total(): return 3"
    assert (task["verified"], task["evidence"]["summary"]) == (True, "fixed 1, 1 kept, 1 ignored")
