"""The steps of an attempt, with a shell script in place of the agent."""

from orchestrator.core.findings import PASSED
from orchestrator.core.tasks import Check, Task
from orchestrator.processes.children import run_process
from tests.support.repositories import files_at, git

FILES = {"a.txt": "a", "b.txt": "b", "sub/c.txt": "c", "tests/test_a.py": "pass", ".gitignore": "*.log"}
BRANCH = "orchestrator-r1"
TASK = Task("fix", prompt="Mend the thing", checks=[Check(command="true")])
OTHER = Task("other")


async def shell(place, script):
    done = await run_process(["sh", "-ec", script], cwd=place.cwd, env=place.env)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


async def attempt(trees, script, task=TASK, work=None):
    await shell(await trees.open(task, {}, work), script)
    return await trees.seal(task)


async def passes(place):
    return PASSED


async def land(trees, script, task=TASK):
    assert (await trees.merge(task, {}, await attempt(trees, script, task), passes)).verdict == "PASS"


def kept(repo):
    """The files of every attempt that the run keeps."""
    refs = git(repo, "for-each-ref", "--format=%(refname)", "refs/orchestrator/r1/attempts").split()
    return [files_at(repo, ref) for ref in refs]


async def seen_by_checks(trees, work, script, task=TASK):
    return await shell(await trees.enter(task, {}, work), script)
