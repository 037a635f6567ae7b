import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.errors import InputError
from orchestrator.workflow.csv_rows import read_table

CLEAN = [{"id": "1", "text": "a, b", "cost": "1,5"}, {"id": "2", "text": "é", "cost": "2"}]


def rows(text, *columns):
    Path("t.csv").write_bytes(text.encode())
    return [row for _, row in read_table("t.csv", *columns)]


@pytest.mark.parametrize("expect", [(), ("text",)])
@pytest.mark.parametrize(
    "text",
    [
        'id,text,cost\n1,"a, b","1,5"\n2,é,2',
        '\ufeffid,text,cost\r\n1,"a, b","1,5"\r\n2,é,2\r\n',
        "id;text;cost\n1;a, b;1,5\n2;é;2\n",
        "sep=;\nid;text;cost\n1;a, b;1,5\n2;é;2\n",
        "id\ttext\tcost\r1\ta, b\t1,5\r2\té\t2\r",
        "id | text | cost\n1 | a, b | 1,5\n2 | é | 2\n",
        'id, text, cost\n1, "a, b", "1,5"\n2, é, 2\n',
        'Orders\n\nid,text,cost\n1,"a, b","1,5"\n,,\n\n2,é,2\n\n',
        ";Orders, May;;;\n;;;;\n;id;text;cost;\n;1;a, b;1,5;\n;2;é;2;\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, expect):
    assert rows(text, expect) == CLEAN


@pytest.mark.parametrize("name", ["Cost USD", "Cost (USD)", "cost-usd", "CostUSD", "Cost\u00a0[USD]"])
def test_a_column_is_found_in_any_spacing(name):
    assert rows(f"Title\nid,{name}\n1,2", ["cost_usd"]) == [{"id": "1", "cost_usd": "2"}]


def test_of_two_spellings_the_exact_one_is_meant_and_otherwise_neither():
    assert rows("Cost USD,cost_usd\n1,2", ["cost_usd"]) == [{"Cost USD": "1", "cost_usd": "2"}]
    with pytest.raises(InputError, match="2 columns are named 'cost_usd'"):
        rows("Cost USD,cost-usd\n1,2", ["cost_usd"])


def test_columns_are_spelled_as_the_caller_spells_them():
    assert rows(" TEXT ,Note,Other\na,b,c", ["text"], ["note", "absent"]) == [{"text": "a", "note": "b", "Other": "c"}]
    assert rows("Text,text\na,b", ["text"]) == [{"Text": "a", "text": "b"}]


def test_an_expected_column_finds_the_header_below_a_title_of_several_cells():
    assert rows("Exported,today\n\nid,text,by\nx,a,b", ["text"]) == [{"id": "x", "text": "a", "by": "b"}]


def test_a_single_column_keeps_its_commas():
    assert rows("text\nwell, yes\nno, sir", ["text"]) == [{"text": "well, yes"}, {"text": "no, sir"}]


def test_an_unnamed_column_keeps_its_values():
    assert rows(",text,cost\n0,a,1") == [{"column_1": "0", "text": "a", "cost": "1"}]


def test_rows_carry_the_line_that_they_start_on():
    Path("t.csv").write_text('Title\nid,text\n1,"a\nb"\n\n2,c\n')
    assert [line for line, _ in read_table("t.csv")] == [3, 6]


def test_a_cell_may_be_a_whole_document():
    document = "line\n" * 100_000 + "end"
    assert rows(f'id,text\n1,"{document}"\n', ["text"]) == [{"id": "1", "text": document}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "t.csv is empty"),
        ("id,txt\n1,a", "t.csv:1: there is no column 'text'.*Did you mean 'txt'"),
        ("text,id,id\na,1,2", "2 columns are named 'id'"),
        ("id,text\n1,a\n2,b,c", "t.csv:3: .* has 2 cells, but this row has 3. Put quotes"),
        ("id,note,text\n1,a,b\n2,a", "t.csv:3: .* has 3 cells, but this row has 2"),
        ("text,id\na,1\nExported today", "t.csv:3: .* this row has 1"),
        ('id,text\n1,"open\n2,b', "t.csv:2: not valid CSV"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        rows(text, ["text"])


CELLS = st.text(',;\t|"\n xé', min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.fixed_dictionaries({"id": CELLS, "text": CELLS}), max_size=5), st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_is_read_back(table, separator):
    with Path("t.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["id", "text"], delimiter=separator)
        writer.writeheader()
        writer.writerows(table)
    assert [row for _, row in read_table("t.csv", ["text"])] == table


def test_too_many_columns_are_refused_and_long_rows_are_not():
    with pytest.raises(InputError, match="the limit is 16,384"):
        rows("a," * 20_000 + "\n1,2")
    assert [len(row["b"]) for row in rows("a,b\n" + f"1,{'x' * 2**20}\n" * 3)] == [2**20] * 3
