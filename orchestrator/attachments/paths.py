"""From what `attach` says to the files that it means, and which files it may mean."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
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
    """A relative path is looked for in each of `folders`. `root` is the project's folder."""

    def __init__(self, folders: Sequence[str], root: str) -> None:
        self._folders = list(dict.fromkeys(map(os.path.realpath, folders)))
        self._root = Path(os.path.realpath(root))

    def find(self, written: str, by_model: bool, may_glob: bool) -> list[tuple[str, str]]:
        """The name and the real path of each file. Raises `InputError`."""
        shown = one_line(written)
        if not written or "\0" in written or "\n" in written:
            raise InputError(f"{shown!r} is not the path of a file.")
        if re.match(r"https?://", written):
            raise InputError(f"'{shown}' is a URL, and only files can be attached. Download it first.")
        wanted = written if by_model else os.path.expanduser(written)  # noqa: PTH111
        # Before anything is looked up, so that no error tells a model what exists elsewhere.
        folders = [f for f in self._folders if not by_model or self._inside(Path(os.path.realpath(Path(f, wanted))))]
        if not folders:
            raise _outside(shown)
        for folder in folders:
            if os.path.isfile(path := Path(folder, wanted)):  # noqa: PTH113
                return [(written, self._allowed(path, shown, by_model))]
        if may_glob and is_glob(wanted):
            return self._matches(wanted, folders, by_model)
        if any(os.path.isdir(Path(folder, wanted)) for folder in folders):  # noqa: PTH112
            raise InputError(f"'{shown}' is a folder. Write a glob, such as '{shown.rstrip('/')}/*.pdf'.")
        near = [] if by_model else [name for folder in folders for name in _beside(Path(folder, wanted))]
        hint = did_you_mean(Path(wanted).name, near[:1000])
        raise MissingError(f"there is no file '{shown}' in {' or '.join(folders)}.{hint}")

    def _matches(self, pattern: str, folders: Sequence[str], by_model: bool) -> list[tuple[str, str]]:
        for folder in folders:
            names = [name for name in all_matching(pattern, folder) if Path(folder, name).is_file()]
            if len(names) > MOST_FILES:
                raise InputError(
                    f"'{pattern}' matches {len(names):,} files, and one task takes {MOST_FILES:,}. Use `for_each`."
                )
            if names:
                return [(name, self._allowed(Path(folder, name), name, by_model)) for name in names]
        raise MissingError(f"no file matches '{one_line(pattern)}' in {' or '.join(folders)}.")

    def _allowed(self, path: Path, shown: str, by_model: bool) -> str:
        real = Path(os.path.realpath(path))
        inside = self._inside(real)
        if by_model and not inside:
            raise _outside(shown)
        # A repository can commit a link to any of the user's files. The workflow's own folder may be one too.
        own = (self._root, *map(Path, self._folders))
        links = (step.parent.resolve() for step in (path, *path.parents) if step.is_symlink())
        if not any(map(real.is_relative_to, own)) and any(link.is_relative_to(one) for link in links for one in own):
            raise InputError(
                f"'{shown}' leads by a symbolic link to {real}, outside the project. If you mean it, write that path."
            )
        parts = (inside or real).parts
        if any(_PRIVATE.fullmatch(part) or (by_model and _GUARDED.fullmatch(part)) for part in parts):
            raise InputError(f"'{shown}' may hold keys or the project's own records, so it is not attached.")
        return str(real)

    def _inside(self, real: Path) -> Path | None:
        """The path within the project, if it is there."""
        return real.relative_to(self._root) if real.is_relative_to(self._root) else None


def _outside(shown: str) -> InputError:
    return InputError(f"a model wrote the path '{shown}', which leads outside the project, so it is not attached.")


def _beside(path: Path) -> list[str]:
    try:
        return os.listdir(path.parent)  # noqa: PTH208
    except OSError:
        return []
