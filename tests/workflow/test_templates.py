import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.errors import InputError
from orchestrator.workflow import jinja
from orchestrator.workflow.templates import references, render

VARIABLES = {
    "item": {"items": "three", "text": "{{ 7 * 7 }}", "tags": ["é", None], "ok": True, "n": 2},
    "needs": {"plan": '```json\n{"steps": ["a"]}\n```', "two-words": "hi"},
    "inputs": {"keys": "k"},
    "task": "t",
}


@pytest.mark.parametrize(
    ("template", "text"),
    {
        "{{ item.items }} {{inputs.keys}}\n": "three k\n",
        "{{ item.items | upper }} {{ inputs.keys | upper }}\n": "THREE K\n",
        "{{ item.text }}": "{{ 7 * 7 }}",
        "{{ item.text | trim }}": "{{ 7 * 7 }}",
        "{{ item.tags }} {{ item.ok }} {{ item.n + 1 }}": '["é", null] true 3',
        "{{ '<a>' | tojson }}": '"<a>"',
        "{{ (needs.plan | fromjson).steps[0] }}": "a",
        "{{ needs['two-words'] }}": "hi",
        "{{ item.absent | default('none') }}": "none",
        "{% for key, value in inputs.items() %}{{ key }}={{ value }}{% endfor %}": "keys=k",
        "${#list} {{ task | upper }} {#anchor}": "${#list} T {#anchor}",
        "{% raw %}{{ kept }}{% endraw %}": "{{ kept }}",
        '{"a": {"b": 1}}': '{"a": {"b": 1}}',
    }.items(),
)
def test_a_template_renders(template, text):
    assert render(template, VARIABLES) == text


def test_an_item_from_python_may_be_any_object():
    assert render("{{ item.name }}", {"item": SimpleNamespace(name="x")}) == "x"


@pytest.mark.parametrize(
    ("template", "message"),
    {
        "{{ item.txet }}": "Did you mean 'text'",
        "{{ needs.items }}": "no value named 'items'",
        "{{ absent }}": "'absent' is undefined",
        "{{ [item.absent] }}": "no 'absent'",
        "{{ item.absent | tojson }}": "no 'absent'",
        "{{ task.__class__ }}": "unsafe",
        "{{ item.tags.pop() }}": "unsafe",
        "{% include 'notes.txt' %}": "cannot be filled in",
        "{{ 1 / 0 }}": "division by zero",
        "{{ task | shout }}": "No filter named 'shout'",
        "fine\nstyle={{color: 1}}": "not valid at `style=.*template: false",
        "{{" + "(" * 2000 + "}}": "nested too deeply",
    }.items(),
    ids=lambda text: text[:30],
)
def test_a_fault_is_an_input_error(template, message):
    with pytest.raises(InputError, match=message):
        render(template, VARIABLES)


def test_references_tell_what_must_exist():
    template = (
        "{{ item.a.b }} {{ item['c d'].strip() }} {{ inputs.e | default(inputs.f) }} {% for x in needs.g %}{{ x.h }}"
        "{% endfor %}{% if item.i is defined %}{{ item.i.j }}{% endif %}{% if 'k' in item %}{{ item.k }}{% endif %}"
    )
    required = {reference for reference, must in references(template).items() if must}
    assert required == {("item", "a", "b"), ("item", "c d"), ("inputs", "f"), ("needs", "g"), ("item",)}


PIECES = ["{{ item }}", "{{item.items}}", "{{ item.tags }}", "{{ item.n.real }}", "{{ item.no }}", *"{}%#é\n "]
PIECES += ["{{ needs['two-words'] }}", '{{ item["n"] }}']


@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_plain_substitution_agrees_with_jinja(template):
    def outcome(renderer):
        try:
            return renderer(template, VARIABLES)
        except InputError:
            return None

    assert outcome(render) == outcome(jinja.render)


def test_plain_substitution_does_not_import_jinja():
    script = (
        "import sys; from orchestrator.workflow.templates import render;"
        "print(render('{{ item.a }}', {'item': {'a': 1}}), 'jinja2' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 False\n"
