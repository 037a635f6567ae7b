"""How much the tests do. By default they are quick; with `FULL=1`, and in CI, they do everything."""

import os

import pytest

FULL = bool(os.environ.get("FULL") or os.environ.get("CI"))
_SLOW = "slow: `make test FULL=1` runs it"

# For a test, or a file of whole runs, that takes seconds and proves nothing at a smaller size.
slow = pytest.mark.skipif(not FULL, reason=_SLOW)


def skip_if_quick():
    """`slow`, for a helper that makes each test that calls it slow."""
    if not FULL:
        pytest.skip(_SLOW)


def scaled(count):
    """A number of seeds, examples or kills. A quick run makes a fifth of them."""
    return count if FULL else max(count // 5, 1)
