"""An agent's permissions and denials, as entries of `allow:`, which are the same for every CLI."""

import os
import re
import shlex
from pathlib import Path

from msgspec import Struct

from orchestrator.checks.shell import line_of
from orchestrator.core.calls import Call

SHELL, WEB, FOLDER, TOOL = "shell", "web", "folder:", "tool:"

# Always allowed, on a CLI with no such list of its own. Denying them would pause a task needlessly.
READ_ONLY = (
    *("basename", "cat", "cd", "cmp", "cut", "diff", "dirname", "du", "echo", "grep", "head", "ls", "nl", "pwd"),
    *("realpath", "stat", "tail", "tr", "true", "wc", "which"),
)
# A rule cannot confine a command to a folder, so these are the file commands that lose nothing wherever they point.
_FILE_COMMANDS = ("chmod +x", "chmod u+x", "cp -n", "mkdir", "rmdir", "touch")
_COMMITTING = ("git add", "git commit", "git diff", "git log", "git mv", "git rm", "git show", "git status")

# The CLIs judge each simple command of a shell line by itself. This finds them, and leaves their quoting alone.
_SIMPLE_COMMAND = re.compile(r"""(?:'[^']*+'|"(?:\\.|[^"\\])*+"|\\.|[<>]&|&>|[^;&|()\n])++""", re.DOTALL)
# A need must read the same each time, so a second word counts only where it chooses what the program does.
_WITH_VERBS = (
    "apt|apt-get|brew|bun|bundle|cargo|composer|conda|deno|docker|dotnet|gem|gh|git|go|gradle|just|kubectl|make|mvn"
    "|npm|npx|pip3?|pnpm|poetry|python3? -m|terraform|uvx?|yarn"
)
_PROGRAM = re.compile(rf"(?:\w+=\S* +)*+(?:(?:{_WITH_VERBS}) +[a-z][\w-]*+(?= |$)|\S+)")
_QUIETED = re.compile(r"(?: [12&]?> ?(?:&[12]|/dev/null)){1,3}$")
# How Claude Code's users already write a command.
_BASH_RULE = re.compile(r"Bash\((.+?)(?:[: ]\*)?\)", re.DOTALL)
_LONGEST_COMMAND = 2000
# Agents run one test, or spell the runner another way. That does no more than the check, so it is no cause to pause.
_TEST_RUNNER = re.compile(r"(?:\S*python[\d.]* -m |\S*/|(?:uv|poetry) run )?pytest(?= |$)|npx (?:jest|vitest)(?= |$)")
_PYTEST = ("pytest", "python -m pytest", "python3 -m pytest")


class Grants(Struct, frozen=True):
    """Reading `cwd` is always allowed. A command may be run with any further arguments."""

    cwd: Path
    edit: bool
    commands: tuple[str, ...]
    shell: bool
    web: bool
    folders: tuple[str, ...]
    # By the CLI's own names.
    tools: tuple[str, ...]
    # Those of `commands` that `allow:` names.
    allowed_commands: tuple[str, ...] = ()
    # The top of the attempt's worktree, if it has one.
    tree: Path | None = None
    # Whether the CLI's own sandbox confines commands, so that any may run.
    sandboxed: bool = False

    @classmethod
    def of(cls, call: Call) -> "Grants":
        cwd, edit = Path(call.cwd or ".").resolve(), call.role == "producer"
        lines = [*_COMMITTING, *_FILE_COMMANDS, *(line_of(c) or shlex.join(c) for c in call.commands)] if edit else []
        lines += [runner for line in lines for command in _simple_commands(line) for runner in _runners(command)]
        entries = [entry.strip() for entry in call.allow]
        folders, tools, allowed = [], [], []
        for entry in entries:
            if entry.startswith(FOLDER):
                folders.append(str((cwd / Path(entry.removeprefix(FOLDER).strip()).expanduser()).resolve()))
            elif entry.startswith(TOOL):
                tools.append(entry.removeprefix(TOOL).strip())
            elif entry not in (SHELL, WEB):
                allowed.append(rule[1] if (rule := _BASH_RULE.fullmatch(entry)) else entry)
        tree = (call.env or {}).get("ORCHESTRATOR_WORKTREE")
        return cls(
            cwd,
            edit,
            _commands([*lines, *allowed]),
            SHELL in entries,
            WEB in entries,
            tuple(folders),
            tuple(tools),
            _commands(allowed),
            Path(tree).resolve() if tree else None,
        )

    def notice(self) -> str:
        """What to tell the agent, so that it does not spend turns on finding out."""
        if self.shell or self.sandboxed or not self.commands:
            return ""
        listed = "\n".join(f"- {command}" for command in self.commands)
        return (
            "Nobody is there to approve a command. Besides looking at files, you may run only commands that begin "
            f"with one of these, so use your own tools to read and edit:\n{listed}"
        )

    def for_command(self, line: str) -> list[str]:
        """The entries of `allow:` that would have let a denied shell line run."""
        if len(line) > _LONGEST_COMMAND or any(mark in line for mark in ("<<", "$(", "`")):
            return [SHELL]
        granted = tuple(f"{command} " for command in (*self.commands, *READ_ONLY))
        # The next attempt's folder may have another path.
        line = line.replace(f"{self.cwd}/", "./")
        missing = (command for command in _simple_commands(line) if not f"{command} ".startswith(granted))
        return [program[0] for command in missing if (program := _PROGRAM.match(command))] or [SHELL]

    def for_file(self, tool: str, path: str, *, by_path: bool = False) -> list[str]:
        """The entry of `allow:` that would have let a denied tool reach a file, or that one file if `by_path`."""
        file = Path(os.path.normpath(self.cwd / path))
        if not file.is_relative_to(self.cwd):
            return [self._for_folder(file.parent)]
        return [f"{TOOL}{tool}(./{file.relative_to(self.cwd)})" if by_path else TOOL + tool]

    def for_write(self, path: str) -> list[str]:
        """The entry of `allow:` that would have let a sandboxed command write there. None if it has that already."""
        file = Path(os.path.normpath(self.cwd / path))
        if any(file.is_relative_to(folder) for folder in (str(self.tree or self.cwd), *self.folders)):
            return []
        return [self._for_folder(file if _is_folder(file) else file.parent)]

    def _for_folder(self, folder: Path) -> str:
        """Worded as the next attempt would need it: with no made-up name in it, and not by this worktree's path."""
        folder = next((each for each in (folder, *folder.parents[:-1]) if _is_folder(each)), folder)
        beside = self.tree and folder.is_relative_to(self.tree.parent)
        return f"{FOLDER}{os.path.relpath(folder, self.cwd) if beside else folder}"


def _is_folder(path: Path) -> bool:
    # The path comes from an agent, and may be too long or lead where we may not look.
    return os.path.isdir(path)  # noqa: PTH112


def _commands(lines: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_QUIETED.sub("", command) for line in lines for command in _simple_commands(line)))


def _simple_commands(line: str) -> list[str]:
    return [command for part in _SIMPLE_COMMAND.findall(line) if (command := part.strip())]


def _runners(command: str) -> tuple[str, ...]:
    """The ways to start the test runner that a command starts, if it starts one."""
    if not (runner := _TEST_RUNNER.match(command)):
        return ()
    return (runner[0], *(_PYTEST if runner[0].endswith("pytest") else ()))
