"""Making one call to a back end: its turn in the line, the timeout, the retries and the bill."""

import math
from asyncio import CancelledError, current_task
from collections.abc import Callable, Mapping
from functools import partial

from msgspec import Struct, ValidationError, convert
from msgspec.structs import asdict

from orchestrator.core import events as e
from orchestrator.core.budget import Quote
from orchestrator.core.calls import Backend, Call, Reply
from orchestrator.core.errors import AccountError, CallError, InputError, RefusalError, ShareSpentError, TransientError
from orchestrator.core.findings import Finding, clip, one_line
from orchestrator.core.routes import Route
from orchestrator.core.secrets import Secrets
from orchestrator.core.steps import Spawn
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import BackendSpec
from orchestrator.engine.protocols import Host, WithdrawnError
from orchestrator.engine.rate_limit import BackendLimiter
from orchestrator.engine.retries import Retries
from orchestrator.engine.timeouts import timeout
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

    def charge(self) -> tuple[str, str, float | None, float, int]:
        """The fields of `CallEnded`."""
        assumed = self.announcement.reserved_usd * (self.lost_tries + (self.cost_usd is None))
        if self.cost_usd is None:
            return self.call.task, self.route.model, None, assumed + self.earlier_usd, self.lost_tries
        return self.call.task, self.route.model, self.cost_usd + self.earlier_usd, assumed, self.lost_tries


class ModelCaller:
    def __init__(
        self,
        backends: Mapping[str | None, Backend],
        specs: Mapping[str | None, BackendSpec],
        prices: Prices,
        secrets: Secrets,
        retries: Retries,
        now: Callable[[], float],
    ) -> None:
        # The default back end also goes by its name, and has one line under both.
        lines = {id(backend): BackendLimiter(specs.get(name)) for name, backend in backends.items()}
        self._backends = {name: (backend, lines[id(backend)]) for name, backend in backends.items()}
        self._prices = {name: prices.of_backend(specs.get(name)) for name in backends}
        self._secrets = secrets
        self._retries = retries
        self._now = now

    def quote(self, call: Call, route: Route) -> Quote:
        backend, _ = self._backends[route.backend]
        if backend.enforces_budget:
            return Quote(route.model, None, True)
        prices = self._prices[route.backend]
        return Quote(route.model, prices.per_call(route.model) or prices.cost(route.model, backend.most_usage(call)))

    async def recover(self, first: CallError, exchange: CallState, step: Spawn, host: Host) -> None:
        """Go on from a first `try_once` that raised one of the `RETRYABLE`."""
        try:
            if not isinstance(first, TransientError):
                raise first
            hold = partial(self._hold, exchange, step, host)
            await self._retries.repeat(first, partial(self.try_once, exchange, host), hold, step.tries)
        except _ReservationSpentError as error:
            self._refuse(exchange, "withdrawn", "it may have been billed, so its repeat is reserved anew")
            assert exchange.refusal is not None
            exchange.refusal.tries = error.args[0]
        except TransientError as error:
            if self._retries.is_usage_limit(error):
                self._refuse(exchange, "quota", str(error), error.retry_after)
            else:
                self._refuse(exchange, "transient", f"still failing after {self._retries.tries} tries: {error}")
        except AccountError as error:
            self._refuse(exchange, error.kind, str(error), error.retry_after)
        except ShareSpentError as error:
            if exchange.call.budget_usd:
                self._refuse(exchange, "budget", str(error))
            else:
                # The limit was the back end's own, and a larger share of ours would not help.
                exchange.failure = failure_of(error, self._secrets)
        except WithdrawnError:
            self._refuse(exchange, "withdrawn", "the run changed between tries")

    async def try_once(self, exchange: CallState, host: Host) -> None:
        backend, line = self._backends[exchange.route.backend]
        if queued := line.active:
            await line.enter(exchange.route.provider, host)
        try:
            if not exchange.announced:
                exchange.announced = True
                host.record(exchange.announcement)
                if exchange.announcement.reserved_usd:
                    await host.started()
            start = self._now()
            try:
                if not line.opened:
                    await backend.aopen()
                    line.opened, start = True, self._now()
                with timeout(exchange.task.timeout) as scope:
                    reply = await backend(exchange.call)
                    exchange.reply = Reply(reply) if type(reply) is str else _checked(reply)
            except RETRYABLE as error:
                cost = self._cost(exchange.route, error.spent) if error.spent else 0.0
                exchange.earlier_usd += cost or 0.0
                exchange.lost_tries += cost is None
                raise
            except BaseException as error:
                exchange.failure = failure_of(error, self._secrets)
                exchange.cost_usd = self._cost(exchange.route, error.spent if isinstance(error, CallError) else None)
            else:
                if scope.cancelled_caught:
                    exchange.failure = timeout_of(exchange.task, exchange.task.timeout)
                exchange.cost_usd = self._cost(exchange.route, exchange.reply)
            exchange.seconds = self._now() - start
        finally:
            if queued:
                line.leave()

    def _cost(self, route: Route, reply: Reply | None) -> float | None:
        model, prices = route.model, self._prices[route.backend]
        if reply is None:
            return prices.per_call(model)
        if reply.cost_usd is not None or (reply.usage is None and not prices.has_own):
            return reply.cost_usd
        served = reply.served_model
        if served and served != model and not prices.is_own(model) and prices.knows(served):
            model = served
        return prices.cost(model, reply.usage)

    def _hold(
        self, exchange: CallState, step: Spawn, host: Host, error: TransientError, tries: int, wait: float
    ) -> None:
        call, route = exchange.call, exchange.route
        self._backends[route.backend][1].hold(route.provider, wait)
        about = (call.task, call.agent, call.role, call.attempt, route.tier, route.model, route.effort)
        host.record(e.Retrying(*about, one_line(self._secrets.redact(str(error))), tries, round(wait, 3)))
        if step.budgeted and (exchange.earlier_usd or exchange.lost_tries):
            raise _ReservationSpentError(tries)

    def _refuse(self, exchange: CallState, cause: e.Cause, reason: str, retry_after: float | None = None) -> None:
        refusal = exchange.refusal = e.NoReply(*exchange.charge(), cause)
        refusal.reason = _as_reason(self._secrets.redact(reason))
        refusal.resets_at = None if retry_after is None else self._now() + retry_after


def failure_of(error: BaseException, secrets: Secrets) -> Finding:
    """The failure that an exception from a back end or a check stands for. Our own cancellation goes on up."""
    # A cancellation that nobody asked of this task leaked from the user's code, and must not end the other tasks.
    leaked = isinstance(error, CancelledError) and (task := current_task()) is not None and not task.cancelling()
    if not (leaked or isinstance(error, Exception | SystemExit)):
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


def _checked(reply: object) -> Reply:
    """A user's function can return anything, and a wrong type would otherwise surface in the journal."""
    reply = Reply(reply) if isinstance(reply, str) else reply
    if not isinstance(reply, Reply):
        raise CallError(f"the back end returned a {type(reply).__name__}; return text or a Reply")
    try:
        fields = asdict(reply)
        # Joining makes plain text of a subclass, such as an enum's member.
        fields["text"], fields["usage"] = "".join((reply.text, "")), reply.usage and asdict(reply.usage)
        reply = convert(fields, Reply, strict=False)
    except (TypeError, ValidationError) as error:
        raise CallError(f"the back end's Reply is malformed: {error}") from None
    if reply.cost_usd is not None and not 0 <= reply.cost_usd < math.inf:
        raise CallError(f"the back end reported a cost of {reply.cost_usd}")
    return reply
