import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Check, Rung, Task
from orchestrator.core.workflows import Workflow
from orchestrator.project.agents import Agents
from orchestrator.workflow.validate import prepare_tasks


def prepare(*tasks, **inputs):
    return prepare_tasks(Workflow(tasks, inputs=inputs), Agents(None), str(Path.cwd()), None)[0]


def refusal(*tasks, **inputs):
    with pytest.raises(InputError) as caught:
        prepare(*tasks, **inputs)
    return caught.value


def test_checks_and_rungs_get_their_types_in_every_task_of_a_shape():
    checks, ladder = [str.isdigit, {"files": Path("x")}, Check(matches="y")], ["a", {"model": "b"}, Rung("c")]
    tasks = prepare(*(Task(name, prompt=name * 2, checks=checks, ladder=ladder, tier="Light") for name in "xy"))
    checks = (Check(function=str.isdigit), Check(files=("x",)), Check(matches="y"))
    ladder = (Rung("a"), Rung("b"), Rung("c"))
    assert tasks == [Task(name, prompt=name * 2, checks=checks, ladder=ladder, tier="light") for name in "xy"]


@pytest.mark.parametrize(
    ("fields", "at", "message"),
    [
        ({"tier": "hevy"}, ("tier",), "Did you mean 'heavy'"),
        ({"effort": 3}, ("effort",), "expected one of minimal"),
        ({"timeout": 0}, ("timeout",), "above 0"),
        ({"timeout": None}, ("timeout",), "above 0, not None"),
        ({"prompt": None}, ("prompt",), "expected text"),
        ({"needs": "first"}, ("needs",), "write ['first']"),
        ({"needs": [["first"]]}, ("needs",), "names of tasks"),
        ({"needs": [Task("first")]}, ("needs", 0), "there is no task"),
        ({"needs": ["first", "frist"]}, ("needs", 1), "no task 'frist'. Did you mean 'first'"),
        ({"after": ["last"]}, ("after", 0), "no task 'last'"),
        ({"needs": ["t"]}, ("needs",), "cycle: t -> t"),
        ({"agent": "gsd-planer"}, ("agent",), "Did you mean 'gsd-planner'"),
        ({"ladder": []}, ("ladder",), "at least one rung"),
        ({"env": ["A=1"]}, ("env",), "NAME: value"),
        ({"check_first": True}, ("check_first",), "no checks"),
        ({"for_each": 3}, ("for_each",), "not int"),
        ({"for_each": {"a": 1}}, ("for_each",), "not dict"),
        ({"checks": [{"agent": "gsd-verifer"}]}, ("checks", 0, "agent"), "Did you mean 'gsd-verifier'"),
        ({"checks": [{"name": "x"}]}, ("checks", 0), "needs one of command"),
        ({"checks": [Check("x", matches="y")]}, ("checks", 0), "are two checks"),
        ({"checks": [Check([])]}, ("checks", 0, "command"), "empty"),
        ({"checks": [Check("  ")]}, ("checks", 0, "command"), "empty"),
        ({"checks": [Check(function="f")]}, ("checks", 0, "function"), "expected a function"),
        ({"checks": [Check("x", model="m")]}, ("checks", 0, "model"), "only an `agent` check"),
        ({"checks": [Check(matches="x", exit_code=1)]}, ("checks", 0, "exit_code"), "only a `command`"),
        ({"prompt": "{{ inputs.isue }}"}, ("prompt",), "--input isue=VALUE, or a default under `inputs`. Did you"),
        ({"prompt": "{{ issue }}"}, ("prompt",), "Did you mean 'inputs.issue'"),
        ({"prompt": "{{ inputs.issue + 1 }}"}, ("prompt",), "concatenate"),
        ({"prompt": "{{ needs.first }}"}, ("prompt",), "'first' is not in the task's `needs`"),
        ({"prompt": "{{ needs.first.output }}", "needs": ["first"]}, ("prompt",), "is the task's reply, as text"),
        ({"prompt": "{{ needs.first }}{{ inputs.issue.x }}", "needs": ["first"]}, ("prompt",), "no attribute 'x'"),
        ({"prompt": "{% if x %}"}, ("prompt",), "not valid"),
        ({"env": {"A": "{{ item }}"}}, ("env", "A"), "no `for_each`"),
        ({"setup": ["make", "{{ x }}"]}, ("setup", 1), "`x` is undefined"),
        ({"checks": [Check(["ls", "{{ x }}"])]}, ("checks", 0, "command", 1), "`x` is undefined"),
        ({"checks": [Check(files=["{{ x }}"])]}, ("checks", 0, "files", 0), "`x` is undefined"),
        ({"checks": [Check(agent="default", prompt="{{ x }}")]}, ("checks", 0, "prompt"), "`x` is undefined"),
        ({"checks": [Check(matches="{{ inputs.issue }}")]}, ("checks", 0, "matches"), "not a template"),
        ({"setup": "make {{ task }}"}, ("setup",), "may hold no template"),
    ],
)
def test_a_fault_is_refused_with_its_place(fields, at, message):
    error = refusal(Task("first"), Task("t", **fields), issue="7")
    assert message in str(error)
    assert error.at == ("tasks", "t", *at)


def test_a_task_keeps_its_own_schema_beside_one_that_python_finds_equal():
    tasks = prepare(*(Task(str(value), checks=[{"schema": {"const": value}}]) for value in (1, True)))
    assert tasks[1].checks[0].schema["const"] is True


def test_names_are_text_and_differ_also_from_those_of_items():
    assert "two tasks have this name" in str(refusal(Task("a"), Task("a")))
    assert "not 1" in str(refusal(Task(1)))
    assert "expected a Task, not str" in str(refusal("a"))
    assert "named like this" in str(refusal(Task("a", for_each=[1]), Task("a[0]")))


def test_a_name_with_a_hyphen_gets_its_spelling_shown():
    error = refusal(Task("write-docs"), Task("b", needs=["write-docs"], prompt="{{ needs.write-docs }}"))
    assert "needs['write-docs']" in str(error)


def test_a_cycle_is_shown_in_the_order_of_waiting():
    error = refusal(Task("a", needs=["b"]), Task("b", after=["c"]), Task("c", needs=["a"]))
    assert "a -> b -> c -> a" in str(error)


def test_a_long_chain_needs_no_recursion_and_a_long_cycle_is_cut_short():
    chain = [Task(str(n), needs=[str(n + 1)]) for n in range(100_000)]
    assert len(prepare(*chain, Task("100000"))) == 100_001
    assert len(str(refusal(*chain, Task("100000", needs=["0"])))) < 200


@given(st.dictionaries(st.sampled_from("abcde"), st.sets(st.sampled_from("abcde"), max_size=2)))
def test_a_graph_is_accepted_exactly_when_every_task_can_start(graph):
    done = set()
    for _ in graph:
        done |= {name for name, needs in graph.items() if needs <= done}
    tasks = [Task(name, needs=sorted(needs)) for name, needs in graph.items()]
    if done == set(graph):
        assert prepare(*tasks) == tasks
    else:
        assert re.search("cycle|no task", str(refusal(*tasks)))


@pytest.mark.parametrize(
    "command",
    [
        "grep {{ item }}",
        ["sh", "-c", "grep {{ item }}"],
        ["/bin/bash", "-euo", "pipefail", "-c", "--", "grep {{ item | trim }}"],
        ["timeout", "5", "zsh", "-lc", "{% set x = inputs.a %}{{ x }}"],
        ["python3.12", "-W", "error", "-c", "print('{{ needs.a }}')"],
        ["node", "-e", "{{ item }}"],
    ],
)
def test_data_is_never_spliced_into_code(command):
    error = refusal(Task("a"), Task("b", needs=["a"], for_each=["x"], checks=[Check(command)]), a="1")
    assert '"$1"' in str(error)
    assert "`env`" in str(error)


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", 'grep "$1"', "sh", "{{ item }}"],
        ["sh", "-c", "{{ workflow_dir }}/check"],
        ["bash", "check.sh", "-c", "{{ item }}"],
        ["python", "-m", "pytest", "-c", "{{ item }}"],
        ["grep", "-c", "{{ item }}"],
        "docker inspect -f '{{.Id}} {{json .State}}' x | awk '{{print}}'; printf '{%s}' ${#x}",
    ],
)
def test_data_may_be_passed_beside_code(command):
    assert prepare(Task("a", for_each=["x"], checks=[Check(command)]))[0].checks[0].kind == "command"


def test_template_false_leaves_every_brace_alone():
    task = Task("a", prompt="{{ x", env={"A": "{{ y }}"}, checks=(Check("echo {{ z }}"),), template=False)
    assert prepare(task) == [task]


def test_a_default_makes_a_variable_optional():
    task = Task("a", prompt="{{ inputs.tone | default('plain') }}{% if item is defined %}{{ item }}{% endif %}")
    assert prepare(task) == [task]
