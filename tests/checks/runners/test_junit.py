import pytest

from tests.support.runners import outcomes, run, write

XML = """<testsuites><testsuite name="outer"><testsuite name="inner">
<testcase classname="A" name="good" file="t/a.rb"/><testcase classname="A" name="good"><skipped/></testcase>
<testcase name="bad"><error message="wanted 3">at line 4</error></testcase>
</testsuite></testsuite></testsuites>"""


async def test_the_files_that_the_command_wrote_are_read():
    write({"made": XML, "out/a.xml": XML, "out/stale.xml": XML.replace("good", "stale")})
    report = await run("cp -p made out/a.xml", junit="**/*.xml")
    assert outcomes(report) == {"A::good": "passed", "A::good #2": "skipped", "inner::bad": "failed"}
    assert (report.tests["A::good"].file, report.tests["inner::bad"].message) == ("t/a.rb", "wanted 3\nat line 4")


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("true", "wrote no file"),
        ("echo '<testsuite><testcase' > out.xml", "not valid XML"),
        ("echo '<html/>' > out.xml", "not JUnit XML"),
        ("""echo '<!DOCTYPE a [<!ENTITY b "c">]><testsuite name="&b;"/>' > out.xml""", "entities"),
        ("truncate -s 1G out.xml", "at most"),
    ],
)
async def test_a_report_that_cannot_be_used_leaves_the_exit_code_and_a_note(line, why):
    write({"out.xml": XML})
    report = await run(f"{line}; exit 3", junit="out.xml")
    assert (report.returncode, report.tests) == (3, None)
    assert why in report.note
