import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import REPOSITORY, environment


def run_pytest(source, *options):
    Path("test_theirs.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-q", *options]
    return subprocess.run(command, env=environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD=""), capture_output=True, text=True)


@pytest.mark.parametrize("options", ["--asyncio-mode=strict", "--asyncio-mode=auto"])
def test_the_testing_page_is_a_pytest_file_that_passes(options):
    source = "\n".join(
        re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/reference/testing.md").read_text(), re.DOTALL)
    )
    done = run_pytest(source, options)
    assert done.returncode == 0, done.stdout
    assert f"{source.count('def test_')} passed" in done.stdout


@pytest.mark.parametrize("options", [(), ("-p", "no:asyncio")])
def test_another_projects_tests_pass_and_load_nothing_of_the_engine(options):
    source = """
import sys
def test_theirs(tmp_path):
    ours = {name for name in sys.modules if name.startswith(("orchestrator", "msgspec"))}
    assert ours == {"orchestrator", "orchestrator.testing", "orchestrator.testing.plugin"}
"""
    done = run_pytest(source, *options)
    assert done.returncode == 0, done.stdout


def test_any_failure_reports_each_tasks_path():
    source = """
from orchestrator import Task
async def test_theirs(make_harness):
    run = await make_harness("flag 'too short'").run([Task("essay")])
    assert run.status == "succeeded"
"""
    report = run_pytest(source, "--asyncio-mode=auto").stdout.partition("task paths")[2]
    assert re.search(r"essay\n.*attempt started +#0 haiku", report)
    assert re.search(r"task finished +exhausted: FLAG: too short", report)
