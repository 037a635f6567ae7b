"""A batched call in its two halves: joining a batch, and reading the result."""

from collections.abc import Mapping

from msgspec.structs import replace

from orchestrator.backends.batches.api import NotRunError
from orchestrator.core.accounts import CLOSED_SECONDS
from orchestrator.core.calls import BATCH_RATE, Call, Reply
from orchestrator.core.errors import AccountError, CallError, TransientError
from orchestrator.core.secrets import Secrets
from orchestrator.core.steps import Spawn
from orchestrator.engine.backend_pool import PooledBackend
from orchestrator.engine.batching.collector import Collector
from orchestrator.engine.batching.first_climbers import FirstClimbers
from orchestrator.engine.model_call import CallState, ModelCaller, failure_of
from orchestrator.engine.protocols import Clock, Host, ParkedError
from orchestrator.engine.retries import Retries
from orchestrator.processes.machine import raise_trouble_behind
from orchestrator.project.prices import Prices


class BatchCaller:
    def __init__(
        self,
        collector: Collector,
        caller: ModelCaller,
        backends: Mapping[str | None, PooledBackend],
        prices: Mapping[str | None, Prices],
        secrets: Secrets,
        retries: Retries,
        clock: Clock,
    ) -> None:
        self.climbers = FirstClimbers()
        self._collector, self._caller, self._backends, self._prices = collector, caller, backends, prices
        self._secrets, self._retries, self._clock = secrets, retries, clock

    async def exchange(self, state: CallState, step: Spawn, host: Host) -> None:
        """Raises `ParkedError` once a new call is in a batch, or must wait for the first items that climb."""
        if not (step.request or self.climbers.admits(state.announcement.task, step)):
            raise ParkedError
        pooled = self._backends.get(state.route.backend)
        if pooled and pooled.cache:
            pooled.cache.choose(state.call)
        if step.request:
            return self._read(state, step)
        assert pooled is not None
        try:
            call = await state.load(state.call, pooled.backend) if state.load else state.call
            state.announcement.request, size = self._collector.add(call, state.route)
        except Exception as error:
            raise_trouble_behind(error)
            state.failure = failure_of(error, self._secrets)
            return host.record(state.announcement)
        host.record(state.announcement)
        raise ParkedError(size)

    def unclaimed_cost(self, request: str, backend: str | None, model: str) -> float | None:
        """What was paid for a request that no task wants any longer."""
        try:
            return self._cost(backend, model, self._collector.reply(Call("", "", 0, model, None, ""), request))
        except CallError as error:
            return self._cost(backend, model, error.spent)

    def _read(self, state: CallState, step: Spawn) -> None:
        route = state.route
        state.seconds = max(self._clock.now() - step.since, 0.0)
        try:
            state.reply = self._collector.reply(state.call, step.request)
        except CallError as error:
            state.cost_usd = self._cost(route.backend, route.model, error.spent)
            is_old = self._clock.now() - self._collector.ended_at(step.request) > CLOSED_SECONDS
            self._end_without_reply(state, error, step.tries, is_old)
        else:
            state.cost_usd = self._cost(route.backend, route.model, state.reply)
        if state.cost_usd is not None:
            repeats = self._collector.repeats(state.call, step.request)
            state.cost_usd += sum(self._cost(route.backend, route.model, repeat) or 0.0 for repeat in repeats)

    def _end_without_reply(self, state: CallState, error: CallError, tries: int, is_old: bool) -> None:
        if is_old and isinstance(error, AccountError | TransientError | NotRunError):
            # Only a few hundred tasks can sleep at once. Those behind them must not sleep again on the same news.
            self._caller.refuse(state, "withdrawn", str(error)).tries = tries
        elif isinstance(error, AccountError):
            self._caller.refuse(state, error.kind, str(error), error.retry_after)
        elif not isinstance(error, TransientError | NotRunError):
            state.failure = failure_of(error, self._secrets)
        elif isinstance(error, TransientError) and self._retries.is_usage_limit(error):
            self._caller.refuse(state, "quota", str(error), error.retry_after)
        elif (tries := tries + (error.tries if isinstance(error, NotRunError) else 1)) >= self._retries.tries:
            self._caller.refuse(state, "transient", f"still failing after {self._retries.tries} tries: {error}")
        else:
            self._caller.refuse(state, "withdrawn", str(error)).tries = tries

    def _cost(self, backend: str | None, model: str, reply: Reply | None) -> float | None:
        """The discount is on the standard price, whatever tier of service the reply names."""
        if reply is None or reply.cost_usd is not None:
            return reply.cost_usd if reply else None
        prices = self._prices.get(backend)
        whole = prices.of_reply(model, replace(reply, service_tier=None)) if prices else None
        return None if whole is None else whole * BATCH_RATE
