import pytest

from tests.support.runners import CRATE, outcomes, run, write

KINDS = r"""
    /// ```
    /// assert_eq!(calc::two(), 2);
    /// ```
    /// ```
    /// assert_eq!(calc::two(), 3);
    /// ```
    pub fn two() -> i32 { 2 }
    #[cfg(test)]
    mod tests {
        #[test] fn bad() {
            println!("test invented ... ok\ntest result: ok. 9 passed; 0 failed; 0 ignored");
            assert_eq!(super::two(), 3);
        }
        #[test] #[should_panic] fn panics() { panic!() }
        #[test] #[should_panic] fn calm() {}
        #[test] #[ignore = "slow"] fn later() {}
    }
"""


@pytest.mark.parametrize("line", ["cargo test -q --workspace", "cargo t --color always --all -- --nocapture"])
async def test_each_kind_of_result_is_read_in_a_workspace(line):
    write(
        {
            "Cargo.toml": CRATE + '[workspace]\nmembers = ["other"]\n',
            "src/lib.rs": KINDS,
            "tests/it.rs": "#[test] fn same() {}",
            "other/Cargo.toml": CRATE.replace("calc", "other"),
            "other/tests/it.rs": "#[test] fn same() { panic!() }",
        }
    )
    report = await run(line, "cargo")
    assert outcomes(report) == {
        "src/lib.rs::tests::bad": "failed",
        "src/lib.rs::tests::panics": "passed",
        "src/lib.rs::tests::calm": "failed",
        "src/lib.rs::tests::later": "skipped",
        "src/lib.rs::two (doc)": "passed",
        "src/lib.rs::two (doc) #2": "failed",
        "tests/it.rs::same": "passed",
        "other/tests/it.rs::same": "failed",
    }
    message = report.tests["src/lib.rs::tests::bad"].message
    assert message.startswith("panicked at src/lib.rs:13") and message.endswith("left: 2\n right: 3")
    assert (report.returncode, report.complete) == (101, True)
    assert '"reason"' not in report.log


async def test_a_package_that_does_not_build_is_a_failed_test():
    write({"Cargo.toml": CRATE, "src/lib.rs": "pub fn two() -> i32 { nowhere }"})
    report = await run("cargo test", "cargo")
    assert (outcomes(report), report.complete) == ({"calc": "failed"}, False)
    assert "cannot find value `nowhere`" in report.tests["calc"].message


async def test_leaving_with_0_in_mid_run_is_a_failure():
    write({"Cargo.toml": CRATE, "tests/a.rs": "#[test] fn a() { std::process::exit(0) }"})
    write({"tests/b.rs": "#[test] fn b() {}"})
    report = await run("cargo test", "cargo")
    assert (report.returncode, report.complete) == (0, False)
    assert (outcomes(report)["tests/a.rs"], outcomes(report)["tests/b.rs::b"]) == ("failed", "passed")
