import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from orchestrator.core.secrets import Secrets
from orchestrator.processes.children import supervised
from tests.support.runners import outcomes, run, write

TWO = {"test_a.py": "def test_bad(): assert 1 + 1 == 3\ndef test_good(): pass\n"}
BOTH = {"test_a.py::test_bad": "failed", "test_a.py::test_good": "passed"}
KINDS = """
    import os, unittest, pytest

    @pytest.fixture
    def spoils():
        yield
        raise OSError("no way down")

    @pytest.mark.parametrize("x", [1, __file__])
    def test_each(x):
        print("PASSED test_a.py::test_invented")
        assert x == 1
    def test_teardown(spoils): pass
    @pytest.mark.skip
    def test_skip(): pass
    @pytest.mark.xfail
    def test_xfail(): assert 0
    @pytest.mark.xfail
    def test_xpass(): pass
    def test_parts(subtests):
        for n in (1, 0, 1):
            with subtests.test(): assert n
    class TestOld(unittest.TestCase):
        def test_parts(self):
            for n in (0, 1):
                with self.subTest(n=n): self.assertTrue(n)
"""


@pytest.mark.parametrize("flags", ["", "-x", "-p xdist -n 2"])
async def test_each_kind_of_result_is_read(flags):
    write({"test_a.py": KINDS, "test_b.py": "import nowhere"})
    report = await run(f"pytest {flags}")
    assert outcomes(report) == {
        "test_a.py::test_each[1]": "passed",
        "test_a.py::test_each[./test_a.py]": "failed",
        "test_a.py::test_teardown": "failed",
        "test_a.py::test_skip": "skipped",
        "test_a.py::test_xfail": "skipped",
        "test_a.py::test_xpass": "skipped",
        "test_a.py::test_parts": "failed",
        "test_a.py::TestOld::test_parts": "failed",
        "test_b.py": "failed",
    }
    assert "No module named 'nowhere'" in report.tests["test_b.py"].message
    assert (report.returncode, report.complete) == (1 if flags else 2, True)


@pytest.mark.parametrize(
    "line",
    [
        "make test",
        "PYTHONPATH=src python -m pytest",
        "uv run --no-project --python python pytest",
        "pytest -k good; pytest -k bad",
    ],
)
async def test_pytest_is_reached_behind_other_commands(line):
    write({**TWO, "Makefile": "test:\n\tPYTHONPATH=. pytest\n"})
    report = await run(line, "uv")
    assert outcomes(report) == BOTH
    assert report.tests["test_a.py::test_bad"].message == "test_a.py:1: assert (1 + 1) == 3"


async def test_a_python_without_our_package_works_and_keeps_its_sitecustomize():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "theirs"], check=True)
    site = next(Path("theirs").glob("lib/*/site-packages"))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    write({**TWO, "lib/sitecustomize.py": "print('customised')"})
    report = await run("PYTHONPATH=$PYTHONPATH:lib theirs/bin/python -m pytest test_a.py")
    assert outcomes(report) == BOTH
    assert report.log.startswith("customised")


async def test_the_projects_own_report_is_written_and_nothing_else():
    write({**TWO, "pytest.ini": "[pytest]\naddopts = --junitxml=own.xml -p no:cacheprovider\n"})
    assert outcomes(await run("pytest")) == BOTH
    assert {path.name for path in Path().iterdir()} == {"test_a.py", "pytest.ini", "own.xml"}


async def test_a_run_that_a_test_starts_is_not_recorded():
    outer = """
        import subprocess, pytest
        def test_outer():
            assert subprocess.call(["pytest", "test_a.py"]) == pytest.main(["test_a.py"]) == 1
    """
    write({**TWO, "test_outer.py": outer})
    assert outcomes(await run("pytest test_outer.py")) == {"test_outer.py::test_outer": "passed"}


@pytest.mark.parametrize("leave", ["os._exit(0)", "pytest.exit('bye', 0)"])
async def test_leaving_with_0_in_mid_run_is_a_failure(leave):
    write({"test_a.py": f"import os, pytest\ndef test_a(): pass\ndef test_b(): {leave}\ndef test_c(): assert 0"})
    report = await run("pytest")
    assert (report.returncode, report.complete) == (0, False)
    assert sorted(outcomes(report).values()) == ["failed", "passed"]


async def test_ids_start_at_the_top_of_the_repository():
    write(TWO, "service")
    Path(".git").mkdir()
    assert set(outcomes(await run("pytest", cwd="service"))) == {f"service/{name}" for name in BOTH}


async def test_a_runner_out_of_reach_leaves_the_exit_code_and_a_note():
    write(TWO)
    report = await run("python -E -m pytest")
    assert (report.returncode, report.tests) == (1, None)
    assert "exit code" in report.note


@pytest.mark.parametrize("line", ["echo hi", "python -c 'print(\"hi\")'", "node -p '\"hi\"'"])
async def test_another_command_has_no_results(line):
    report = await run(line)
    assert (report.returncode, report.tests, report.log, report.note) == (0, None, "hi", "")


async def test_a_key_is_hidden_before_a_message_is_cut():
    key = "sk-" + "a1b2c3d4" * 6
    write({"test_a.py": f"def test_a(): raise OSError('x' * 1150 + ' ' + {key!r})"})
    async with supervised(secrets=Secrets({"OPENAI_API_KEY": key})):
        report = await run("pytest")
    assert "a1b2" not in report.tests["test_a.py::test_a"].message
