"""The branches of tasks that have `branch`. Calls block.

`branches/OWNER/NAME` among the run's refs holds what a task put on the branch NAME. A branch is moved only while it is
still there, so nothing of the user's, of another run or of another task is overwritten.
"""

import re
import threading
import unicodedata
from collections.abc import Collection, Iterable
from hashlib import sha256
from itertools import count

from orchestrator.core.errors import CallError, InputError
from orchestrator.core.findings import Edits
from orchestrator.core.secrets import secrets_in_use
from orchestrator.core.tasks import Task
from orchestrator.git.command import Git
from orchestrator.git.merged_tasks import BRANCH_PREFIX, item_digest
from orchestrator.git.run_branch import Branch

_LONGEST_BYTES = 120
_KINDS = {"heads": "branch", "tags": "tag", "remotes": "remote branch"}
_RESERVED = re.compile(rf"(refs|heads|tags|remotes)/.*|(\w+_)?HEAD|[0-9a-f]{{40,}}|{BRANCH_PREFIX}.*", re.IGNORECASE)


def branch_name(text: str) -> str:
    """A rendered `branch` as a name that git, a shell and a URL take as it is. Raises `InputError` if it has none."""
    text = unicodedata.normalize("NFC", secrets_in_use().redact(text))
    parts = [_part(part) for part in text[:1000].split("/")]
    whole = "/".join(filter(None, parts)).encode()[:_LONGEST_BYTES].decode(errors="ignore")
    name = "/".join(filter(None, map(_part, whole.split("/"))))
    if not parts[-1] or _RESERVED.fullmatch(name):
        raise InputError(f'{text[:200]!r} cannot name a branch. Write `branch` like "fix/{{{{ item.number }}}}".')
    return name


def _part(text: str) -> str:
    return re.sub(r"\.lock$", "-lock", re.sub(r"(?:[^\w.]|\.{2,})+", "-", text).strip("-."))


class Names:
    """Names in use, each with who has it. Letter case is ignored, as some file systems do."""

    def __init__(self, names: Iterable[tuple[str, str]] = ()) -> None:
        self._whole: dict[str, str] = {}
        self._folders: dict[str, str] = {}
        for name, holder in names:
            self.add(name, holder)

    @classmethod
    def in_repository(cls, git: Git) -> "Names":
        return cls.of_refs(git("for-each-ref", "--format=%(refname)", *(f"refs/{kind}" for kind in _KINDS)).split("\n"))

    @classmethod
    def of_refs(cls, refs: Iterable[str]) -> "Names":
        split = (ref.split("/", 2) for ref in refs if ref)
        return cls((name, f"the existing {_KINDS[kind]} {name}") for _, kind, name in split)

    def add(self, name: str, holder: str) -> None:
        self._whole[name.casefold()] = holder
        self._folders.update(dict.fromkeys(_folders_of(name), holder))

    def in_the_way_of(self, name: str) -> str | None:
        """Git cannot hold `a` beside `a/b`."""
        above = (self._whole.get(each) for each in (name.casefold(), *_folders_of(name)))
        return next(filter(None, above), None) or self._folders.get(name.casefold())


def clash_text(name: str, holder: str) -> str:
    return f"its branch {name} clashes with {holder}. Rename or delete that, or change `branch`."


def _folders_of(name: str) -> list[str]:
    parts = name.casefold().split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]


class TaskBranches:
    """Each task that is given here has a `branch` that `branch_name` has made.

    With `copied`, the branches are not the repository's own, but copies of a remote's under `heads/` in the run's refs.
    """

    def __init__(self, branch: Branch, copied: bool = False) -> None:
        self._copied = copied
        self._heads = f"{branch.refs}/heads" if copied else "refs/heads"
        self._branch = branch
        self._refs = f"{branch.refs}/branches"
        # The names that this session's tasks have asked for, which have no ref until their work is accepted.
        self._claims: dict[str, Task] = {}
        self._lock = threading.Lock()

    def names(self) -> list[str]:
        return sorted({name for _, name in self._landed()})

    def commits(self) -> set[str]:
        return set(self._landed().values())

    def catch_up(self, earlier: Collection[str]) -> list[str]:
        """Give each branch the work that workers recorded for it, if it is new or at an `earlier` commit.

        Returns the names of those that could not be given it.
        """
        landed, left = self._landed(), []
        for name in self.names():
            commits = [commit for (_, each), commit in landed.items() if each == name]
            # The work of a task that was done again is newer than that of those which followed it before.
            newest = self._branch.git("rev-list", "--date-order", "--max-count=1", *commits, "--")
            found, change = self._tip(name), f"{self._heads}/{name} {newest}"
            if found == newest:
                continue
            if found not in earlier if found else self._holder(name):
                left.append(name)
            else:
                self._branch.require_free(name)
                self._branch.update(f"update {change} {found}" if found else f"create {change}")
        return left

    def start_of(self, task: Task) -> str:
        """The commit that the task's work sits on. Raises `CallError` if it could not have its branch."""
        name = task.branch or ""
        with self._lock:
            landed = self._landed()
            rival = self._claims.setdefault(name.casefold(), task)
            if rival.name != task.name and _owner(rival) not in _needed(task):
                raise CallError(clash_text(name, f"that of {rival.name}"))
            self._claims[name.casefold()] = task
            if not self._may_move(task, name, landed) and (holder := self._holder(name)):
                raise CallError(clash_text(name, holder))
        earlier = [landed[owner, name] for owner in _needed(task) if (owner, name) in landed]
        if earlier:
            return self._branch.git("merge-base", "--independent", *earlier).split()[0]
        if task.needs or task.builds_on:
            return self._branch.tip
        return self._branch.git("rev-parse", f"{self._branch.refs}/base")

    def land(self, task: Task, work: Edits) -> str:
        """Put accepted work on the task's branch, and return its name. The work is paid for, so it always gets one."""
        wanted = task.branch or ""
        with self._lock:
            landed = self._landed()
            for (owner, name), commit in landed.items():
                if (owner, commit) == (_owner(task), work.commit) and self._tip(name):
                    return name
            if work.commit == work.base and not self._may_move(task, wanted, landed):
                return ""
            others = (f"{wanted.replace('/', '-') if number > 9 else wanted}-{number}" for number in count(2))
            name = wanted
            while not (found := self._may_move(task, name, landed)) and self._holder(name):
                name = next(others)
            if not self._copied:
                self._branch.require_free(name)
            change = f"{self._heads}/{name} {work.commit}"
            record = f"update {self._refs}/{_owner(task)}/{name} {work.commit}"
            self._branch.update(f"update {change} {found}" if found else f"create {change}", record)
        return name

    def _may_move(self, task: Task, name: str, landed: dict[tuple[str, str], str]) -> str | None:
        """The branch's commit, if this task put it there, or a task before or after it on that branch."""
        ours = {commit for (_, each), commit in landed.items() if each == name}
        if not any((owner, name) in landed for owner in (_owner(task), *_needed(task))):
            return None
        return tip if (tip := self._tip(name)) in ours else None

    def _tip(self, name: str) -> str | None:
        return self._branch.git.commit_of(f"{self._heads}/{name}")

    def _holder(self, name: str) -> str | None:
        if not self._copied:
            return Names.in_repository(self._branch.git).in_the_way_of(name)
        refs = self._branch.git("for-each-ref", "--format=refs/%(refname:lstrip=3)", self._heads)
        return Names.of_refs(refs.split("\n")).in_the_way_of(name)

    def _landed(self) -> dict[tuple[str, str], str]:
        lines = self._branch.git("for-each-ref", "--format=%(refname:lstrip=4) %(objectname)", self._refs).splitlines()
        return {(ref.partition("/")[0], ref.partition("/")[2]): commit for ref, commit in map(str.split, lines)}


def _owner(task: Task) -> str:
    """An item is known by its content, since its position may change between sessions."""
    return _digest(task.batch or task.name, item_digest(task) if task.batch else "")


def _needed(task: Task) -> list[str]:
    """The owners that this task may follow on one branch: the tasks that it needs, or the same item of those."""
    items = ("", item_digest(task)) if task.batch else ("",)
    return [_digest(name, item) for name in task.needs for item in items]


def _digest(name: str, item: str) -> str:
    return sha256(ascii((name, item)).encode()).hexdigest()[:16]
