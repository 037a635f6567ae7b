"""AUTO's rules: which questions to ask about a task, and the rungs that each answer gives."""

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.auto.families import Family
from orchestrator.auto.settings import MAIN_AGENT, Auto
from orchestrator.core.judgements import DEPTHS, SLOTS, UNCLEAR, Answer, Judgement, Slot
from orchestrator.core.tasks import Effort, Rung, Task
from orchestrator.routing.catalog import Catalog
from orchestrator.routing.efforts import moved
from orchestrator.routing.rules import choose
from orchestrator.routing.targets import model_id

if TYPE_CHECKING:
    from orchestrator.routing.router import Router

_QUESTION = (
    "AUTO could not tell this task's goal or scope, and does not guess. "
    "Approve it with a note that says what is wanted, and it takes its ordinary route."
)


class Unjudged(Struct, frozen=True):
    """Why the service is not asked. `warns` where the user would expect it to be; `fault` for bad input."""

    reason: str
    warns: bool = False
    fault: bool = False

    @property
    def is_judged(self) -> bool:
        """Bad input still gets a judgement, which records the fault. This happens if AUTO is turned on mid-run."""
        return self.fault


class Case(Struct, frozen=True):
    """A task that AUTO will judge. `given` and `effort` are the rungs and the effort that the user set."""

    auto: Auto
    catalog: Catalog
    family: Family
    main: str
    given: tuple[Rung, ...] = ()
    effort: Effort | None = None
    is_judged: ClassVar[bool] = True

    @property
    def questions(self) -> tuple[str, ...]:
        return ("depth",) if self.given else ("capability",) if self.effort else ("capability", "depth")

    def slot_model(self, slot: Slot) -> str:
        return "".join(self.main.rpartition("/")[:2]) + self.family.child(slot)

    def bind(self, judgement: Judgement) -> Judgement:
        """The service's answers, with the rungs that they give."""
        judgement = replace(judgement, family=self.family.id)
        if not judgement.answers:
            return judgement
        capability, depth = judgement.choice("capability"), judgement.choice("depth") or "baseline"
        if capability == UNCLEAR:
            return replace(judgement, reason="the task lacks a goal or a scope", question=_QUESTION)
        if self.given:
            rungs = tuple(replace(rung, effort=rung.effort or self._depth(rung.model, depth)) for rung in self.given)
            reason, open_effort = None, not self.given[0].effort
        else:
            rungs, reason = self._rungs_from(next(slot for slot in SLOTS if slot == capability), depth)
            open_effort = not self.effort
        start = self.auto.start(rungs[0].model, self.catalog) if rungs and rungs[0].effort and open_effort else None
        return replace(judgement, rungs=rungs, reason=reason, start=start)

    def outcomes(self) -> Iterator[Judgement]:
        """The judgement for each possible combination of answers, `unclear` aside."""
        labels = {"capability": SLOTS, "depth": DEPTHS}
        for choices in product(*(labels[question] for question in self.questions)):
            yield self.bind(Judgement(answers=dict(zip(self.questions, map(Answer, choices), strict=True))))

    def unusable(self, model: str) -> str | None:
        """Why this task cannot use the model, or None if it can."""
        mine, theirs = self.catalog.provider(self.main), self.catalog.provider(model)
        if mine and theirs and mine != theirs:
            return f"{model} is another provider's"
        if not self.effort and self.auto.start(model, self.catalog) and not self._depth(model, "baseline"):
            return f"{model} has no effort within the cap"
        return self.auto.unusable(model, self.effort, self.catalog)

    def _rungs_from(self, judged: Slot, depth: str) -> tuple[tuple[Rung, ...], str | None]:
        first, *above = map(self.slot_model, SLOTS[SLOTS.index(self.auto.slot(self.family, judged)) :])
        if reason := self.unusable(first):
            if refused := self.auto.unusable(self.main, self.effort, self.catalog):
                return (), reason if first == self.main else f"{reason}, and {refused}"
            first, reason = self.main, f"{reason}, so the main model stands in"
            above = [model for model in above if self.catalog.outranks(model, first)]
        models = dict.fromkeys((first, *(model for model in above if not self.unusable(model))))
        return tuple(Rung(model, self.effort or self._depth(model, depth)) for model in models), reason

    def _depth(self, model: str, depth: str) -> Effort | None:
        start, cap = self.auto.start(model, self.catalog), self.auto.settings.effort_cap
        return moved(start.effort, DEPTHS[depth], self.catalog.model(model), cap) if start else None


def open_case(router: "Router", task: Task) -> Case | Unjudged:
    auto, catalog = router.auto, router.catalog
    if auto is None or auto.settings.mode == "manual":
        return Unjudged("the mode is MANUAL")
    if task.trial:
        return Unjudged("a trial is pinned to the rung that it measures")
    if "conversation" in (task.extras or ()) and task.agent != MAIN_AGENT:
        return Unjudged("unsupported: a fork continues another's conversation, and is passed through")

    main = main_model(router, task, auto.settings.main_model)
    family = auto.family(main)
    if family is None:
        return Unjudged(f"{auto.lock(main)}. Set `main_model` under [auto], or add a family", warns=True)
    if not router.serves(task.backend, main):
        backend = f"back end '{task.backend}'" if task.backend else "the default back end"
        return Unjudged(f"{backend} does not serve the main model {main}, so its tasks are not judged", warns=True)

    effort = task.effort or router.config.agent_efforts.get(task.agent)
    case = Case(auto, catalog, family, main, _given(router, task, effort), effort)
    if fault := next(_faults(case), None):
        return Unjudged(f"{fault}, and AUTO never replaces an explicit choice", fault=True)
    if case.given and all(rung.effort for rung in case.given):
        return Unjudged("the model and the effort are both explicit")
    if case.given and not any(auto.start(rung.model, catalog) for rung in case.given if not rung.effort):
        return Unjudged(f"{case.given[0].model} is explicit, and has no recommended effort to move from")
    return case


def main_model(router: "Router", task: Task, named: str | None) -> str:
    """The settings' `main_model`, or else the model that the config would give this task."""
    ask = router.question(Task(task.name, task.agent, tier=task.tier))
    ordinary = choose(replace(ask, config=replace(ask.config, model_overrides={})))[1].model
    target = router.target(task.backend)
    model, _ = model_id(named or ordinary, target, router.config, router.catalog, omittable=False)
    # An alias that is left stands for its home runtime's id, unless the back end is a server with its own names.
    return model if target.runtime == "" else router.catalog.full_id(model)


def _given(router: "Router", task: Task, effort: Effort | None) -> tuple[Rung, ...]:
    """The explicit model of each attempt, by the id that its back end gets, with any explicit effort."""
    ask = router.question(task)
    kind = choose(ask)[0].kind
    count = 1 if kind == "pin" else len(task.ladder or ())
    given = []
    for _, rung in (choose(replace(ask, attempt=attempt)) for attempt in range(count)):
        target = router.target(rung.backend or task.backend)
        model, _ = model_id(rung.model, target, router.config, router.catalog, omittable=False)
        given.append(Rung(model, rung.effort or effort))
    return tuple(given)


def _faults(case: Case) -> Iterator[str]:
    """An error for each explicit model or effort that cannot be used."""
    for rung in case.given:
        if fault := case.auto.unusable(rung.model, rung.effort, case.catalog):
            yield fault
    if case.effort and not case.given:
        for model in map(case.slot_model, SLOTS):
            if not any(case.catalog.model(one).accepts(case.effort) for one in (model, case.main)):
                yield f"neither {model} nor the main model {case.main} has the effort '{case.effort}'"
