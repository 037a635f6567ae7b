"""A plan's scripts, run by bash as a check would run them."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.checks.shell import argv_of_check, line_of
from orchestrator.git.merged_tasks import TRAILER
from orchestrator.gsd.gates import gate, shell_check
from orchestrator.gsd.plan_file import parse_plan
from orchestrator.gsd.script import NotAScriptError, parse_script
from orchestrator.gsd.strict import strict_script
from tests.support.programs import environment
from tests.support.repositories import git, repository, write
from tests.support.sizes import scaled

# It prints an error and fails, as a compiler does.
TSC = "sh -c 'echo error TS1; exit 2'"


def run(command, *about, tree="."):
    check = shell_check(command, Path("/my/shop"), 1, *about)
    env = environment(ORCHESTRATOR_WORKTREE=str(Path(tree).absolute()))
    return subprocess.run(argv_of_check(check.command), env=env, cwd=tree, input="", capture_output=True, text=True)


@pytest.mark.parametrize(
    "script",
    [
        "! grep -q title doc\ntest -f doc",
        "grep -q absent doc && grep -q title doc\ntest -f doc",
        "[[ a == b && a == a ]]\ntrue",
        "(cd sub; false)\ntrue",
        "(\n! true\ntrue\n) | tail -1",
        "test -f absent; test -f doc",
        "grep -q absent doc; echo done",
        "! true # it's so\ntrue",
        "false\ntrue\ntest $? = 0",
        "grep -q title doc &&\n  grep -q absent doc\ntrue",
        "for f in absent doc; do test -f $f; done",
        "for w in title absent; do\n  ! grep -q $w doc\ndone",
        "if true; then\n  ! true\n  true\nfi",
        "case a in\n  (a|b) ! true; pwd;;\nesac",
        "{ false && true; pwd; }",
        "sh <<'END'\necho 'it is ( open\nEND\ntrue",
        "cat <<END | grep -q absent\ntext\nEND\ntrue",
        'test -f absent && echo "PASS" || echo "FAIL"',
        "grep -q title doc && echo 'FAIL: still there' || echo ok",
        'for f in absent doc; do test -f $f && echo "OK $f" || echo "MISSING $f"; done',
        "if grep -q absent doc; then echo PASS; else echo FAIL; fi",
        f"! {TSC} | grep -q error",
        f"true && ! {TSC} 2>&1 | grep error",
        f"{TSC} | grep -q error && exit 1 || exit 0",
        f"if {TSC} | grep -q error; then exit 1; fi",
        f"{TSC} 2>&1 | grep -E 'error|Suite.*passed'",
        "grep -q title doc && exit 1\ntrue",
        "grep -c absent doc | grep -qx 0\nfalse | cat",
        'sh -c "exit 1" npm test; echo "exit: $?"',
        "check() { false; true; }\nset -e\ncheck\ntrue",
        "cd absent\ntest -f doc",
        "bash -c 'false | tail -5'",
        "false | tail -3 && n=3 && test $n = 3",
        "if false | tail -3; then echo PASS; else echo FAIL; fi",
    ],
)
def test_a_script_fails_when_any_part_that_counts_does(script):
    write(".", {"doc": "title\n", "sub/a": ""})
    assert run(script).returncode in (1, 2)


@pytest.mark.parametrize(
    "script",
    [
        "! grep -q absent doc\ngrep -q title doc && test -f doc\ntest -d sub",
        "n=$(grep -c absent doc)\ntest $n = 0",
        "n=$(grep absent doc | wc -l) && test $n = 0",
        'out=$(false)\ntest -z "$out"',
        "false\ntest $? = 1",
        "false\nrc=$?\n[ $rc -ne 0 ]",
        "false | true\ntest ${PIPESTATUS[0]} = 1",
        "set +e\nfalse\nset -e\ntrue",
        "grep -q absent doc && exit 1\ntest -f doc",
        "grep -q absent doc && { echo 'FAIL: there'; exit 1; }",
        "for w in a1 a2; do grep -q $w doc && echo FAIL && exit 1; done",
        "bad=0; grep -q absent doc && bad=1; test $bad = 0",
        "[ -f .env ] && source .env\ntrue",
        "source absent 2>/dev/null; true; test -f doc",
        "rm absent\ntrue",
        "grep -o absent doc | wc -l",
        "sleep 0 &\nwait\ntrue",
        'grep -c absent doc; echo "(expect 0)"',
        "{ false; false; } || true",
        "for i in 1 2; do test $i = 2 && break; sleep 0; done",
        "for f in absent doc; do test -f $f && echo $f; done | wc -l | grep -q 1",
        "sh -c 'echo usage >&2; exit 2' 2>err; grep -q usage err",
        "sh -c 'echo usage >&2; exit 2' 2>&1 | grep -q usage",
        "test -f doc && echo PASS || echo FAIL",
        "test -f absent && echo EXISTS || echo MISSING",
        "echo FAIL > log && grep -q FAIL log",
        "cat <<'END' >made\n! true; it's\nEND\ngrep -q \"it's\" made",
        'files=(doc sub)\nfor f in "${files[@]}"; do test -e "$f"; done',
        "i=0; while [ $i -lt 2 ]; do ((i++)); done; (( i == 2 ))",
        'diff <(echo a) <(echo a) &>/dev/null\ntest "$(echo "a;b")" = \'a;b\'',
        "seq 500000 | grep -q 1\nseq 500000 | head -1",
        "test -f \\\n  doc\necho `echo a`",
        "sh <<'END'\ntest -f /my/shop/doc\nEND",
        "# It's in the checkout\ntest -f /my/shop/doc",
    ],
)
def test_a_script_passes_when_only_what_its_author_allows_for_fails(script):
    write(".", {"doc": "title\n", "sub/a": ""})
    done = run(script)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("command", "fails_when", "passes"),
    [
        ("grep -c absent doc", "the count is not 0 (it must be gone)", True),
        ("grep -c title doc sub/a", "The count is non-zero.", False),
        ("grep -c absent missing", "the count is not 0", False),
        ("cd sub && grep -o title ../doc | wc -l", "output is not exactly 1", True),
        ("grep -o title doc | wc -l", "the count is not 2", False),
        ("grep -n absent doc", "any line is printed", True),
        ("grep -n title doc", "any output", False),
        ("false", "any output", False),
        ("grep -c title doc", "the count is not 0 or 1", True),
    ],
)
def test_a_plain_fails_when_says_how_to_judge_the_output(tmp_path, command, fails_when, passes):
    write(".", {"doc": "title\n", "sub/a": ""})
    plan = parse_plan(f"<verify><automated>{command}</automated>\n<fails_when>{fails_when}</fails_when></verify>")
    [check] = gate(plan, tmp_path, None, 1)
    assert (subprocess.run(check.command, input=b"", capture_output=True).returncode == 0) == passes


def test_the_agent_is_shown_the_script_as_written_and_the_line_that_failed():
    script = "true\n! true\ntrue | cat"
    assert line_of(shell_check(script, None, 1).command) == script
    assert run(script).stderr == "This failed: ! true\n"
    assert "set -e" not in " ".join(argv_of_check(shell_check(script, None, 1).command))


CLAIMS = st.recursive(
    st.sampled_from([("test a = a", True), ("test a = b", False), ("! test a = a", False), ("! false | cat", False)]),
    lambda inner: st.builds(
        lambda form, one, other: (form.format(one[0], other[0]), one[1] and other[1]),
        st.sampled_from(
            [
                "{}\n{}",
                "{}; {}",
                "{{ {}; }} && {{ {}; }}",
                "( {}\n{} )",
                "for x in 1; do {}; done\n{}",
                "if true; then {}\nfi # so\n{}",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)


@settings(max_examples=scaled(60))
@given(CLAIMS)
def test_a_script_of_claims_passes_if_and_only_if_each_holds(claims):
    assert (run(claims[0]).returncode == 0) == claims[1]


WORDS = ["a", "x=1", "!", "&&", "||", "|", ";", "&", "\n", "(", ")", "{", "}", "'", '"', "$(", "if", "then", "fi", "#"]


@settings(max_examples=scaled(150))
@given(st.lists(st.sampled_from([*WORDS, *["a", "\n", "echo FAIL"] * 6]), max_size=9).map(" ".join))
def test_a_script_that_bash_reads_is_still_one_once_it_is_strict(script):
    def is_read(text):
        return not subprocess.run(["bash", "-n"], input=text, text=True, capture_output=True).returncode

    try:
        parse_script(script)
    except NotAScriptError:
        return
    assert is_read(strict_script(script)) or not is_read(script)


@pytest.mark.parametrize("message", [f"Work\n\n{TRAILER}: 03-01 abc", "Merge 03-01"])
@pytest.mark.parametrize(
    ("guard", "passes"),
    [
        ("git diff --quiet HEAD -- package.json", False),
        ("git diff --exit-code package.json", False),
        ("git diff --cached --quiet -- package.json", False),
        ('test -z "$(git status --porcelain package.json)"', False),
        ("cd src && ! git --no-pager diff --name-only | grep -q package.json", False),
        ("git diff --quiet HEAD -- LICENSE", True),
        ("! git diff --quiet -- src/app.py", True),
        ("test \"$(git diff --name-only HEAD | xargs)\" = 'package.json src/app.py src/new.py'", True),
        ("git diff --name-only HEAD~1 | grep -q app.py", True),
        ("touch src/app.py && git diff --exit-code", True),
        ("echo drift >> src/app.py && git diff --exit-code -- src", False),
    ],
)
def test_a_git_guard_sees_the_plans_changes(tmp_path, guard, passes, message):
    tree = repository(tmp_path / "a tree", {"package.json": "{}", "LICENSE": "", "src/app.py": "old"})
    write(tree, {"package.json": "[]", "src/app.py": "new", "src/new.py": "new", ".planning/03-01-SUMMARY.md": "Done"})
    git(tree, "add", "-A")
    git(tree, "commit", "-qm", message)
    write(tree, {".planning/borrowed.md": ""})
    head = git(tree, "rev-parse", "HEAD")
    done = run(guard, "03-01", ["src/app.py", "src/new.py"], tree=tree)
    assert done.returncode == (not passes), done.stderr
    assert (git(tree, "rev-parse", "HEAD"), git(tree, "diff", "--cached")) == (head, "")
    # The commit of another plan is not this one's work.
    assert run("git diff --quiet HEAD -- package.json", "03-02", tree=tree).returncode == 0
