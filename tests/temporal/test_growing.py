"""Workflows that grow, on Temporal."""

from collections import Counter

AGENTS = {"coder": {"tier": "light"}, "writer": {"tier": "standard"}}


def growing(size):
    return {
        "plan": {"prompt": f"do:list{size}"},
        "work": {
            "needs": "plan",
            "for_each": "{{ needs.plan | fromjson }}",
            "agent": "{{ item.agent }}",
            "prompt": "do:pass {{ item.n }}",
        },
        "review": {"follows": "work", "when": "{{ 'sonnet' in needs.work }}", "prompt": "do:pass {{ needs.work }}"},
        "never": {"needs": "plan", "when": "{{ needs.plan == 'nothing' }}", "prompt": "do:pass"},
        "sum": {"needs": ["review", "never"], "prompt": "do:pass {{ needs.review | length }}[{{ needs.never }}]"},
    }


def test_a_run_grows_as_it_does_locally_over_a_pause_and_continuing_as_new(project):
    run = project(growing(50), concurrency=2, agents=AGENTS)
    paused = run.run("--budget", 0.1)
    assert (paused["code"], paused["tasks"]["sum"]["status"]) == (3, "pending")
    done = run.resume("--budget", 10)

    statuses = Counter(task["status"] for task in done["tasks"].values())
    assert (done["code"], statuses) == (0, {"succeeded": 77, "skipped": 26})
    assert len(run.called) == len(set(run.called)) == 78
    prompts = {call["task"]: call["prompt"] for call in run.calls}
    assert "work[7] by sonnet" in prompts["review[7]"] and "do:pass 50[]" in prompts["sum"]
    assert "is not JSON" in prompts["plan"] and not done["tasks"]["plan"]["verified"]
    # Each execution opens the batch again, and there were more of those than sessions.
    assert [event.batch for event in run.events("batch opened")].count("work") > 2
    assert Counter(event.task for event in run.events("task finished")).most_common(1)[0][1] == 1


def test_an_empty_list_ends_its_batch_and_its_followers(project):
    tasks = {name: task for name, task in growing(0).items() if name not in ("sum", "never")}
    done = project(tasks, agents=AGENTS).run()
    assert (done["code"], list(done["tasks"])) == (0, ["plan"])
