"""`files`: paths that must exist once the attempt has ended."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from orchestrator.checks.patterns import check_time, time_limited
from orchestrator.checks.protocol import CheckInput
from orchestrator.core.findings import PASSED, Finding
from orchestrator.core.tasks import Check
from orchestrator.workflow.globs import matching


def label(check: Check) -> str:
    return f"files {', '.join(check.files or ())}"


def verify(check: Check, cwd: str) -> None:
    """There is nothing to verify, since the task may create any path."""


async def run(check: Check, given: CheckInput) -> Finding:
    paths = {given.render(written): "*" in written for written in check.files or ()}
    missing = await time_limited(
        lambda: [path for path, is_pattern in paths.items() if not _exists(path, is_pattern, given.cwd)],
        "looking for the files took over {}. Start the pattern at a folder with fewer files in it.",
    )
    if not missing:
        return PASSED
    listed = "".join(f"\n- {path}" for path in missing)
    return Finding("FLAG", f"missing {', '.join(missing)}", f"These files must exist, and do not:{listed}")


async def made_by(check: Check, given: CheckInput, added: Collection[Path]) -> bool:
    """Whether the check would fail without the `added` files."""

    def is_old(path: Path) -> bool:
        check_time()
        return any(map(is_old, path.iterdir())) if path.is_dir() and not path.is_symlink() else path not in added

    return await time_limited(
        lambda: any(not _exists(given.render(each), "*" in each, given.cwd, is_old) for each in check.files or ())
    )


def _exists(path: str, is_pattern: bool, cwd: str, counts: Callable[[Path], bool] = Path.exists) -> bool:
    try:
        found = matching(path, cwd, check_time) if is_pattern else [path]
        return any(name and counts(Path(os.path.normpath(Path(cwd, name)))) for name in found)
    # A name from an agent's reply may be too long for the system, or hold a NUL.
    except (OSError, ValueError):
        return False
