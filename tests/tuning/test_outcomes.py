from pathlib import Path

import pytest

from orchestrator.core.errors import InputError
from orchestrator.tuning.outcomes import read_outcomes

HEADER = "task,model,passed,cost_usd\n"


def read(text, only=()):
    Path("t.csv").write_bytes(text.encode())
    table = read_outcomes("t.csv", only)
    return table.models, table.passed.tolist(), table.cost.tolist()


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "1,a,1,0.25\n1,b,0,1234.5\n2,a,0,0\n2,b,1,2\n",
        HEADER + "2,b,1.0,2\n2,a,0.0,0\n1,b,0,1.2345E+03\n1,a,1,.25\n",
        HEADER + '1,a,TRUE,$0.25\n1,b,FALSE,"$1,234.50"\n2,a,No,0 USD\n2,b,yes,US$2\n',
        "\ufeffResults\r\n\r\nTask;Model;Passed;Cost_USD;Note\r\n1;a;WAHR;0,25 $;x\r\n1;b;FALSCH;1.234,5;\r\n;;;;\r\n"
        "2;a;0;0;\r\n2;b;1,0;2;\r\n",
        "model\ttask\tcost_usd\tpassed\na\t1\t0,250\tpass\nb\t1\t1\u00a0234,500\tfail\na\t2\t0\tn\nb\t2\t2\ty\n",
    ],
    ids=["clean", "reordered", "currency", "european", "tabs"],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert read(text) == (("a", "b"), [[1, 0], [0, 1]], [[0.25, 1234.5], [0, 2]])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "has no rows"),
        ("1,a,,1\n", r"t.csv:2: 'passed' is missing"),
        ("1,a,1,\n", r"t.csv:2: 'cost_usd' is missing"),
        ("1,a,1,1\n1,b,1,1\n2,a,1,1\n", "task '2' on model 'b' is missing"),
        ("1,opus,1,1\n2,opus,1,1\n3,Opus,1,1\n", "Did you mean 'opus'"),
        ("1,a,1,1\n2,a,1,1\n1,a,0,1\n", r"t.csv:4: task '1' on model 'a' is repeated: line 2"),
        ("1,a,0.5,1\n", r"t.csv:2: 'passed' is '0.5'"),
        ("1,a,1,-1\n", "not negative"),
        ("1,a,1,nan\n", "'cost_usd' is 'nan'"),
        ("1,a,1,inf\n", "'cost_usd' is 'inf'"),
        ("1,a,1,#N/A\n", "'cost_usd' is '#N/A'"),
        ('1,a,1,"1,234"\n', "t.csv:2.*ambiguous"),
        ('1,a,1,"0,5"\n2,a,1,0.5\n', "t.csv:3.*ambiguous"),
    ],
)
def test_a_fault_is_named_with_its_place(rows, message):
    with pytest.raises(InputError, match=message):
        read(HEADER + rows)


def test_gaps_in_other_models_do_not_matter_to_a_ladder():
    assert read(HEADER + "1,a,1,1\n1,b,,\n2,a,0,2\n", only=["a"]) == (("a",), [[1], [0]], [[1], [2]])


def test_an_unknown_model_gets_the_nearest_name():
    with pytest.raises(InputError, match=r"no model 'sonet'. Did you mean 'sonnet'"):
        read(HEADER + "1,sonnet,1,1\n", only=["sonet"])


def test_a_table_over_the_limit_is_refused_before_any_row_is_read(monkeypatch):
    monkeypatch.setattr("orchestrator.tuning.outcomes.MAX_LINES", 3)
    with pytest.raises(InputError, match="more than 3 lines"):
        read(HEADER + "not a row\n" * 3)
