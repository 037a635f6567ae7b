import tracemalloc
from pathlib import Path

import pytest

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Check, Task
from orchestrator.core.workflows import Workflow
from orchestrator.project.agents import Agents
from orchestrator.workflow.items import read_items
from orchestrator.workflow.validate import prepare_tasks


def batch(for_each, limit=None, folder=None, inputs=None, **fields):
    """The size that was counted before the run, and the items that the run then reads."""
    cwd = str(Path.cwd())
    tasks = [Task("first"), Task("a", for_each=for_each, needs=["first"], **fields)]
    workflow = Workflow(tasks, folder=folder and str(Path(folder).absolute()), inputs=inputs or {})
    tasks, sizes = prepare_tasks(workflow, Agents(None), cwd, limit)
    return sizes["a"], read_items(tasks[1], workflow, cwd, limit)


def items(*args, **options):
    size, stream = batch(*args, **options)
    found = list(stream)
    assert size == len(found)
    return found


def write(name, text=""):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode())
    return name


@pytest.mark.parametrize(
    ("name", "text"),
    {
        "a.CSV": "\nItems\nx\ny\n",
        "a.tsv": "items\nx\n\ny",
        "a.jsonl": '\ufeff{"items": "x"}\r\n\r\n{"items": "y"}',
        "a[1].json": '[{"items": "x"},\n {"items": "y"}]',
    }.items(),
)
def test_each_kind_of_file_gives_its_rows(name, text):
    assert items(write(name, text), prompt="{{ item.items }}") == [{"items": "x"}, {"items": "y"}]


def test_a_text_file_gives_its_lines():
    assert items(Path(write("a.txt", "x, y\n\n z\n"))) == ["x, y", "z"]


def test_an_optional_column_matches_in_any_case_too():
    prompt = "{{ item.note | default('') }}{{ item.absent | default('') }}"
    assert items(write("a.csv", "id,Note\n1,x"), prompt=prompt) == [{"id": "1", "note": "x"}]


def test_a_file_is_looked_for_beside_the_workflow_and_then_here():
    for name in ("flow/a.txt", "a.txt", "b.txt"):
        write(name, name)
    assert items("a.txt", folder="flow") == ["flow/a.txt"]
    assert items("{{ inputs.file }}", folder="flow", inputs={"file": "b.txt"}) == ["b.txt"]


def test_a_glob_gives_sorted_paths_that_work_from_here():
    write("flow/b.md"), write("flow/sub/a.md"), write("flow/.hidden.md")
    size, stream = batch("**/*.md", folder="flow")
    assert (size, list(stream)) == (2, ["flow/b.md", "flow/sub/a.md"])


def test_a_limit_leaves_the_rest_unread():
    assert items(write("a.jsonl", "1\n2\nbroken"), limit=2) == [1, 2]
    assert items(range(10**12), limit=2) == [0, 1]


def test_an_iterator_is_not_used_up_by_counting():
    size, stream = batch(n * n for n in range(3))
    assert (size, list(stream)) == (None, [0, 1, 4])


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": "{{ item.text }}"},
        {"prompt": "{{ needs.first | upper }} {{ item.text }}"},
        {"checks": [Check(["grep", "{{ item['text'] }}"])]},
    ],
)
def test_a_late_row_that_lacks_a_column_is_refused_before_the_run(fields):
    write("a.jsonl", '{"text": 1}\n' * 500 + '{"txt": 1}')
    with pytest.raises(InputError, match=r"a\.jsonl:501, .*no 'text'.*Did you mean 'txt'"):
        batch("a.jsonl", **fields)


def test_a_row_needs_only_the_columns_of_the_branch_that_it_takes():
    prompt = "{% if item.kind == 'url' %}{{ item.url }}{% else %}{{ item.text }}{% endif %}"
    rows = [{"kind": "url", "url": "u"}, {"kind": "text", "text": "t"}]
    assert items(rows, prompt=prompt) == rows


@pytest.mark.parametrize(
    ("for_each", "message"),
    {
        "row.csv": "no file 'row.csv'.*Did you mean 'rows.csv'",
        "*.md": "nothing matches",
        "rows.csv": "holds no items",
        "sums.csv": "sums.csv:3: the last row looks like a total",
        "rows.xlsx": "Give a list, a glob, or a .csv",
        "bad.jsonl": "bad.jsonl:2: ",
        "one.json": "does not hold a JSON list",
        "{{ item }}.csv": "can use only `needs`, `inputs`",
    }.items(),
)
def test_a_bad_source_is_refused(for_each, message):
    write("rows.csv", "id,text\n"), write("rows.xlsx"), write("bad.jsonl", "1\n{"), write("one.json", "{}")
    write("sums.csv", "id,text,cost\n1,a,2\nTotal,,2")
    with pytest.raises(InputError, match=message) as caught:
        batch(for_each)
    assert caught.value.at == ("tasks", "a", "for_each")


@pytest.mark.parametrize(
    ("name", "row"), {"a.csv": f"1,{'x' * 1000}\n", "a.jsonl": f'"{"x" * 1000}"\n'}.items(), ids="ab"
)
def test_a_file_is_never_held_in_memory(name, row):
    write(name, "id,text\n" * name.endswith("csv") + row * 10_000)
    tracemalloc.start()
    try:
        size, stream = batch(name, prompt="{{ item }}")
        assert size == sum(1 for _ in stream) == 10_000
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
