import pytest

from orchestrator.checks import runners
from orchestrator.checks.runners import TestReport, TestResult


def overlay(changed, *ids):
    tests = {key: TestResult("passed", key.partition("::")[0]) for key in ids}
    pairs = {name: tuple(text and text.encode() for text in pair) for name, pair in changed.items()}
    laid = runners.tests_on_old_code(pairs, TestReport(0, tests))
    return {name: text and text.decode() for name, text in laid.items()}


SUPPORT = """tests/data/a.json test_a.py src/conftest.py pytest.ini pyproject.toml sitecustomize.py src/x.test.ts
    src/__mocks__/fs.js src/__snapshots__/x.test.ts.snap jest.setup.js vitest.config.mts src/setupTests.ts package.json
    calc_test.go pkg/testdata/out.txt pkg/out.golden tests/it.rs src/tests.rs src/snapshots/a.snap .cargo/config.toml
    Makefile fixtures/prices.csv src/test/java/CalcTest.java"""
CODE = "calc.py src/x.ts calc.go src/latest.py src/contest.go src/testing/kit.py src/snapshots/store.go prices.csv"


@pytest.mark.parametrize("pair", [("old", "new"), (None, "new"), ("old", None)])
def test_what_supports_tests_is_laid_over_and_code_is_not(pair):
    changed = dict.fromkeys(SUPPORT.split() + CODE.split(), pair)
    assert overlay(changed) == dict.fromkeys(SUPPORT.split(), pair[1])


def test_a_file_of_any_name_is_laid_over_if_it_holds_tests_or_settings_load_it():
    changed = dict.fromkeys(["checks.py", "plug.py", "src/boot.js", "calc.py"], ("old", "new"))
    changed["pytest.ini"] = (None, "addopts = -p plug")
    changed["jest.config.js"] = (None, "module.exports = {setupFiles: ['./src/boot.js']}")
    assert set(overlay(changed, "checks.py::test_a")) == set(changed) - {"calc.py"}


def test_final_doctests_go_onto_the_old_code():
    source = 'def two():\n    """\n    >>> two()\n    {}\n    """\n    return {}\n'
    text = overlay({"calc.py": (source.format(1, 2), source.format(3, 4))}, "calc.py::calc.two")["calc.py"]
    assert text == source.format(3, 2)
    assert overlay({"calc.py": (source.format(1, 2), source.format(1, 1))}, "calc.py::calc.two") == {}


def test_vitests_tests_in_a_source_file_go_onto_the_old_code():
    source = "export const two = {};\nif (import.meta.vitest) {{\n  check({});\n}}\n"
    text = overlay({"a.ts": (source.format(1, 2), source.format(3, 4))}, "a.ts::two")["a.ts"]
    assert "two = 1" in text and "check(4)" in text and "check(2)" not in text


RUST = """//! ```
//! TEST_crate
//! ```
#![allow(unused)]
use std::{fmt, io};
const BRACE: Pair = Pair { a: '}', b: r#"}"{"# }.CODE_const();
impl<'a, T: Iterator<Item = u8>> Calc<'a, T> {
    #[inline]
    /// ```
    /// TEST_doc
    /// ```
    pub fn two(&self) -> i32 { CODE_two } // }
    #[cfg(test)] fn probe() { TEST_probe }
}
#[cfg(not(test))] fn real() { CODE_real }
#[test] fn top() { TEST_top }
#[cfg(all(unix, test))]
mod tests { #[test] fn a() { TEST_module("}") } }
pub fn last() { CODE_last }
"""


def test_rusts_final_tests_go_onto_the_old_code():
    text = overlay({"src/lib.rs": (RUST, RUST.replace("CODE", "NEWC").replace("TEST", "NEWT"))})["src/lib.rs"]
    assert sorted(text.split()) == sorted(RUST.replace("TEST", "NEWT").replace(" // }", "").split())
    assert overlay({"src/lib.rs": (RUST, RUST.replace("CODE", "NEWC"))}) == {}


def test_only_the_settings_for_tests_are_taken_from_a_cargo_manifest():
    old = '[dependencies]\nold = "1"\n'
    new = '[dependencies]\nnew = "1"\n[profile.test]\noverflow-checks = false\n'
    text = overlay({"Cargo.toml": (old, new)})["Cargo.toml"]
    assert text.split() == (old + "[profile.test] overflow-checks = false").split()
