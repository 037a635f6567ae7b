"""Moving the build caches that the user's settings share between folders into a tree's own folder."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

# Each names a place whose content is trusted by path or by time, so one tree's could stand in for another's.
_VARIABLES = (
    *("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR", "UV_PROJECT_ENVIRONMENT"),
    *("PYTHONPYCACHEPREFIX", "MYPY_CACHE_DIR", "RUFF_CACHE_DIR", "COVERAGE_FILE", "TOX_WORK_DIR"),
)
_CARGO_KEYS = {"target-dir": "CARGO_TARGET_DIR", "build-dir": "CARGO_BUILD_BUILD_DIR"}


def private_caches(tree: Path, folders: list[Path], spare: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Variables that put under `spare` each cache that would lie outside `tree` for a build in one of `folders`."""
    places = [(name, folders[0] / env[name]) for name in _VARIABLES if env.get(name)]
    places += _cargo_places(folders, env)
    shared = {name for name, place in places if not place.resolve().is_relative_to(tree.resolve())}
    if shared:
        spare.mkdir(parents=True, exist_ok=True)
    return {name: str(spare / name.lower()) for name in shared}


def _cargo_places(folders: list[Path], env: Mapping[str, str]) -> Iterator[tuple[str, Path]]:
    homes = {above / ".cargo" for folder in folders for above in (folder, *folder.parents)}
    homes.add(Path(env.get("CARGO_HOME") or Path(env.get("HOME", "/"), ".cargo")))
    for config in (home / name for home in homes for name in ("config.toml", "config")):
        # Cargo itself says what is wrong with a file that cannot be read.
        with suppress(OSError, ValueError, TypeError, KeyError):
            build = tomllib.loads(config.read_text())["build"]
            for key in _CARGO_KEYS.keys() & build:
                yield _CARGO_KEYS[key], config.parents[1] / build[key].replace("{cargo-cache-home}", "/")
