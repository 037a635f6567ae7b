"""How accepted work is named in a repository, so that a later run can tell which tasks were merged."""

from hashlib import sha256

from orchestrator.core.tasks import Task
from orchestrator.git.command import Git

# No slash, since git cannot hold `orchestrator/RUN` beside a user's branch called `orchestrator`.
BRANCH_PREFIX = "orchestrator-"
TRAILER = "Orchestrator-Task"


def fingerprint(task: Task) -> str:
    """The value of a commit's trailer: the task's name and, since names are reused, a hash of its prompt."""
    digest = sha256(task.prompt.encode(errors="replace")).hexdigest()[:12]
    return f"{' '.join(task.name.split())} {digest}"


def merged_tasks(git: Git) -> dict[str, bool | str]:
    """The fingerprint of each accepted task, with True if HEAD holds it, or else the tip of the branch that does."""
    newest_last = ("for-each-ref", "--sort=committerdate", "--no-merged=HEAD", "--format=%(objectname)")
    tips = (git.ask(*newest_last, f"refs/heads/{BRANCH_PREFIX}*") or "").split()
    log = ("log", f"--grep=^{TRAILER}: ", f"--format=%(trailers:key={TRAILER},valueonly)")
    found: dict[str, bool | str] = {}
    for tip in (*tips, None):
        marks = git.ask(*log, f"HEAD..{tip}" if tip else "HEAD", "--") or ""
        found |= dict.fromkeys(filter(None, marks.splitlines()), tip or True)
    return found
