from collections import Counter

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.core.budget import Spend
from orchestrator.core.errors import InputError
from orchestrator.core.history import AttemptRecord, History
from orchestrator.mcp.results import MAX_RESULT, cut, fitted, run_result
from orchestrator.results.values import Run, task_result
from tests.support.sizes import scaled


def history(text, attempts=1, checks=0, status="succeeded"):
    said = {"reply": text, "prompt": text, "findings": text, "reason": text, "rule": "default"}
    checked = [AttemptRecord(0, check="agent critic", **said)] * checks
    return task_result(
        "", History(status, [AttemptRecord(number, checks=checked, **said) for number in range(attempts)])
    )


def run_of(tasks):
    return Run("r", "name", "succeeded", tasks, Spend(), Counter(task.status for task in tasks.values()))


def pages(run, task=None, status=None):
    offset = 0
    while offset is not None:
        page = run_result(run, False, [], task, status, offset)
        assert len(msgspec.json.encode(page)) <= MAX_RESULT
        yield page["tasks"]
        offset = page["next_offset"]


@settings(max_examples=scaled(15))
@given(
    st.text(min_size=1, max_size=4),
    st.sampled_from([1, 500, 30_000]),
    st.sampled_from([1, 3, 25]),
    st.sampled_from([0, 4]),
    st.sampled_from([1, 25]),
)
def test_every_page_fits_and_the_pages_hold_every_task_and_the_whole_output(word, times, attempts, checks, size):
    run = run_of({f"each[{index}]": history(word * times, attempts, checks) for index in range(size)})
    assert [name for page in pages(run) for name in page] == list(run.tasks)
    assert "".join(page["each[0]"]["output"] for page in pages(run, "each[0]")) == word * times


def test_a_cut_says_so():
    (page,) = pages(run_of({"a": history("x" * 100_000)}))
    assert "characters cut" in page["a"]["output"]


def test_a_status_picks_the_failures_out_of_a_batch():
    tasks = {f"each[{n}]": history("x", status="succeeded" if n % 400 else "exhausted") for n in range(1000)}
    assert [list(page) for page in pages(run_of(tasks), status="exhausted")] == [["each[0]", "each[400]", "each[800]"]]


def test_a_misspelt_task_gets_the_nearest_name():
    with pytest.raises(InputError, match="Did you mean 'review'"):
        run_result(run_of({"review": history("x")}), False, [], "reveiw", None, 0)


def test_a_users_large_mapping_is_cut_too():
    view = fitted(lambda room: cut({"inputs": {f"key{n}": n for n in range(50_000)}}, room))
    assert len(msgspec.json.encode(view)) <= MAX_RESULT
    assert "entries cut" in view["inputs"]["..."]
