"""The files that a run's tasks attach. Each is examined once, and again only if it changes."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from orchestrator.attachments.contents import Contents
from orchestrator.attachments.kinds import decoded, examine
from orchestrator.attachments.paths import Paths, is_glob, listed
from orchestrator.core.attachments import Attachment
from orchestrator.core.errors import InputError
from orchestrator.core.secrets import Secrets
from orchestrator.core.tasks import Task
from orchestrator.workflow.templates import is_template, references, render

_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
# A database such as a journal, its write-ahead log, and a private key.
_PRIVATE = re.compile(rb"\ASQLite format 3\0|\A\x37\x7f\x06[\x82\x83]|-----BEGIN [A-Z ]*PRIVATE KEY-----")
_MOST_REMEMBERED = 100_000


class Entry(NamedTuple):
    """One path, glob or template of a task's `attach`."""

    written: str
    # The variables that it reads, or None if it is no template.
    reads: frozenset[str] | None
    by_model: bool
    shared: bool

    @property
    def reads_replies(self) -> bool:
        return bool(self.reads and "needs" in self.reads)


class AttachedFiles:
    """`variables` are those of every template. `listed_by_model` names the batches whose items a model wrote."""

    def __init__(
        self, paths: Paths, variables: Mapping[str, Any], listed_by_model: Sequence[str], secrets: Secrets
    ) -> None:
        self._paths = paths
        self._variables = variables
        self._listed_by_model = listed_by_model
        self._secrets = secrets
        # By path, and by whether a model named it: only then is a file searched for keys.
        self._known: dict[tuple[str, bool], tuple[tuple[int, ...], Attachment, bool]] = {}
        self._contents = Contents()

    def entries(self, task: Task) -> list[Entry]:
        entries = []
        for written in task.attached:
            reads = frozenset(name for name, *_ in references(written)) if is_template(written) else None
            if reads is None or not task.template:
                entries.append(Entry(written, None, False, True))
                continue
            by_model = "needs" in reads or ("item" in reads and (task.batch or task.name) in self._listed_by_model)
            varies = bool(reads & {"item", "task"}) or ("needs" in reads and task.follows is not None)
            entries.append(Entry(written, reads, by_model, not varies))
        return entries

    def of(self, task: Task, needs: Mapping[str, Any]) -> list[Attachment]:
        """Each file once, in the order written, without its contents. Raises `InputError`."""
        files: dict[str, Attachment] = {}
        for entry in self.entries(task):
            for file in self.of_entry(task, entry, needs):
                files.setdefault(file.path, file)
        return list(files.values())

    def of_entry(self, task: Task, entry: Entry, needs: Mapping[str, Any]) -> list[Attachment]:
        written = [entry.written]
        if entry.reads is not None:
            variables = {**self._variables, "needs": needs, "task": task.name, "item": task.item}
            written = listed(render(entry.written, variables))
            # An empty cell is a mistake, unless the author has provided for it.
            if written == [""] and re.search(r"\bif\b", entry.written):
                return []
        may_glob = not entry.by_model or is_glob(_TAG.sub("", entry.written))
        found = (pair for each in written for pair in self._paths.find(each, entry.by_model, may_glob))
        return [self._examined(path, name, entry) for name, path in found]

    def with_contents(self, file: Attachment, with_pdf_text: bool) -> Attachment:
        return self._contents.loaded(file, with_pdf_text and file.kind == "pdf")

    def contents_digest(self, task: Task, needs: Callable[[Task], Mapping[str, Any]]) -> str:
        """What `resume` watches. A file that cannot be had counts as absent, and fails the task at its call."""
        digests: list[str] = []
        for entry in self.entries(task):
            if entry.shared or not task.is_batch:
                # A task that is skipped has no replies to read.
                with suppress(InputError, KeyError):
                    files = self.of_entry(task, entry, needs(task) if entry.reads_replies else {})
                    digests += (file.digest for file in files)
        return " ".join(digests)

    def _examined(self, path: str, name: str, entry: Entry) -> Attachment:
        try:
            status = os.stat(path)  # noqa: PTH116
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            known = self._known.get((path, entry.by_model))
            if known is None or known[0] != stamp:
                file, data = examine(path, name)
                known = (stamp, file, entry.by_model and self._is_private(file, data))
                if len(self._known) < _MOST_REMEMBERED:
                    self._known[path, entry.by_model] = known
        except OSError as error:
            raise InputError(f"cannot read '{name}': {error.strerror}.") from None
        _, file, is_private = known
        if is_private:
            raise InputError(f"a model named '{name}', which holds a key or a database, so it is not attached.")
        return replace(file, name=name, shared=entry.shared)

    def _is_private(self, file: Attachment, data: bytes) -> bool:
        text = decoded(data) if file.kind == "text" else None
        return bool(_PRIVATE.search(data) or (text and self._secrets.found(text)))
