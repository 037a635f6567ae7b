"""The items of a batch, read as a stream from a list, a data file or a glob."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import Workflow
from orchestrator.workflow.csv_rows import read_table
from orchestrator.workflow.documents import MAX_LINE, parse_json, read_lines, read_text
from orchestrator.workflow.pinned_items import PinnedFile, PinnedGlob
from orchestrator.workflow.template_checks import fields_of
from orchestrator.workflow.templates import references, render

_KINDS = "a list, a glob, or a .csv, .tsv, .jsonl, .json or .txt file"
_TOTAL = re.compile(r"(?:grand )?totals?:?", re.IGNORECASE)


def read_items(task: Task, workflow: Workflow, cwd: str, limit: int | None) -> Iterator[Any]:
    """The first `limit` items, in order. Reading them raises once their source differs from what was planned."""
    source = item_source(task, workflow, cwd)
    items = (item for _, item in islice(numbered_items(task, source), limit))
    return source.watch(items) if isinstance(source, PinnedFile | PinnedGlob) else items


def item_source(task: Task, workflow: Workflow, cwd: str) -> str | Iterable[Any]:
    """The full path of a data file, a glob's matches, or the items. A file or a glob is pinned as it is now."""
    written = task.for_each
    if isinstance(written, PinnedFile) or not isinstance(written, str):
        return () if written is None else written
    if task.template and not os.path.isfile(written):  # noqa: PTH113
        if any(name not in ("inputs", "workflow_dir") for name, *_ in references(written)):
            raise InputError("`for_each` can use only `needs`, `inputs` and `workflow_dir`.")
        written = render(written, {"inputs": workflow.inputs, "workflow_dir": workflow.folder or cwd})
    folders = (workflow.folder or cwd, cwd)
    if not any(sign in written for sign in "*?[") or any(os.path.isfile(Path(f, written)) for f in folders):  # noqa: PTH113
        return PinnedFile(str(find_file(written, folders)))
    for folder in folders:
        if matches := PinnedGlob(written, folder, cwd):
            return matches
    raise InputError(f"nothing matches '{written}' in {' or '.join(dict.fromkeys(folders))}.")


def find_file(name: str, folders: Iterable[str]) -> Path:
    """The data file of this name in the first folder that has one."""
    paths = [Path(folder, os.path.expanduser(name)).absolute() for folder in dict.fromkeys(folders)]  # noqa: PTH111
    for path in filter(os.path.isfile, paths):
        return path
    near = [other.name for path in paths if os.path.isdir(path.parent) for other in path.parent.glob("*.*")]  # noqa: PTH112
    places = " or ".join(dict.fromkeys(str(path.parent) for path in paths))
    raise InputError(f"there is no file '{paths[0].name}' in {places}.{did_you_mean(paths[0].name, near[:1000])}")


def numbered_items(
    task: Task, source: str | Iterable[Any], warn: Callable[[str], None] = lambda warning: None
) -> Iterator[tuple[int | None, Any]]:
    """Each item with its line, where it has one."""
    if not isinstance(source, str):
        return ((None, item) for item in source)
    match Path(source).suffix.lower():
        case ".csv" | ".tsv":
            return _table_rows(source, fields_of(task), warn)
        case ".jsonl" | ".ndjson":
            return _json_lines(source)
        case ".txt":
            return _filled_lines(source)
        case ".json":
            items = parse_json(read_text(source, 4 * MAX_LINE), source)
            if isinstance(items, list):
                return numbered_items(task, items)
            raise InputError(f"{source} does not hold a JSON list.")
    raise InputError(f"cannot take items from {source}. Give {_KINDS}.")


def _table_rows(
    path: str, columns: dict[str, bool], warn: Callable[[str], None]
) -> Iterator[tuple[int, dict[str, str]]]:
    last = None
    for last in read_table(path, [name for name, required in columns.items() if required], columns, warn):
        yield last
    if last and "" in last[1].values() and _TOTAL.fullmatch(next(filter(None, last[1].values()), "")):
        raise InputError(f"{path}:{last[0]}: the last row looks like a total, not like an item. Remove it.")


def _filled_lines(path: str) -> Iterator[tuple[int, str]]:
    return ((number, text) for number, line in enumerate(read_lines(path), 1) if (text := line.strip()))


def _json_lines(path: str) -> Iterator[tuple[int, Any]]:
    for number, line in _filled_lines(path):
        try:
            yield number, msgspec.json.decode(line)
        except (msgspec.DecodeError, RecursionError) as error:
            advice = "Put one whole JSON value on each line, or name a file that holds one list .json."
            raise InputError(f"{path}:{number}: {error}. {advice}") from None
