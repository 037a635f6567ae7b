"""The package as users install it. Each install goes into a folder of its own, and borrows our dependencies."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.programs import REPOSITORY, environment
from tests.support.sizes import slow


@pytest.fixture
def source():
    """A copy of the working tree in a repository of its own, so that uncommitted changes are tested too."""
    for name in ("orchestrator", "agents", "catalog", "tests", "docs", "benchmarks"):
        shutil.copytree(REPOSITORY / name, Path("source", name), ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, "source")
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "all")):
        subprocess.run(["git", *command], cwd="source", check=True)
    return Path("source").absolute()


def pip(*args):
    subprocess.run([sys.executable, "-m", "pip", *args, "-q", "--no-deps", "--no-build-isolation"], check=True)


def wheel(source):
    pip("wheel", source, "-w", "dist")
    return list(Path("dist").glob("*.whl"))


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize(
    "target",
    [wheel, lambda source: [f"git+file://{source}"], lambda source: ["-e", source]],
    ids=["wheel", "git", "editable"],
)
@slow
def test_an_install_runs_the_demo_and_leaves_the_name_agents_alone(source, target):
    arguments = target(source)
    pip("install", "--target", "site", *arguments)
    if "-e" not in arguments:
        shutil.rmtree(source)
        assert {path.name for path in Path("site").iterdir() if "dist-info" not in path.name} == {"orchestrator", "bin"}
    # With -S, this checkout's own editable install is out of sight.
    program = (
        f"import site, sys; sys.path.append({sysconfig.get_path('purelib')!r}); site.addsitedir('site')\n"
        "import importlib.util as util, orchestrator.cli.main as cli\n"
        f"assert not cli.__file__.startswith({str(REPOSITORY)!r}) and util.find_spec('agents').origin\n"
        "assert __import__('orchestrator').resolve_model_for_tier('.', 'gsd-planner') == 'opus'\n"
        "cli.main(['demo'])"
    )
    done = subprocess.run([sys.executable, "-S", "-c", program], env=environment(), capture_output=True, text=True)
    assert (done.returncode, "haiku ✗ → sonnet ✓" in done.stdout) == (0, True), done.stderr
