"""What a call carries besides its prompt: its files, and what it shares with other calls."""

import os
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio.to_thread
from msgspec.structs import replace

from orchestrator.core.attachments import Attachment
from orchestrator.core.calls import Backend, Call, Reply
from orchestrator.core.errors import CallError, InputError
from orchestrator.core.events import Notice
from orchestrator.core.tasks import Task
from orchestrator.engine.protocols import Host, Needs
from orchestrator.engine.shared_starts import SharedStarts
from orchestrator.engine.task_context import TaskContext

if TYPE_CHECKING:
    from orchestrator.attachments.files import AttachedFiles


class CallInputs:
    """Files are read in a thread, since a long PDF takes seconds."""

    def __init__(self, context: TaskContext, starts: SharedStarts, files: "AttachedFiles | None" = None) -> None:
        self._context = context
        self._starts = starts
        self._files = files

    async def complete(self, task: Task, asked: Task, needs: Needs, call: Call, backend: Backend, host: Host) -> None:
        """Call this once the call has its folders. Raises `InputError` for a file that cannot be sent."""
        if backend.caches_prompts:
            self._starts.note(call, task, asked, partial(self._context.render, task, needs))
        if task.attach:
            call.attachments = await anyio.to_thread.run_sync(self._placed, task, needs, call, backend)
        elif backend.sends_files and task.attach is None and task.batch and not task.index and self._names_a_file(call):
            about = f"the items of '{task.batch}' name files, and a model's API gets only their paths"
            advice = "Use `attach` to send each file, or `attach: []` if its name is all that you mean."
            host.record(Notice(f"{about}. {advice}"))

    async def for_quote(self, task: Task, needs: Needs, call: Call, backend: Backend) -> None:
        """Give a call what its reservation depends on."""
        call.attachments = await anyio.to_thread.run_sync(self._found, task, needs, call, backend)
        if backend.sends_files and any(file.kind != "image" for file in call.attachments):
            call.attachments = await anyio.to_thread.run_sync(self._with_contents, call, True)

    async def loaded(self, call: Call, backend: Backend) -> Call:
        """The call with its files' contents. They are read last, so that calls which wait their turn hold none."""
        try:
            return replace(
                call, attachments=await anyio.to_thread.run_sync(self._with_contents, call, backend.reads_pdf_text)
            )
        except InputError as error:
            raise CallError(str(error), spent=Reply(cost_usd=0.0)) from None

    def _found(self, task: Task, needs: Needs, call: Call, backend: Backend) -> list[Attachment]:
        assert self._files is not None
        backend.check_files(files := self._files.of(task, needs), call.model)
        return files

    def _with_contents(self, call: Call, pdf_text: bool) -> list[Attachment]:
        assert self._files is not None
        return [self._files.with_contents(file, pdf_text) for file in call.attachments]

    def _placed(self, task: Task, needs: Needs, call: Call, backend: Backend) -> list[Attachment]:
        files = self._found(task, needs, call, backend)
        return files if backend.sends_files else [self._within_reach(*pair, call) for pair in enumerate(files)]

    def _within_reach(self, index: int, file: Attachment, call: Call) -> Attachment:
        """A coding agent is kept to its own folder, and a grant of the file's folder would let it write there."""
        from orchestrator.attachments.kinds import examine

        checkout = Path(self._context.cwd).resolve()
        here, path = Path(call.cwd or checkout).resolve(), Path(file)
        if path.is_relative_to(here):
            return file
        if path.is_relative_to(checkout):
            own = here / path.relative_to(checkout)
            if own.is_file() and not own.is_symlink() and examine(str(own), file.name)[0].digest == file.digest:
                return replace(file, path=str(own))
        if not call.state_dir:
            return file
        copies = Path(call.state_dir, "attached")
        (copy := copies / str(index) / path.name).parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        shutil.copyfile(path, copy)
        call.allow = tuple(dict.fromkeys((*call.allow, f"folder:{copies}")))
        return replace(file, path=str(copy))

    def _names_a_file(self, call: Call) -> bool:
        values = call.item.values() if isinstance(call.item, Mapping) else (call.item,)
        names = (str(value) for value in values if isinstance(value, str | os.PathLike))
        return any(name in call.prompt and os.path.isfile(Path(self._context.cwd, name)) for name in names)  # noqa: PTH113
