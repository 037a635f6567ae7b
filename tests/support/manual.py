"""Following a page of the manual as a reader would.

A code block is saved as a file when the text before it ends with the file's name, as in "Save this as `a.py`:".
In a `console` block, each line after `$ ` is run. It must exit with 0, or as a comment `# exits with 3` says, and
print the lines that follow it, if there are any. `...` stands for any text, and `RUN` for the latest run's id.
"""

import re
import subprocess
from pathlib import Path

from tests.support.programs import REPOSITORY, environment

BLOCK = re.compile(r"(?:`([\w.]+\.\w+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
RUN_ID = r"\d{8}-\d{6}-[0-9a-f]{6}"


def fits(expected, printed):
    lines = [
        r"(?:.*\n)*" if line == "..." else re.escape(line).replace(r"\.\.\.", ".*").replace("RUN", RUN_ID) + r"\n"
        for line in expected.splitlines()
    ]
    return re.fullmatch("".join(lines), printed) is not None


def follow(page, folder=".", env=None, backend=None):
    """`backend` names a stand-in for the coding agent, which is given to each command that starts a run."""
    folder, run = Path(folder), "RUN"
    for name, language, text in BLOCK.findall((REPOSITORY / "docs" / page).read_text()):
        if name:
            (folder / name).write_text(text)
        if language != "console":
            continue
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, _, expected = step.partition("\n")
            if command.startswith("cd "):
                folder /= command.removeprefix("cd ")
                continue
            if backend:
                command = re.sub(r"orchestrate (run|do|phase)\b", rf"\g<0> --backend {backend}", command)
            line = command.replace("RUN", run) + ("\nwait $!" if command.endswith("&") else "")
            done = subprocess.run(
                ["sh", "-c", line],
                cwd=folder,
                env=environment(**{**(env or {}), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": ""}),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            code = re.search(r"# exits with (\d+)", command)
            assert done.returncode == (int(code[1]) if code else 0), f"$ {line}\n{done.stdout}"
            assert not expected or fits(expected, done.stdout), f"$ {line}\n{done.stdout}"
            run = [run, *re.findall(RUN_ID, done.stdout)][-1]
