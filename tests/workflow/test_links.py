from pathlib import Path

import pytest

from orchestrator import InputError, Orchestrator

HEAD = "backend: {type: command, argv: [cat]}\ntasks:\n  plan: {prompt: Go.}\n  each: {for_each: [{a: 1}]}\n"
LIST = 'needs: plan, for_each: "{{ needs.plan | fromjson }}"'


def prepare(keys, more=""):
    Path("flow.yaml").write_text(f"{HEAD}  it: {{{keys}}}\n{more}")
    return Orchestrator(config={}).prepare("flow.yaml")


@pytest.mark.parametrize(
    ("keys", "message"),
    {
        "follows: eahc": r"it.follows: there is no task 'eahc'. Did you mean 'each'\?",
        "follows: each, needs: pln": r"it.needs\[0\]: there is no task 'pln'",
        "follows: plan": "'plan' is not a batch. Use `needs`",
        "follows: it": "cycle: it -> it",
        "follows: each, for_each: [1]": "Remove its `for_each`",
        'follows: each, prompt: "{{ item.b }}"': r"it.prompt: for the item at each\[0\], .*there is no 'b'",
        'follows: each, prompt: "{{ needs.each.output }}"': "is the task's reply, as text",
        "follows: each, ladder: [a, b], match_top: 0.9": "cannot go with `follows`",
        'for_each: "{{ needs.plan | fromjson }}"': "Add `needs: plan`",
        'needs: plan, for_each: "{{ needs.plan }}/*.py"': "never taken for a path or a glob",
        'needs: plan, for_each: "{{ needs.plan.steps }}"': "is the task's reply, as text, and has no 'steps'",
        'needs: plan, for_each: "{{ needs.plan + item }}"': "it makes the items",
        'needs: plan, for_each: "{{ needs.plan | from_json }}"': "No filter named 'from_json'",
        LIST + ', prompt: "{{ inputs.tone }}"': "`inputs.tone` is undefined",
        LIST + ", max_items: 0": "a whole number above 0",
        "for_each: [1], max_items: 5": "use --limit",
        "needs: plan, when: needs.plan == 'go'": r"write \"\{\{ needs.plan == 'go' \}\}\"",
        "needs: plan, when: \"{{ needs.plan }} == 'go'\"": "the whole condition in one pair of braces",
        'when: "{{ needs.plan }}"': "'plan' is not in the task's `needs`",
        'when: "{{ item }}"': "`item` is undefined",
        "when: sometimes": "neither true nor false",
        'agent: "{{ inputs.who }}"': "only the items of a batch",
        LIST + ', agent: "{{ item.agent }}"': "no agents for an item to choose from",
        LIST + ', agent: "{{ needs.plan }}"': "only `item` and `inputs`",
        LIST + ', agent: "{{ item }}", choose_from: [gsd-executer]': "Did you mean 'gsd-executor'",
        'for_each: [x], agent: "{{ item }}", choose_from: [default]': "'x' is not an agent that can be chosen",
        "choose_from: [default]": "it lists the choices",
        "listed_by: [plan]": "unknown key",
    }.items(),
)
def test_a_fault_is_refused_with_its_line(keys, message):
    with pytest.raises(InputError, match=f"flow.yaml:5: .*{message}"):
        prepare(keys)


def test_the_choices_leave_out_the_lists_own_writer_and_take_in_those_that_the_template_names():
    keys = "needs: boss, for_each: '{{ needs.boss }}', agent: \"{{ item.who or 'gsd-executor' }}\""
    prepared = prepare(keys, "  boss: {agent: chief}\nagents: {chief: {tier: heavy}, clerk: {}}")
    assert prepared.tasks[2].choose_from == ("clerk", "gsd-executor")


def test_prepared_tasks_can_be_prepared_again():
    keys = LIST + ', agent: "{{ item }}", choose_from: [default], max_items: 3, when: true'
    once = prepare(keys, "  next: {follows: it}\n  last: {follows: next, needs: [it, plan]}")
    twice = Orchestrator({"type": "command", "argv": ["cat"]}, {}).prepare(once.tasks)
    assert (twice.tasks, twice.sizes) == (once.tasks, {"each": 1, "it": None, "next": None, "last": None})
