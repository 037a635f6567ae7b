"""One run's made-up models and checks. Only here is it known whether a piece of work is right.

Every draw is a hash of what it is about (the seed, the run, the task, the model, which try), never the next number of
a stream. So each config meets the same tasks and the same luck, in whatever order it calls, and in any process.
"""

import asyncio
import math
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from statistics import NormalDist
from struct import Struct as Layout

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.calls import BATCH_RATE, Backend, Call, Reply
from orchestrator.core.errors import CallError, ShareSpentError, TransientError
from orchestrator.core.tasks import Check, batch_of
from orchestrator.simulation.scenario import Outage, Scenario, trouble_rates
from orchestrator.simulation.timeline import Timeline

_unpack = Layout("<6I").unpack
_normal = NormalDist().inv_cdf
# A reply's text is whether it is right, and then the index of the check that will reject it, if one will.
RIGHT, WRONG = "right", "wrong"


class Profile(Struct, frozen=True):
    """A routed model under a scenario. Work is right when its score, a standard normal, is below `skill`."""

    entry: str
    skill: float
    latency: float
    # What a latency that varies is rounded to, a twentieth of the mean or finer, so that calls often end together.
    digits: int
    cost_usd: float
    crash_rate: float
    hang_rate: float
    # Each with what its refusals say.
    outages: Sequence[tuple[Outage, str]]


def profile_of(scenario: Scenario, entry: str, names: set[str]) -> Profile:
    """`names` are all that an outage may call this model."""
    model = scenario.models[entry]
    rate = model.pass_rate
    kinds = ((scenario.storms, "429: rate limited"), (scenario.outages, "503: unavailable"))
    outages = [(o, said) for some, said in kinds for o in some if not o.only or names & set(map(str.lower, o.only))]
    skill = _normal(rate) if 0 < rate < 1 else math.copysign(math.inf, rate - 0.5)
    digits = math.ceil(math.log10(20 / max(model.latency, 1e-6)))
    return Profile(entry, skill, model.latency, digits, model.cost_usd, *trouble_rates(scenario, model), outages)


class FakeModels:
    """`checks` has the number of checks of each task and batch. `spent_usd` includes calls that never came back."""

    def __init__(
        self,
        scenario: Scenario,
        profiles: Mapping[str, Profile],
        checks: Mapping[str, int],
        seed: str,
        timeline: Timeline,
    ) -> None:
        self.spent_usd = 0.0
        self._scenario, self._profiles, self._checks, self._seed = scenario, profiles, checks, seed
        self._timeline = timeline
        self._shared, self._own = math.sqrt(scenario.correlation), math.sqrt(1 - scenario.correlation)
        self._tries: dict[str, int] = {}
        self._latest: dict[str, str] = {}

    def jitter(self) -> float:
        return self._next("jitter")[0]

    def chance(self, about: str) -> float:
        """A number from 0 to 1 that is the same throughout the run."""
        return self._draw(f"chance\0{about}")[0]

    async def answer(self, call: Call, share: float | None, rate: float = 1.0) -> Reply:
        """`share` is the cost at which the back end would stop, and `rate` the part of the price that it charges."""
        scenario, model = self._scenario, self._profiles[call.model]
        checking = call.role == "checker"
        about = f"{call.task}\0{model.entry}\0{call.role}"
        for outage, said in model.outages:
            if (
                0 <= self._timeline.now() - outage.at < outage.lasts
                and self._next(f"{about}\0refused")[0] < outage.rate
            ):
                raise TransientError(said, outage.retry_after)

        trouble, length, luck, *more = self._next(about)
        size = scenario.checker.size if checking else 1.0
        if spread := scenario.spread:
            size *= math.exp(spread * (_normal(length) - spread / 2))
        if stopped := share is not None and model.cost_usd * size > share:
            size = share / model.cost_usd
        cost = model.cost_usd * size * rate
        self.spent_usd += cost
        if trouble < model.hang_rate:
            await asyncio.Future()
        await self._timeline.sleep(model.latency if size == 1 else round(model.latency * size, model.digits))
        if stopped:
            raise ShareSpentError("the call spent its share of the budget", spent=Reply(cost_usd=cost))
        if trouble < model.hang_rate + model.crash_rate:
            raise CallError("the agent crashed", spent=Reply(cost_usd=cost))
        if checking:
            return Reply("checked", self._verdict(call, luck), cost)
        return self._work(call.task, model, cost, luck, *more)

    def _work(self, task: str, model: Profile, cost: float, luck: float, pride: float, eye: float, who: float) -> Reply:
        scenario, batch = self._scenario, task if task in self._checks else batch_of(task)
        score = self._own * _normal(luck) + scenario.difficulty.get(batch, 0.0)
        if self._shared:
            score += self._shared * _normal(self._draw(task)[0])
        right = score < model.skill
        rejected = eye < (scenario.checker.false_reject if right else 1 - scenario.checker.false_accept)
        text = RIGHT if right else WRONG
        self._latest[task] = text = f"{text} {int(who * self._checks[batch])}" if rejected else text
        return Reply(text, "FLAG" if not right and pride < scenario.admits else "PASS", cost)

    def _verdict(self, call: Call, luck: float) -> str:
        if luck < self._scenario.checker.inconclusive:
            return "INCONCLUSIVE"
        return "PASS" if _passes(self._latest.get(call.task, ""), call.prompt.partition("\n")[0]) else "FLAG"

    def _next(self, about: str) -> list[float]:
        tries = self._tries[about] = self._tries.get(about, 0) + 1
        return self._draw(f"{about}\0{tries}")

    def _draw(self, about: str) -> list[float]:
        """Six independent numbers, each uniform and strictly between 0 and 1."""
        digest = blake2b(f"{self._seed}\0{about}".encode(errors="replace"), digest_size=24).digest()
        return [(number + 0.5) / 2**32 for number in _unpack(digest)]


class FakeBackend(Backend):
    """Routes and keeps a budget as the back end that it replaces does, and leaves the answers to a `FakeModels`."""

    reports_cost = True

    def __init__(self, like: Backend, world: FakeModels | None = None) -> None:
        self.runtime, self.enforces_budget, self._world = like.runtime, like.enforces_budget, world
        self.rate: float = like.rate if isinstance(like, FakeBackend) else BATCH_RATE if like.batched else 1.0

    async def __call__(self, call: Call, /) -> Reply:
        assert self._world is not None
        return await self._world.answer(call, call.budget_usd if self.enforces_budget else None, self.rate)


def simulated_check(check: Check, index: int, scenario: Scenario, timeline: Timeline) -> Check:
    """A checker agent is still routed and called. Its prompt tells the world which check it is."""
    if check.agent:
        return replace(check, prompt=str(index))
    latency, name = scenario.checker.latency, str(index)

    async def look(output: str) -> bool:
        if latency:
            await timeline.sleep(latency)
        return _passes(output, name)

    return Check(function=look, name=name, timeout=check.timeout)


def _passes(output: str, check: str) -> bool:
    """With `check_first` there is no work yet, and so nothing to pass."""
    return bool(output) and output.partition(" ")[2] != check
