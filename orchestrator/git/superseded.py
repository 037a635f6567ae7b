"""Taking the accepted work of a task off the run's branch when the task is done again. Calls block.

Work is withdrawn by a commit that undoes it, so the branch only moves forward and the user's commits stay as they are.
"""

import tempfile
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from orchestrator.core.tasks import Task
from orchestrator.git.command import Git, nul_separated
from orchestrator.git.merged_tasks import TRAILER, WITHDRAWN, fingerprint, item_digest
from orchestrator.git.run_branch import Branch, printable

_KEYS = tuple(f"Orchestrator-{name}" for name in ("Run", "Item", "Needs", "Undoes", "Restores", "Follows"))
_RUN, _ITEM, _NEEDS, _UNDOES, _RESTORES, _FOLLOWS = _KEYS


class _Accepted(Struct):
    commit: str
    fingerprint: str
    item: str
    withdrawn: bool = False

    @property
    def task(self) -> str:
        return self.fingerprint.rpartition(" ")[0]

    @property
    def group(self) -> str:
        """The task's name, or its batch's."""
        return self.task.partition("[")[0]


def trailers(task: Task, run: str) -> str:
    """The end of the message of a task's commit."""
    item = f"\n{_ITEM}: {item_digest(task)}" if task.batch else ""
    needs = "".join(
        f"\n{_FOLLOWS if name == task.follows else _NEEDS}: {' '.join(name.split())}" for name in task.needs
    )
    return f"{TRAILER}: {fingerprint(task)}\n{_RUN}: {run}{item}{needs}"


def _onward(names: set[str], *edges: dict[str, set[str]]) -> set[str]:
    """The groups that the edges lead to from these, directly or not."""
    found: set[str] = set()
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        new = {other for each in edges for other in each.get(name, ())} - found
        found |= new
        waiting += new
    return found


class EarlierWork:
    """What the run's earlier sessions merged after the commit `since`."""

    def __init__(self, branch: Branch, run: str, since: str) -> None:
        self.warnings: list[str] = []
        self._branch = branch
        self._dependants: dict[str, set[str]] = {}
        self._followers: dict[str, set[str]] = {}
        self._accepted: dict[str, _Accepted] = {}
        fields = (f"%(trailers:key={key},valueonly,separator=%x02)" for key in (TRAILER, *_KEYS))
        form = "--format=" + "%x01".join(("%H", *fields))
        # A worker's clone may have no HEAD.
        later = ("--ignore-missing", branch.tip, f"^{since}", "--")
        entries = branch.git.paths("log", "--topo-order", "--reverse", form, *later)
        # A commit that names no run is this run's if it is among the attempts.
        ours = set(branch.git("for-each-ref", "--format=%(objectname)", branch.refs).split()) if entries else ()
        for commit, mark, its_run, item, needs, undone, restored, leader in (entry.split("\x01") for entry in entries):
            if work := self._accepted.get(undone or restored):
                work.withdrawn = bool(undone)
            elif mark and (its_run == run or (not its_run and commit in ours)):
                self._accepted[commit] = _Accepted(commit, mark, item)
                for name in needs.split("\x02"):
                    self._dependants.setdefault(name, set()).add(self._accepted[commit].group)
                self._followers.setdefault(leader, set()).add(self._accepted[commit].group)

    def concerns(self, task: Task) -> bool:
        return bool(self._superseded_by(task))

    def withdraw(self, task: Task) -> None:
        """Undo the earlier work of a task that starts again, and of the tasks that will be redone because of it."""
        for work in self._superseded_by(task):
            self._set(work, withdrawn=True)

    def _superseded_by(self, task: Task) -> list[_Accepted]:
        if not self._accepted:
            return []
        name, _, prompt = fingerprint(task).rpartition(" ")
        group = task.batch or name
        followers = _onward({group}, self._followers)
        direct = {each for one in (group, *followers) for each in self._dependants.get(one, ())}
        redone = direct | _onward(direct, self._dependants, self._followers)
        found, item = [], task.batch and item_digest(task)
        # Of the batches that follow this one, only the same items are redone.
        items: set[tuple[str, str]] = set()
        for work in self._accepted.values():
            # An item's name is its position, which another item may have had before.
            same = work.task == name and (not task.batch or work.item == item)
            reworded = task.batch and work.group == group and not work.fingerprint.endswith(prompt)
            place = (work.task.removeprefix(work.group), work.item)
            if same or reworded:
                items.add(place)
            follows = work.group in followers and place in items
            if not work.withdrawn and (same or reworded or follows or work.group in redone):
                found.append(work)
        return found[::-1]

    def settle(self, standing: Collection[str], tasks: Collection[str]) -> None:
        """Make the branch hold the `standing` commits, and no other earlier work of these tasks."""
        for work in reversed(self._accepted.values()):
            if work.commit not in standing and work.task in tasks:
                self._set(work, withdrawn=True)
        for work in self._accepted.values():
            if work.commit in standing:
                self._set(work, withdrawn=False)

    def _set(self, work: _Accepted, withdrawn: bool) -> None:
        if work.withdrawn == withdrawn:
            return
        branch = self._branch
        branch.follow()
        if withdrawn:
            tree, kept = self._apply(work.commit, f"{work.commit}^")
            message = f"Withdraw the superseded work of {work.task}\n\n{WITHDRAWN}: {work.fingerprint}\n{_UNDOES}"
        else:
            tree, kept = self._apply(f"{work.commit}^", work.commit)
            message = f"Restore the work of {work.task}\n\n{TRAILER}: {work.fingerprint}\n{_RESTORES}"
        branch.advance(branch.commit(tree, [branch.tip], f"{message}: {work.commit}"))
        work.withdrawn = withdrawn
        if kept:
            moved = "withdrawn from" if withdrawn else "restored in"
            self.warnings.append(
                f"warning: the earlier work of {work.task} could not be {moved} "
                f"{printable(', '.join(kept))}, which later commits changed. To see it: git show {work.commit[:12]}"
            )

    def _apply(self, before: str, after: str) -> tuple[str, list[str]]:
        """The tip's tree with the change from `before` to `after`, and the files that a conflict kept as they are."""
        branch = self._branch
        # Git 2.38 cannot be told a merge's base, so both sides are given it as their parent.
        sides = [branch.commit(f"{side}^{{tree}}", [before], "Side") for side in (branch.tip, after)]
        tree, conflicts = branch.merge_trees(*sides)
        if not conflicts:
            return tree, []
        with tempfile.TemporaryDirectory() as folder:
            git = Git(branch.root, {"GIT_INDEX_FILE": str(Path(folder, "index"))})
            git("read-tree", tree)
            reset = ("--literal-pathspecs", "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
            git(*reset, branch.tip, stdin=nul_separated(conflicts))
            return git("write-tree"), conflicts
