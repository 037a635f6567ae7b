"""A reply that each item of a batch reads with `fromjson`."""

import json

import anyio

from orchestrator import Orchestrator, Task
from orchestrator.workflow import jinja


def run(reply, **keys):
    async def backend(call):
        return json.dumps(reply) if call.task == "plan" else call.prompt

    work = Task("work", needs=["plan"], for_each="{{ (needs.plan | fromjson).steps }}", **keys)
    return anyio.run(Orchestrator(backend, {}).run, [Task("plan", prompt="Plan."), work]).batch("work")


def test_it_is_not_parsed_for_each_item(monkeypatch):
    parse, parsed = jinja.from_json, []
    monkeypatch.setattr(jinja, "from_json", lambda text: parsed.append(text) or parse(text))
    keys = {"prompt": "{{ (needs.plan | fromjson).goal }} {{ item }}", "when": "{{ item < (needs.plan | fromjson).n }}"}
    results = run({"goal": "Count to", "n": 30, "steps": list(range(50))}, **keys)
    assert [result.output for result in results] == [f"Count to {n}" for n in range(30)] + [None] * 20
    assert len(parsed) <= 2


def test_a_condition_compares_its_text_loosely_and_a_prompt_exactly():
    test = "{{ (needs.plan | fromjson).kind == 'refund' }}"
    [result] = run({"kind": "Refund.", "steps": [1]}, when=test, prompt=f"Equal: {test}")
    assert result.output == "Equal: false"
