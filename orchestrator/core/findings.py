"""What a check, or the reading of a reply, makes of an attempt's work."""

from msgspec import Struct

from orchestrator.core.secrets import secrets_in_use
from orchestrator.core.tasks import Verdict

MAX_FINDINGS = 8000
MAX_REASON = 200
MAX_LOG = 2_000_000


class Finding(Struct, frozen=True, gc=False):
    """`reason` is one line for people. `details` is what the next attempt is shown."""

    verdict: Verdict | None
    reason: str | None = None
    details: str = ""


PASSED = Finding("PASS")


class Edits(Struct, frozen=True, omit_defaults=True, gc=False):
    """An attempt's edits in a worktree: `commit` holds them, on top of `base`."""

    base: str
    commit: str
    # Cut to a bounded head and tail; empty when the tree is unchanged.
    diff: str = ""
    # The `protected` paths that it changed.
    trespassed: tuple[str, ...] = ()
    # Each changed path, from the top of the repository, with "added", "changed" or "deleted".
    files: tuple[tuple[str, str], ...] = ()
    # Why the commit is not all that the producer made, if it is not. That is a soft failure.
    incomplete: str = ""


def clip(text: str, most: int = MAX_FINDINGS) -> str:
    """The head and the tail of a long text: a test run names its cause at one end and its totals at the other.

    The run's secrets go first, here and in `one_line`, since nothing would recognise a part of one.
    """
    if len(text) <= most or len(text := secrets_in_use().redact(text)) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half} characters cut ...]\n{text[-half:]}"


def one_line(text: str) -> str:
    if len(text) > MAX_REASON or "  " in text or not text.isprintable():
        text = secrets_in_use().redact(text)
    line = " ".join(text[: 4 * MAX_REASON].split())
    return line if len(line) <= MAX_REASON else line[: MAX_REASON - 1] + "…"
