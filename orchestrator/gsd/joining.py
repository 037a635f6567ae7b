"""Bringing earlier runs' unmerged work together, where all that conflicts is GSD's state files. Calls block.

Every phase changes the same lines of those, and so does planning the next one on the user's own branch.
"""

import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from orchestrator.git.run_branch import Branch
from orchestrator.gsd.delivery import as_text, tree_with
from orchestrator.gsd.folders import Phase, Planning, says_passed
from orchestrator.gsd.record import completion_of
from orchestrator.gsd.site import Site
from orchestrator.gsd.state_files import complete_requirements, complete_roadmap


def joined(site: Site, planning: Planning, phase: Phase, commits: Sequence[str], tip: str) -> list[str]:
    """The commits for a phase to build on: these, or one that merges them into `tip`, or else into HEAD."""
    if not commits:
        return []
    branch = Branch(str(site.root), "")
    distinct = sorted(branch.git("merge-base", "--independent", *commits).split())
    state = {site.in_checkout(path): path for path in phase.state_files}
    ours, has_resolved = tip or branch.git("rev-parse", "HEAD"), False
    for theirs in distinct:
        tree, conflicts = branch.merge_trees(ours, theirs)
        # Any other conflict is the user's to settle, and the run says so before it calls anything.
        if not state.keys() >= set(conflicts):
            return distinct
        if conflicts:
            texts = {state[name]: _preferring(site, branch, ours, theirs, state[name]) for name in conflicts}
            tree, has_resolved = tree_with(site, tree, _ticked_again(site, planning, phase, theirs, texts)), True
        ours = branch.commit(tree, [ours, theirs], "Merge earlier work")
    return [ours] if has_resolved else distinct


def _preferring(site: Site, branch: Branch, ours: str, theirs: str, path: str) -> str:
    """The file with both sides' changes, and with ours where they conflict."""
    with tempfile.TemporaryDirectory() as folder:
        sides = [Path(folder, name) for name in ("ours", "base", "theirs")]
        for side, commit in zip(sides, (ours, branch.git("merge-base", ours, theirs), theirs), strict=True):
            side.write_bytes(site.committed(commit, path) or b"")
        return as_text(branch.git.run_for_bytes("merge-file", "--ours", "--stdout", *sides)[1])


def _ticked_again(site: Site, planning: Planning, phase: Phase, commit: str, texts: dict[str, str]) -> dict[str, str]:
    """STATE.md is left for the next phase that passes."""
    for other in planning.prerequisites(phase):
        report = site.committed(commit, other.path_of(other.verification_path))
        if report and says_passed(as_text(report)):
            done = completion_of(site, planning, other, datetime.now().astimezone())
            for path, complete in zip(phase.state_files, (complete_roadmap, complete_requirements), strict=False):
                if path in texts:
                    texts[path] = complete(texts[path], done)
    return texts
