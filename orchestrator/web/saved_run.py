"""What a saved page holds in place of a server."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from orchestrator.auto.decisions import decisions_of
from orchestrator.journal.store import Journal
from orchestrator.project.root import Project
from orchestrator.results.choosing import tasks_named
from orchestrator.results.evidence import set_answers
from orchestrator.tuning.learning import report_of
from orchestrator.tuning.report import Report
from orchestrator.web.nodes import Node
from orchestrator.web.rows import Row
from orchestrator.web.run_view import RunView

# From this many events on, adding up the spend takes longer than starting a process to do it meanwhile.
MANY_EVENTS = 100_000
_TASKS_A_BLOCK = 200


def saved_blocks(journal: Journal, run: str, task: str | None, brief: bool) -> Iterator[tuple[str, object]]:
    """Blocks of JSON by their ids. Tasks' details are in the order of the rows, and a page reads only those it shows.

    The last block has the other answers, by the path that a page would ask the server for.
    """
    view, path = RunView(run), f"runs/{run}"
    with _spend(journal, run, task is None) as spend:
        view.follow(journal)
        names = list(view.tasks) if task is None else tasks_named(task, run, view.tasks, view.started.needs)
        judged = {name: view.tasks[name] for name in names} if view.timeline.judged else {}
        decisions = decisions_of(journal, run, judged)
        rows: list[Row] = []
        for start in range(0, len(names), _TASKS_A_BLOCK):
            results = [view.tasks[name] for name in names[start : start + _TASKS_A_BLOCK]]
            rows += map(view.row, results)
            block = {result.name: view.details(result, brief) for result in results}
            for name in block.keys() & decisions.keys():
                block[name].decision = decisions[name]
            yield f"details-{start}", list(block.values())
        head, nodes = (view.head(), view.nodes()) if task is None else (_head_of(view, task, rows), [Node(task, ())])
        board = {"version": view.version, "head": head, "rows": rows, "nodes": nodes}
        if task is not None:
            for row in rows:
                row.node = task
        for row in rows if brief else ():
            row.item = None
            # That of a task at work is its agent's latest action.
            row.reason = None if row.state == "running" else row.reason
        answers: dict[str, object] = {path: board, f"{path}/decisions": list(decisions.items())}
        if task is None:
            answers[f"{path}/spend"] = spend()
        yield "saved", {"run": run, "only": task, "brief": brief, "block": _TASKS_A_BLOCK, "answers": answers}


def _head_of(view: RunView, task: str, rows: Sequence[Row]) -> dict[str, Any]:
    """The run's reason and notes are left out, since they may be about other tasks."""
    head, names = view.head(), (row.name for row in rows)
    known, unpriced = sum(row.known_cost_usd for row in rows), sum(row.unpriced for row in rows)
    asked = [(name, text, set_answers(view.tasks[name])) for name in names if (text := view.questions.get(name))]
    head |= {"cost_usd": None if unpriced else known, "known_cost_usd": known, "unpriced_calls": unpriced}
    head |= {"counts": Counter(row.state for row in rows), "questions": asked[:1], "resuming": None}
    head |= {"reason": None, "notes": [], "waits": [], "budget_usd": None, "in_flight_usd": 0, "replaced_cost_usd": 0}
    head |= {"batches": [], "pauses": [], "held": 0, "limit": None}
    head["matches"] = {name: match for name, match in head["matches"].items() if name == task}
    return head


@contextmanager
def _spend(journal: Journal, run: str, is_wanted: bool) -> Iterator[Callable[[], Report]]:
    add_up = partial(_report, journal.path, run)
    if is_wanted and next(journal.events(run, MANY_EVENTS), None):
        with ProcessPoolExecutor(1, get_context("spawn"), gc.disable) as pool:
            yield pool.submit(add_up).result
    else:
        yield add_up


def _report(journal_path: Path, run: str) -> Report:
    return report_of(Project.find(journal_path.parent), run)
