import pytest

from tests.support.runners import MODULE, outcomes, run, write

KINDS = """
    package calc
    import ("fmt"; "testing")
    func TestBad(t *testing.T) {
        fmt.Println("--- PASS: TestInvented (0.00s)")
        t.Run("one", func(t *testing.T) { t.Errorf("got 2, want 3") })
        t.Run("two", func(t *testing.T) {})
    }
    func TestGood(t *testing.T) { t.Log("chatter") }
    func TestLater(t *testing.T) { t.Skip() }
"""


@pytest.mark.parametrize("line", ["go test ./...", "make test", "go test -C . -json ./..."])
async def test_each_kind_of_result_is_read(line):
    write(
        {
            "go.mod": MODULE,
            "Makefile": "test:\n\tgo test -failfast ./...\n",
            "calc_test.go": KINDS,
            "broken/a_test.go": "package broken\nvar x = nowhere\n",
            "untested/a.go": "package untested\n",
        }
    )
    report = await run(line, "go")
    assert outcomes(report) == {
        "example.com/calc::TestBad": "failed",
        "example.com/calc::TestBad/one": "failed",
        "example.com/calc::TestBad/two": "passed",
        "example.com/calc::TestGood": "passed",
        "example.com/calc::TestLater": "skipped",
        "example.com/calc/broken": "failed",
    }
    one = report.tests["example.com/calc::TestBad/one"]
    assert (one.file, one.message) == ("calc_test.go", "calc_test.go:6: got 2, want 3")
    assert "undefined: nowhere" in report.tests["example.com/calc/broken"].message
    assert "got 2, want 3" in report.log
    assert ("chatter" in report.log) == ('"Action"' in report.log) == ("-json" in line)


async def test_a_pass_is_not_taken_from_the_cache():
    write({"go.mod": MODULE, "calc_test.go": KINDS})
    report = await run("go test -run Good . && go test -run Good .", "go")
    assert report.returncode == 0 and "cached" not in report.log


@pytest.mark.parametrize("leave", ["syscall.Exit(0)", "panic(syscall.EIO)"])
async def test_leaving_in_mid_run_is_a_failure(leave):
    tests = f'package calc\nimport ("syscall"; "testing")\nfunc TestA(t *testing.T) {{ {leave} }}\n'
    write({"go.mod": MODULE, "calc_test.go": tests + "func TestB(t *testing.T) {}\n"})
    report = await run("go test", "go")
    assert (outcomes(report), report.complete) == ({"example.com/calc::TestA": "failed"}, False)


async def test_other_subcommands_are_left_alone():
    report = await run("go help test", "go")
    assert (report.returncode, report.tests, report.note) == (0, None, "")
