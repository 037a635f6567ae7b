"""Reading a roadmap, and bringing the state files up to date with the user's own text kept."""

import re
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.gsd.folders import Planning
from orchestrator.gsd.plan_file import front_matter
from orchestrator.gsd.roadmap import Entry, read_roadmap
from orchestrator.gsd.state_files import Completion, Position, complete_requirements, complete_roadmap, complete_state
from tests.support.milestones import MILESTONE, REQUIREMENTS, ROADMAP, STATE, gsd
from tests.support.repositories import write
from tests.support.sizes import slow

DONE = Completion("1", ["01-01"], ["SHOP-01", "SHOP-04"], datetime(2030, 5, 6).astimezone())
AT = Position(Entry("2", "Till"), 3, 1, 2, 1)
EDITS = [
    (ROADMAP, lambda text: complete_roadmap(text, DONE)),
    (REQUIREMENTS, lambda text: complete_requirements(text, DONE)),
    (STATE, lambda text: complete_state(text, DONE, AT)),
]


def changed(before, after):
    return [new for old, new in zip(before.splitlines(), after.splitlines(), strict=True) if old != new]


def test_only_the_phases_own_lines_change():
    assert [line for text, edit in EDITS for line in changed(text, edit(text))] == [
        "- [x] **Phase 1: Basket** - Hold the goods (completed 2030-05-06)",
        "**Plans:** 1/1 plans complete",
        "- [x] 01-01-PLAN.md — The basket",
        "| 1. Basket | 1/1 | Complete    | 2030-05-06 |",
        "- [x] **SHOP-01**: A basket",
        "| SHOP-01 | Phase 1 | Complete |",
        "current_phase: 2",
        "current_phase_name: Till",
        "status: planning",
        "  completed_phases: 1",
        "  percent: 33",
        "Phase: 2 of 3 (Till)",
        "Plan: Not started",
        "Status: Ready to plan",
        "Last activity: 2030-05-06 — Phase 1 complete, transitioned to Phase 2",
        "Progress: [███░░░░░░░] 33%",
        "Stopped at: Phase 1 complete, ready to plan Phase 2",
    ]


def test_gsds_own_tool_writes_the_same_values(tmp_path):
    folder = ".planning/phases/01-basket"
    write(".", MILESTONE | {f"{folder}/01-01-SUMMARY.md": "Done."})
    write(".", {f"{folder}/01-VERIFICATION.md": "---\nstatus: passed\n---\n"})
    day = gsd(tmp_path, "phase.complete", "1")["date"]
    for name, (text, edit) in zip(("ROADMAP", "REQUIREMENTS", "STATE"), EDITS, strict=True):
        theirs = (tmp_path / f".planning/{name}.md").read_text().replace(day, DONE.day)
        values = {re.sub(r"[\s\"']", "", line) for line in theirs.splitlines()}
        assert [line for line in changed(text, edit(text)) if re.sub(r"\s", "", line) not in values] == []


@pytest.mark.parametrize(("text", "edit"), EDITS, ids=["roadmap", "requirements", "state"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("Plan: ", "Plan:\xa0").replace("] **", "]\xa0**"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip("\n"),
        lambda text: text.replace("\n", "  \n"),
        lambda text: text + "Caf\udce9\n",
        lambda text: text.replace("- [", "* ["),
        lambda text: re.sub(r"(?m)^(Phase|Plan|Status|Progress):", r"**\1:**", text),
    ],
)
def test_a_file_keeps_the_form_that_it_was_saved_in(text, edit, saved):
    assert edit(saved(text)) == saved(edit(text))
    assert edit(edit(saved(text))) == edit(saved(text))


def test_another_phase_a_shipped_milestone_and_an_example_are_left_alone():
    others = "- [ ] Phase 10: A\n- [ ] Phase 1.1: B\n- [ ] Phase 1b: C\n"
    others += "```\n- [ ] Phase 1: D\n```\n<!-- \n- [ ] Phase 1: E -->\n"
    shipped = "<details>\n\n### Phase 1: Old\n**Plans:** 9 plans\n</details>\n"
    table = "| Phase    | Plans | Status      |\n|-|-|-|\n"
    table += "| 1.1 B    | 0/1   | Not started |\n| 01. Mine | 0/1   | Not started |\n"
    text = others + shipped + table
    assert changed(text, complete_roadmap(text, DONE)) == ["| 01. Mine | 1/1   | Complete    |"]


@given(st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn", "Z"]) | st.sampled_from(" :#'\"\\"), min_size=1))
def test_any_name_of_a_phase_leaves_the_front_matter_readable(name):
    after = complete_state(STATE, DONE, Position(Entry("2", name.strip() or "a"), 3, 1, 2, 1))
    keys, fault = front_matter(after)
    assert (keys["current_phase_name"], fault) == (name.strip() or "a", None)


@pytest.mark.parametrize(
    ("line", "numbers"),
    [
        ("**Depends on**: Phase 02 (the 3 engines of Phase 1)", ["02"]),
        ("**Depends on:** Phases 1, 2.1 and 3", ["01", "02", "02.1", "03"]),
        ("- Depends on: Phase 1 + Phase 3", ["01", "03"]),
        ("**Depends on**: Phases 1-2", ["01", "02"]),
        ("**Depends on**: Phases 2–3", ["02", "02.1", "03"]),
        ("**Depends on**: Nothing (runs beside Phase 3)", []),
        ("", ["03"]),
    ],
)
def test_a_phase_depends_on_what_the_roadmap_says_or_else_on_the_one_before(tmp_path, line, numbers):
    phases = {"1": "Nothing", "2": "None", "2.1": "Phase 2", "3": "Nothing", "999.1": "Nothing"}
    text = "".join(f"### Phase {number}: A name\n**Depends on**: {on}\n" for number, on in phases.items())
    write(".", {".planning/ROADMAP.md": f"{text}## Phase 4 — The last (INSERTED)\n{line}\n"})
    planning = Planning(tmp_path / ".planning")
    assert planning.phase("4").path == ".planning/phases/04-the-last"
    assert [phase.number for phase in planning.prerequisites(planning.phase("4"))] == numbers


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "piece", ["### Phase 1: a\n", "- [ ] Phase 1", "| Phase ", "<details", "```", "(", " ", "\n", "1", "-"]
)
@pytest.mark.parametrize(
    "frame", ["{}", "---\n{}", "### Phase 1: a\n**Depends on**: {}", "- [ ] Phase 1: {}", "Progress: {}"]
)
@slow
def test_a_large_file_of_any_one_piece_is_read_in_bounded_time(frame, piece):
    text = frame.format(piece * (200_000 // len(piece)))
    assert len(read_roadmap(text)) <= 1
    assert all(edit(text).count("\n") == text.count("\n") for _, edit in EDITS)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("FR-01.1, FR-01.3.", "FR-01.1 FR-01.3"),
        ("FR-01.1\u2013FR-01.3, PAY-02", "FR-01.1 FR-01.2 FR-01.3 PAY-02"),
        ("PAY-01..03", "PAY-01 PAY-02 PAY-03"),
        ("PAY-01 through PAY-03 and FR-01.2", "FR-01.2 PAY-01 PAY-02 PAY-03"),
        ("PAY-01 \u2013 3 screens", "PAY-01"),
    ],
)
def test_dotted_requirements_and_ranges_tick_their_own_boxes_and_no_others(written, meant):
    [entry] = read_roadmap(f"## Phase 1: A\n**Requirements:** {written}\n").values()
    text = "".join(f"- [ ] **{prefix}{number}**: x\n" for prefix in ("FR-01.", "PAY-0") for number in (1, 2, 3, 4))
    after = complete_requirements(text, Completion("1", [], entry.requirements, DONE.time))
    assert [line.split("**")[1] for line in changed(text, after)] == meant.split()
