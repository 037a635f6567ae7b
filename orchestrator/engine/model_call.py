"""Making one call to a back end: its turn in the queue, the timeout, the retries and the bill."""

from asyncio import CancelledError, current_task
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.backends.returned import as_reply
from orchestrator.core import events as e
from orchestrator.core.budget import Quote, assumed_cost
from orchestrator.core.calls import BATCH_RATE, Backend, Call, Reply, Usage
from orchestrator.core.errors import (
    AccountError,
    CallError,
    InputError,
    MachineError,
    RefusalError,
    ShareSpentError,
    TransientError,
)
from orchestrator.core.findings import Finding, clip, one_line
from orchestrator.core.routes import Route
from orchestrator.core.secrets import Secrets
from orchestrator.core.steps import Spawn
from orchestrator.core.tasks import Task
from orchestrator.engine.backend_pool import PooledBackend
from orchestrator.engine.prompt_cache import PromptCache
from orchestrator.engine.protocols import Host, WithdrawnError
from orchestrator.engine.reporter import Reporter
from orchestrator.engine.retries import Retries
from orchestrator.engine.stalls import Stalls
from orchestrator.engine.timeouts import timeout
from orchestrator.processes.machine import trouble_behind
from orchestrator.project.prices import Prices

# What ends a try without being an outcome.
RETRYABLE = (TransientError, AccountError, ShareSpentError)


class _ReservationSpentError(Exception):
    """A try may have been billed, so the next one needs a reservation of its own."""


class CallState(Struct, gc=False):
    """One call over all its tries. It ends with a `reply`, a `failure` that stands in for one, or a `refusal`."""

    task: Task
    call: Call
    route: Route
    announcement: e.AttemptStarted
    announced: bool = False
    reply: Reply | None = None
    failure: Finding | None = None
    refusal: e.NoReply | None = None
    # The cost of the last try, that of the tries before it, and how many of those have no known cost.
    cost_usd: float | None = 0.0
    earlier_usd: float = 0.0
    lost_tries: int = 0
    seconds: float = 0.0
    # What on this machine caused the `failure`.
    trouble: MachineError | None = None
    # What an agent's next request is taken to cost.
    request_usd: float | None = None
    # Whether a try that failed had some requests answered, which the next need not repeat.
    advanced: bool = False
    # Gives the call with the contents of its attachments.
    load: Callable[[Call, Backend], Awaitable[Call]] | None = None

    def charge(self) -> tuple[str, str, float | None, float, int]:
        """The fields of `CallEnded`."""
        unknown = self.lost_tries + (self.cost_usd is None)
        reserved = self.announcement.reserved_usd
        assumed = unknown * assumed_cost(reserved, self.cost_usd, self.request_usd) if unknown else 0.0
        if self.cost_usd is None:
            return self.call.task, self.route.model, None, assumed + self.earlier_usd, self.lost_tries
        return self.call.task, self.route.model, self.cost_usd + self.earlier_usd, assumed, self.lost_tries


class ModelCaller:
    def __init__(
        self,
        backends: Mapping[str | None, PooledBackend],
        prices: Mapping[str | None, Prices],
        secrets: Secrets,
        retries: Retries,
        now: Callable[[], float],
    ) -> None:
        self._backends = backends
        self._prices = prices
        self._secrets = secrets
        self._retries = retries
        self._now = now
        self._stalls = Stalls()

    def quote(self, call: Call, route: Route, batched: bool = False) -> Quote:
        backend = self._backends[route.backend].backend
        if backend.enforces_budget:
            return Quote(route.model, None, True, continues=backend.edits_files)
        prices = self._prices[route.backend]
        most, tier = backend.most_usage(call), backend.tier_asked(call)

        def cost(usage: Usage | None) -> float | None:
            if batched:
                return (whole := prices.cost(route.model, usage)) and whole * BATCH_RATE
            return prices.cost(route.model, usage, tier) if tier else prices.most_cost(route.model, usage)

        most_usd = cost(most)
        if not (most and most_usd and backend.sends_files and call.role == "producer"):
            return Quote(route.model, most_usd)
        reply_usd = most_usd - (cost(replace(most, output_tokens=0)) or 0.0)
        return Quote(route.model, most_usd, max_tokens=most.output_tokens, reply_usd=reply_usd)

    def cache_saving(self, route: Route, reply: Reply, batched: bool = False) -> float:
        """A coding agent's cache is its own doing, and is not counted."""
        if not (reply.usage and self.backend_of(route).caches_prompts):
            return 0.0
        prices, plain = self._prices[route.backend], Usage(reply.usage.input_tokens, reply.usage.output_tokens)
        paid, uncached = (prices.of_reply(route.model, replace(reply, usage=one)) for one in (reply.usage, plain))
        return round(((uncached or 0.0) - (paid or 0.0)) * (BATCH_RATE if batched else 1), 10)

    def backend_of(self, route: Route) -> Backend:
        return self._backends[route.backend].backend

    async def recover(self, first: CallError, state: CallState, step: Spawn, host: Host) -> None:
        """Go on from a first `try_once` that raised one of the `RETRYABLE`."""
        try:
            if not isinstance(first, TransientError):
                raise first
            hold = partial(self._hold, state, step, host)
            await self._retries.repeat(first, partial(self.try_once, state, host), hold, step.tries)
        except _ReservationSpentError as error:
            reason = "it may have been billed, so its repeat is reserved anew"
            self.refuse(state, "withdrawn", reason).tries = error.args[0]
        except TransientError as error:
            if self._retries.is_usage_limit(error):
                self.refuse(state, "quota", str(error), error.retry_after)
            else:
                self.refuse(state, "transient", f"still failing after {self._retries.tries} tries: {error}")
        except AccountError as error:
            self.refuse(state, error.kind, str(error), error.retry_after)
        except ShareSpentError as error:
            if state.call.budget_usd:
                self.refuse(state, "budget", str(error))
            else:
                # The limit was the back end's own, and a larger share of ours would not help.
                state.failure = failure_of(error, self._secrets)
        except WithdrawnError:
            self.refuse(state, "withdrawn", "the run changed between tries")

    def try_once(self, state: CallState, host: Host) -> Awaitable[None]:
        pooled = self._backends[state.route.backend]
        if pooled.cache and not state.announced:
            pooled.cache.choose(state.call)
        if pooled.cache and state.call.cache_key:
            return self._send_cached(pooled, pooled.cache, state, host)
        return self._send(pooled, state, host)

    async def _send_cached(self, pooled: PooledBackend, cache: PromptCache, state: CallState, host: Host) -> None:
        if (prefix := await cache.enter(state.call, host)) is None:
            return await self._send(pooled, state, host)
        try:
            return await self._send(pooled, state, host, partial(cache.sending, prefix))
        finally:
            cache.leave(prefix, state.reply is not None)

    async def _send(
        self, pooled: PooledBackend, state: CallState, host: Host, on_send: Callable[[], None] | None = None
    ) -> None:
        limiter = pooled.limiter
        reporter = None
        if queued := limiter.active:
            await limiter.enter(state.route.provider, host)
        try:
            if not state.announced:
                state.announced = True
                host.record(state.announcement)
                if state.announcement.reserved_usd:
                    await host.sync()
            start = self._now()
            if pooled.backend.edits_files:
                cost_of = partial(self._cost_so_far, state)
                reporter = state.call.report = Reporter(state.call.task, host.record, cost_of, self._secrets, self._now)
            try:
                if not pooled.is_open:
                    with timeout(state.task.timeout):
                        await pooled.open()
                    if not pooled.is_open:
                        raise CallError(f"the back end took over {state.task.timeout:g} s to open")
                    start = self._now()
                with timeout(state.task.timeout) as scope:
                    call = state.call
                    if state.load and pooled.backend.sends_files:
                        call = await state.load(call, pooled.backend)
                    if on_send:
                        on_send()
                    reply = await pooled.backend(call)
                    state.reply = Reply(reply) if type(reply) is str else as_reply(reply, state.call)
                if scope.cancelled_caught:
                    self._stalls.raise_if_stalled(state.task, call)
            except RETRYABLE as error:
                cost = self._cost(state.route, error.spent) if error.spent else 0.0
                # What the try reported on its way was spent, even if its error has no bill.
                state.earlier_usd += cost or (reporter.try_usd if reporter else 0.0)
                state.lost_tries += cost is None
                state.advanced |= bool(state.call.state_dir and error.spent and error.spent.requests)
                if state.call.state_dir or state.task.workspace == "worktree":
                    state.call = replace(state.call, interrupted=True)
                raise
            except BaseException as error:
                state.failure = failure_of(error, self._secrets)
                state.cost_usd = self._cost(state.route, error.spent if isinstance(error, CallError) else None)
                state.trouble = trouble_behind(error)
                if state.trouble is error:
                    # The agent's program could not be started.
                    state.cost_usd = 0.0
            else:
                if scope.cancelled_caught:
                    state.failure = timeout_of(state.task, state.task.timeout)
                state.cost_usd = self._cost(state.route, state.reply)
            if reporter and reporter.try_usd:
                if state.cost_usd is None:
                    # Only what came after its last report is unknown.
                    state.cost_usd, state.lost_tries = reporter.try_usd, state.lost_tries + 1
                elif not (state.cost_usd or state.reply):
                    state.cost_usd = reporter.try_usd
            state.seconds = self._now() - start
        finally:
            if reporter:
                reporter.close()
                state.request_usd = reporter.request_usd
            if queued:
                limiter.leave()

    def _cost_so_far(self, state: CallState, spent: Reply | None) -> float | None:
        cost = self._cost(state.route, spent) if spent else None
        return state.earlier_usd + cost if cost is not None else state.earlier_usd or None

    def _cost(self, route: Route, reply: Reply | None) -> float | None:
        model, prices = route.model, self._prices[route.backend]
        if reply is None:
            return prices.per_call(model)
        if reply.cost_usd is not None or (reply.usage is None and not prices.has_own):
            return reply.cost_usd
        return prices.of_reply(model, reply)

    def _hold(self, state: CallState, step: Spawn, host: Host, error: TransientError, tries: int, wait: float) -> None:
        call, route = state.call, state.route
        self._backends[route.backend].limiter.hold(route.provider, wait)
        about = (call.task, call.agent, call.role, call.attempt, route.tier, route.model, route.effort)
        host.record(e.Retrying(*about, one_line(self._secrets.redact(str(error))), tries, round(wait, 3)))
        if step.budgeted and (state.earlier_usd or state.lost_tries):
            raise _ReservationSpentError(tries)

    def refuse(self, state: CallState, cause: e.Cause, reason: str, retry_after: float | None = None) -> e.NoReply:
        refusal = state.refusal = e.NoReply(*state.charge(), cause, advanced=state.advanced)
        refusal.reason = _as_reason(self._secrets.redact(reason))
        refusal.resets_at = None if retry_after is None else self._now() + retry_after
        return refusal


def failure_of(error: BaseException, secrets: Secrets) -> Finding:
    """The failure that an exception from a back end or a check stands for. Our own cancellation goes on up."""
    # A cancellation that nobody asked of this task leaked from the user's code, and must not end the other tasks.
    leaked = isinstance(error, CancelledError) and (task := current_task()) is not None and not task.cancelling()
    ending = (CancelledError, KeyboardInterrupt, GeneratorExit)
    if not leaked and (error.subgroup(ending) if isinstance(error, BaseExceptionGroup) else isinstance(error, ending)):
        raise error
    if isinstance(error, CallError | InputError):
        text = details = secrets.redact(str(error))
    else:
        import traceback

        text = secrets.redact(f"{type(error).__name__}: {error}".removesuffix(": "))
        details = secrets.redact("".join(traceback.format_exception(error)))
    return Finding("INCONCLUSIVE" if isinstance(error, RefusalError) else "FAILED", _as_reason(text), clip(details))


def timeout_of(task: Task, seconds: float) -> Finding:
    reason = f"timed out after {seconds:g} s"
    return Finding("INCONCLUSIVE" if task.on_timeout == "escalate" else "FAILED", reason, f"It {reason}.")


def _as_reason(error: str) -> str:
    """An error on one line. It keeps its tail, unlike `one_line`, since that is where programs name the cause."""
    return " ".join(clip(error, 600).split())
