import csv
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import InputError, Task
from orchestrator.workflow.csv_rows import read_table
from tests.support.sizes import scaled


def read(text, expect=(), optional=()):
    """Each row's cells, and the warnings."""
    Path("t.csv").write_text(text)
    warnings = []
    return [list(row.values()) for _, row in read_table("t.csv", expect, optional, warnings.append)], warnings


@pytest.mark.parametrize(
    ("text", "expect", "optional", "rows"),
    [
        ("word\ncat\nword\ndog", ["word"], [], ["cat", "word", "dog"]),
        ("name,,,\nAda,1,2,3\nBob,4,5,6", [], [], ["Ada 1 2 3", "Bob 4 5 6"]),
        ("name,,\nAda,x,y\nBob,p,q", ["name"], [], ["Ada x y", "Bob p q"]),
        (",text\n0,a\n1,b", [], [], ["0 a", "1 b"]),
        ("id,kind\n1,bug\n2,note\n3,bug", [], ["note"], ["1 bug", "2 note", "3 bug"]),
        ("Kind,Note\nkind,x\nnote,kind", ["kind"], ["note"], ["kind x", "note kind"]),
        ("sep=x,y\n1,2", [], [], ["1 2"]),
        ("region,2023,2024\nNorth,5,6", [], [], ["North 5 6"]),
        ("Text\n\nid,text\n1,a", ["text"], [], ["1 a"]),
        ("Orders,,\nby,text,to\nAda,a,Bob", ["text"], [], ["Ada a Bob"]),
    ],
)
def test_every_row_of_data_is_read(text, expect, optional, rows):
    assert [" ".join(row) for row in read(text, expect, optional)[0]] == rows


@pytest.mark.parametrize(
    ("text", "expect", "message"),
    [
        ("id,type\n1,image\n2,text\n3,video", ["text"], "t.csv:1: there is no column 'text'.*id, type. Line 3 could"),
        ("id;type\n1;a,text\n2;b,c", ["text"], "t.csv:1: there is no column 'text'"),
        ("word\ncat\ntext\ndog", ["text"], "t.csv:1: .* Line 3 could be the header or an item"),
        ("1,a\nid,text\n2,b", ["text"], "t.csv:1: .* Line 2 could be the header or an item"),
        ("name,,\nAda,1,text\nBob,2,image", ["text"], "t.csv:1: .* Line 2 could be the header or an item"),
        ("name,,\nAda,Leeds,UK\nBob,Lyon,FR", [], "t.csv:1: this row could be a title.* If line 2 is the header"),
        ("text\nwell, yes\nno, sir", [], "t.csv:1: this row could be a title.* put quotes"),
        ("1,hello\n2,world", [], "t.csv:1: this row looks like data.*'1'.* Add a row above it"),
        ("ada@example.com\nbob@example.com", [], "t.csv:1: this row looks like data"),
        ("Jaws,1975\nUp,2009", [], "t.csv:1: this row looks like data.*'1975'"),
        ("1999,Ada\n2000,Bob", [], "t.csv:1: this row looks like data"),
        ("Ada,2E-3\nBob,NA\nCy,0.5", [], "t.csv:1: this row looks like data"),
        ("id,city\n1,Lyon\n\nid,city,a,b\n2,Rome,3,4", ["city"], "t.csv:1: .* give each table its own file"),
        ("1,hello\n2,world", ["text"], "t.csv:1: there is no column 'text'.* first row should name the columns"),
        ("id,text\n1,a\nid,text\n2,b", ["text"], "t.csv:3: this row is the same as the header on line 1"),
        ("id,text\n1,a\n\ufeffid,text\n2,b", ["text"], "t.csv:3: this row is the same as the header"),
    ],
)
def test_a_row_that_could_be_data_or_a_header_is_refused(text, expect, message):
    with pytest.raises(InputError, match=message):
        read(text, expect)


@pytest.mark.parametrize(
    ("text", "expect", "warned"),
    [
        ("apple\npear", [], True),
        ("Ada,bug\nBob,bug", [], True),
        ("Ada,question\nBob,bug", [], True),
        ("Ada,N/A\nBob,31", [], True),
        ("Ada,2000\nBob,350\nCy,12000", [], True),
        ("0,1,2\n5,3,8", [], True),
        ("a,b\nx,y\n\nid,c,d,e\n1,2,3,4", [], True),
        ('id,text\n1,"Good\n2,bad\n3,a 9"\n4,fine', ["text"], True),
        ("id,text\n1,a\n,\n2,b\n,\n3,c", ["text"], True),
        ("id,text\n1,a\n\n2,b\n,\n,\n", ["text"], False),
        ('id,text\n1,"Hello\nThanks, Ann"\n2,"a\nb"', ["text"], False),
        ("part,2024-01,2024-02\nA,1,2", [], False),
        ("pet,spam\ncat,TRUE\ndog,false", [], False),
        ("2023,2024\n5,6", [], False),
        (",0,1\n0,2.5,3\n1,4,5", [], False),
        ("Question,Answer\nWhy?,So", [], False),
        ("word,kind\ncat,noun\nsort,kind", [], False),
        ("english,french\nHello,Bonjour", [], False),
        ("First Name,Job Title\nAda,Analyst", [], False),
        ("x\n1.5e-03\nNA\n2", [], False),
        ("Ada,Leeds\nBob,Lyon", [], True),
        ("name,,\nAda,text,x\nBob,image,y", ["text"], True),
        ("name,city\nBob,Lyon", ["name"], False),
        ("id,city\n1,Lyon", [], False),
        ("Title\n\nid,city\n1,Lyon", ["city"], False),
    ],
)
def test_a_header_that_nothing_confirms_is_shown(text, expect, warned):
    assert len(read(text, expect)[1]) == warned


async def test_the_run_says_which_row_it_took_for_the_header(make_harness):
    Path("t.csv").write_text("apple\npear\n")
    harness = make_harness()
    await harness.run([Task("a", prompt="{{ item }}", for_each="t.csv")])
    assert "t.csv:1: this row (apple) is taken for the header" in harness.heard("notice")[0].reason


def test_an_empty_cell_in_a_single_column_is_an_item():
    assert read('text\na\n""\n\n \nb\n', ["text"]) == ([["a"], [""], ["b"]], [])


@pytest.mark.parametrize("padding", [0, 20, 60, 280])
def test_no_message_shows_a_part_of_a_secret(padding, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", secret := "9f3Kq7Zt2Lm8Xw4Rb6Vn1Hc5Jd0Ps7Gy")
    text = f"Bob,{'x' * padding}{secret}\nAda,y"
    with pytest.raises(InputError) as refusal:
        read(text, ["text"])
    assert secret[:6] not in f"{read(text)[1][0]} {refusal.value}"


NAMES = ["id", "text", "note", "kind"]
CELLS = st.sampled_from([*NAMES, "Text", "", "", "1", "2.5", "2024", "cat", "a, b", "x;y", "two\nlines", "sep=;"])


@settings(max_examples=scaled(600))
@given(st.data(), st.integers(1, 4), st.sampled_from(",;\t|"), st.sampled_from([[], ["text"]]), st.booleans())
def test_each_row_written_is_read_back_or_the_file_is_refused(data, width, separator, expect, titled):
    header = data.draw(st.permutations(NAMES))[:width]
    table = data.draw(st.lists(st.lists(CELLS, min_size=width, max_size=width), max_size=6))
    with Path("t.csv").open("w", newline="") as file:
        # Without quotes, nothing in a file of one column tells a separator from text.
        quoting = csv.QUOTE_ALL if width == 1 else csv.QUOTE_MINIMAL
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([["Export"], []] * titled + [header, *table])
    warnings = []
    try:
        rows = [list(row.values()) for _, row in read_table("t.csv", expect, ["note"], warnings.append)]
    except InputError as error:
        assert str(error).startswith("t.csv:")
        assert titled or not (expect and "text" in header) or header in table
        return
    written = [row for row in table if any(row) or width == 1]
    # One column leaves no way to tell a title from the header, so that is read as a row and the user is told.
    assert rows == written or (titled and width == 1 and warnings and rows == [header, *written])
