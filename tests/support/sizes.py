"""How much the tests do. By default they are quick; with `FULL=1`, and in CI, they do everything."""

import os

import pytest

FULL = bool(os.environ.get("FULL") or os.environ.get("CI"))

# For a test, or a file of whole runs, that takes seconds and proves nothing at a smaller size.
slow = pytest.mark.skipif(not FULL, reason="slow: `make test FULL=1` runs it")


def scaled(count):
    """A number of seeds, examples or kills. A quick run makes a fifth of them."""
    return count if FULL else max(count // 5, 1)
