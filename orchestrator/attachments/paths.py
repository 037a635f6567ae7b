"""From what `attach` says to the files that it means, and which files it may mean."""

# ruff: noqa: PTH111, PTH112, PTH113, PTH114, PTH118, PTH208

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.findings import one_line
from orchestrator.workflow.globs import all_matching

MOST_FILES = 1000

_MAGIC = re.compile(r"[*?\[]")
_PRIVATE = re.compile(r"\.git|\.orchestrator|\.envrc|\.env(?!\.(?:example|sample|template)$)(?:\..*)?", re.IGNORECASE)
# What a model may not name besides: hidden files, where tools keep their logins, and files that are named for keys.
_GUARDED = re.compile(
    r"\.(?!(?:github|planning)$).*|id_(?:rsa|dsa|ecdsa|ed25519).*|.*\.(?:env|pem|key|p12|pfx|jks|tfstate|tfvars)"
    r"|(?:credentials|secrets?)(?:\.(?:json|ya?ml|toml|ini))?",
    re.IGNORECASE,
)


class MissingError(InputError):
    """No file has the path, or matches the glob."""


def is_glob(text: str) -> bool:
    return bool(_MAGIC.search(text))


def listed(filled: str) -> list[str]:
    """The paths in a filled-in template, which may have given a list."""
    with suppress(ValueError):
        return msgspec.json.decode(filled, type=list[str])
    return [filled.strip()]


class Paths:
    """A relative path is looked for in each of `folders`. `root` is the project's folder.

    Each call of each item looks its files up anew, so paths are plain text, which is several times quicker than `Path`.
    """

    def __init__(self, folders: Sequence[str], root: str) -> None:
        self._folders = list(dict.fromkeys(map(os.path.realpath, folders)))
        self._root = os.path.realpath(root)

    def find(self, written: str, by_model: bool, may_glob: bool) -> list[tuple[str, str]]:
        """The name and the real path of each file. Raises `InputError`."""
        shown = one_line(written)
        if not written or "\0" in written or "\n" in written:
            raise InputError(f"{shown!r} is not the path of a file.")
        if re.match(r"https?://", written):
            raise InputError(f"'{shown}' is a URL, and only files can be attached. Download it first.")
        wanted = written if by_model else os.path.expanduser(written)
        # Before anything is looked up, so that no error tells a model what exists elsewhere.
        folders = [f for f in self._folders if not by_model or _is_in(self._root, os.path.realpath(Path(f, wanted)))]
        if not folders:
            raise _outside(shown)
        for folder in folders:
            if os.path.isfile(path := str(Path(folder, wanted))):
                return [(written, self._allowed(path, os.path.realpath(path), shown, by_model))]
        if may_glob and is_glob(wanted):
            return self._matches(wanted, folders, by_model)
        if any(os.path.isdir(Path(folder, wanted)) for folder in folders):
            raise InputError(f"'{shown}' is a folder. Write a glob, such as '{shown.rstrip('/')}/*.pdf'.")
        near = [] if by_model else [name for folder in folders for name in _beside(Path(folder, wanted))]
        hint = did_you_mean(Path(wanted).name, near[:1000])
        raise MissingError(f"there is no file '{shown}' in {' or '.join(folders)}.{hint}")

    def _matches(self, pattern: str, folders: Sequence[str], by_model: bool) -> list[tuple[str, str]]:
        for folder in folders:
            names = [name for name in all_matching(pattern, folder) if os.path.isfile(os.path.join(folder, name))]
            if len(names) > MOST_FILES:
                raise InputError(
                    f"'{pattern}' matches {len(names):,} files, and one task takes {MOST_FILES:,}. Use `for_each`."
                )
            if names:
                paths = [os.path.join(folder, name) for name in names]
                found = zip(names, paths, _real_paths(paths), strict=True)
                return [(name, self._allowed(path, real, name, by_model)) for name, path, real in found]
        raise MissingError(f"no file matches '{one_line(pattern)}' in {' or '.join(folders)}.")

    def _allowed(self, path: str, real: str, shown: str, by_model: bool) -> str:
        is_inside = _is_in(self._root, real)
        if by_model and not is_inside:
            raise _outside(shown)
        # A repository can commit a link to any of the user's files. The workflow's own folder may be one too.
        if not (is_inside or self._is_own(real)):
            links = (step for step in (Path(path), *Path(path).parents) if step.is_symlink())
            if any(self._is_own(os.path.realpath(link.parent)) for link in links):
                raise InputError(
                    f"'{shown}' leads by a symbolic link to {real}, outside the project. "
                    "If you mean it, write that path."
                )
        parts = (real.removeprefix(self._root) if is_inside else real).split("/")
        if any(map(_PRIVATE.fullmatch, parts)) or (by_model and any(map(_GUARDED.fullmatch, parts))):
            raise InputError(f"'{shown}' may hold keys or the project's own records, so it is not attached.")
        return real

    def _is_own(self, real: str) -> bool:
        return any(_is_in(folder, real) for folder in (self._root, *self._folders))


def _is_in(folder: str, path: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _real_paths(files: Sequence[str]) -> Iterator[str]:
    """As `realpath`, which here goes through each folder once."""
    real_folder = cache(os.path.realpath)
    for file in files:
        folder, name = os.path.split(file)
        yield os.path.realpath(file) if os.path.islink(file) else os.path.join(real_folder(folder), name)


def _outside(shown: str) -> InputError:
    return InputError(f"a model wrote the path '{shown}', which leads outside the project, so it is not attached.")


def _beside(path: Path) -> list[str]:
    try:
        return os.listdir(path.parent)
    except OSError:
        return []
