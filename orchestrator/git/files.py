"""Deleting and writing the files of a tree, and telling whether they have changed."""

import shutil
from collections.abc import Mapping
from pathlib import Path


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


def stamp(path: Path) -> str:
    """A text that changes when the file does."""
    try:
        found = path.lstat()
    except OSError:
        return "gone"
    return "folder" if path.is_dir() and not path.is_symlink() else f"{found.st_mtime_ns} {found.st_size}"
