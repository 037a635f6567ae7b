"""How accepted work is named in a repository, so that a later run can tell which tasks were merged."""

from hashlib import sha256

from orchestrator.core.tasks import Task
from orchestrator.git.command import Git

# No slash, since git cannot hold `orchestrator/RUN` beside a user's branch called `orchestrator`.
BRANCH_PREFIX = "orchestrator-"
TRAILER = "Orchestrator-Task"
WITHDRAWN = "Orchestrator-Withdrawn"


def fingerprint(task: Task) -> str:
    """The value of a commit's trailer: the task's name and, since names are reused, a hash of its prompt."""
    digest = sha256(task.prompt.encode(errors="replace")).hexdigest()[:12]
    return f"{' '.join(task.name.split())} {digest}"


def item_digest(task: Task) -> str:
    return sha256(ascii(task.item).encode()).hexdigest()[:12]


def merged_tasks(git: Git) -> dict[str, bool | str]:
    """The fingerprint of each accepted task, with True if HEAD holds it, or else the tip of the branch that does."""
    newest_last = ("for-each-ref", "--sort=committerdate", "--no-merged=HEAD", "--format=%(objectname)")
    tips = (git.ask(*newest_last, f"refs/heads/{BRANCH_PREFIX}*") or "").split()
    marked = (f"--grep=^{TRAILER}: ", f"--grep=^{WITHDRAWN}: ", f"--format=%(trailers:key={TRAILER},key={WITHDRAWN})")
    found: dict[str, bool | str] = {}
    for tip in (*tips, None):
        lines = git.ask("log", "--topo-order", "--reverse", *marked, f"HEAD..{tip}" if tip else "HEAD", "--") or ""
        latest = {mark: key for key, _, mark in (line.partition(": ") for line in lines.splitlines())}
        found |= {mark: tip or True for mark, key in latest.items() if key == TRAILER}
    return found
