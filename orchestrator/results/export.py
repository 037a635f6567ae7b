"""`--out`: a row for each item, in input order, as JSON Lines or CSV."""

import csv
import fcntl
import io
import os
import re
from array import array
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, count, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import msgspec

from orchestrator.core.errors import InputError, OutputError
from orchestrator.core.outputs import as_json, is_record
from orchestrator.core.tasks import Task
from orchestrator.results.field_columns import FieldColumns
from orchestrator.results.values import Run, TaskResult
from orchestrator.workflow.documents import unfenced
from orchestrator.workflow.templates import as_text

COLUMNS = ("task", "item", "status", "output", "model", "attempts", "cost_usd", "verified")

_FORMULA = re.compile(r"[\t\r]|\s*+(?![-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?\Z)[=+\-@＝＋－＠]")
_OUTPUT = COLUMNS.index("output")
_ABSENT = -1
_SIZE_BYTES = 8


class ResultWriter:
    """Rows go to `PATH.partial` as their turn comes, and `close` renames that. With no batch, each task is a row.

    A row waits for its turn on disk, and takes eight bytes of memory. A paused one waits until it ends, or `close`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        tasks: Sequence[Task],
        sizes: Mapping[str, int | None],
        warn: Callable[[str], None],
    ) -> None:
        self._warn = warn
        suffix = Path(path).suffix.lower()
        if suffix not in _ENCODERS:
            raise InputError(f"--out {path}: the name must end in .jsonl or .csv.")
        self._encode = _ENCODERS[suffix]
        self._path = Path(os.path.realpath(path))
        self._partial = self._path.with_name(f"{self._path.name}.partial")
        self._batched = bool(sizes)
        self._sizes = {task.name: sizes.get(task.name, 1) for task in tasks if task.name in sizes or not sizes}
        self._names = list(self._sizes)
        written = [task for task in tasks if task.name in self._sizes]
        self._fields = FieldColumns(written, COLUMNS) if self._encode is csv_row else None
        self._is_whole = False
        # For each task, where each of its rows is in the spool.
        self._offsets = {name: array("q") for name in self._names}
        self._paused: set[tuple[str, int]] = set()
        # The next row to write: a place in `_names`, and an item's index.
        self._task = self._index = 0
        self._spooled = 0
        self._empty = True
        self._failure: OSError | None = None
        try:
            mode = _replaceable(self._path, tasks) if self._path.exists() else 0o666
            self._spool = TemporaryFile(dir=self._path.parent)  # noqa: SIM115
            # A repository can commit a link under this name.
            if self._partial.is_symlink():
                self._partial.unlink()
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
            self._file = os.fdopen(os.open(self._partial, flags, mode), "ab")
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._file.truncate(0)
        except BlockingIOError:
            raise InputError(f"--out {path}: a run in progress is writing this file.") from None
        except OSError as error:
            raise InputError(f"--out {path}: cannot write there: {error.strerror}.") from None
        if self._fields:
            self._file.write(csv_row((*COLUMNS, *self._fields.names)))

    def add(self, task: Task, result: TaskResult) -> None:
        name, index = (task.batch, task.index) if self._batched else (task.name, 0)
        if name not in self._offsets or self._failure:
            return
        values = _values(task, result)
        if self._fields:
            output = _as_validated(result.value) if is_record(result.value) else values[_OUTPUT]
            values = (*values, *self._fields.cells(name, output))
        row = self._encode(values)
        offsets = self._offsets[name]
        offsets.extend([_ABSENT] * (index + 1 - len(offsets)))
        (self._paused.discard if result.ended else self._paused.add)((name, index))
        self._empty = False
        try:
            if result.ended and index == self._index and self._names[self._task : self._task + 1] == [name]:
                self._file.write(row)
                self._index += 1
            else:
                offsets[index] = self._spooled
                self._spooled += self._spool.write(len(row).to_bytes(_SIZE_BYTES) + row)
                self._spool.flush()
            self._write_ready()
        # The attempts in flight are paid for, so the run goes on.
        except OSError as error:
            self._failure = error

    def ended(self, run: Run) -> None:
        """Say how the run ended. Only that shows whether a batch that had no size beforehand has all its rows."""
        self._is_whole = run.status == "succeeded"
        self._sizes = {name: run.batches.get(name, size) for name, size in self._sizes.items()}

    def close(self) -> None:
        if self._file.closed:
            return
        try:
            with self._file, self._spool:
                if self._failure:
                    raise self._failure
                self._write_ready()
                self._write_rest()
            self._publish(whole=self._is_whole or self._task == len(self._names))
        except OSError as error:
            raise OutputError(
                f"cannot write {self._path}: {error.strerror}. `orchestrate show --json` has the results."
            ) from None

    def _write_ready(self) -> None:
        while self._task < len(self._names):
            name, index = self._names[self._task], self._index
            offsets = self._offsets[name]
            if index == self._sizes[name]:
                self._task, self._index = self._task + 1, 0
            elif index < len(offsets) and offsets[index] != _ABSENT and (name, index) not in self._paused:
                self._copy(offsets[index])
                self._index += 1
            else:
                return

    def _write_rest(self) -> None:
        rest = chain.from_iterable(self._offsets[name] for name in self._names[self._task :])
        for offset in islice(rest, self._index, None):
            if offset != _ABSENT:
                self._copy(offset)

    def _copy(self, offset: int) -> None:
        spool = self._spool.fileno()
        size = int.from_bytes(os.pread(spool, _SIZE_BYTES, offset))
        self._file.write(os.pread(spool, size, offset + _SIZE_BYTES))

    def _publish(self, whole: bool) -> None:
        if not whole and self._empty:
            self._partial.unlink()
            self._warn(f"there are no results, so {self._path.name} was not written.")
            return
        if not whole and self._path.exists():
            names = (self._path.with_stem(f"{self._path.stem}.old{number}") for number in count(1))
            kept = self._path.rename(next(name for name in names if not os.path.lexists(name)))
            self._warn(f"{self._path.name} lacks some results, so the earlier file is kept as {kept.name}.")
        self._partial.replace(self._path)


def _replaceable(path: Path, tasks: Sequence[Task]) -> int:
    """The permissions of an existing file, once it is known to be writable and to be none of the run's inputs."""
    for task in tasks:
        sources = task.for_each if isinstance(task.for_each, list | tuple) else [task.for_each]
        for source in sources:
            if isinstance(source, str) and os.path.isfile(source) and path.samefile(source):  # noqa: PTH113
                raise InputError(f"--out {path}: '{task.name}' reads its items from this file. Choose another name.")
    with path.open("ab"):
        return path.stat().st_mode


def _values(task: Task, result: TaskResult) -> tuple[Any, ...]:
    output = result.output
    # A journal may hold a reply that a schema accepted and that was stored with its fence.
    if output and any(check.schema is not None for check in task.checks):
        output = unfenced(output)
    model = result.attempts[-1].model if result.attempts else None
    attempts = sum(not attempt.checks_only for attempt in result.attempts)
    item = msgspec.json.decode(as_json(task.item, str)) if is_record(task.item) else task.item
    return task.name, item, result.status, output, model or None, attempts, result.cost_usd, result.verified


def _as_validated(record: Any) -> str:
    """A record's JSON with its defaults and its validators' changes, under the names that its schema has."""
    fields = msgspec.json.decode(as_json(record, str))
    for name, field in getattr(type(record), "__pydantic_fields__", {}).items():
        for alias in getattr(field.validation_alias, "choices", [field.validation_alias]):
            if isinstance(alias, str) and isinstance(fields, dict) and name in fields:
                fields.setdefault(alias, fields[name])
    return as_json(fields)


def _json_row(values: Sequence[Any]) -> bytes:
    return msgspec.json.encode(dict(zip(COLUMNS, values, strict=True)), enc_hook=str) + b"\n"


def csv_row(values: Sequence[Any]) -> bytes:
    cells = ("" if value is None else as_text(value) for value in values)
    line = io.StringIO()
    # A leading apostrophe is what keeps a spreadsheet from running a cell.
    csv.writer(line).writerow(f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells)
    return line.getvalue().encode(errors="replace")


_ENCODERS = {".jsonl": _json_row, ".ndjson": _json_row, ".csv": csv_row}
