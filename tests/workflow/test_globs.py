import glob
from itertools import product
from pathlib import Path

import pytest

from orchestrator.checks import CheckInput, patterns, run_check
from orchestrator.core.errors import CallError, InputError
from orchestrator.core.tasks import Check
from orchestrator.workflow import globs


def matches(pattern):
    return globs.all_matching(pattern, ".")


def test_a_glob_matches_what_it_does_in_python(tmp_path):
    for name in ("a/a/x.py", "a/.hidden/x.py", "b/y.txt", "x.py", ".x.py"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("b/link").symlink_to("../a")
    Path("b/broken").symlink_to("nowhere")
    parts = ["**", "*", "a", "*.py", "[ab]", ".*"]
    for start, length, end in product(("", "./", f"{tmp_path}/"), (1, 2, 3), ("", "/")):
        for pattern in (start + "/".join(chosen) + end for chosen in product(parts, repeat=length)):
            expected = {Path(name) for name in glob.glob(pattern, recursive=True)}  # noqa: PTH207
            # Before Python 3.13, `x.py/**` matches a file.
            assert set(map(Path, matches(pattern))) <= expected, pattern
            assert {*map(Path, matches(pattern))} >= {p for p in expected if not pattern.rstrip("/").endswith("**")}
    assert matches("a/**") == ["a/", "a/a", "a/a/x.py"]


def test_links_back_up_the_tree_are_not_followed():
    Path("x.py").touch()
    for name in "abc":
        Path(name).symlink_to(".")
    assert matches("**/*.py") == matches("**/" * 30 + "*.py") == ["x.py"]


async def test_a_glob_that_cannot_end_is_stopped(monkeypatch):
    monkeypatch.setattr(globs, "MAX_SECONDS", 0.1)
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.1)
    for name in "abc":
        Path(name).symlink_to(".")
    with pytest.raises(InputError, match="took over"):
        matches("*/" * 30 + "none")
    with pytest.raises(CallError, match="looking for the files took over"):
        await run_check(Check(files=["*/" * 30 + "none"]), CheckInput("", ".", {}, str))
