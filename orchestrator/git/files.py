"""Deleting and writing the files of a tree, and telling whether they have changed."""

import os
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

_DELETING_THREADS = 16


def delete(path: Path) -> None:
    """Remove a file or a folder, read-only folders within it included."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(0o700)
        for entry in path.iterdir():
            delete(entry)
        path.rmdir()


def delete_large(path: Path) -> None:
    """As `delete`, in several threads. Some disks take a millisecond to free each file, but free many at once."""
    levels = [[] if path.is_symlink() else [path]]
    while levels[-1]:
        levels.append([inner for folder in levels[-1] for inner in _folders_in(folder)])
    # Whatever fails here, as when no thread can start, is left to the last line.
    with suppress(RuntimeError), ThreadPoolExecutor(_DELETING_THREADS) as threads:
        for level in reversed(levels):
            if len(level) > _DELETING_THREADS:
                wait([threads.submit(delete, folder) for folder in level])
    delete(path)


def _folders_in(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]
    return []


def lay_over(tree: Path, files: Mapping[str, bytes | None]) -> None:
    """Write these files, and delete those that are None. Nothing is written through a link."""
    for name, content in files.items():
        path = tree / name
        for folder in reversed(Path(name).parents[:-1]):
            if (tree / folder).is_symlink() or (tree / folder).is_file():
                delete(tree / folder)
        if content is None or path.is_symlink() or path.is_dir():
            delete(path)
        if content is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def keeps_a_size(tree: Path, files: Mapping[str, bytes | None]) -> bool:
    """Whether `lay_over` would give a file other content of the same size."""
    return any(
        path.is_file() and path.stat().st_size == len(content) and path.read_bytes() != content
        for path, content in ((tree / name, content) for name, content in files.items())
        if content
    )


def stamp(path: Path) -> str:
    """A text that changes when the file does."""
    try:
        found = path.lstat()
    except OSError:
        return "gone"
    return "folder" if path.is_dir() and not path.is_symlink() else f"{found.st_mtime_ns} {found.st_size}"
