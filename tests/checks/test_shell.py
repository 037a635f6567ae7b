import subprocess

import pytest

from orchestrator.checks.shell import line_of, strictly


@pytest.mark.parametrize(
    ("line", "passes"),
    [
        ("grep -r TODO . | wc -l | grep -q '^ *0$'", True),
        ("grep -c TODO code | grep -qx 0", True),
        ('left=$(grep TODO code | wc -l) && test "$left" -eq 0', True),
        ("grep -c done code | grep -qx 0", False),
        ("false | tail -1 && grep -c done code | grep -qx 1", False),
        ("(echo 1 failed, 2 passed; false) | grep passed", False),
    ],
)
def test_a_pipe_hides_no_failure_and_finding_nothing_to_count_is_not_one(tmp_path, line, passes):
    (tmp_path / "code").write_text("done\n")
    assert (subprocess.run(strictly(line), cwd=tmp_path, capture_output=True).returncode == 0) == passes


def test_the_line_is_found_again_in_the_command_that_runs_it():
    line = "make | head -3"
    assert [line_of(command) for command in (line, ["sh", "-c", line], strictly(line))] == [line] * 3
    assert line_of(["sh", "-c", 'cat "$0"', "file"]) is None
