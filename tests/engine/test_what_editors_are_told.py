"""A producer in a worktree hears of protected paths at once, and is asked for a verdict."""

import json

import pytest

from orchestrator import Orchestrator, Task
from tests.support.repositories import repository
from tests.support.scripted_agent import ScriptedAgent

MEND = "touch mended"
CHECKS = [{"command": "test -e mended"}]


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", {"specs/a.txt": "a"})


async def run(repo, backend, prompt="Mend it", workspace="worktree", **keys):
    task = Task("t", prompt=prompt, template=False, ladder=["small", "large"], workspace=workspace, **keys)
    return (await Orchestrator(backend, cwd=repo, logger=False).run([task])).tasks["t"]


async def test_the_first_prompt_keeps_its_place_and_is_followed_by_the_rules(repo, tmp_path):
    agent = ScriptedAgent(tmp_path / "agent", MEND)
    keys = {"protected": ["specs"], "removable_tests": ["*old*"], "ignore_failures": ["*network*"]}
    result = await run(repo, agent.backend, checks=CHECKS, **keys)

    [(_, _, _, told)] = agent.calls()
    assert told.startswith("Mend it\n\n")
    assert all(words in told for words in ("may add new files there: specs", "*old*", "*network*", "VERDICT: <word>"))
    # It gave no verdict, and its checks decide.
    assert (result.verified, result.attempts[0].prompt) == (True, "Mend it")


@pytest.mark.parametrize("ending", ["VERDICT: INCONCLUSIVE", "**Verdict:** inconclusive", "Verdict: FAIL"])
@pytest.mark.parametrize("kind", ["command", "function"])
async def test_giving_up_escalates_though_the_checks_would_pass(repo, tmp_path, kind, ending):
    def function(call):
        assert "VERDICT: <word>" in call.message
        return f"I could not do it.\n{ending}" if call.model == "small" else "Done"

    program = ScriptedAgent(tmp_path / "agent", f"[ $ORCHESTRATOR_MODEL = large ] || echo '{ending}'").backend
    result = await run(repo, program if kind == "command" else function, checks=[{"command": "true"}])

    assert [attempt.outcome for attempt in result.attempts] == ["soft", "success"]
    assert not result.verified


@pytest.mark.parametrize(
    "keys",
    [
        {"verdict": "off"},
        {"verdict": "optional"},
        {"workspace": "shared"},
        {"prompt": json.dumps({"rename": "a"}), "protected": ["specs"]},
    ],
)
async def test_a_program_that_is_not_asked_gets_the_prompt_alone_and_its_words_are_no_verdict(repo, tmp_path, keys):
    agent = ScriptedAgent(tmp_path / "agent", "echo 'Verdict: fail'")
    result = await run(repo, agent.backend, **keys)

    assert [call[3] for call in agent.calls()] == [keys.get("prompt", "Mend it")]
    assert result.output == "Done\nVerdict: fail"


async def test_a_verdict_that_is_due_is_asked_for_once(repo, tmp_path):
    agent = ScriptedAgent(tmp_path / "agent", "echo VERDICT: PASS")
    await run(repo, agent.backend, verdict="required")
    assert agent.calls()[0][3].count("VERDICT: <word>") == 1
