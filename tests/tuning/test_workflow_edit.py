from pathlib import Path

import pytest

from orchestrator.project.root import Project
from orchestrator.tuning.replay import Score
from orchestrator.tuning.workflow_edit import WorkflowEdit

CHOSEN = Score(("small", "large"), 1, 1, confidence={"small": 0.93})
CASES = {
    "flow lists": (
        "# Mine.\ntasks:\n  sort:  # é\n    ladder: [small, medium, large]  # rungs\n    checks: [{matches: a}]\n",
        "# Mine.\ntasks:\n  sort:  # é\n    ladder: [small, large]  # rungs\n"
        "    checks: [{matches: a}, {confidence: {small: 0.93}}]\n",
    ),
    "block lists": (
        "tasks:\n  sort:\n    match_top: 0.9\n    ladder:\n    - model: small  # ours\n      effort: low\n"
        "    - medium\n    - large\n    checks:\n      - agree: 3\n      # Format.\n"
        "      - matches: a  # a-b\n\n  next: {prompt: b}\n",
        "tasks:\n  sort:\n    ladder:\n    - model: small  # ours\n      effort: low\n    - large\n    checks:\n"
        "      # Format.\n      - matches: a  # a-b\n      - confidence: {small: 0.93}\n\n  next: {prompt: b}\n",
    ),
    "neither key": (
        "tasks:\n    sort:\n        prompt: |\n            a\n            b\n\n# End.",
        "tasks:\n    sort:\n        prompt: |\n            a\n            b\n        ladder: [small, large]\n"
        "        checks: [{confidence: {small: 0.93}}]\n\n# End.",
    ),
    "json": (
        '{"tasks": {"sort": {"ladder": ["large", "small"], "checks": [{"confidence": 0.5}]}}}',
        '{"tasks": {"sort": {"ladder": ["small", "large"], "checks": [{"confidence": {"small": 0.93}}]}}}',
    ),
    "aliases": (
        "x-a: &a {ladder: [small, medium, large]}\nx-c: &c [{matches: a}]\n"
        "tasks:\n  sort:\n    <<: *a\n    checks: *c\n",
        "x-a: &a {ladder: [small, medium, large]}\nx-c: &c [{matches: a}]\ntasks:\n  sort:\n    <<: *a\n"
        "    checks: [{matches: a}, {confidence: {small: 0.93}}]\n    ladder: [small, large]\n",
    ),
}
SAVED = {
    "plain": str,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "mixed": lambda text: text.replace("  sort:\n", "  sort:\r\n"),
}


def applied(text, chosen=CHOSEN):
    Path("w.yaml").write_bytes(text.encode())
    project = Project.find()
    result = WorkflowEdit.find(project, chosen, "w.yaml", ["sort[0]"]).apply(project)
    return Path("w.yaml").read_bytes().decode(), result


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize(("before", "after"), CASES.values(), ids=CASES)
def test_only_the_tuned_keys_change_and_a_second_apply_changes_nothing(before, after, saved):
    assert applied(saved(before))[0] == saved(after)
    text, again = applied(saved(after))
    assert (text, again.changes, again.edits) == (saved(after), [], [])


def test_a_single_model_loses_the_old_threshold():
    text = "tasks:\n  sort:\n    ladder: [small, large]\n    checks:\n      - confidence: 0.9\n"
    assert applied(text, Score(("large",), 1, 1))[0] == "tasks:\n  sort:\n    ladder: [large]\n"


def test_a_ladder_that_another_task_shares_is_left_alone():
    text = "tasks:\n  sort: {ladder: &rungs [small, medium, large]}\n  other: {ladder: *rungs}\n"
    after, result = applied(text)
    assert (after, result.changes, "YAML anchor" in result.edits[0]) == (text, [], True)


def test_a_cap_that_would_keep_the_task_on_its_first_rung_is_named():
    _, result = applied("config: {dynamic_routing: {max_escalations: 0}}\ntasks:\n  sort: {prompt: a}\n")
    assert "max_escalations below 1" in result.edits[0]
