"""A `match_top` batch on Temporal."""


def test_a_sample_survives_a_pause_and_continuing_as_new(project):
    task = {
        "for_each": list(range(120)),
        "prompt": "{{ item }} do:label",
        "ladder": ["haiku", "opus"],
        "match_top": 0.8,
    }
    batch = project({"queue": task}, concurrency=2)
    assert batch.run("--budget", 0.15)["code"] == 3
    run = batch.resume("--budget", 10)

    outputs = [task["output"] for task in run["tasks"].values()]
    assert (run["code"], len(outputs), outputs.count("other") <= 24) == (0, 120, True)
    assert len(batch.called) == len(set(batch.called))
    plans = [event.plan for event in batch.events("sample planned")]
    assert [plan.stage for plan in plans[-2:]] == ["test", "trust"] and {plan.earlier_samples for plan in plans} == {0}
    summary = batch.events("run finished")[-1].matches["queue"]
    assert (summary.items, summary.cost_usd, summary.answered["haiku"] > 40) == (120, run["cost_usd"], True)
