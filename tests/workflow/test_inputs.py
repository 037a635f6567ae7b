import pytest

from orchestrator import InputError, Task
from orchestrator.workflow.inputs import check_inputs

TASKS = [Task("a", prompt="{{ inputs.end_date | default('') }} {{ inputs.get('language') }} {{ inputs.max_length }}")]


@pytest.mark.parametrize("name", ["end_dtae", "ned_date", "endDate", "END-DATE", "end_dates", "lang", "langauge"])
def test_a_misspelling_is_refused(name):
    with pytest.raises(InputError, match="Did you mean"):
        check_inputs([name], [], TASKS)


@pytest.mark.parametrize("typed", [True, False])
@pytest.mark.parametrize("name", ["run_date", "end_time", "min_length", "language_id"])
def test_another_name_gets_only_a_warning(name, typed):
    assert check_inputs([name], [], TASKS, typed) == [f"the workflow has no input '{name}'."]


def test_a_name_near_a_declared_one_is_refused_only_when_typed_by_hand():
    assert check_inputs(["run_date"], ["end_date"], [])
    with pytest.raises(InputError, match="Did you mean 'end_date'"):
        check_inputs(["run_date"], ["end_date"], [], typed=True)
