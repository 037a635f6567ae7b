import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator import InputError, JournalError, Orchestrator, Task
from orchestrator.engine.retries import Retries
from orchestrator.journal import database
from orchestrator.journal.store import Journal
from tests.support.programs import orchestrate

FORMATS = Path(__file__).parent / "formats"
TASKS = [Task(f"t{number}") for number in range(50)]


class Agent:
    def __init__(self, during=lambda call: None):
        self.calls, self._during = [], during

    async def __call__(self, call):
        self.calls.append(call.task)
        return self._during(call) or "done"


def sql(statement):
    with closing(sqlite3.connect("j.db", isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


async def test_the_journal_is_private_durable_and_versioned():
    modes = {}
    agent = Agent(lambda call: modes.update({p.name: p.stat().st_mode & 0o777 for p in Path().glob("j.db*")}))
    await Orchestrator(agent, {}, journal="j.db").run(TASKS[:1])
    assert {"j.db", "j.db-wal", "j.db-shm"} <= modes.keys()
    assert set(modes.values()) == {0o600}
    with Journal("j.db") as journal:
        pragmas = [
            journal.database.execute(f"PRAGMA {n}").fetchone()[0]
            for n in ("journal_mode", "synchronous", "user_version")
        ]
    assert pragmas == ["wal", 2, database.FORMAT]


async def test_one_commit_serves_all_the_attempts_that_wait(monkeypatch):
    statements, connect = [], sqlite3.connect

    def traced(*args, **options):
        connection = connect(*args, **options)
        connection.set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    await Orchestrator(Agent(), {}, journal="j.db", concurrency=100).run([Task("each", for_each=range(2000))])
    assert 0 < statements.count("COMMIT") < 200


def damage():
    Path("j.db").write_bytes(b"not a database" * 100)


def newer():
    sql("PRAGMA user_version=99")


def foreign():
    Path("j.db").unlink()
    sql("CREATE TABLE customers (name)")


@pytest.mark.parametrize(
    ("spoil", "message"), [(damage, "damaged"), (newer, "newer release"), (foreign, "another program")]
)
async def test_a_journal_that_cannot_be_used_is_left_alone_and_nothing_is_spawned(spoil, message):
    await Orchestrator(Agent(), {}, journal="j.db").run(TASKS[:1])
    spoil()
    before, agent = Path("j.db").read_bytes(), Agent()
    with pytest.raises(JournalError, match=message):
        await Orchestrator(agent, {}, journal="j.db").run(TASKS)
    assert (agent.calls, Path("j.db").read_bytes()) == ([], before)


async def test_a_damaged_event_is_not_resumed_past():
    await Orchestrator(Agent(), {}, journal="j.db").run(TASKS)
    sql("UPDATE events SET body = x'7b' WHERE id = (SELECT max(id) - 5 FROM events)")
    with pytest.raises(JournalError, match="damaged"):
        await Orchestrator(Agent(), {}, journal="j.db").resume(TASKS)


@pytest.mark.parametrize("freed", [False, True])
async def test_a_lock_taken_mid_run_stops_new_spawns(monkeypatch, freed):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.05)
    Journal("j.db", create=True).database.close()
    with closing(sqlite3.connect("j.db", isolation_level=None)) as other:
        agent = Agent(lambda call: call.task == "t3" and other.execute("BEGIN IMMEDIATE") and None)
        free = [lambda event: freed and event.event == "run finished" and other.rollback()]
        run = await Orchestrator(agent, {}, journal="j.db", concurrency=1, subscribers=free).run(TASKS)
    assert (run.status, agent.calls) == ("paused", ["t0", "t1", "t2", "t3"])
    assert "locked" in run.reason
    # The reply that could not be stored is kept, and is stored after all if the lock lifts in time.
    again = Agent()
    await Orchestrator(again, {}, journal="j.db").resume(TASKS)
    assert again.calls[0] == ("t4" if freed else "t3")


async def test_a_full_disk_stops_new_spawns_and_keeps_what_is_stored(monkeypatch):
    connect = database.connect

    def small(path):
        connection = connect(path)
        connection.execute("PRAGMA max_page_count=40")
        return connection

    agent = Agent(lambda call: "x" * 10_000)
    with monkeypatch.context() as patch:
        patch.setattr("orchestrator.journal.store.connect", small)
        run = await Orchestrator(agent, {}, journal="j.db", concurrency=1, retries=Retries(outlast=0)).run(TASKS)
    assert "disk is full" in run.reason
    paid = len(agent.calls)
    assert 5 < paid < 20
    assert (await Orchestrator(agent, {}, journal="j.db").resume(TASKS)).status == "succeeded"
    assert len(agent.calls) == len(TASKS) + 1


async def test_runs_are_found_by_either_end_of_their_id_and_deleted_one_by_one():
    first, second = [(await Orchestrator(Agent(), {}, journal="j.db").run(TASKS)).run for _ in range(2)]
    with Journal("j.db") as journal:
        assert (journal.find(), journal.find(first[-6:])) == (second, first)
        with pytest.raises(InputError, match="fits 2 runs"):
            journal.find(first[:4])
        journal.delete(second)
        assert [summary.run for summary in journal.runs()] == [first]
        assert journal.read().counts == {"succeeded": 50}


def contains(now, then):
    """Whether today's view has all that an earlier release showed. It may show more."""
    if isinstance(then, dict):
        return all(key in now and contains(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(contains, now, then))
    return now == then


@pytest.mark.parametrize("folder", sorted(FORMATS.glob("v*")), ids=lambda folder: folder.name)
def test_a_journal_of_every_released_format_opens_whole_and_resumes(folder):
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    Path(".orchestrator").mkdir()
    Path("journal.db").rename(".orchestrator/journal.db")
    shown = json.loads(Path("shown.json").read_text())
    assert contains(json.loads(orchestrate("runs", "--json").stdout), shown["runs"])
    for run in shown["shows"]:
        assert contains(json.loads(orchestrate("show", run["run"], "--json").stdout), run)
    assert orchestrate("approve", shown["runs"][0]["run"], "ask").returncode == 0
    resumed = orchestrate("resume", "--json")
    assert json.loads(resumed.stdout)["tasks"]["last"]["status"] == "succeeded"
    assert Path("calls").read_text().split() == ["ask", "last"]


def test_the_current_format_has_a_fixture():
    assert (FORMATS / f"v{database.FORMAT}" / "journal.db").exists()
