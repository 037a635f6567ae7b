"""The terminal gives only commands that work for the run, and no figure as more exact than it is."""

from pathlib import Path

import anyio
import pytest

from orchestrator import AccountError, CallError, Orchestrator, Reply, Task, TransientError
from orchestrator.cli.format import plain
from orchestrator.core.calls import Progress
from tests.support import programs
from tests.support.spending import as_json, orchestrate, spend

IN_THE_PROGRAM = "in the program that started the run"
TRIAL = "backend: {type: command, argv: [cat]}\ntasks: {t: {for_each: [a, b, c], prompt: '{{ item }}'}}"


def with_journal(backend, **options):
    Path(".orchestrator").mkdir(exist_ok=True)
    return Orchestrator(backend, cwd=".", journal=".orchestrator/journal.db", logger=False, **options)


def task(**keys):
    return Task("t", prompt="Go", model="m", **keys)


@pytest.mark.parametrize(
    ("error", "advice"),
    [(AccountError("limit"), "Go on with: `resume()`"), (CallError("no"), "Try again: `resume(retry_failed=True)`")],
)
async def test_a_run_from_python_is_resumed_in_its_program(error, advice):
    async def backend(call):
        raise error

    await with_journal(backend).run(task())
    shown = orchestrate("show").stdout
    assert f"{advice} {IN_THE_PROGRAM}" in shown and "orchestrate resume" not in shown


async def test_so_is_one_whose_question_is_answered():
    run = await with_journal(lambda call: "Which?\nVERDICT: NEEDS_HUMAN").run(task())
    assert f"`resume()` {IN_THE_PROGRAM} goes on with it." in orchestrate("approve", run.run, "t").stdout


async def test_a_task_whose_checker_was_cut_short_has_a_lower_bound():
    async def backend(call):
        if call.role == "checker":
            orchestrator.stop(now=True)
            await anyio.sleep_forever()
        return Reply("done", cost_usd=0.25)

    orchestrator = with_journal(backend)
    await orchestrator.run(task(checks=[{"agent": "gsd-verifier", "model": "m"}]))
    row = next(line for line in orchestrate("show").stdout.splitlines() if " t  " in line)
    assert row.endswith("at least $0.2500")
    assert "Cost: at least $0.2500" in orchestrate("show", "--markdown").stdout
    passing = with_journal(lambda call: Reply("VERDICT: PASS", cost_usd=0.5))
    await passing.resume(task(checks=[{"agent": "gsd-verifier", "model": "m"}]))
    assert "m ✓  at least $0.7500" in orchestrate("show").stdout


def test_an_interval_whose_ends_read_alike_is_left_out():
    spend("22", prices=(1, 3, 0.001))
    assert "is a loss of $8.00.\n" in orchestrate("report").stdout


async def test_a_task_that_may_yet_climb_is_not_said_to_have_stopped():
    async def backend(call):
        if call.model == "large":
            raise AccountError("limit")
        return Reply("VERDICT: FLAG", cost_usd=1)

    await with_journal(backend).run(Task("t", prompt="Go", ladder=["small", "large"]))
    assert "1 unsolved task that the top model has not answered" in orchestrate("report").stdout


def test_a_trial_says_how_to_do_the_rest():
    Path("w.yaml").write_text(TRIAL)
    ran = programs.orchestrate("run", "w.yaml", "--limit", "2")
    rest = f"Do the rest with: orchestrate resume {as_json('show')['run']} --no-limit"
    assert rest in ran.stdout and rest in orchestrate("show").stdout


@pytest.mark.parametrize("limit", [2, 4])
async def test_a_limit_is_mentioned_only_if_a_batch_reached_it(limit):
    await with_journal(lambda call: "done").run(task(for_each=[1, 2, 3]), limit=limit)
    assert (f"`resume(no_limit=True)` {IN_THE_PROGRAM}" in orchestrate("show").stdout) == (limit == 2)


def reporting(*endings):
    """A back end that reports $0.20 in each try, and then raises or returns the next of these."""
    left = list(endings)

    async def backend(call):
        call.report(Progress(spent=Reply(cost_usd=0.2)))
        if isinstance(ending := left.pop(0), Exception):
            raise ending
        return ending

    backend.edits_files = True
    return backend


@pytest.mark.parametrize(
    ("endings", "known", "unpriced"),
    [
        ([AccountError("limit")], 0.2, 0),
        ([AccountError("limit", spent=Reply())], 0.2, 1),
        ([AccountError("limit", spent=Reply(cost_usd=0.3))], 0.3, 0),
        ([CallError("broke", spent=Reply(cost_usd=0))], 0.2, 0),
        ([TransientError("busy", 0), Reply("done", cost_usd=0.5)], 0.7, 0),
        (["done"], 0.2, 1),
    ],
)
async def test_what_a_try_reported_is_counted_however_it_ends(endings, known, unpriced):
    orchestrator = Orchestrator(reporting(*endings), budget_usd=10, logger=False)
    run = await orchestrator.run(task())
    assert (run.cost_usd, run.tasks["t"].cost_usd, run.spend.unpriced_calls) == (known, known, unpriced)
    assert orchestrator.spent_usd >= known - 1e-9


async def test_colours_are_dropped_and_other_codes_are_still_marked():
    def backend(call):
        raise CallError("\x1b[1;31m\x1b[Kno such table\x1b(B\x1b[m here")

    await with_journal(backend).run(task())
    for view in ("--full", "--markdown"):
        shown = orchestrate("show", view).stdout
        assert "no such table here" in shown and "31m" not in shown
    assert plain("\x1b\x1b[0m[2J") == "\N{REPLACEMENT CHARACTER}[2J"
