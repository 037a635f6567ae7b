import json
import random
from pathlib import Path

import pytest

from orchestrator import Orchestrator
from tests.support.outcomes import spelled_out, write_table
from tests.support.sizes import scaled
from tests.support.spending import as_json, configure, orchestrate, spend

TABLES = {
    ("medium",): {"small": ("00000", 1), "medium": ("11110", 2), "large": ("11110", 10)},
    ("small", "large"): {"small": ("11100", 1), "medium": ("11100", 9), "large": ("11110", 10)},
    ("small", "medium", "large"): {"small": ("11000", 1), "medium": ("11110", 4), "large": ("11111", 40)},
}


def table(ladder, batch=None):
    path = write_table(Path("t.csv"), spelled_out(20, **TABLES[ladder]))
    if batch:
        head, *rows = (line.split(",", 1) for line in Path(path).read_text().splitlines())
        Path(path).write_text("\n".join([",".join(head), *(f"{batch}[{task}],{rest}" for task, rest in rows)]))
    return path


def workflow(tasks, **keys):
    tasks = {name: {"prompt": "go", **task} for name, task in tasks.items()}
    Path("w.yaml").write_text(json.dumps({"backend": {"type": "command", "argv": ["cat"]}, "tasks": tasks, **keys}))


def ladders():
    """The models that a run would try for each task of the workflow."""
    plan = Orchestrator().prepare("w.yaml")
    return {task.name: tuple(dict.fromkeys(plan.policy.current().ladder(task).models)) for task in plan.tasks}


@pytest.mark.parametrize("ladder", TABLES)
def test_a_ladder_of_a_task_that_tune_never_saw_is_not_cut_short(ladder):
    assert as_json("tune", table(ladder), "--apply")["applied"]
    workflow({"own": {"ladder": list("abcd")}, "plain": {}})
    assert ladders() == {"own": tuple("abcd"), "plain": ladder}
    own = {"max_escalations": 2, "tier_models": {"light": "a", "standard": "b", "heavy": "c"}}
    workflow({"plain": {}}, config={"dynamic_routing": own})
    assert ladders() == {"plain": tuple("abc")}


def test_a_tuned_task_with_its_own_ladder_is_left_alone_and_the_edit_is_given():
    workflow({"work": {"ladder": ["small", "medium", "large"]}})
    result = orchestrate("tune", table(("medium",), "work"), "--apply")
    assert "write `ladder: [medium]` on task work in w.yaml" in result.stderr
    assert "Nothing was written" in result.stdout
    assert not Path(".planning").exists()


def test_nothing_is_written_when_a_task_in_the_journal_would_lose_its_model():
    spend("0", agent="gsd-executor")
    result = orchestrate("tune", table(("small", "large")), "--apply")
    assert "it would move task t0 in the journal to large" in result.stderr
    assert spend("0", agent="gsd-executor") == {0: ["medium"]}


@pytest.mark.parametrize("seed", range(scaled(60)))
def test_each_task_keeps_its_models_or_gets_the_recommended_ones_and_a_miss_is_explained(seed):
    pick = random.Random(seed).choice
    routing = [{}, {}, {"max_escalations": 0}, {"max_escalations": 1}, {"enabled": False}]
    if pick([True, False]):
        configure(**pick([*routing, {"escalate_on_failure": False}]))
    kinds = [{}, {}, {}, {"ladder": list("abcd")}, {"model": "a"}, {"tier": "standard"}, {"agent": "gsd-debugger"}]
    config = {"dynamic_routing": pick([*routing, {"tier_models": {"light": "a"}}])}
    config["model_overrides"] = pick([{}, {}, {}, {"default": "b"}])
    workflow({"work": pick(kinds), "other": pick([*kinds, {"agent": "gsd-ui-checker"}])}, config=config)
    ladder, before = pick(list(TABLES)), ladders()
    result = as_json("tune", table(ladder, "work"), "--apply")
    assert tuple(result["ladder"]) == ladder
    for name, after in ladders().items():
        assert after == ladder or after[: len(before[name])] == before[name]
    assert ladders()["work"] == ladder or result["edits"]


def test_a_start_is_not_moved_for_a_workflow_whose_own_tiers_hold_other_models():
    spend("2" * 12)
    workflow({"cheap": {}}, config={"dynamic_routing": {"tier_models": {"light": "a", "heavy": "b"}}})
    assert "move task cheap in w.yaml to b" in orchestrate("tune", "--apply").stderr
    assert not Path("orchestrator.toml").exists()


def test_tune_says_when_it_assumes_a_perfect_check():
    path = table(("small", "large"))
    assert "assume a perfect check" in orchestrate("tune", path).stdout
    assert "perfect" not in orchestrate("tune", path, "--false-accept", 0.1).stdout
    spend("01" * 6)
    assert as_json("tune", "--false-accept", 0.1)["assumes_perfect_check"]
