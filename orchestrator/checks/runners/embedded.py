"""Files that hold both code and tests: their old code, with their final tests."""

from pathlib import PurePosixPath


def with_final_tests(path: PurePosixPath, old: bytes | None, new: bytes | None, holds_tests: bool) -> bytes | None:
    return new if holds_tests else old
