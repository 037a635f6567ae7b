"""How accepted work is named in a repository, so that a later run can tell which tasks have landed."""

from collections.abc import Mapping
from hashlib import sha256

from orchestrator.core.tasks import Task
from orchestrator.project.git import Git

# No slash, since git cannot hold `orchestrator/RUN` beside a user's branch called `orchestrator`.
BRANCH_PREFIX = "orchestrator-"
TRAILER = "Orchestrator-Task"


def fingerprint(task: Task) -> str:
    """What a commit's trailer says. Names are reused, so it also stands for what was asked."""
    digest = sha256(task.prompt.encode(errors="replace")).hexdigest()[:12]
    return f"{' '.join(task.name.split())} {digest}"


def landed(git: Git) -> Mapping[str, str | None]:
    """The fingerprint of each accepted task, with the run's branch that holds it, or None once HEAD does."""
    found: dict[str, str | None] = {}
    log = ("log", f"--grep=^{TRAILER}: ", f"--format=%S %(trailers:key={TRAILER},valueonly,separator=%x2C)")
    for revisions in (("HEAD",), (f"--branches={BRANCH_PREFIX}*", "--not", "HEAD")):
        for line in (git.ask(*log, *revisions, "--") or "").splitlines():
            source, _, task = line.partition(" ")
            found.setdefault(task, None if source == "HEAD" else source)
    return found
