"""`not`, `and`, `or` and `if` in a condition read text as the whole condition does."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import InputError, Task
from orchestrator.workflow.conditions import holds
from orchestrator.workflow.templates import render
from tests.support.growing import Answering

SPELLINGS = {True: ["true", "TRUE", "Yes", " yes ", "on", "1", True, 1], False: ["false", "No", "0", "", False, None]}
VALUES = st.booleans().flatmap(lambda meant: st.tuples(st.just(meant), st.sampled_from(SPELLINGS[meant])))
EXPRESSIONS = st.recursive(
    st.sampled_from(["<a>", "<b>", "<c>"]),
    lambda inner: st.builds(
        str.format, st.sampled_from(["(not {})", "({} and {})", "({} or {})", "({} if {} else {})"]), *[inner] * 3
    ),
    max_leaves=12,
)


@given(
    EXPRESSIONS,
    st.fixed_dictionaries(dict.fromkeys("abc", VALUES)),
    st.sampled_from(["item", "inputs", "needs"]),
    st.sampled_from(["{{ % }}", "{% if % %}yes{% else %}no{% endif %}"]),
)
def test_text_gives_what_the_booleans_that_it_spells_would(expression, values, source, form):
    expected = eval(expression.replace("<", "").replace(">", ""), {name: meant for name, (meant, _) in values.items()})
    condition = form.replace(" % ", f" {expression.replace('<', f'{source}.').replace('>', '')} ")
    assert holds(condition, {source: {name: spelt for name, (_, spelt) in values.items()}}) is expected


async def test_the_rows_of_a_spreadsheet_that_are_not_done_are_done(tmp_path):
    (tmp_path / "rows.csv").write_text("name,done\nada,TRUE\nbob,FALSE\ncy,\ndi,no\n")
    harness = Answering()
    await harness.run([Task("t", prompt="{{ item.name }}", for_each="rows.csv", when="{{ not item.done }}")])
    assert sorted(harness.prompts.values()) == ["bob", "cy", "di"]


async def test_an_item_that_is_neither_is_refused_before_any_call():
    harness = Answering()
    with pytest.raises(InputError, match="'pending', which is neither true nor false"):
        await harness.run([Task("t", for_each=[{"done": "no"}, {"done": "pending"}], when="{{ not item.done }}")])
    assert harness.called == []


@pytest.mark.parametrize(
    "condition",
    [
        "{{ item.note and 'late' in item.note }}",
        "{{ item.note.startswith('It') if item.note else false }}",
        "{{ (item.note or 'unknown') == 'It is late' }}",
    ],
)
def test_free_text_may_guard_its_own_use(condition):
    assert [holds(condition, {"item": {"note": note}}) for note in ("It is late", "Fine", "", None)] == [
        True,
        *[False] * 3,
    ]


@pytest.mark.parametrize(("done", "is_done"), [("FALSE", False), ("no", False), ("0", False), ("TRUE", True)])
def test_a_value_that_is_compared_too_is_still_a_yes_or_a_no(done, is_done):
    results = [holds(f"{{{{ {n} item.done and item.done != 'skip' }}}}", {"item": {"done": done}}) for n in ("", "not")]
    assert results == [is_done, not is_done]


def test_a_cell_of_free_text_may_open_with_a_no():
    assert holds("{{ item.note and 'late' in item.note }}", {"item": {"note": "No, it is late"}})


def test_in_a_prompt_any_text_is_still_true():
    template = "{% if item.note %}yes{% endif %}"
    assert (holds(template, {"item": {"note": "no"}}), render(template, {"item": {"note": "no"}})) == (False, "yes")
