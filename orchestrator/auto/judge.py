"""The judge of a run's tasks: from a task to its binding."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from orchestrator.core.budget import Quote
from orchestrator.core.calls import Usage
from orchestrator.core.errors import InputError
from orchestrator.core.judgements import Judgement
from orchestrator.core.secrets import Secrets
from orchestrator.core.tasks import Task
from orchestrator.project.prices import Prices
from orchestrator.routing.router import Router

if TYPE_CHECKING:
    from orchestrator.auto.service import Clients, DecisionService

# No request can be longer: the decision models take 64k tokens at most.
_MOST_USAGE = Usage(64_000, 1_000)


class AutoJudge:
    """Every run has one, since AUTO can come on midway, so it loads nothing until it is asked."""

    def __init__(self, router: Callable[[], Router], prices: Prices, secrets: Secrets, clients: "Clients") -> None:
        self._clients = clients
        self._router = router
        self._prices = prices
        self._secrets = secrets
        # Above zero, so that a service of unknown price is not asked once the budget is gone.
        self._dearest = 1e-6

    @cached_property
    def _service(self) -> "DecisionService":
        from orchestrator.auto.service import DecisionService

        return DecisionService(self._prices, self._secrets, self._clients)

    def quote(self) -> Quote:
        """Always with an amount, because the budget lets calls of unknown price start only one at a time."""
        model = auto.service.model if (auto := self._router().auto) else ""
        most = self._prices.of_service(auto).cost(model, _MOST_USAGE) if auto else None
        return Quote(model, self._dearest if most is None else most)

    async def __call__(self, task: Task, prompt: Callable[[], str], router: Router) -> Judgement:
        from orchestrator.auto.rules import Unjudged
        from orchestrator.auto.states import state_of

        case = router.case(task)
        if isinstance(case, Unjudged):
            return Judgement(reason=case.reason, cost_usd=0.0)
        try:
            state = state_of(prompt(), router.agents[task.agent], case.auto.preset, self._secrets)
        except InputError:
            # The attempt will fail in the same way, and say why.
            return Judgement(reason="the prompt cannot be rendered", cost_usd=0.0)
        judgement = await self._service.ask(case.auto, state, case.questions)
        self._dearest = max(self._dearest, judgement.cost_usd or 0.0)
        return case.bind(judgement)
