"""What a coding agent is told."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.core.calls import Call
from orchestrator.project.links import stays_inside

_LONGEST_INSTRUCTIONS = 256 * 2**10
_CONTINUE = (
    "You were interrupted. Your edits are still in your working folder, though a step that was under way may not have "
    "finished. Go on from where you stopped, and do not start again."
)


def folders_down_to(cwd: Path) -> list[Path]:
    """From the top of the repository to `cwd`; outside a repository, `cwd` alone."""
    upward = [cwd, *cwd.parents]
    top = next((index for index, folder in enumerate(upward) if (folder / ".git").exists()), 0)
    return upward[top::-1]


def instructions(folders: Sequence[Path], *names: str, besides: Path | None = None) -> list[str]:
    """The first of `names` in each folder. A CLI that is kept from a repository's settings skips these files too."""
    found = []
    for folder in folders:
        # A link out of the repository would have us send any of the user's files to the model.
        files = (folder / name for name in names)
        file = next((f for f in files if f.is_file() and stays_inside(f, folders[0])), None)
        if file and file != besides:
            with file.open(encoding="utf-8-sig", errors="replace") as stream:
                found.append(f"Instructions from the repository's {file}:\n\n{stream.read(_LONGEST_INSTRUCTIONS)}")
    return found


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)


def request(call: Call) -> str:
    """The user's turn. Each call is a new session, so earlier turns come as text."""
    return paragraphs(*(f"<{turn.role}>\n{turn.text}\n</{turn.role}>" for turn in call.conversation), call.message)


def continuation(call: Call, cwd: Path, old_cwd: Path) -> str:
    """The turn that takes a conversation up again. It repeats the task, which a damaged transcript may have lost."""
    moved = f"Your working folder is now {cwd}. Do not use its old path, {old_cwd}." if cwd != old_cwd else ""
    return paragraphs(_CONTINUE, moved, "The task, as before:", replace(call, interrupted=False).message)


def with_briefing(call: Call, *briefing: str) -> str:
    """One turn that holds everything, for a CLI whose system prompt can be replaced but not added to.

    It never starts with the user's text, where a slash would make a command.
    """
    return paragraphs("# Your brief", call.system, *briefing, "# Your task", request(call))
