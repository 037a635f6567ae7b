"""Deciding what a session of a run tells its hooks, and seeing that they have been told before it is over.

An event says that something is news, and the task's result, which also comes for work of earlier sessions, says what.
"""

import sqlite3
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

import anyio

from orchestrator.core import events as e
from orchestrator.core.budget import Spend
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.hooks.delivery import Delivery, keep_missed
from orchestrator.hooks.hook import Hook
from orchestrator.hooks.outbox import Journal, Outbox, has_outbox, missed_path, outbox_path
from orchestrator.hooks.payloads import MOST_TASKS, Payloads
from orchestrator.processes.children import supervised
from orchestrator.results.values import Run, TaskResult
from orchestrator.results.words import counted

# How long a run that is over waits for its hooks' backlog, and how long one that is cut short waits for its last event.
BACKLOG_SECONDS = 300.0
_HURRIED_SECONDS = 3.0
# A backlog of more than this is worth a word, since the run seems to hang.
_LONG_BACKLOG = 20
# The kinds of marks: an acceptance and an end that are yet to be announced, and a question that has been.
_ACCEPTED, _END, _ASKED = "accepted", "end", "asked"


class Announcer:
    """A subscriber. It must also be given each result, and the run is done within `around`."""

    kinds = (e.RunStarted, e.TaskFinished, e.TaskPaused, e.Approved)

    def __init__(self, hooks: Sequence[Hook], prepared: PreparedRun, run: str, journal: Journal | None) -> None:
        self._hooks = hooks
        self._prepared = prepared
        # What `--explore` tries is never merged.
        self._are_trials = any(task.trial for task in prepared.tasks)
        self._run = run
        self._journal = journal
        self._payloads = Payloads(run, prepared.workflow.name, prepared.cwd, prepared.secrets, prepared.source is None)
        self._deliveries: list[Delivery] = []
        self._backlog = anyio.CancelScope()
        # Set once it is known whether the run is ours. If another process drives it, that one has the outbox too.
        self._settled = anyio.Event()
        self._started = self._has_news = self._over = self._hurried = False
        self._why_paused: str | None = None
        self._counts: Counter[e.Status] = Counter()
        # The first results of each sort: those with a question, those that fell short, and those that succeeded.
        self._named: tuple[dict[str, TaskResult], ...] = ({}, {}, {})

    def __call__(self, event: e.Event) -> None:
        if type(event) is e.RunStarted:
            self._started = True
            self._settled.set()
            self._outbox.keep(self._hooks)
            if event.resumed:
                return
        elif type(event) is e.Approved:
            self._outbox.unmark(_ASKED, event.task)
        elif type(event) is e.TaskFinished:
            self._counts[event.status] += 1
            self._outbox.unmark(_ASKED, event.task)
            if event.status == "succeeded" and self._wanting("accepted") and not self._are_trials:
                self._outbox.mark(_ACCEPTED, event.task)
        elif type(event) is e.TaskPaused and not event.waits:
            self._why_paused = event.reason if not event.question else self._why_paused
            if event.question and self._prepared.options.temporal:
                # There the results come only at the end.
                self._ask(TaskResult(event.task, "paused", None, False, event.reason, event.question, None))
        if not self._has_news:
            self._has_news = True
            self._outbox.mark(_END)

    def take(self, result: TaskResult) -> None:
        for named in self._named:
            named.pop(result.name, None)
        named = self._named[0 if result.question else 1 + (result.status == "succeeded")]
        if len(named) < MOST_TASKS:
            named[result.name] = result
        if result.question:
            self._ask(result)
        elif result.status == "succeeded" and self._outbox.marked(_ACCEPTED, result.name) is not None:
            self._announce("accepted", result)
            self._outbox.unmark(_ACCEPTED, result.name)

    def stop(self, now: bool) -> None:
        """A stop at once, or any stop of a run that only waits for its hooks, leaves their backlog to a resume."""
        self._hurried = self._hurried or now or self._over
        if self._over:
            self._backlog.cancel()

    async def around(self, work: Callable[[], Awaitable[Run]], warn: Callable[[str], None]) -> Run:
        self._say = warn
        self._open()
        ending: Run | BaseException
        async with anyio.create_task_group() as beside:
            ended, delivered = anyio.Event(), anyio.Event()
            beside.start_soon(self._deliver, ended, lambda: ending, delivered)
            try:
                ending = await work()
            except BaseException as error:
                # Raised below, outside the group, which would wrap it.
                ending = error
                self._hurried = self._hurried or not isinstance(error, Exception)
            self._over = True
            self._backlog.deadline = anyio.current_time() + (0 if self._hurried else BACKLOG_SECONDS)
            ended.set()
            self._settled.set()
            try:
                await delivered.wait()
            finally:
                # A caller that gives up now does not wait for the backlog either.
                self.stop(now=True)
        if isinstance(ending, BaseException):
            raise ending
        return ending

    def _warn(self, text: str) -> None:
        self._say(self._prepared.secrets.redact(text))

    def _open(self) -> None:
        path = outbox_path(self._journal, self._run) if self._journal else None
        if path and self._prepared.resumes and not self._hooks and not path.exists() and has_outbox(self._run):
            self._warn("this run had hooks when its journal was in another place. Give them again with --hook.")
        try:
            self._outbox = Outbox(path)
            hooks = self._outbox.with_kept(self._hooks)
        except (OSError, sqlite3.Error) as error:
            self._warn(f"a resume will know nothing of this run's hooks, since {path} cannot be used: {error}")
            self._outbox, hooks = Outbox(None), list(self._hooks)
        copies: Counter[str] = Counter()
        for hook in hooks:
            copies[hook.key] += 1
            key = f"{hook.key}.{copies[hook.key]}"
            self._deliveries.append(Delivery(hook, key, self._outbox, self._run, self._warn))

    def _wanting(self, event: str) -> list[Delivery]:
        return [delivery for delivery in self._deliveries if event in delivery.hook.on]

    def _ask(self, result: TaskResult) -> None:
        """Each resume asks an open question again, and that is no news."""
        if self._wanting("question") and self._outbox.marked(_ASKED, result.name) != result.question:
            self._announce("question", result)
            self._outbox.mark(_ASKED, result.name, result.question or "")

    def _announce(self, event: str, result: TaskResult) -> None:
        body = self._payloads.of_task(event, result)
        for delivery in self._wanting(event):
            delivery.add(body, routine=event == "accepted")

    async def _deliver(
        self, ended: anyio.Event, ending: Callable[[], Run | BaseException], delivered: anyio.Event
    ) -> None:
        """It is shielded, since a run that is cancelled is news too."""
        with anyio.CancelScope(shield=True):
            async with supervised(secrets=self._prepared.secrets):
                try:
                    await self._deliver_backlog(ended)
                except* sqlite3.Error as errors:
                    self._warn(f"the hooks' queue failed, so they hear only of the run's end: {errors.exceptions[0]}")
                await ended.wait()
                try:
                    if self._started:
                        await self._deliver_end(ending())
                        self._report()
                    self._outbox.close()
                except sqlite3.Error as error:
                    self._warn(f"the hooks' queue failed: {error}")
        delivered.set()

    async def _deliver_backlog(self, ended: anyio.Event) -> None:
        await self._settled.wait()
        if not self._started:
            return
        with self._backlog:
            async with anyio.create_task_group() as each:
                for delivery in self._deliveries:
                    each.start_soon(delivery.run)
                await ended.wait()
                for delivery in self._deliveries:
                    delivery.close()
                if (count := sum(self._outbox.waiting().values())) > _LONG_BACKLOG and not self._hurried:
                    wait = f"{BACKLOG_SECONDS / 60:g} minutes"
                    self._warn(f"the run is over, and waits up to {wait} for its hooks to take {count:,} more events.")

    async def _deliver_end(self, ending: Run | BaseException) -> None:
        if isinstance(ending, BaseException):
            why = f"it broke off: {ending}" if isinstance(ending, Exception) else "the run was cancelled"
            ending = Run(self._run, "", "interrupted", {}, Spend(unpriced_calls=1), self._counts, why)
        event = "ended" if ending.status in ("succeeded", "failed") else "paused"
        if event == "ended" and not self._has_news and self._outbox.marked(_END) is None:
            return
        asking = next((f"{name} waits for an answer" for name in self._named[0]), None)
        reason = ending.reason or (self._why_paused or asking if event == "paused" else None)
        body = self._payloads.of_run(event, ending, reason, (one for named in self._named for one in named.values()))
        with anyio.move_on_after(_HURRIED_SECONDS if self._hurried else None) as limit:
            async with anyio.create_task_group() as each:
                for delivery in self._wanting(event):
                    each.start_soon(delivery.give, body)
        if limit.cancelled_caught:
            self._warn(f"a hook was ended with the run. The events it missed {keep_missed(self._run, [body])}.")
        self._outbox.unmark(_END)

    def _report(self) -> None:
        waiting = self._outbox.waiting()
        for delivery in self._deliveries:
            name = f"the hook {delivery.hook.program}"
            if delivery.failures > 1:
                self._warn(f"{name} failed on {delivery.failures:,} events. See {missed_path(self._run)}.")
            if self._outbox.path and (count := waiting.pop(delivery.key, 0)):
                self._warn(f"{name} has yet to get {counted(count, 'event')}, which a resume of the run gives it.")
        for key, count in waiting.items():
            kept = keep_missed(self._run, self._outbox.take_all(key))
            self._warn(f"a hook did not get {counted(count, 'event')}. The events it missed {kept}.")
