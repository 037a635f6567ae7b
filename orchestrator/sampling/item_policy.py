"""The routing of one item of a `match_top` batch: which rungs it is put to, and whether an answer is kept."""

from collections.abc import Callable, Sequence

from orchestrator.core.answers import is_same
from orchestrator.core.findings import PASSED, Finding
from orchestrator.core.history import AttemptRecord, History
from orchestrator.core.judgements import Judgement
from orchestrator.core.routes import Ladder, Policy, Route
from orchestrator.core.samples import MATCH_TOP, Answer, Plan
from orchestrator.core.tasks import Task
from orchestrator.sampling.scores import score

_SAMPLED = Finding("INCONCLUSIVE", "it is in the sample, which the last rung answers too")
_DOUBTED = Finding("INCONCLUSIVE", "the sample does not vouch for this answer")
_UNSURE = Finding("INCONCLUSIVE", "the reply gave no confidence")


def rungs_of(task: Task, ladder: Ladder) -> tuple[Route, ...]:
    """A cap above the length of a task's own ladder adds repeats of the last model, which are no further rungs."""
    return ladder.routes[: len(task.ladder)] if task.ladder else ladder.routes


class Rungs:
    """A batch's whole ladder, and the shorter ones that its items climb. `warn` hears of a `compare` that raises."""

    def __init__(self, task: Task, ladder: Ladder, warn: Callable[[str], None]) -> None:
        self.routes = rungs_of(task, ladder)
        self.top = len(self.routes) - 1
        self.is_repeated = any(check.agree for check in task.checks)
        self._task, self._ladder, self._warn = task, ladder, warn
        self._keys = [(route.model, route.effort, route.backend) for route in self.routes]
        self.names = _names(self.routes)

    def name_of(self, attempt: AttemptRecord) -> str:
        key = (attempt.model, attempt.effort, attempt.backend)
        return self.names[self._keys.index(key)] if key in self._keys else attempt.model

    def ladder(self, path: Sequence[int], disabled: str | None) -> Ladder:
        """It has no fallbacks, since the sample says nothing of another provider's model."""
        spare = max(self._ladder.max_escalations - self.top, 0)
        return Ladder(self._ladder.agent, tuple(self.routes[rung] for rung in path), len(path) - 1 + spare, disabled)

    def path_to_top(self, history: History) -> tuple[int, ...]:
        """For an item whose next attempt is the last rung's. Those that it has made keep their numbers."""
        # An attempt that asked a question is made again under its own number.
        made = (attempt for attempt in history.attempts if attempt.verdict != "NEEDS_HUMAN")
        lower = (attempt.attempt for attempt in made if not self.is_on(attempt, self.top))
        return (*[0] * (max(lower, default=-1) + 1), self.top)

    def fits(self, history: History, path: Sequence[int]) -> bool:
        """Whether the attempts so far are those that an item on these rungs would have made."""
        return all(self.is_on(each, path[min(each.attempt, len(path) - 1)]) for each in history.attempts)

    def is_on(self, attempt: AttemptRecord, rung: int) -> bool:
        return (attempt.model, attempt.effort, attempt.backend) == self._keys[rung]

    def answers(self, history: History, path: Sequence[int]) -> dict[int, Answer]:
        """The latest reply of each rung that an item which `fits` has reached."""
        replies = {path[min(attempt.attempt, len(path) - 1)]: attempt for attempt in history.attempts}
        answers: dict[int, Answer] = {}
        for rung, attempt in replies.items():
            last = attempt.last
            same = [lower for lower in answers if attempt.reply and self._is_same(replies[lower].reply, attempt.reply)]
            usable = last.check == MATCH_TOP or last.verdict in (None, "PASS")
            failed = last.verdict == "FAILED"
            answers[rung] = Answer(rung, usable, attempt.confidence, _cost(attempt), tuple(same), failed)
        return answers

    def _is_same(self, one: str, other: str) -> bool:
        try:
            return is_same(self._task, one, other)
        except Exception as error:
            self._warn(
                f"`compare` of '{self._task.name}' raised {type(error).__name__}; such answers count as different"
            )
            return False


class ItemPolicy:
    """A `Policy` for one item. It climbs `path`, and keeps a lower rung's answer only if a `plan` trusts it."""

    def __init__(
        self, policy: Policy, rungs: Rungs, path: Sequence[int], plan: Plan | None, disabled: str | None
    ) -> None:
        self.policy, self.plan = policy, plan
        self._rungs, self._path = rungs, path
        self._ladder = rungs.ladder(path, disabled)

    def ladder(self, task: Task, judgement: Judgement | None = None) -> Ladder:
        return self._ladder if task.match_top else self.policy.ladder(task)

    def judges(self, task: Task) -> bool:
        return False

    def weigh(self, task: Task, history: History) -> Finding | None:
        attempt, plan, rungs = history.attempts[-1], self.plan, self._rungs
        if attempt.attempt >= len(self._path) - 1:
            return None
        if plan is None or plan.is_sampling:
            return _SAMPLED if plan else _DOUBTED
        gates = plan.gates[: attempt.attempt + 1]
        if score(gates, rungs.answers(history, self._path), rungs.is_repeated, task.index) < plan.threshold:
            return PASSED
        return _UNSURE if attempt.confidence is None else _DOUBTED


def _names(routes: Sequence[Route]) -> tuple[str, ...]:
    """Each rung's model, with its effort or back end where another rung differs in that alone."""

    def name(route: Route) -> str:
        alike = [other for other in routes if other.model == route.model]
        effort = f"/{route.effort}" if route.effort and any(other.effort != route.effort for other in alike) else ""
        place = f" on {route.backend}" if route.backend and any(o.backend != route.backend for o in alike) else ""
        return route.model + effort + place

    return tuple(map(name, routes))


def _cost(attempt: AttemptRecord) -> float | None:
    if not attempt.checks or attempt.cost_usd is None:
        return attempt.cost_usd
    return attempt.cost_usd + sum(check.cost_usd or 0.0 for check in attempt.checks)
