"""What a check's tests did before and after the work. These structs are stored, so a new field needs a default."""

from collections.abc import Collection, Iterable
from heapq import nsmallest

from msgspec import Struct

from orchestrator.core.findings import Finding
from orchestrator.core.secrets import secrets_in_use

MAX_NAMES = 20
_LONGEST_NAME = 300


class Group(Struct, frozen=True, omit_defaults=True, gc=False):
    """Some tests: how many, and the first `MAX_NAMES` of their names. It is false when there are none."""

    count: int = 0
    names: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.count > 0

    def __add__(self, other: "Group") -> "Group":
        return Group(self.count + other.count, (*self.names, *other.names)[:MAX_NAMES])

    def __str__(self) -> str:
        shown = self.names[:3]
        return ", ".join(shown) + (f" and {self.count - len(shown)} more" if self.count > len(shown) else "")


class Evidence(Struct, frozen=True, omit_defaults=True, gc=False):
    """A command with no results per test counts as one test, named for the check."""

    # Pass now, and fail on the old code: they failed before, or were absent.
    fixed: Group = Group()
    added: Group = Group()
    # Pass now, and pass on the old code too. It has no names.
    kept: Group = Group()
    # Failed before, and were changed so that they pass on the old code too.
    weakened: Group = Group()
    # Fail now, and passed or were absent before.
    broken: Group = Group()
    # Ran before, and are now missing, skipped or expected to fail.
    lost: Group = Group()
    still_failing: Group = Group()
    # Both failed and passed on the same code.
    flaky: Group = Group()
    # Lost or failing, with the task's or a person's leave.
    removed: Group = Group()
    ignored: Group = Group()
    # A hash of all the names in `still_failing`, by which two attempts' are compared.
    failures_digest: str = ""
    # What limited the comparison, such as a report that could not be read.
    note: str = ""
    # Why the check's pass cannot verify the work, whatever its tests show.
    doubt: str = ""

    @property
    def shows_change(self) -> bool:
        """Whether some test needs the work."""
        return bool(self.fixed or self.added)

    @property
    def only_old_failures(self) -> bool:
        return bool(self.still_failing) and not (self.broken or self.lost)

    @property
    def summary(self) -> str:
        """Such as "fixed 5, added 2, 292 kept"."""
        counts = ((name.replace("_", " "), getattr(self, name).count) for name in _GROUPS)
        return ", ".join(f"{name} {n}" if name in ("fixed", "added") else f"{n} {name}" for name, n in counts if n)


_GROUPS = Evidence.__struct_fields__[:-3]


class Compared(Finding, frozen=True, gc=False):
    """What a check in a worktree finds. `log` is all that its command printed. A merge gives the last two."""

    evidence: Evidence | None = None
    log: str = ""
    branch: str | None = None
    commit: str | None = None


def group_of(names: Collection[str]) -> Group:
    redact = secrets_in_use().redact
    return Group(len(names), tuple(redact(name)[:_LONGEST_NAME] for name in nsmallest(MAX_NAMES, names)))


def combined(parts: Iterable[Evidence | None]) -> Evidence | None:
    """The evidence of several checks as one, or None if none has any."""
    found = [part for part in parts if part]
    if len(found) < 2:
        return found[0] if found else None
    return Evidence(
        **{name: sum((getattr(part, name) for part in found), Group()) for name in _GROUPS},
        failures_digest="".join(part.failures_digest for part in found),
        note="; ".join(dict.fromkeys(part.note for part in found if part.note)),
        doubt=next((part.doubt for part in found if part.doubt), ""),
    )


def old_failures_text(failing: Group, commit: str) -> str:
    return (
        f"Still failing, as before the work: {failing}. Two attempts in a row did work that tests confirm and broke "
        f"nothing, so these failures are probably not this task's. The work is kept: git show {commit[:12]}\n"
        "If you accept the work as it is, it is merged unverified."
    )
