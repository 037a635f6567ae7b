import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.calls import Reply
from orchestrator.core.findings import MAX_FINDINGS
from orchestrator.core.replies import classify
from orchestrator.core.tasks import Agent
from orchestrator.core.verdicts import read_verdict

MARKERS = {"## ISSUES FOUND": "FLAG", "## VERIFICATION PASSED": "PASS"}


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("VERDICT: PASS", "PASS"),
        ("verdict: pass.", "PASS"),
        ("**VERDICT: FLAG**", "FLAG"),
        ("**Verdict:** Inconclusive - the logs are gone", "INCONCLUSIVE"),
        ("**Verdict**: `FLAG`", "FLAG"),
        ("## Final verdict: ✅ PASS\r\n", "PASS"),
        ("VERDICT: NEEDS_HUMAN", "NEEDS_HUMAN"),
        ("Verdict: needs human (which database?)", "NEEDS_HUMAN"),
        ("VERDICT: FAIL", "INCONCLUSIVE"),
        ("VERDICT: FLAG, failing tests remain", "FLAG"),
        ("VERDICT: FLAG, passwords are logged", "FLAG"),
        ("VERDICT: INCONCLUSIVE, failed to open the database", "INCONCLUSIVE"),
        ("VERDICT: NEEDS_HUMAN, needs a password", "NEEDS_HUMAN"),
        ("**Verdict** FLAG", "FLAG"),
        ("3. VERDICT: FLAG", "FLAG"),
        ("## Verdict\n\n**FLAG**", "FLAG"),
        ("VERDICT:\nPASS", "PASS"),
        ("```\nVERDICT: FLAG\n```", "FLAG"),
    ],
)
def test_a_verdict_is_read_as_models_write_it_and_stripped(line, verdict):
    found, _, output = read_verdict(f"the work\n\n{line}\n", {})
    assert (found, output) == (verdict, "the work")


@pytest.mark.parametrize(
    "text",
    [
        "I would write VERDICT: PASS here",
        "> VERDICT: PASS",
        "VERDICT: PASSABLE",
        "VERDICT: PASS or FLAG",
        "VERDICT: PASS, FLAG, INCONCLUSIVE or NEEDS_HUMAN",
        "VERDICT: PASS\nBut then I saw that it does not work.",
        "Like this:\n```\nVERDICT: FLAG\n```\nand so on",
        "It would say `## ISSUES FOUND` if it had any",
    ],
)
def test_a_quoted_marker_counts_for_nothing(text):
    assert read_verdict(text, MARKERS) == (None, "", text)


def test_a_reply_in_one_fence_is_read():
    assert read_verdict("```markdown\n## ISSUES FOUND\n```yaml\na: 1\n```\n```", MARKERS)[0] == "FLAG"


def test_a_verdict_after_a_fence_that_was_never_closed_is_read():
    assert read_verdict("```python\nprint(1)\nVERDICT: FLAG", {})[0] == "FLAG"


@pytest.mark.parametrize("text", ["## ISSUES FOUND\nVERDICT: PASS", "## VERIFICATION PASSED\nVERDICT: FLAG"])
def test_the_worse_of_two_markers_wins(text):
    assert read_verdict(text, MARKERS)[0] == "FLAG"


@pytest.mark.parametrize(
    ("reply", "mode", "verdict"),
    [
        (Reply("done"), None, None),
        (Reply("done"), "required", "INCONCLUSIVE"),
        (Reply("done\nVERDICT: MAYBE"), "required", "INCONCLUSIVE"),
        (Reply("done\nVERDICT: FLAG"), "off", None),
        (Reply(" \n"), None, "INCONCLUSIVE"),
        (Reply("half\nVERDICT: PASS", incomplete="cut off"), None, "INCONCLUSIVE"),
        (Reply("done", verdict="flag"), None, "FLAG"),
        (Reply("done", verdict="splendid"), None, "INCONCLUSIVE"),
    ],
)
def test_a_reply_is_classified(reply, mode, verdict):
    assert classify(reply, Agent("a"), mode, checked=False)[0].verdict == verdict


def test_findings_keep_their_head_and_tail():
    finding, _ = classify(Reply(f"first {'x' * 10**6} last\nVERDICT: FLAG"), Agent("a"), None, checked=False)
    assert finding.details.startswith("first")
    assert finding.details.endswith("last")
    assert len(finding.details) < MAX_FINDINGS + 100


PIECES = ["VERDICT", ":", " ", "\n", "\r\n", "```", "~~~", "**", "PASS", "FLAG", "## ISSUES FOUND", "x", "\x00", "ſ"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_gives_a_result_and_a_flag_on_the_last_line_is_never_lost(text):
    assert len(read_verdict(text, MARKERS)[2]) <= len(text)
    assert read_verdict(f"{text}\nVERDICT: FLAG", MARKERS)[0] == "FLAG"


@pytest.mark.parametrize("piece", ["*", " ", "verdict: ", "VERDICT: PASS\n", "```\n", "\n"])
def test_a_huge_repetitive_reply_is_read(piece):
    assert read_verdict(piece * 300_000 + "\nVERDICT: FLAG", MARKERS)[0] == "FLAG"
