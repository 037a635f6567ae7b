"""What a coding agent is told."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.core.calls import Call
from orchestrator.project.links import stays_inside

_LONGEST_INSTRUCTIONS = 256 * 2**10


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


def with_briefing(call: Call, *briefing: str) -> str:
    """One turn that holds everything, for a CLI whose system prompt can be replaced but not added to.

    It never starts with the user's text, where a slash would make a command.
    """
    return paragraphs("# Your brief", call.system, *briefing, "# Your task", request(call))
