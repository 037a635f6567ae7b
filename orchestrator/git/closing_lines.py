"""What the summary of a run says about where its work is. Calls block."""

from collections.abc import Iterable, Sequence

from orchestrator.git.repository import MOST_LISTED, listed, uncommitted
from orchestrator.git.run_branch import Branch
from orchestrator.git.task_branches import TaskBranches
from orchestrator.git.trees import Trees


def branches_line(names: Sequence[str]) -> list[str]:
    if len(names) > 1:
        return [f"Work is on {len(names)} branches of its own: {listed(names)}"]
    return [f"Work is on a branch of its own: {name}" for name in names]


def closing_lines(branch: Branch, trees: Trees, warnings: Sequence[str], borrowed: Iterable[str]) -> list[str]:
    base, head = f"{branch.refs}/base", f"refs/heads/{branch.name}"
    refs = branch.commits_at(base, head, f"{branch.refs}/branches")
    if base not in refs:
        return []
    lines = []
    if head in refs:
        lines.append(f"The run's work is on the branch {branch.name}. To take it: git merge {branch.name}")
    if refs.keys() - {base, head}:
        lines += branches_line(TaskBranches(branch).names())
    for task, commit in list(trees.unmerged.items())[:MOST_LISTED]:
        lines.append(f"The last edits of {task} are not merged. To see them: git show {commit[:12]}")
    if len(trees.unmerged) > MOST_LISTED:
        lines.append(f"For the other tasks' edits: git for-each-ref {branch.refs}/attempts")
    if trees.held:
        lines.append(f"Edits that could not be committed yet are in {branch.folder.path}. Keep that for `resume`.")
    if not lines and branch.git("for-each-ref", "--count=1", f"{branch.refs}/attempts"):
        lines.append(f"Nothing is merged. For the edits of earlier tries: git for-each-ref {branch.refs}/attempts")
    lines = lines or ["No files were changed."]
    for task, sealed in [entry for entry in trees.sealed.items() if entry[1].left_out][:MOST_LISTED]:
        saved = f" To see them: git show {sealed.saved[:12]}" if sealed.saved else ""
        lines.append(f"{task} also wrote {listed(sealed.left_out)}, which git ignores and the work lacks.{saved}")
    lines += warnings
    if uncommitted(branch.git, borrowed):
        lines.append("Your uncommitted changes were not part of the run, and are untouched.")
    return lines
