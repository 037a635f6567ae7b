"""Globs as `glob.iglob(recursive=True)` reads them, but with an end: `**` never follows a link back up the tree."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from orchestrator.core.errors import InputError
from orchestrator.workflow.time_limit import OutOfTimeError, TimeLimit

MAX_SECONDS = 60.0

_EXTENSION = re.compile(r"(?<=\.)[A-Za-z0-9]+\Z")


def all_matching(pattern: str, folder: str) -> list[str]:
    """The paths that match, sorted. `*.pdf` also matches `.PDF`, which scanners and cameras write."""
    try:
        return sorted(matching(_with_any_case_extension(pattern), folder, TimeLimit(MAX_SECONDS).check))
    except OutOfTimeError:
        raise InputError(
            f"looking for '{pattern}' took over {MAX_SECONDS:g} s. Start it at a folder with fewer files in it."
        ) from None


def _with_any_case_extension(pattern: str) -> str:
    if not glob.has_magic(pattern.rpartition("/")[2]):
        return pattern
    return _EXTENSION.sub(lambda found: "".join(f"[{each.lower()}{each.upper()}]" for each in found[0]), pattern)


def matching(pattern: str, folder: str, check_time: Callable[[], None]) -> Iterator[str]:
    """Each path that matches, once, as the pattern spells it. `check_time` is called at each step, and may raise."""
    parts = pattern.split("/")
    # A path so far, which is empty or ends in a slash; its next part; and the folders that `**` passed to reach it.
    waiting: list[tuple[str, int, tuple[tuple[int, int], ...]]] = [("", 0, ())]
    seen = set()
    while waiting:
        check_time()
        path, index, above = waiting.pop()
        if (path, index) in seen:
            continue
        seen.add((path, index))
        if index == len(parts):
            yield from filter(None, [path])
            continue
        part, here, last = parts[index], os.path.join(folder, path), index == len(parts) - 1  # noqa: PTH118
        with suppress(OSError):
            if part == "**":
                status = os.stat(here)  # noqa: PTH116
                if (identity := (status.st_dev, status.st_ino)) in above:
                    continue
                if not (last and above):
                    waiting.append((path, index + 1, ()))
                with os.scandir(here) as entries:
                    for entry in (entry for entry in entries if not entry.name.startswith(".")):
                        if last:
                            waiting.append((path + entry.name, index + 1, ()))
                        with suppress(OSError):
                            if entry.is_dir():
                                waiting.append((f"{path}{entry.name}/", index, (*above, identity)))
            elif part or os.path.isdir(here):  # noqa: PTH112
                names = glob.iglob(part, root_dir=here) if part else [""]  # noqa: PTH207
                waiting += [(path + name + ("" if last else "/"), index + 1, ()) for name in names]
