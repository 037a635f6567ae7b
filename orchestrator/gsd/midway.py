"""Which parts of the plans' gates must still hold once the whole phase has been carried out."""

import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from orchestrator.gsd.git_guards import reads_changes
from orchestrator.gsd.plan_file import Plan
from orchestrator.gsd.script import NotAScriptError, parse_script

# What is claimed of the tree, and whether it is claimed to be so or not.
_Claim = tuple[tuple[str, ...], bool]

# Other ways to write `! grep`.
_NO_MATCH = re.compile(
    r"""(?:test|\[\[?) "?\$\((grep [^|()\n]{1,500}?)(?: *\| *wc -l| *\|\| *true)?\)"? (?:-eq|==?) "?0"?(?: \]\]?)?"""
    r"""|(?:test|\[\[?) -z "\$\((grep [^|()\n]{1,500})\)"(?: \]\]?)?"""
    r"""|(grep -\w{0,5}c[^|;&\n]{1,500})\| *grep (?:-\w+ )*["']?\^?0\$?["']?(?![^\s;&])"""
)


def lasting(plans: Mapping[str, Plan]) -> dict[str, Plan]:
    """The plans, which are in order, less the commands and artifacts that held only midway.

    Those are commands that expect failing tests or look at git's changes, and whatever a later plan's gate denies.
    """
    later: set[_Claim] = set()
    kept = {}
    for name, plan in reversed([*plans.items()]):
        claims = {command: _claims(plan.meant.get(command, command)) for command in plan.commands}
        commands = [
            command
            for command in plan.commands
            if not (command in plan.red or reads_changes(command))
            and later.isdisjoint((what, not so) for what, so in claims[command])
        ]
        artifacts = [
            replace(each, contains=[text for text in each.contains if (_holds(text, each.path), False) not in later])
            for each in plan.artifacts
            if (_exists(each.path), False) not in later
        ]
        later.update(*claims.values(), ((_exists(each.path), True) for each in plan.artifacts))
        later.update((_holds(text, each.path), True) for each in plan.artifacts for text in each.contains)
        kept[name] = replace(plan, commands=commands, artifacts=artifacts)
    return dict(reversed(kept.items()))


def _exists(path: str) -> tuple[str, ...]:
    return "exists", posixpath.normpath(path)


def _holds(text: str, path: str) -> tuple[str, ...]:
    return "holds", text, posixpath.normpath(path)


def _negated(found: re.Match[str]) -> str:
    return f"! {found[found.lastindex or 0]}"


def _claims(command: str) -> set[_Claim]:
    claims: set[_Claim] = set()
    with suppress(NotAScriptError):
        script = parse_script(_NO_MATCH.sub(_negated, command))
        for pipeline in (pipeline for statement in script for pipeline in statement.pipelines):
            words = [word.strip("\"'") for word in pipeline.words if word != "]" and not re.match(r"[&\d]?>", word)]
            so = not pipeline.negated
            match words:
                case ["test" | "[", "!", "-e" | "-f" | "-d", path]:
                    claims |= {(_exists(path), not so)}
                case ["test" | "[", "-e" | "-f" | "-d" | "-s", path] | ["ls", path]:
                    claims |= {(_exists(path), so)}
                case ["grep" | "rg", *rest] if len(plain := [word for word in rest if word[:1] != "-"]) == 2:
                    claims |= {(_holds(*plain), so), *([(_exists(plain[1]), True)] if so else ())}
                case [_, *_]:
                    claims |= {(tuple(words), so)}
    return claims
