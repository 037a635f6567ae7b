"""The environment that brings our hooks to whichever runners a command starts.

Python and Node load a hook as they start. `go` and `cargo` are reached by a shim, which comes first on PATH.
"""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_HOOKS = Path(__file__).parent / "hooks"
# Programs that start no other program. A line made only of them is run with nothing added.
_PLAIN = frozenset(
    "[ cat cd cmp cut diff echo exit false grep head jq ls printf sleep sort tail test touch tr true wc".split()  # noqa: SIM905
)
_NEXT_COMMAND = re.compile(r"[;&|(`\n]+")
_RECIPES = ("Makefile", "makefile", "GNUmakefile", "justfile", "package.json")
# A shim leaves PATH before it goes on, so that it is not found again.
_SHIM = """#!/bin/sh
here={here}
path=":$PATH:"
while case $path in *":$here:"*) true;; *) false;; esac; do path="${{path%%":$here:"*}}:${{path#*":$here:"}}"; done
path=${{path#:}}
PATH=${{path%:}}
{action}
exec {program} "$@"
"""


def may_run_tests(argv: Sequence[str], line: str | None) -> bool:
    if line is None:
        return argv[0] not in _PLAIN
    return any(part.split()[0] not in _PLAIN for part in _NEXT_COMMAND.split(line) if part.strip())


def hooked(argv: Sequence[str], cwd: Path, env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """`env` with our hooks, which will write their records into `folder`."""
    given = {name: env.get(name, os.environ.get(name, "")) for name in ("PATH", "PYTHONPATH", "NODE_OPTIONS")}
    python, node = str(_HOOKS / "python"), f"--require {json.dumps(str(_HOOKS / 'node.cjs'), ensure_ascii=False)}"
    actions = {"go": _hand_over("go", "test"), "cargo": _hand_over("cargo", "test|t")}
    # `PYTHONPATH=src pytest` drops our hook, so a shim adds it again.
    recipes = _recipes(argv, cwd)
    if "PYTHONPATH" in recipes:
        restore = f"export PYTHONPATH={shlex.quote(python)}${{PYTHONPATH:+:$PYTHONPATH}}"
        actions |= dict.fromkeys(("pytest", "python", "python3", "uv", "poetry"), restore)
    if "NODE_OPTIONS" in recipes:
        actions["node"] = f'export NODE_OPTIONS={shlex.quote(node)}" $NODE_OPTIONS"'
    path = given["PATH"] or os.defpath
    shims = [_shim(folder, name, action) for name, action in actions.items() if shutil.which(name, path=path)]
    return {
        **env,
        "ORCHESTRATOR_TEST_RECORDS": str(folder),
        "PATH": os.pathsep.join([*shims, path]),
        "PYTHONPATH": os.pathsep.join(filter(None, (python, given["PYTHONPATH"]))),
        "NODE_OPTIONS": f"{node} {given['NODE_OPTIONS']}".strip(),
    }


def _hand_over(program: str, subcommands: str) -> str:
    start = f"import sys; sys.path.append({str(_HOOKS.parent)!r}); from hooks.{program} import main; main()"
    hook = shlex.join([sys.executable, "-ISB", "-c", start]) + ' "$LC_CTYPE"'
    return f'[ -n "$ORCHESTRATOR_TEST_RECORDS" ] && for w; do case $w in {subcommands}) exec {hook} "$@";; esac; done'


def _recipes(argv: Sequence[str], cwd: Path) -> str:
    """The command, with the files that it most likely takes its own commands from."""
    texts = [" ".join(argv)]
    for name in (*_RECIPES, *(word for word in texts[0].split() if word.endswith(".sh"))):
        with suppress(OSError):
            if (file := cwd / name).is_file():
                with file.open(errors="replace") as text:
                    texts.append(text.read(2**18))
    return "\n".join(texts)


def _shim(folder: Path, program: str, action: str) -> str:
    here = folder / program
    here.mkdir()
    (here / program).write_text(_SHIM.format(here=shlex.quote(str(here)), action=action, program=program))
    (here / program).chmod(0o700)
    return str(here)
