"""Which tree each task has, and what becomes of the edits in a tree that is given up. Calls block.

A call is known by its key, which every try at it shares. The edits of one that was cut short are committed, under
`unfinished/KEY/NUMBER-BASE` among the run's refs, and the tree's number is kept free for its next try.
"""

import threading
from collections.abc import Collection
from itertools import count

from msgspec import Struct

from orchestrator.core.errors import CallError, MachineError
from orchestrator.git.command import GitError
from orchestrator.git.files import delete_large
from orchestrator.git.run_branch import Branch
from orchestrator.git.worktree import Sealed, Worktree
from orchestrator.processes.machine import trouble_behind


class Unfinished(Struct, frozen=True):
    ref: str
    number: str
    base: str
    commit: str


class Trees:
    """`held` are the calls whose reply is stored and whose edits are not yet committed. Their trees stay."""

    def __init__(self, branch: Branch, held: Collection[str] = ()) -> None:
        self.of_task: dict[str, Worktree] = {}
        self.held = set(held)
        self.unfinished: dict[str, Unfinished] = {}
        self.sealed: dict[str, Sealed] = {}
        # The latest commit of each task whose work is not on a branch.
        self.unmerged: dict[str, str] = {}
        self._branch = branch
        # Restoring a tree writes only the files that differ, where a new one writes them all.
        self._idle: list[Worktree] = []
        self._parked: dict[str, Worktree] = {}
        self._numbers = count(1)
        self._choosing = threading.Lock()

    def holding(self, task: str, commit: str, call: str = "") -> Worktree:
        """Give the task a clean tree of `commit`, at the path that `call` had before."""
        self.release(task)
        self._branch.folder.claim()
        with self._choosing:
            earlier = self.unfinished.get(call)
            is_used = bool(self._idle) and not earlier
            tree = self._idle.pop() if is_used else self._new(earlier.number if earlier else "")
        self.of_task[task] = tree
        try:
            return tree.restore(commit)
        except (GitError, OSError) as error:
            if trouble_behind(error) or not is_used:
                raise
        delete_large(self.of_task.pop(task).folder)
        return self.holding(task, commit, call)

    def take_held(self, task: str, call: str) -> bool:
        """Give the task the tree with the edits of a held reply, and say whether that still exists."""
        if tree := self._parked.pop(call, None):
            self.of_task[task] = tree
        tree = self.of_task.get(task)
        if tree and tree.call == call and (tree.baseline or tree.edits) and tree.path.is_dir():
            return True
        self.held.discard(call)
        if tree:
            tree.end_call()
        return False

    def seal(self, tree: Worktree, subject: str, trailer: str = "") -> Sealed:
        assert tree.baseline is not None
        task, base = tree.baseline.task, tree.baseline.base
        sealed = self.sealed[task] = tree.seal(subject, trailer)
        if sealed.commit != base or (sealed.undeliverable and sealed.saved):
            self.unmerged[task] = sealed.commit if sealed.commit != base else sealed.saved
        return sealed

    def answered(self, task: str, call: str) -> None:
        """The call's reply and its work are stored, so no further try will be made."""
        if (tree := self.of_task.get(task)) and tree.call == call:
            tree.end_call()
        if earlier := self.unfinished.get(call):
            self._branch.update(f"delete {earlier.ref}")
            del self.unfinished[call]

    def release(self, task: str) -> None:
        if not (tree := self.of_task.get(task)):
            return
        if tree.call in self.held:
            self._parked[tree.call] = tree
        else:
            self._save(tree)
            if any(each.number == tree.folder.name for each in list(self.unfinished.values())):
                delete_large(tree.folder)
            else:
                self._idle.append(tree)
        del self.of_task[task]

    def remove_all(self, resumable: bool = True) -> None:
        """Save the edits in the run's trees, including those of a crashed process, and remove the trees."""
        self.of_task, self._idle, self._parked = {}, [], {}
        self._read_unfinished()
        faults, trouble = [], None
        # Those with nothing to save go first, which makes room on a full disk.
        for tree in sorted(Worktree.existing(self._branch), key=lambda tree: tree.baseline is not None):
            if resumable and tree.call in self.held:
                self._parked[tree.call] = tree
                continue
            try:
                self._save(tree)
                delete_large(tree.folder)
            except (GitError, OSError, MachineError) as error:
                trouble = trouble or trouble_behind(error)
                faults.append(f"the worktree {tree.path} is left in place, since {error}")
        kept = (*(each.number for each in self.unfinished.values()), *(t.folder.name for t in self._parked.values()))
        self._numbers = count(max(map(int, kept), default=0) + 1)
        if trouble:
            raise trouble
        if faults:
            raise CallError("\n".join(faults))
        if not resumable:
            self.held.clear()
        if not resumable and self.unfinished:
            self._branch.update(*(f"delete {each.ref}" for each in self.unfinished.values()))
            self.unfinished = {}
        if self._parked or self.unfinished:
            self._branch.folder.claim()
        else:
            self._branch.remove_trees()

    def _new(self, number: str) -> Worktree:
        return Worktree(self._branch, self._branch.folder.path / (number or str(next(self._numbers))))

    def _save(self, tree: Worktree) -> None:
        if tree.baseline:
            self.seal(tree, tree.baseline.subject or f"{tree.baseline.task}: unfinished")
        # A checker has no edits, and a try that had not begun has no new ones.
        if tree.call and (tree.edits or tree.call not in self.unfinished):
            base, commit = tree.edits or (self._branch.git("rev-parse", f"{self._branch.refs}/base"),) * 2
            ref = f"{self._branch.refs}/unfinished/{tree.call}/{tree.folder.name}-{base}"
            earlier = self.unfinished.get(tree.call)
            outdated = [f"delete {earlier.ref}"] if earlier and earlier.ref != ref else []
            self._branch.update(f"update {ref} {commit}", *outdated)
            self.unfinished[tree.call] = Unfinished(ref, tree.folder.name, base, commit)
        tree.end_call()

    def _read_unfinished(self) -> None:
        for ref, commit in self._branch.commits_at(f"{self._branch.refs}/unfinished").items():
            call, last = ref.split("/")[-2:]
            number, _, base = last.partition("-")
            self.unfinished[call] = Unfinished(ref, number, base, commit)
