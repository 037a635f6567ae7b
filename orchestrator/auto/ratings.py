"""Ratings of AUTO's decisions. Each holds a snapshot of its decision, and outlives the run."""

from typing import Literal

import msgspec
from msgspec import Struct

from orchestrator.core.judgements import Judgement
from orchestrator.journal.database import explained
from orchestrator.journal.records import first_id
from orchestrator.journal.store import Journal

Grade = Literal["right", "too-high", "too-low", "unsure"]

_JUDGED = b'{"event":"task judged"'


class Rating(Struct, frozen=True):
    run: str
    task: str
    grade: Grade
    time: float
    agent: str
    judgement: Judgement


def save_rating(journal: Journal, rating: Rating) -> None:
    with explained(journal.path):
        row = (rating.run, rating.task, msgspec.json.encode(rating))
        journal.database.execute("INSERT OR REPLACE INTO ratings VALUES (?, ?, ?)", row)


def delete_rating(journal: Journal, rating: Rating) -> None:
    with explained(journal.path):
        journal.database.execute("DELETE FROM ratings WHERE run=? AND task=?", (rating.run, rating.task))


def read_ratings(journal: Journal, run: str | None = None) -> list[Rating]:
    with explained(journal.path):
        rows = journal.database.execute("SELECT body FROM ratings WHERE run = coalesce(?, run)", (run,))
        return [msgspec.json.decode(body, type=Rating) for (body,) in rows]


def judged_runs(journal: Journal) -> list[str]:
    """The runs that hold a decision, newest first, found without decoding any event."""
    query = """SELECT run FROM runs WHERE EXISTS (
        SELECT 1 FROM events WHERE id BETWEEN number * :span AND (number + 1) * :span
        AND substr(body, 1, length(:start)) = :start) ORDER BY number DESC"""
    with explained(journal.path):
        return [run for (run,) in journal.database.execute(query, {"span": first_id(1), "start": _JUDGED})]
