import json
import os
from pathlib import Path

import pytest

from orchestrator import Orchestrator, Task
from orchestrator.workflow import pinned_items as pinned

# Long enough to fill several blocks.
ROWS = [f"item-{number:03}-{'x' * 3000}" for number in range(60)]
FORMATS = {
    "items.txt": "\n".join,
    "items.csv": lambda rows: "\n".join(["text", *rows]),
    "items.jsonl": lambda rows: "\n".join(map(json.dumps, rows)),
    "items.json": json.dumps,
}
EDITS = {
    "cut short": ROWS[:10],
    "added at the top": ["new", *ROWS],
    "added at the end": [*ROWS, "new"],
    "same size": [*ROWS[:-1], ROWS[-1].upper()],
}


@pytest.fixture(autouse=True)
def _no_wait(monkeypatch):
    monkeypatch.setattr(pinned, "SAVE_SECONDS", 0)


def save(name, rows):
    Path(name).write_text(FORMATS[name](rows))


def replace(name, rows):
    Path("next").write_text(FORMATS[name](rows))
    Path("next").replace(name)


class Job:
    """A batch between two tasks. `act` is called during the first call of the task `at`."""

    def __init__(self, source, act, at="rows[2]"):
        self.sent = []
        prompt = "{{ item.text }}" if source.endswith(".csv") else "{{ item }}"
        self.tasks = [
            Task("first"),
            Task("rows", prompt=prompt, for_each=source, needs=["first"]),
            Task("count", prompt="{{ needs.rows | length }}", needs=["rows"]),
        ]
        acts = {at: act}

        async def backend(call):
            acts.pop(call.task, lambda: None)()
            if call.task.startswith("rows"):
                self.sent.append(call.prompt)
            return call.prompt or "done"

        self.orchestrator = Orchestrator(backend, {}, concurrency=1, journal="journal.db")

    async def run(self):
        return await self.orchestrator.run(self.tasks)

    async def resume(self):
        return await self.orchestrator.resume(self.tasks)


@pytest.mark.parametrize(
    ("name", "edit", "write", "at"),
    [(name, edit, save, "rows[2]") for name in FORMATS for edit in EDITS]
    + [("items.txt", "same size", replace, "rows[2]"), ("items.txt", "same size", save, "first")],
)
async def test_a_changed_file_pauses_the_run_and_resume_pays_only_for_new_items(name, edit, write, at):
    save(name, ROWS)
    job = Job(name, lambda: write(name, EDITS[edit]), at)
    run = await job.run()
    assert (run.status, job.sent) == ("paused", [] if at == "first" else ROWS[:3])
    assert f"{name} has changed since the run began" in run.reason

    run = await job.resume()
    assert (run.status, sorted(job.sent)) == ("succeeded", sorted(EDITS[edit]))
    assert [task.output for task in run.tasks.values()] == ["done", *EDITS[edit], str(len(EDITS[edit]))]


async def test_a_deleted_file_pauses_the_run():
    save("items.txt", ROWS)
    run = await Job("items.txt", Path("items.txt").unlink).run()
    assert (run.status, "items.txt has gone" in run.reason) == ("paused", True)


@pytest.mark.parametrize("act", [lambda name, rows: os.utime(name, (1, 1)), save, replace])
async def test_the_same_bytes_are_no_change(act):
    save("items.txt", ROWS)
    job = Job("items.txt", lambda: act("items.txt", ROWS))
    assert ((await job.run()).status, job.sent) == ("succeeded", ROWS)


async def test_a_save_in_progress_is_waited_for(monkeypatch):
    save("items.txt", ROWS)
    monkeypatch.setattr(pinned.time, "sleep", lambda seconds: save("items.txt", ROWS))
    job = Job("items.txt", lambda: save("items.txt", []))
    assert ((await job.run()).status, job.sent) == ("succeeded", ROWS)


async def test_no_torn_item_is_sent_where_the_file_system_shows_no_change(monkeypatch):
    save("items.txt", ROWS)
    stat, before = os.stat, Path("items.txt").stat()
    monkeypatch.setattr(os, "stat", lambda path, **how: before if "items.txt" in str(path) else stat(path, **how))
    job = Job("items.txt", lambda: save("items.txt", EDITS["added at the top"]))
    assert (await job.run()).status == "paused"
    assert job.sent == ROWS[: len(job.sent)]


@pytest.mark.parametrize(
    ("act", "at", "reason", "sent"),
    [
        (Path("e.md").touch, "first", "e.md is new", "abcde"),
        (Path("d.md").unlink, "first", "d.md has gone", "abc"),
        (Path("d.md").unlink, "rows[0]", "d.md has gone", "abc"),
    ],
)
async def test_a_glob_whose_matches_change_pauses_the_run(act, at, reason, sent):
    for name in "abcd":
        Path(f"{name}.md").touch()
    job = Job("*.md", act, at)
    run = await job.run()
    assert (run.status, reason in run.reason) == ("paused", True)
    assert ((await job.resume()).status, job.sent) == ("succeeded", [f"{name}.md" for name in sent])


async def test_a_batch_may_move_its_own_files_and_write_others():
    for name in "abc":
        Path(f"{name}.md").touch()
    job = Job("*.md", lambda: Path("a.md").rename("a.done.md"), "rows[0]")
    assert ((await job.run()).status, job.sent) == ("succeeded", ["a.md", "b.md", "c.md"])
