"""The absolute paths and the folders that a plan's gate names.

Plans often name the checkout that they were written in. Such a path must mean the task's tree, or be refused: as it
stands it would test other files, or none, and `! grep` passes on none.
"""

import os
import posixpath
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.checks.shell import mentions_of
from orchestrator.gsd.plan_file import Plan
from orchestrator.gsd.script import NotAScriptError, every_statement, parse_script

# Whether the task's tree will have a path, as far as is known before its plan has run.
Exists = Callable[[str], bool]

_START = r"(?:[A-Za-z]:|~[\w.-]*|\$HOME|\$\{HOME\})?/(?=[\w.])|[A-Za-z]:\\(?=\w\w)"
_PATH = re.compile(
    rf"""(?<=["'])(?:{_START})[^"'\n$*|;&]{{1,400}}+(?=["'])"""
    rf"""|(?<![\w.$/\\}})*:<\]-])(?:{_START})[^\s"'`;&|()<>,:]{{1,400}}+"""
)
_HOME = re.compile(r"(?:(?:[A-Za-z]:|(?:/mnt)?/[a-z])?/(?:Users|home)/[^/]+|/root|~[\w.-]*|\$HOME|\$\{HOME\})(?=/|$)")
_SYSTEM = (
    "/bin/",
    "/dev/",
    "/etc/",
    "/lib/",
    "/opt/homebrew/",
    "/home/linuxbrew/",
    "/proc/",
    "/sbin/",
    "/sys/",
    "/usr/",
)
# What follows these is text to look for or to print, or a path on another machine.
_NO_FILE = re.compile(
    r"""(?:\b(?:e?grep|rg)(?: +-[\w=*.-]+)*+ +(?:"[^"]*|'[^']*|)|\b(?:docker|podman|kubectl|ssh|curl) [^;&|\n]*"""
    r"""|\b(?:echo|printf) (?:(?!\$\()[^;&|\n<>])*|PATH=\S*)\Z"""
)
_MAKES = re.compile(r"\b(?:mkdir|cp|rm|clone|touch|tee|tar|unzip|rsync)\b|> */(?!dev)")
_INNER_CD = re.compile(r"""(?:\$\(|-c +["']) *cd +([^\s;&|)"']+)""")


def other_checkouts(plans: Sequence[Plan], root: Path, exists: Exists) -> list[str]:
    """The folders that these plans take for the project's root, as they spell them."""
    planned = {posixpath.normpath(path) for plan in plans for path in _planned(plan)}
    named, guessed = set(), set()
    for plan in plans:
        context = re.findall(r"(?<=@)[/~][^\s@]{1,400}?/\.planning/", plan.text)
        for path in (*context, *(path for _, path in _paths(plan, root))):
            start = len(home[0]) if (home := _HOME.match(_slashed(path))) else 0
            # Most of what lies in a home's hidden folders is a tool's, as `~/.config/shop` is.
            is_hidden = home and _slashed(path)[start:].startswith("/.")
            ends = [found.start() for found in re.finditer(r"[/\\]|$", path) if found.start() > start]
            splits = [(path[:end], _slashed(path[end + 1 :]).rstrip("/")) for end in ends]
            by_name = [split for split in splits if re.split(r"[/\\]", split[0])[-1] == root.name]
            known = [
                (top, rest)
                for top, rest in splits
                if rest in planned or rest.startswith(".planning") or ("/" in rest and exists(rest))
            ]
            # Any text with a slash may look like a path, so outside a home it takes more than a name.
            is_folder = home or os.path.isdir(by_name[0][0] if by_name else "") or re.match(r"\w:", path)  # noqa: PTH112
            known = [split for split in known if is_folder or split[0].count("/") > 1]
            if both := [split for split in by_name if split in known]:
                named.add(both[0][0])
            elif by_name and (
                (is_folder and not is_hidden) or any(f"cd {by_name[0][0]}" in command for command in plan.commands)
            ):
                named.add(by_name[0][0])
            elif known and not is_hidden:
                guessed.add(known[0][0])
    # A plan that names the checkout means some other project by a second folder.
    found = named or {top for top in guessed if not any(top.startswith(f"{other}/") for other in guessed)}
    return sorted(found) if named or len(found) == 1 else []


def mentions_among(folders: Sequence[str]) -> re.Pattern[str]:
    longest_first = sorted(folders, key=len, reverse=True)
    return re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})(?![\w.-])")


def stray_paths(plan: Plan, root: Path, elsewhere: Sequence[str]) -> Iterator[tuple[str, str, bool]]:
    """Each text that names a home folder's file or another checkout, the path, and whether that rules the text out."""
    for text, path in _paths(plan, root):
        if mentions_among(elsewhere).match(path):
            continue
        home, here = _HOME.match(_slashed(path)), _expanded(path)
        is_hidden = home and _slashed(path)[home.end() :][:2] in ("/.", "")
        is_program = here.parent.name == "bin" and os.access(here, os.X_OK)
        is_tool = is_program or (is_hidden and not any((folder / ".planning").exists() for folder in _below_home(here)))
        is_project = any((folder / mark).exists() for folder in _below_home(here) for mark in (".git", ".planning"))
        if home or is_project:
            is_own = here.is_relative_to(Path.home()) and (os.path.lexists(here) or path[0] in "~$")
            yield text, path, not is_tool and (is_project or not is_own)


def missing_folders(
    command: str, root: Path, elsewhere: Sequence[str], exists: Exists, plans: Collection[Plan]
) -> Iterator[str]:
    """The folders that a command changes to, which are not there and which none of the `plans` speaks of."""
    current = ["."]
    for written in _changes_of_folder(command):
        folder = mentions_among(elsewhere).sub(".", mentions_of(root).sub(".", written))
        if re.search(r"[$`*?{]", re.sub(r"^\$\{?HOME\}?", "", folder)) or folder == "-":
            continue
        name = re.compile(rf"(?<![\w.-]){re.escape(posixpath.basename(folder.rstrip('/')))}(?![\w-]|\.\w)")
        if re.match(r"[/~$]|\w:", folder):
            made = _MAKES.search(command) and len(name.findall(command)) > 1
            if not (_expanded(folder).is_dir() or made):
                yield written
            return
        places = [posixpath.normpath(posixpath.join(start, folder)) for start in ([".", *current[-20:]])]
        named = (name.search(re.sub(r"\b(?:cd|pushd) +\S+", "", plan.text)) for plan in plans)
        if not (any(place == "." or exists(place) for place in places) or any(named)):
            yield written
        current += dict.fromkeys(places)


def _changes_of_folder(command: str) -> Iterator[str]:
    with suppress(NotAScriptError):
        for statement in every_statement(parse_script(command)):
            for pipeline, then in zip(statement.pipelines, [*statement.pipelines[1:], None], strict=True):
                has_fallback = then and then.after == "||" and then.words[:1] in (["cd"], ["true"], [":"], ["mkdir"])
                folders = [word for word in pipeline.words[1:] if not re.match(r"-\w|--|[&\d]?>", word)]
                may_fail = has_fallback or pipeline.negated or pipeline.after == "||"
                if pipeline.words[:1] in (["cd"], ["pushd"]) and folders and not may_fail:
                    yield re.sub(r"""["']|\\(?= )""", "", folders[0])
    yield from _INNER_CD.findall(command)


def _planned(plan: Plan) -> list[str]:
    return [*plan.files_modified, *(artifact.path for artifact in plan.artifacts)]


def _paths(plan: Plan, root: Path) -> Iterator[tuple[str, str]]:
    """Each command or artifact, with each absolute path of a file that it names outside the project."""
    own, scratch = mentions_of(root), ("/tmp/", "/var/tmp/", f"{tempfile.gettempdir()}/")
    for text in (*plan.commands, *(artifact.path for artifact in plan.artifacts)):
        for found in _PATH.finditer(text):
            path = found[0]
            if own.match(text, found.start()) or path.startswith(_SYSTEM):
                continue
            if path.startswith(scratch) and (_MAKES.search(text) or not os.path.lexists(path)):
                continue
            if not _NO_FILE.search(text[max(found.start() - 200, 0) : found.start()]):
                yield text, path


def _slashed(path: str) -> str:
    return path.replace("\\", "/")


def _expanded(path: str) -> Path:
    text = os.path.expanduser(re.sub(r"^\$\{?HOME\}?", "~", path))  # noqa: PTH111
    # No system takes a longer name, and `Path` would raise for one.
    return Path(*(part[:60] if len(os.fsencode(part)) > 255 else part for part in Path(text.replace("\0", "")).parts))


def _below_home(path: Path) -> list[Path]:
    """A path and its parents, less the folders that hold everything."""
    top = {Path.home(), *Path.home().parents, Path(tempfile.gettempdir())}
    return [
        folder
        for folder in (path, *path.parents)
        if folder.is_absolute() and folder not in top and os.access(folder, os.X_OK)
    ]
