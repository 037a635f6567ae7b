import json

import pytest
from click.testing import CliRunner

from orchestrator.cli.main import main
from tests.support.outcomes import spelled_out, write_table


@pytest.fixture
def replay(tmp_path):
    path = write_table(tmp_path / "t.csv", spelled_out(small=("1100", 1), medium=("1000", 9), large=("1010", 10)))
    return lambda *options: CliRunner().invoke(main, ["replay", path, *options])


def test_json_gives_the_pass_rate_and_the_cost(replay):
    result = json.loads(replay("--ladder", "small, large", "--false-accept", "0.5", "--json").stdout)
    assert (result["pass_rate"], result["cost_usd"]) == (0.625, 14)


def test_a_ladder_that_loses_money_says_so(replay):
    assert "Dearer than going straight to large: 1.65 times its cost" in replay("--ladder", "medium,large").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--ladder", "small,,large"], "empty rung"),
        (["--ladder", "smal"], "Did you mean 'small'"),
        (["--ladder", "small", "--false-accept", "10"], "between 0 and 1"),
    ],
)
def test_bad_input_exits_2_with_the_cause(replay, options, message):
    result = replay(*options)
    assert result.exit_code == 2
    assert message in result.stderr
