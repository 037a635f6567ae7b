import json
from dataclasses import dataclass

import anyio
import pytest

from orchestrator import InputError, Orchestrator, Reply, Task
from orchestrator.tuning.labels import grade
from orchestrator.tuning.outcomes import read_outcomes
from orchestrator.tuning.tune import tune
from tests.support.labelled import MODELS, QUEUES, answer, backend, tickets

FORMAT = {"matches": f"^({'|'.join(QUEUES)})$"}


def sorting(items, **fields):
    given = {"prompt": "Sort {{ item.text }}", "ladder": list(MODELS), "checks": [FORMAT], **fields}
    return Task("sort", for_each=items, **given)


def explore(task, count, label="queue", agent=backend, journal=None, **options):
    orchestrator = Orchestrator(agent, {}, logger=False, journal=journal)
    return anyio.run(lambda: orchestrator.explore(task, count, label=label, **options))


def counting(calls):
    async def agent(call):
        calls.append(call)
        return await backend(call)

    return agent


def test_the_tuned_task_gets_the_predicted_accuracy_and_cost_on_unseen_items():
    tuned, unseen = explore(sorting(tickets(0, 600)), 600).tune(), tickets(1000, 2000)
    task = tuned.task(for_each=[{"text": item["text"]} for item in unseen])
    run = anyio.run(Orchestrator(backend, {}, logger=False).run, task)
    right = sum(result.output == item["queue"] for result, item in zip(run.tasks.values(), unseen, strict=True))
    assert tuned.held_out.pass_rate.low < right / 2000 < tuned.held_out.pass_rate.high
    assert tuned.task_cost_usd.low < run.cost_usd / 2000 < tuned.task_cost_usd.high
    assert right / 2000 > tuned.best_single.pass_rate - 0.02
    assert run.cost_usd < 0.55 * 2000 * MODELS["large"][1]


def test_on_the_explored_items_a_real_run_gives_exactly_the_table_s_figures():
    items = tickets(0, 300)
    tuned = explore(sorting(items), 300, out="t.csv").tune()
    run = anyio.run(Orchestrator(backend, {}, logger=False).run, tuned.task())
    right = sum(result.output == item["queue"] for result, item in zip(run.tasks.values(), items, strict=True))
    assert tuned.confidence
    assert (right / 300, run.cost_usd) == pytest.approx((tuned.pass_rate, tuned.cost_usd))
    assert tune(read_outcomes("t.csv")).frontier[-1].pass_rate == tuned.frontier[-1].pass_rate


@pytest.mark.parametrize(
    "own", [{}, {"checks": [FORMAT, {"confidence": 0.99}, {"agree": 3}]}, {"match_top": 0.9}], ids=str
)
def test_each_reply_is_recorded_as_it_was_whatever_the_task_climbs_by(own):
    calls = []
    rows = explore(sorting(tickets(0, 60), **own), 60, agent=counting(calls)).rows
    assert len(calls) == len(rows) == 180
    for row in rows:
        number = int(row.task[5:-1])
        text, confidence = answer(row.model, number)
        assert (row.passed, row.accepted, row.confidence) == (text == QUEUES[number % 4], text in QUEUES, confidence)


def test_without_confidences_a_format_check_is_not_taken_to_catch_wrong_answers():
    async def unsure(call):
        return Reply((await backend(call)).text, cost_usd=MODELS[call.model][1])

    explored = explore(sorting(tickets(0, 200)), 200, agent=unsure)
    assert "small, medium, large gave no confidences" in explored.warnings[0]
    assert (explored.tune().ladder, explored.tune().confidence) == (("large",), {})


@dataclass
class Ticket:
    text: str
    queue: str


@pytest.mark.parametrize(
    ("items", "label", "prompt"),
    [
        (tickets(0, 8), "Queue", "{{ item.get('text') }}"),
        (iter(tickets(0, 8)), lambda item: item["queue"].upper(), "{{ item.text }}"),
        ([Ticket(**item) for item in tickets(0, 8)], "queue", "{{ item.text }}"),
        ([tuple(item.values()) for item in tickets(0, 8)], lambda pair: pair[1], "{{ item[0] }}"),
    ],
)
def test_a_label_is_a_column_an_attribute_or_a_function(items, label, prompt):
    rows = explore(sorting(items, prompt=prompt), 8, label).rows
    assert [row.passed for row in rows] == [answer(m, at)[0] == QUEUES[at % 4] for at in range(8) for m in MODELS]


@pytest.mark.parametrize(
    ("fields", "label", "message"),
    [
        ({}, "queu", "no column 'queu'.*Did you mean"),
        ({"items": ["a", "b"], "prompt": "{{ item }}"}, "queue", "as mappings"),
        ({"items": [*tickets(0, 50), {"text": "x", "queue": " "}]}, "queue", "label of item 51 of 'sort' is blank"),
        ({"items": [{"text": "x", "queue": float("nan")}]}, "queue", "is blank"),
        ({"items": None, "prompt": "one"}, "queue", "no task has `for_each`"),
        ({}, lambda item: item["kind"], "raised KeyError"),
        ({"prompt": "{{ item }}"}, "queue", "`prompt` of task 'sort' shows the label"),
        ({"prompt": "{{ item.text }} {{ item.queue | upper }}"}, "queue", "shows the label"),
        ({"prompt": "{% for v in item.values() %}{{ v }}{% endfor %}"}, "queue", "shows the label"),
        ({"prompt": "{{ item | tojson }}"}, lambda item: item["queue"], "shows the label"),
        ({"checks": [{"command": ["grep", "{{ item.queue }}"]}]}, "queue", "`checks` of task 'sort' shows"),
        (
            {"items": [{**item, "copy": item["queue"]} for item in tickets(0, 9)], "prompt": "{{ item.copy }}"},
            "queue",
            "the item's 'copy'",
        ),
    ],
)
def test_bad_labels_are_refused_before_any_call(fields, label, message):
    calls = []
    with pytest.raises(InputError, match=message):
        explore(sorting(**{"items": tickets(0, 9), **fields}), 5, label, counting(calls))
    assert calls == []


@pytest.mark.parametrize(
    ("replies", "rights"),
    [
        ([(" Billing\n", "billing"), ("bugs", "billing"), ("3.0", "3")], [True, False, True]),
        ([('{"b": 2, "a": "X"}', '{"a": "x", "b": 2}'), ('{"a": "x"}', '{"a": "x", "b": 2}')], [True, False]),
        ([('Here:\n```json\n{"queue": "Bugs", "why": "x"}\n```', "bugs"), ("bugs", "bugs")], [True, True]),
        ([('{"spam": true}', "TRUE"), ('{"spam": false}', "true")], [True, False]),
        ([('{"result": {"kind": "a"}}', "a"), ('{"result": ', "a")], [True, False]),
        # The runner-up is no answer, and the label's own name comes first.
        ([('{"best": "a", "next": "b"}', label) for label in "aab"], [True, True, False]),
        ([('{"queue": "a", "next": "b"}', label) for label in "abb"], [True, False, False]),
    ],
)
def test_replies_are_compared_with_labels_as_values(replies, rights):
    assert grade(Task("t"), "queue", replies)[0] == rights


def test_the_task_s_own_comparison_decides_and_a_reply_that_breaks_it_is_wrong():
    task = Task("t", compare=lambda reply, label: abs(float(reply) - float(label)) < 1)
    assert grade(task, "n", [("3.4", "3"), ("5", "3"), ("three", "3")])[0] == [True, False, False]


def test_the_field_that_was_read_is_named_and_so_are_labels_that_nothing_matches():
    async def as_json(call):
        return Reply(json.dumps({"kind": (await backend(call)).text}), confidence=1, cost_usd=1)

    assert "field `kind`" in explore(sorting(tickets(0, 9), checks=[]), 9, agent=as_json).warnings[0]
    assert "no reply to 'sort' gives its label" in explore(sorting(tickets(0, 9)), 9, lambda _: 7).warnings[0]


def test_a_label_that_misses_by_its_punctuation_is_pointed_out():
    items = [{"text": "ticket 1", "queue": "bugs."}, *tickets(2, 5)]
    assert "such as 'bugs' for 'bugs.'" in explore(sorting(items), 6).warnings[0]


def test_reuse_pays_only_for_new_trials_even_when_labels_were_corrected():
    calls, items = [], tickets(0, 40)
    options = {"agent": counting(calls), "journal": "j.db", "out": "t.csv"}
    paused = explore(sorting(items), 10, budget_usd=0.1, **options)
    assert paused.left_out
    corrected = [{**item, "queue": "bugs"} for item in items]
    rows = explore(sorting(corrected), 25, reuse=True, budget_usd=5, **options).rows
    assert len(calls) == len({(call.model, call.prompt) for call in calls}) == len(rows) == 75
    assert [row.passed for row in rows] == [row.answer == "bugs" for row in rows]
    assert len(read_outcomes("t.csv")) == 25
