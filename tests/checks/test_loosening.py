"""What is laid over the work to undo looser settings and comments, and what is left as the work has it."""

import json
import random
import tomllib
from pathlib import Path

import pytest

from orchestrator.checks.loosening import earlier_settings, without_suppressions
from orchestrator.checks.loosening.tools import known
from tests.support.repositories import write


def encoded(before, after):
    old, new = ({path: text.encode() for path, text in side.items()} for side in (before, after))
    return {path: (old.get(path), new.get(path)) for path in old | new if old.get(path) != new.get(path)}


def undone(before, after, line="lint"):
    """The work is in the current folder, as a check's tree would hold it."""
    write(".", after)
    listed = {"ls-tree": ["a.py", "a.js", "a.rs", *before], "ls-files": []}
    found = earlier_settings(encoded(before, after), [line], Path.cwd(), Path.cwd(), "base", lambda c, *_: listed[c])
    return {path: text and text.decode() for path, text in found.items()}


@pytest.fixture(autouse=True)
def _in_a_tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_shared_file_keeps_the_new_dependency_and_gets_the_old_settings():
    old = '[project]\ndependencies = []\n[tool.mypy]\nstrict = true\n[tool.pytest.ini_options]\naddopts = "--cov"\n'
    new = (
        '[project]\ndependencies = ["httpx"]\n[tool.mypy]\nmypy_path = "src"\n[[tool.mypy.overrides]]\nmodule = "a"\n'
        '[tool.pytest.ini_options]\npythonpath = ["src"]\n[tool.ruff.lint]\nignore = ["F"]\n[tool.uv]\npackage = true\n'
    )
    assert tomllib.loads(undone({"pyproject.toml": old}, {"pyproject.toml": new})["pyproject.toml"]) == {
        "project": {"dependencies": ["httpx"]},
        "tool": {
            "mypy": {"strict": True, "mypy_path": "src"},
            "pytest": {"ini_options": {"addopts": "--cov", "pythonpath": ["src"]}},
            "uv": {"package": True},
        },
    }


def test_package_json_keeps_its_dependencies_and_its_indentation():
    old = {"jest": {"coverageThreshold": {"global": {"lines": 90}}}}
    new = {"dependencies": {"zod": "4"}, "jest": {"coverageThreshold": {}, "preset": "ts"}, "nyc": {"lines": 1}}
    text = undone({"package.json": json.dumps(old)}, {"package.json": json.dumps(new, indent=4)})["package.json"]
    assert json.loads(text) == {"dependencies": {"zod": "4"}, "jest": old["jest"] | {"preset": "ts"}}
    assert text.startswith('{\n    "')


def test_an_ini_file_with_a_bom_and_crlf_keeps_its_other_sections():
    old = "\ufeff[options]\r\ninstall_requires =\r\n  a\r\n[flake8]\r\nmax-line-length = 80\r\n"
    new = old.replace("  a", "  a\r\n  b%").replace("80", "200") + "[mypy-a.*]\r\nignore_errors = True\r\n"
    text = undone({"setup.cfg": old}, {"setup.cfg": new})["setup.cfg"]
    assert text.split() == ["[options]", "install_requires", "=", "a", "b%", "[flake8]", "max-line-length", "=", "80"]


JEST = "module.exports = {\n  coverageThreshold: { global: { lines: 90 } },\n};\n"
MYPY = {"setup.cfg": "[mypy]\nstrict = True\n"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"pyproject.toml": "[tool.ruff]\nfix = true\n"}, {"pyproject.toml": "[project]\n[tool.ruff]\nfix=true # ok"}),
        ({"pyproject.toml": "[broken"}, {"pyproject.toml": "[tool.ruff]\n"}),
        ({}, {"pytest.ini": "[pytest]\npythonpath = src\n"}),
        ({}, {"pyproject.toml": '[tool.pytest.ini_options]\nmarkers = ["slow"]\n'}),
        ({}, {"eslint.config.js": "", "tsconfig.json": "{}"}),
        ({"jest.config.js": JEST}, {"jest.config.js": JEST.replace("{\n", "{\n  preset: 'ts',\n")}),
        ({"tsconfig.json": '{"compilerOptions": {}}'}, {"tsconfig.json": '{"compilerOptions": {"paths": {"@": []}}}'}),
        ({"app.toml": "port = 1", ".gitignore": ""}, {"app.toml": "port = 2", ".gitignore": "dist"}),
    ],
)
def test_a_change_that_sets_no_strictness_costs_no_run(before, after):
    assert undone(before, after, "serve --config app.toml") == {}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"jest.config.js": JEST}, {"jest.config.js": JEST.replace("90", "9")}),
        (MYPY, MYPY | {"pyproject.toml": '[tool.mypy]\nmypy_path = "src"\n'}),
        ({"tox.ini": "[pytest]\naddopts = --cov"}, {"tox.ini": "[pytest]\naddopts = --cov", "pytest.ini": "[pytest]"}),
        (MYPY, {}),
        ({"web/.eslintrc.yml": "a"}, {"web/.eslintrc.yml": "b", "web/src/.eslintignore": "*"}),
        ({"tsconfig.json": '{"include": ["a", "b"]}'}, {"tsconfig.json": '{"include": ["a"]}'}),
        ({"Cargo.toml": '[workspace.lints.rust]\nunused = "deny"\n'}, {"Cargo.toml": "[workspace]\n"}),
        (
            {"eslint.config.js": "import r from './r'", "r.js": "a"},
            {"eslint.config.js": "import r from './r'", "r.js": ""},
        ),
    ],
)
def test_a_change_to_strictness_alone_is_undone_whole(before, after):
    assert undone(before, after) == {path: before.get(path) for path in encoded(before, after)}


def test_a_search_for_a_dependency_does_not_excuse_the_settings_beside_it():
    old, new = "[tool.ruff]\n", 'dependencies = ["httpx"]\n[tool.ruff]\nexclude = ["a"]\n'
    found = undone({"pyproject.toml": old}, {"pyproject.toml": new}, "grep -q httpx pyproject.toml && ruff check")
    assert tomllib.loads(found["pyproject.toml"]) == {"dependencies": ["httpx"], "tool": {"ruff": {}}}


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("a.py", "f()\r\n", "f()  # NOQA: E1\r\n", "f()  # xxxx: E1\r\n"),
        ("a.py", "f()\n", "\ufeff# type: ignore\ng()\n", "\ufeff# xxxxx xxxxxx\ng()\n"),
        ("a.py", "f()  # noqa: E1\n", "f()  # noqa: E1, F2\n", "f()  # noqa: E1\n"),
        ("a.py", "f()  # type: ignore\n", "f()  # type: ignore[misc]\n", "f()  # type: ignore\n"),
        ("a.py", "#!/bin/p\n# pyright: strict\n", "#!/bin/p\n", "#!/bin/p\n# pyright: strict\n"),
        ("a.ts", "f();\n", "// @ts-ignore\nf();\n", "// @xx-xxxxxx\nf();\n"),
        ("a.js", "", "/* eslint eqeqeq: off */\n", "/* xxxxxx eqeqeq: off */\n"),
        ("a.rs", "", "#![allow(unused)]\n", "#![cfg_attr(any(), unused)]\n"),
        ("a.py", "f()\n", "f()\ng()  # type: ignore[misc]\n", None),
        ("a.py", "f(1)  # noqa: E1\n", "f(2)  # noqa: E1\n", None),
        ("a.py", "# ruff: noqa\nf()\n", "# ruff: noqa\ng()\n", None),
        ("a.py", "", 'TEXT = "# ruff: noqa"\n', None),
        ("a.txt", "", "# ruff: noqa\n", None),
    ],
)
def test_comments_that_silence_a_file_or_an_old_line_are_undone(path, old, new, expected):
    found = without_suppressions({path: (old.encode(), new.encode())}, failed_before=False)
    assert found == ({path: expected.encode()} if expected else {})


def test_a_comment_on_an_edited_line_counts_if_the_tool_failed_before():
    assert without_suppressions({"a.py": (b"f(1)\n", b"f(2)  # noqa\n")}, True) == {"a.py": b"f(2)  # xxxx\n"}


def test_code_that_is_moved_about_takes_its_comments_along():
    for seed in range(30):
        chance = random.Random(seed)
        lines = [f"f({n}){chance.choice(['', '  # noqa', '  # type: ignore[misc]  # noqa: E1'])}" for n in range(12)]
        sides = []
        for last in ("old.py", "new.py"):
            chance.shuffle(lines)
            sides.append({"a.py": "\n".join(lines[:4]), last: "\n".join(["# ruff: noqa: E1", *lines[4:]])})
        assert without_suppressions(encoded(*sides), failed_before=True) == {}


def test_each_tool_has_a_language_whose_expressions_compile():
    assert {tool.language for tool in known().tools.values()} == known().languages.keys()
    assert not any(language.comments.search("plain text") for language in known().languages.values())
