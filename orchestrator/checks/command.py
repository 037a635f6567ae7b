"""`command`: a program that gets the reply on stdin, and must exit with the expected code."""

import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Sequence
from functools import lru_cache
from textwrap import shorten

from orchestrator.checks.protocol import CheckInput
from orchestrator.checks.shell import argv_of_check, line_of
from orchestrator.core.errors import CallError, NotReadyError
from orchestrator.core.findings import PASSED, Finding
from orchestrator.core.tasks import Check
from orchestrator.processes.children import run_process
from orchestrator.workflow.templates import is_template

# A shell's exit codes for a program that it cannot execute or find.
_CANNOT_START = (126, 127)
# The first word of a shell line that has no fallback for it and does not define it.
_FIRST_WORD = re.compile(r"\s*([\w./+-]+)(?:\s|$)(?!\s*\(|.*\|\|)", re.DOTALL)


def rendered_command(check: Check, render: Callable[[str], str]) -> str | list[str]:
    """A shell line is never a template, so nothing that an agent or a data file says can become part of one."""
    return check.command if isinstance(check.command, str) else [render(word) for word in check.command or ()]


def shown(command: str | Sequence[str]) -> str:
    """A command as someone would type it, without the wrapper that gives a plan's line its `pipefail`."""
    return line_of(command) or shlex.join(command)


def label(check: Check) -> str:
    return shown(check.command or ())


def verify(check: Check, cwd: str) -> None:
    if isinstance(check.command, str):
        first = _FIRST_WORD.match(check.command)
        program = first[1] if first else ""
    else:
        program = next(iter(check.command or ()), "")
    # The task itself may make a program that is named by a relative path.
    if not program or is_template(program) or program.find("/") > 0:
        return
    if shutil.which(program) or (isinstance(check.command, str) and _is_shell_word(program)):
        return
    advice = "Give each argument its own item in the list" if " " in program else "Install it, or put it on PATH"
    raise NotReadyError(f"the check's program '{program}' was not found. {advice}.")


async def run(check: Check, given: CheckInput) -> Finding:
    command = rendered_command(check, given.render)
    argv = argv_of_check(command)
    finished = await run_process(argv, stdin=given.output, cwd=given.cwd, env=given.env)
    code = finished.returncode
    if code == check.exit_code:
        return PASSED
    line = command if isinstance(command, str) else shlex.join(command)
    if code in _CANNOT_START and argv[0].endswith("sh") and "-c" in argv[1:2]:
        raise CallError(f"cannot start `{line}`: {finished.stderr.strip() or f'exit code {code}'}")
    ending = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
    if check.exit_code:
        ending += f", not {check.exit_code}"
    printed = "\n".join(filter(None, (finished.stdout.strip(), finished.stderr.strip())))
    # Test runners end stdout with the line that sums them up, whatever warnings went to stderr.
    gist = printed and f": {(finished.stdout.strip() or printed).splitlines()[-1]}"
    name = check.name or shorten(label(check), 60, placeholder=" …")
    # As written, not as rendered: an argument may be the expected answer.
    details = f"The check `{label(check)}` {ending}." + (printed and f" It printed:\n{printed}")
    return Finding("FLAG", f"`{name}` {ending}{gist}", details)


@lru_cache
def _is_shell_word(word: str) -> bool:
    """Whether the shell has this built in, as it has `cd` and `if`."""
    asked = subprocess.run(["/bin/sh", "-c", 'command -v -- "$0"', word], env={"PATH": ""}, capture_output=True)
    return asked.returncode == 0
