"""The shell lines behind `make TARGET` and `npm run SCRIPT`."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_MAKE = re.compile(r"(?:\bmake|\$\(MAKE\))((?: +[\w=./-]+)*)")
_NPM = re.compile(r"\b(?:npm|pnpm|yarn)((?: +[\w:.-]+)+)")
_RULE = re.compile(r"^(\w[\w./-]*) *:(?!=)(.*)\n((?:\t.*\n?)*)", re.MULTILINE)


def wrappers_in(folder: str) -> dict[str, bytes]:
    """The files there that define targets and scripts, by name."""
    found = {}
    for name in (*_MAKEFILES, "package.json"):
        with suppress(OSError):
            found[name] = Path(folder, name).read_bytes()
    return found


def lines_behind(line: str, wrappers: Mapping[str, bytes], prerequisites: bool = False) -> list[str]:
    """A line, and those of the targets and scripts that it calls."""
    makefile = next((wrappers[name] for name in _MAKEFILES if name in wrappers), b"").decode(errors="replace")
    recipes = {
        target: (f"make {needs}\n" if prerequisites and needs.strip() else "") + re.sub(r"(?m)^\t[@+-]*", "", recipe)
        for target, needs, recipe in _RULE.findall(makefile)
    }
    scripts = _scripts(wrappers.get("package.json", b""))
    lines = [line]
    for each in lines:
        called = []
        for words in _MAKE.findall(each):
            called += [recipes[word] for word in words.split() if word in recipes] or list(recipes.values())[:1]
        for words in _NPM.findall(each):
            names = (f"{stage}{word}" for word in words.split() for stage in ("pre", "", "post"))
            called += [scripts[name] for name in names if name in scripts]
        lines += [new for new in called if new not in lines]
    return lines


def _scripts(package: bytes) -> dict[str, str]:
    try:
        return {name: str(line) for name, line in json.loads(package)["scripts"].items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}
