import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.gsd.gates import gate
from orchestrator.gsd.plan_file import MAX_PLAN_SIZE, Artifact, Checkpoint, parse_plan, read_plan
from tests.support.plans import checkpoint, plan
from tests.support.sizes import scaled

WHOLE = """---
phase: 03-billing
wave: 2
depends_on:
  - 01
  - "03.10-02"  # the ledger
files-modified: [src/a.py, "app/[id]/page.tsx"]
autonomous: false
must_haves:
  truths:
    - Refunds are listed
  artifacts:
    - path: src/a.py
      min_lines: 20
      contains: "def refund"
      exports: ["GET", "POST (handler)"]
    - docs/refunds.md — how refunds work
    - The page looks right
  key_links:
    - from: src/a.py
      to: src/b.py
---
<tasks>
<task type="auto">
  <action>Keep a < b && Map<K, V>. Each `<verify>` holds an <automated>rm -rf build</automated> like this.</action>
  <verify>
    Loose text: make deploy
    <automated>test -f a &amp;&amp; test -f b && echo "&amp;lt;" 2>&1</automated>
    <automated>MISSING — Wave 0 makes the test</automated>
    <human-check>The totals add up</human-check>
  </verify>
<TASK type='checkpoint:decision' gate='blocking-human'>
  <decision>Card or invoice?</decision>
</tasks>
"""


def test_a_plan_that_is_not_xml_is_read():
    read = parse_plan(WHOLE)
    assert (read.wave, read.depends_on, read.autonomous) == (2, ["01", "03.10-02"], False)
    assert read.files_modified == ["src/a.py", "app/[id]/page.tsx"]
    assert read.artifacts == [Artifact("src/a.py", 20, ["def refund", "GET", "POST"]), Artifact("docs/refunds.md")]
    assert read.commands == ['test -f a && test -f b && echo "&lt;" 2>&1']
    assert (read.truths, read.human_checks) == (["Refunds are listed"], ["The totals add up"])
    assert read.checkpoints == [Checkpoint("decision", "blocking-human", "Card or invoice?")]
    assert read.warnings == []


@pytest.mark.parametrize(
    ("clean", "broken"),
    [
        ("phase: 03-billing", "phase: Billing: the `rest"),
        ("phase: 03-billing", "phase: a\nphase: b"),
        ("\n  - ", "\n\t- "),
        ("---\nphase", "# Plan 2\n\n---\nphase"),
        ("---\n<tasks>", "<tasks>"),
    ],
)
def test_front_matter_that_yaml_refuses_gives_the_same_plan_with_a_warning(clean, broken):
    read = parse_plan(WHOLE.replace(clean, broken))
    assert replace(read, text=WHOLE, warnings=[]) == parse_plan(WHOLE)
    assert "line by line" in read.warnings[0]


def test_a_file_saved_on_windows_gives_the_same_plan(tmp_path):
    (tmp_path / "PLAN.md").write_bytes(WHOLE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_plan(tmp_path / "PLAN.md") == parse_plan(WHOLE)


@pytest.mark.parametrize("written", ["03-01, 03-02", "[03-01, '03-02']", "\n- 03-01\n- 03-02\n- 03-01"])
def test_dependencies_may_be_a_list_or_a_string(written):
    assert parse_plan(plan(Depends_On=written)).depends_on == ["03-01", "03-02"]


@pytest.mark.parametrize("written", ["", "[]", "none", "~", "null", "[None]"])
def test_ways_to_say_no_dependencies(written):
    assert parse_plan(plan(depends_on=written)).depends_on == []


@pytest.mark.parametrize(
    ("written", "command"),
    [
        ("`make test`", "make test"),
        ("`which make` test `pwd`", "`which make` test `pwd`"),
        ("<![CDATA[grep '&amp;' a]]>", "grep '&amp;' a"),
        ("\n    ```bash\n    make a\n    make b\n    ```\n", "make a\nmake b"),
        ("grep -c '<task type' x && grep '</verify>' x", "grep -c '<task type' x && grep '</verify>' x"),
        ("MISSING=1 make", "MISSING=1 make"),
        ("missing=$(ls); test -z $missing", "missing=$(ls); test -z $missing"),
    ],
)
def test_commands_as_planners_write_them(written, command):
    assert parse_plan(plan(written)).commands == [command]


def test_an_unclosed_command_is_not_run_and_does_not_swallow_the_next():
    text = plan("first", tasks="<task><verify><automated>second</automated></verify></task>")
    read = parse_plan(text.replace("first</automated>", "first"))
    assert (read.commands, read.warnings) == (["second"], ["an <automated> is never closed, so it is not run"])


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "empty"), ("plan".encode("utf-16"), "not UTF-8"), (b"a\0b", "not text"), (b"x" * 2**21, "too large")],
    ids=["empty", "utf-16", "binary", "huge"],
)
def test_a_file_that_is_no_plan_is_refused_by_name(tmp_path, content, message):
    (tmp_path / "01-PLAN.md").write_bytes(content)
    with pytest.raises(InputError, match=f"01-PLAN.md is {message}"):
        read_plan(tmp_path / "01-PLAN.md")


PIECES = [
    *WHOLE.splitlines(keepends=True),
    checkpoint(),
    "<automated>",
    "</automated>",
    "<verify>",
    "&a ",
    "*a",
    "{",
    "- ",
]


@settings(max_examples=scaled(400))
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=40), st.sampled_from(["", "---\n"]))
def test_any_text_gives_a_plan_whose_gate_can_be_built(tmp_path, pieces, opening):
    read = parse_plan(opening + "".join(pieces))
    assert all(isinstance(text, str) and text for text in (*read.commands, *read.depends_on, *read.files_modified))
    assert len(gate(read, tmp_path, tmp_path, 1)) >= len(read.commands)


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "piece", ["<task ", "<automated>", "<verify>", "<", " ", "\n", "`", "- ", "[", "a: ", "'\"\\", "| "]
)
@pytest.mark.parametrize(
    "frame",
    [
        "{}",
        "---\ndepends_on: {}\n---\n",
        "---\nmust_haves:\n  artifacts:\n    - path: a{}\n---\n",
        "<verify><automated>x{}x</automated>",
        "<task type=checkpoint>{}",
    ],
)
def test_the_largest_plan_of_any_one_piece_is_read_in_bounded_time(tmp_path, frame, piece):
    text = frame.format(piece * (MAX_PLAN_SIZE // 4 // len(piece)))
    read = parse_plan(text)
    assert len(gate(read, tmp_path, tmp_path, 1)) >= len(read.commands)


@pytest.mark.parametrize("red", ["pytest a.py; test $? -ne 0", "! npm test", "pytest 2>&1 | grep -q FAILED"])
def test_a_step_that_expects_failing_tests_is_no_gate_once_the_plan_has_made_them_pass(red):
    def task(name, *commands):
        return f"<task><name>{name}</name><verify>{''.join(f'<automated>{c}</automated>' for c in commands)}</verify>"

    first, second = task("Write the tests (RED)", "test -f a.py", red), task("Make them pass (GREEN)", "pytest")

    whole = parse_plan(f"---\nwave: 1\n---\n{first}{second}")
    assert (whole.commands, whole.warnings) == (
        ["test -f a.py", "pytest"],
        [f"`{red}` expects failing tests, so it is not run"],
    )
    assert red in parse_plan(first).commands
    assert red in parse_plan(task("Refuse bad input", red) + second).commands


@pytest.mark.parametrize(
    ("kind", "written", "commands", "by_hand"),
    [
        ("auto", "MANUAL - open the page (on a phone)", [], True),
        ("auto", "Manually feel the tick", [], True),
        ("auto", "N/A - a human must confirm it", [], True),
        ("checkpoint:human-verify", "MANUAL - see above", [], False),
        ("auto", "n/a.", [], False),
        ("auto", "todo add milk", ["todo add milk"], False),
        ("auto", "Run a UI test that shows the newest first.", [], False),
        ("auto", "Run these from the root:\n```sh\ntest -f a &amp;&amp; true\n```", ["test -f a && true"], False),
        ("auto", "grep a b | wc -l should return 0", ["grep a b | wc -l # should return 0"], False),
        ("auto", "jest -t 'it should be empty'", ["jest -t 'it should be empty'"], False),
        ("auto", "Rscript tests/all.R now", ["Rscript tests/all.R now"], False),
        ("auto", "manual/check.sh", ["manual/check.sh"], False),
    ],
)
def test_words_in_place_of_a_command_are_never_run(kind, written, commands, by_hand):
    plan = parse_plan(f'<task type="{kind}"><verify><automated>{written}</automated></verify></task>')
    assert (plan.commands, plan.by_hand) == (commands, [written] * by_hand)
