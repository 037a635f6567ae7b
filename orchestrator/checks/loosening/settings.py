"""The tools' settings as they were before the work, with the rest of each file as the work left it. Calls block."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from orchestrator.checks.loosening.documents import Document, parsed, written
from orchestrator.checks.loosening.tools import Tool, known
from orchestrator.core.renames import Changes

_OPTION = re.compile(
    r"""(?<!\S)(?:--(?:config(?:-file|-path)?|rcfile|cov-config|project|ignore-path)|-c|-p)[ =]["']?([\w./@-]+)"""
)
_EXTENDS = re.compile(r"""\b(?:extends?|inherit_from)["']?\s*[:=]\s*(\[[^\]]{0,2000}|.{0,300})""")
_IMPORTS = re.compile(r"""(?:\bfrom\s*|\brequire\()["'](\.[\w./@-]+)""")
_PATH = re.compile(r"[\w./@-]+")
_SEARCH = re.compile(r"\b(?:e?grep|rg|jq|yq) ([^;&|\n]*)")
_SETTINGS_ENDINGS = (".toml", ".ini", ".cfg", ".json", ".jsonc", ".yml", ".yaml", ".js", ".cjs", ".mjs", "rc", "ignore")
_LARGEST_FOLLOWED = 2**18

# Runs a git command that lists paths, at the top of the tree.
ListPaths = Callable[..., list[str]]


def earlier_settings(
    changes: Changes, lines: Sequence[str], tree: Path, cwd: Path, base: str, git: ListPaths
) -> dict[str, bytes | None]:
    """What to lay over the work, which `tree` holds. `lines` are the check and what it calls, in `cwd`."""
    before = _Before(changes, tree, base, git)
    found: dict[str, bytes | None] = {}
    for path, (old, new) in changes.items():
        text = new
        for tool in known().tools.values():
            if tool.owns(path):
                text = _own_file(tool, path, old, text, before)
            for keys in tool.tables_in(path):
                text = _shared_file(tool, keys, path, old, text, before)
        # A symbolic link has no text on either side.
        if text != new or (old == new and any(tool.owns(path) for tool in known().tools.values())):
            found[path] = text
    if others := [path for path, (old, _) in changes.items() if old is not None and _may_be_settings(path)]:
        named = set(_named_files(lines, tree, cwd))
        found |= {path: changes[path][0] for path in others if {path, posixpath.splitext(path)[0]} & named}
    ignore_files = {path: old for path, (old, _) in changes.items() if posixpath.basename(path) == ".gitignore"}
    # Many linters leave out what git ignores, even if it is committed.
    if ignore_files and any(map(known().language_of, git("ls-files", "-ci", "--exclude-standard"))):
        found |= ignore_files
    return {path: text for path, text in found.items() if not _is_asked_for(lines[0], path, text, changes[path][1])}


class _Before:
    """What the project had before the work. Git is asked only about settings that are new."""

    def __init__(self, changes: Changes, tree: Path, base: str, git: ListPaths) -> None:
        self._changes, self._tree, self._base, self._git = changes, tree, base, git

    def has_settings(self, tool: Tool) -> bool:
        return any(tool.owns(path) or self._has_table(tool, path) for path in self._paths)

    def could_run(self, tool: Tool) -> bool:
        """Whether the tool, with no settings, had any code to judge."""
        endings = tuple(f".{ending}" for ending in known().languages[tool.language].endings)
        return not tool.needs_settings and any(path.endswith(endings) for path in self._paths)

    def _has_table(self, tool: Tool, path: str) -> bool:
        if not (tables := tool.tables_in(path)):
            return False
        text = self._changes[path][0] if path in self._changes else _text_of(self._tree / path).encode()
        return any(_table(parsed(path, text) or {}, keys) for keys in tables)

    @cached_property
    def _paths(self) -> list[str]:
        return self._git("ls-tree", "-r", "--name-only", self._base)


def _own_file(tool: Tool, path: str, old: bytes | None, new: bytes | None, before: _Before) -> bytes | None:
    if old is None:
        # Even an empty file takes the place of settings that are elsewhere.
        if before.has_settings(tool):
            return None
        if not before.could_run(tool):
            return new
    if new is None or not (tool.only or tool.besides):
        return old
    was, now = parsed(path, old), parsed(path, new)
    if was is None or now is None:
        return new if tool.only and _values(tool, old) == _values(tool, new) else old
    return _as_text(path, _merged(tool, was, now), (old, was), (new, now))


def _shared_file(
    tool: Tool, keys: Sequence[str], path: str, old: bytes | None, new: bytes | None, before: _Before
) -> bytes | None:
    was, now = parsed(path, old), parsed(path, new)
    if was is None or now is None:
        # A file that could not be read before held no settings.
        return new if was is None or not _table(was, keys) else old
    earlier, final = _table(was, keys), _table(now, keys)
    if earlier == final:
        return new
    is_first = not earlier and not before.has_settings(tool)
    if is_first and not before.could_run(tool):
        return new
    if is_first or (earlier and final):
        earlier = _merged(tool, earlier, final)
    document = holder = deepcopy(now)
    for key in keys[:-1]:
        if not isinstance(holder.get(key), dict):
            holder[key] = {}
        holder = holder[key]
    for key in final.keys() - earlier.keys():
        del holder[key]
    holder.update(earlier)
    if keys[0] not in was and document.get(keys[0]) == {}:
        del document[keys[0]]
    return _as_text(path, document, (old, was), (new, now))


def _table(document: Document, keys: Sequence[str]) -> Document:
    """The entries that the last key matches."""
    for key in keys[:-1]:
        document = inner if isinstance(inner := document.get(key), dict) else {}
    return {key: value for key, value in document.items() if fnmatchcase(key, keys[-1])}


def _merged(tool: Tool, old: Mapping[str, object], new: Mapping[str, object]) -> Document:
    """The old value of each key that sets how strict the tool is, and the new value of any other."""
    merged: Document = {}
    for key in {**new, **old}:
        was, now, is_strictness = old.get(key, {}), new.get(key, {}), tool.is_strictness(key)
        if is_strictness is None and isinstance(was, dict) and isinstance(now, dict):
            if (inner := _merged(tool, was, now)) or key in (new if tool.only else old):
                merged[key] = inner
        elif key in (side := old if is_strictness or (is_strictness is None and not tool.only) else new):
            merged[key] = side[key]
    return merged


def _as_text(path: str, document: Document, *sides: tuple[bytes | None, Document]) -> bytes | None:
    """The text of the last side that says the same, so that nothing is formatted anew without need."""
    for text, said in reversed(sides):
        if said == document:
            return text
    return written(path, document, like=sides[-1][0] or b"")


def _values(tool: Tool, program: bytes | None) -> list[str]:
    """Each of the tool's keys in settings that are a program, with its value, less white space and commas."""
    text, found, end = (program or b"").decode(errors="replace"), [], 0
    for key in re.finditer(r"\b\w+", text):
        if key.start() >= end and tool.is_strictness(key[0]):
            depth, end = 0, key.end()
            while end < len(text) and (depth or text[end] not in ",;}"):
                depth, end = depth + (text[end] in "[{(") - (text[end] in "]})"), end + 1
            found.append(re.sub(r"""[\s,'"]""", "", text[key.start() : end]))
    return found


def _is_asked_for(line: str, path: str, earlier: bytes | None, final: bytes | None) -> bool:
    """Whether the check itself searches the file for a setting that changed, so that changing it is the task."""
    for search in _SEARCH.findall(line):
        if posixpath.basename(path) in search:
            sought = (*re.findall(r"""(?<=["'])\w[^"']*(?=["'])""", search), *re.findall(r"\b\w[\w-]{2,}", search))
            if any((text.encode() in (earlier or b"")) != (text.encode() in (final or b"")) for text in sought):
                return True
    return False


def _may_be_settings(path: str) -> bool:
    """Whether a file that no tool knows by its name could be given to one."""
    is_known = any(tool.owns(path) or tool.tables_in(path) for tool in known().tools.values())
    return path.endswith(_SETTINGS_ENDINGS) and not is_known


def _named_files(lines: Sequence[str], tree: Path, cwd: Path) -> Iterator[str]:
    """The files that an option gives to a known tool, and those that settings in the check's folder build on."""
    tools = known().tools
    commands = (part for line in lines for part in re.split(r"[;&|\n]", line))
    ours = (command for command in commands if not tools.keys().isdisjoint(re.findall(r"[\w-]+", command)))
    waiting = [cwd / name for command in ours for name in _OPTION.findall(command)]
    for file in (file for folder in {tree, cwd} for file in folder.glob("*")):
        if any(tool.owns(file.name) or tool.tables_in(file.name) for tool in tools.values()):
            waiting.append(file)
    seen = set()
    for file in waiting:
        if (name := posixpath.relpath(file, tree)) not in seen and not name.startswith("../"):
            seen.add(name)
            yield name
            text = _text_of(file)
            # A test runner's settings may import the product's own code.
            is_runners = any(tool.only and tool.owns(name) for tool in tools.values())
            extended = (word for value in _EXTENDS.findall(text) for word in _PATH.findall(value))
            waiting += (file.parent / each for each in (*extended, *(() if is_runners else _IMPORTS.findall(text))))


def _text_of(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            with file.open(encoding="utf-8", errors="replace") as text:
                return text.read(_LARGEST_FOLLOWED)
    return ""
