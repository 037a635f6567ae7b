"""The shell lines behind `make TARGET` and `npm run SCRIPT`."""

import json
import re
from contextlib import suppress
from pathlib import Path

_MAKE = re.compile(r"(?:\bmake|\$\(MAKE\))((?: +[\w=./-]+)*)")
_NPM = re.compile(r"\b(?:npm|pnpm|yarn)((?: +[\w:.-]+)+)")
_RULE = re.compile(r"^(\w[\w./-]*) *:(?!=).*\n((?:\t.*\n?)*)", re.MULTILINE)


def lines_behind(line: str, cwd: str) -> list[str]:
    """A line, and those of the targets and scripts it calls. Prerequisites build the code, and are left out."""
    lines = [line]
    for each in lines:
        called = []
        for words in _MAKE.findall(each):
            recipes = _recipes(Path(cwd))
            called += [recipes[word] for word in words.split() if word in recipes] or list(recipes.values())[:1]
        for words in _NPM.findall(each):
            scripts = _scripts(Path(cwd))
            called += [scripts[word] for word in words.split() if word in scripts]
        lines += [new for new in called if new not in lines]
    return lines


def _recipes(folder: Path) -> dict[str, str]:
    for name in ("GNUmakefile", "makefile", "Makefile"):
        with suppress(OSError):
            rules = _RULE.findall((folder / name).read_text(errors="replace"))
            return {target: re.sub(r"(?m)^\t[@+-]*", "", recipe) for target, recipe in rules}
    return {}


def _scripts(folder: Path) -> dict[str, str]:
    try:
        return {name: str(line) for name, line in json.loads((folder / "package.json").read_bytes())["scripts"].items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}
