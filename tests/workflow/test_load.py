import re
from contextlib import suppress
from itertools import product
from pathlib import Path

import pytest

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Check, Rung, Task
from orchestrator.core.workflows import BackendSpec, Workflow
from orchestrator.project.agents import Agents
from orchestrator.workflow import load as workflows
from orchestrator.workflow.convert import forms
from orchestrator.workflow.load import load_workflow
from orchestrator.workflow.validate import prepare_tasks


def load(text, **inputs):
    Path("flow.yaml").write_text(text)
    return load_workflow("flow.yaml", inputs, Path.cwd())


def test_a_file_gives_a_workflow_named_after_it():
    workflow = load("budget_usd: 5\nconfig: {dynamic_routing: {enabled: true}}\ntasks:\n  a: {prompt: hi}\n  b:")
    assert (workflow.name, workflow.budget_usd, workflow.folder) == ("flow", 5, str(Path.cwd()))
    assert workflow.config == {"dynamic_routing": {"enabled": True}}
    assert workflow.tasks == [Task("a", prompt="hi"), Task("b")]
    assert workflow.locate(("tasks", "b")) == "flow.yaml:5"


@pytest.mark.parametrize(
    ("typed", "fields"),
    [
        ("needs: plan", {"needs": ("plan",)}),
        ("needs: [01, 1.10]", {"needs": ("01", "1.10")}),
        ("needs: ", {}),
        ("prompt: 1e3", {"prompt": "1e3"}),
        ("verdict: off", {"verdict": "off"}),
        ("tier: Heavy, effort: XHIGH", {"tier": "heavy", "effort": "xhigh"}),
        ("approval: yes, template: No", {"approval": True, "template": False}),
        ("timeout: '90', max_tokens: 1e3", {"timeout": 90, "max_tokens": 1000}),
        ("env: TOKEN", {"env": ("TOKEN",)}),
        ("env: {V: 3.10, E: }", {"env": {"V": "3.10", "E": ""}}),
        ("ladder: [a, {model: b, effort: Low}]", {"ladder": (Rung("a"), Rung("b", "low"))}),
        ("checks: {files: one.txt}", {"checks": (Check(files=("one.txt",)),)}),
        ("checks: {command: true}", {"checks": (Check("true"),)}),
        ("checks: [{command: [chmod, 0644, ~]}]", {"checks": (Check(("chmod", "0644", "~")),)}),
        ("checks: {schema: {enum: [no, 1, null]}}", {"checks": (Check(schema={"enum": ["no", 1, None]}),)}),
        ("for_each: [3.9, 3.10, 007, {ok: true}]", {"for_each": [3.9, "3.10", "007", {"ok": True}]}),
    ],
)
def test_what_people_type_is_understood(typed, fields):
    assert load(f"tasks:\n  007: {{{typed}}}").tasks == [Task("007", **fields)]


def test_anchors_may_be_kept_under_an_x_key():
    workflow = load("x-usual: &usual {tier: heavy, timeout: 5}\ntasks:\n  a: {<<: *usual, timeout: 9}")
    assert workflow.tasks == [Task("a", tier="heavy", timeout=9)]


def test_inline_back_ends_get_names_and_equal_ones_share_one():
    workflow = load("""
backend: {type: Command, argv: [cat]}
backends: {local: {type: openai, base_url: "http://localhost:1"}}
tasks:
  a:
    backend: {type: command, argv: cat}
    ladder: [{model: m, backend: {type: command, argv: [tac]}}]
    checks: {agent: default, backend: local}
""")
    (task,) = workflow.tasks
    assert task.backend == workflow.backend
    assert workflow.backends[task.backend] == BackendSpec("command", argv=("cat",))
    assert workflow.backends[task.ladder[0].backend].argv == ("tac",)
    assert workflow.locate(("backends", task.ladder[0].backend)) == "flow.yaml:7"
    assert workflow.backends[task.checks[0].backend].type == "openai"


def test_an_agent_named_like_a_built_in_one_changes_only_what_it_gives():
    workflow = load("agents:\n  gsd-verifier: {tier: Heavy}\n  mine: {markers: {'^NO': flag}}\ntasks: {a: }")
    agents, built_in = Agents(None, workflow.agents), Agents(None)["gsd-verifier"]
    assert agents["gsd-verifier"].tier == "heavy"
    assert (agents["gsd-verifier"].prompt, agents["gsd-verifier"].verdict) == (built_in.prompt, "required")
    assert agents["mine"].markers == {"^NO": "FLAG"}


def test_a_schema_file_is_looked_for_beside_the_workflow_and_then_here():
    Path("sub").mkdir()
    Path("sub/flow.yaml").write_text("tasks: {a: {checks: [{schema: s.json}, {schema: t.yaml}]}}")
    Path("sub/s.json").write_text('{\n\t"title": "beside \\ud83d\\ude00"\n}')
    Path("s.json").write_text('{"title": "here"}')
    Path("t.yaml").write_text("minimum: 1")
    checks = load_workflow("sub/flow.yaml", {}, Path.cwd()).tasks[0].checks
    assert [check.schema for check in checks] == [{"title": "beside 😀"}, {"minimum": 1}]


INPUTS = "inputs: {issue: , n: 1, strict: true, tags: [a], python: 3.10}\ntasks: {a: {prompt: '{{ inputs.extra }}'}}"


def test_an_input_takes_the_type_of_its_default():
    assert load(INPUTS).inputs == {"n": 1, "strict": True, "tags": ["a"], "python": "3.10"}
    workflow = load(INPUTS, issue="7", n="2", strict="false", tags="[b, c]", python="3.9", extra="[x")
    assert workflow.inputs == {
        "issue": "7",
        "n": 2,
        "strict": False,
        "tags": ["b", "c"],
        "python": "3.9",
        "extra": "[x",
    }
    assert not workflow.warnings


def test_a_misspelt_input_does_not_run_on_the_default():
    with pytest.raises(InputError, match=r"no input 'pyton'\. Did you mean 'python'"):
        load(INPUTS, pyton="3.9")
    assert load(INPUTS, zzz="1").warnings == ["the workflow has no input 'zzz'."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: the workflow has no tasks"),
        ("- a", "1: expected a mapping, not a list"),
        ("name: x\ntask:\n  a:", "2: unknown key 'task'. Did you mean 'tasks'?"),
        ("tasks:\n  - prompt: x", "1: tasks: expected a mapping: each task's name"),
        ("tasks:\n  a: do it", "2: tasks.a: expected a mapping such as `prompt: ...`"),
        ("tasks:\n  a:\n  a:", "3: the key 'a' is repeated"),
        ("tasks:\n  a:\n    promt: x", "3: tasks.a: unknown key 'promt'. Did you mean 'prompt'?"),
        ("tasks:\n  a:\n    item: x", "3: tasks.a: unknown key 'item'"),
        (
            "tasks:\n  a:\n    tier: hevy",
            "3: tasks.a.tier: expected one of light, standard, heavy, not 'hevy'. Did you",
        ),
        ("tasks:\n  a:\n    timeout: 5m", "3: tasks.a.timeout: expected a number of seconds above 0, not '5m'"),
        ("tasks:\n  a:\n    timeout: .nan", "3: tasks.a.timeout: expected a number"),
        ("tasks:\n  a:\n    prompt: {a: b}", "3: tasks.a.prompt: expected text, not a mapping"),
        ("tasks:\n  a:\n    ladder: a, b", "3: tasks.a.ladder: a list needs brackets: [a, b]"),
        ("tasks:\n  a:\n    ladder:\n    - effort: low", "4: tasks.a.ladder[0]: `model` is missing"),
        ("tasks:\n  a:\n    checks:\n    - pytest", "4: tasks.a.checks[0]: expected a mapping such as `command:"),
        ("tasks:\n  a:\n    checks:\n    - function: f", "4: tasks.a.checks[0]: unknown key 'function'"),
        ("tasks:\n  a:\n    checks:\n      schema: s.json", "4: tasks.a.checks[0].schema: there is no file 's.json'"),
        ("tasks: {a: }\nconcurrency: 0", "2: concurrency: expected a whole number above 0"),
        ("tasks: {a: }\nbudget_usd: $5", "2: budget_usd: expected a number of dollars"),
        ("tasks: {a: }\nbackend:\n  argv: [x]", "2: backend: `type` is missing"),
        ("tasks: {a: }\nbackend:\n  type: openai\n  api_key: x", "4: backend: unknown key 'api_key'. Did you mean"),
        ("tasks: {a: }\nagents:\n  x:\n    phase: plan", "4: agents.x.phase: expected one of planning"),
        ("tasks: {a: }\nagents:\n  x:\n    markers: {'(': FLAG}", "4: agents.x.markers.(: not a regular expression"),
    ],
)
def test_a_fault_names_the_file_the_line_and_the_key(text, message):
    with pytest.raises(InputError, match=re.escape(f"flow.yaml:{message}")):
        load(text)


def test_the_number_of_tasks_is_limited(monkeypatch):
    monkeypatch.setattr(workflows, "MAX_TASKS", 2)
    with pytest.raises(InputError, match="there are 3 tasks: the limit is 2"):
        load("tasks: {a: , b: , c: }")


VALUES = [
    "",
    "''",
    "a",
    "0",
    "-1",
    "true",
    "[]",
    "[[]]",
    "[a, 1]",
    "[~]",
    "{}",
    "{a: b}",
    "[{a: []}]",
    "'{{ x'",
    '"\\0"',
]
PLACES = {
    Workflow: "{{tasks: {{a: }}, {}: {} }}",
    Task: "tasks: {{a: {{{}: {} }}}}",
    Check: "tasks: {{a: {{checks: {{{}: {} }}}}}}",
    BackendSpec: "{{tasks: {{a: }}, backend: {{type: a, {}: {} }}}}",
}


@pytest.mark.parametrize("record", PLACES)
def test_any_value_of_any_key_gives_tasks_or_an_input_error(record):
    for key, value in product(forms(record), VALUES):
        with suppress(InputError):
            workflow = load(PLACES[record].format(key, value))
            tasks, _ = prepare_tasks(workflow, Agents(None, workflow.agents), str(Path.cwd()), None)
            assert [task.name for task in tasks] == ["a"]
