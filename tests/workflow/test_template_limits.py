"""A template ends soon and in bounded memory, whatever it does."""

import jinja2
import pytest

from orchestrator.core.errors import InputError
from orchestrator.workflow import jinja_limits as metering
from orchestrator.workflow.templates import MAX_TEXT, references, render
from tests.support.programs import orchestrate
from tests.support.sizes import slow

ENDLESS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"


def repeated(start, step):
    return f"{{% set n = namespace(v={start}) %}}{{% for i in range(99) %}}{{% set n.v = {step} %}}{{% endfor %}}"


@pytest.mark.parametrize(
    "template",
    [
        ENDLESS,
        "{% set r = range(99999) %}{% for a in r %}{% for b in r if false %}{% endfor %}{% endfor %}",
        "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(60) }}",
        "{% for a in [1, 2] recursive %}{% if loop.depth < 60 %}{{ loop([1, 2]) }}{% endif %}{% endfor %}",
        "{{ ('a' * 60000000) | select('none') | first }}",
        "{{ ([[1]] * 999999) | sum(start=[]) }}",
    ],
)
def test_a_slow_template_is_stopped(template, monkeypatch):
    monkeypatch.setattr(metering, "MAX_SECONDS", 0.05)
    with pytest.raises(InputError, match="too slow"):
        render(template, {})


EXPLODING = [
    *("'a' * 10**10", "10**10 * [1]", "9**(9**9)", "[['a' * 9999] * 999] * 999", "1 | round(-10**10)"),
    *("'a' | center(10000000000)", "'a'.ljust(10**10)", "'a'.encode().zfill(10**10)", "'\t'.expandtabs(10**9)"),
    *("range(99999) | join('a' * 99999)", "('a' * 99999).join(range(99999) | map('string'))"),
    *(
        "'%9999999999d' % 1",
        "'%.*f' % (10**9, 1)",
        "'%9999999999s' | format(1)",
        "'%(a)s' * 99999 % {'a': 'a' * 99999}",
    ),
    *("'{:9999999999}'.format(1)", "'{:{}{}}'.format(1, 99999, 99999)", "'{a:9999999999}'.format_map({'a': 1})"),
    *("('a' * 99999) | replace('a', 'a' * 99999)", "('a' * 99999).replace('', 'a' * 99999)"),
    *("('a' * 99999).translate({97: 'a' * 99999})", "'a' | indent(10**10)", "[[1]] | tojson(10**10)"),
    *("[1] | batch(10**10, 0) | list", "[1] | slice(10**10) | list", "lipsum(10**9)", "(1).to_bytes(10**10, 'big')"),
    *("('a' * 999999) | wordwrap(1)", "(')' * 99999) | urlize", "['a'] | map('center', 10**10) | list"),
]


@pytest.mark.parametrize(
    "template",
    [
        *(f"{{{{ {expression} }}}}" for expression in EXPLODING),
        *(repeated("'ab'", step) for step in ("n.v ~ n.v", "n.v + n.v", "[n.v, n.v]", "n.v | tojson")),
        repeated("[1]", "n.v + n.v"),
        repeated("3", "n.v * n.v"),
        "{% set a = 'a' * 999999 %}{% for i in range(99999) %}{{ a }}{% endfor %}",
        "{% set a = 'a' * 999999 %}{% set b %}{% for i in range(99999) %}{{ a }}{% endfor %}{% endset %}",
    ],
)
def test_an_operation_that_would_explode_is_refused(template):
    assert references(template) == {}
    with pytest.raises(InputError, match="too large"):
        render(template, {})


def test_many_large_values_are_stopped(monkeypatch):
    monkeypatch.setattr(metering, "MAX_MEMORY", 2**25)
    with pytest.raises(InputError, match="MiB of memory"):
        render("{{ range(999) | map('center', 1000000) | list | length }}", {})


def test_plain_substitution_has_the_same_limit():
    with pytest.raises(InputError, match="too large"):
        render("{{ item }}" * 3, {"item": "a" * (MAX_TEXT // 2)})


def test_a_large_batch_can_be_listed_and_counted():
    rows = [{"status": "succeeded", "output": "a" * 1000}] * 100_000
    template = "{% for r in needs.a %}{{ r.status | first }}{% endfor %} "
    template += "{{ needs.a | selectattr('output') | list | count }}"
    assert render(template, {"needs": {"a": rows}}) == f"{'s' * 100_000} 100000"
    assert len(render("{{ needs.a | join(attribute='status') }}", {"needs": {"a": rows}})) == 900_000


@pytest.mark.parametrize(
    "template",
    [
        "{% for a, b in [(1, 2), (3, 4)] if a > 1 %}{{ a ~ b }}{{ loop.length }}{% else %}none{% endfor %}",
        "{% for w in words %}{{ '{:>4}|{k}'.format(w, k=1) }}{{ w.center(5, '*') }}{{ loop.cycle(1) }}{% endfor %}",
        "{{ '%05.1f %s %%' % (2.5, 'a') }} {{ '%(a)s' | format(a=1) }} {{ 7 % 4 }} {{ 2**10 * 1.5 }} {{ '=' * 3 }}",
        "{{ words | map('upper') | join(', ') }} {{ '-'.join(words | reverse) }} {{ 'abc' | list | join }}",
        "{{ words | batch(2, '') | map('join') | sort | last }} {{ [1, 2] | sum }} {{ '' | list | length }}",
        "{{ 'a b\nc' | indent(2, true) | replace('a', 'z') | wordwrap(3) | trim }} {{ 2.567 | round(1) }}",
        "{% macro m(a) %}<{{ a }}{{ caller() }}>{% endmacro %}{% call m(1) %}x{% endcall %}",
        "{{ [{'a': 1}, {'a': 2}] | join('+', attribute='a') }} {{ 3 | string | center(5) }}",
        "{% filter upper %}a{% endfilter %}{% set a, b = words[0], words[1] %}{{ a + b }}",
        "{{ dict(function=1, context=2) | dictsort | map('first') | join }} {{ {'a': 1} | max }}",
    ],
)
def test_the_limits_change_nothing_else(template):
    variables = {"words": ["a", "bb", "c"]}
    assert render(template, variables) == jinja2.Template(template).render(variables)


@pytest.mark.parametrize(
    "task", [f'prompt: "{ENDLESS}"', 'for_each: "{{ 9**(9**9) }}.csv"', 'env: {A: "{{ 9**(9**9) }}"}']
)
@slow
def test_a_dry_run_refuses_such_a_template(task, tmp_path):
    (tmp_path / "w.yaml").write_text(f"backend: {{type: command, argv: [cat]}}\ntasks: {{a: {{{task}}}}}")
    done = orchestrate("run", "w.yaml", "--dry-run")
    assert (done.returncode, "the template cannot be filled in" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "lines"), [("striptags", 100_000), ("wordwrap", 100_000), ("pprint", 100_000), ("urlize", 35_000)]
)
def test_a_large_document_goes_through_a_filter(name, lines):
    item = "<tr><td>Lisbon</td><td>see www.example.com</td></tr>\n" * lines + "A" * 20_000
    assert render(f"{{{{ item | {name} }}}}", {"item": item}).count("Lisbon") == lines


def test_a_large_document_gets_more_time(monkeypatch):
    monkeypatch.setattr(metering, "MAX_SECONDS", 0)
    template = "{% for line in item.splitlines() %}{{ line | trim | first }}{% endfor %}"
    assert render(template, {"item": f"{'a' * 200}\n" * 50_000}) == "a" * 50_000
