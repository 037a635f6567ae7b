"""AUTO's decisions as they are shown to people, and rating them."""

import time
from collections.abc import Iterator, Mapping
from typing import get_args

from msgspec import Struct

from orchestrator.auto.ratings import Grade, Rating, delete_rating, judged_runs, read_ratings, save_rating
from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.judgements import LABELS, Answer, Judgement, Start
from orchestrator.core.routes import Route
from orchestrator.core.steps import CHECK_FIRST
from orchestrator.core.tasks import Effort, Rung
from orchestrator.journal.store import Journal
from orchestrator.results.values import Attempt, TaskResult

GRADES: tuple[Grade, ...] = get_args(Grade)


class Choice(Struct, frozen=True):
    """One answer. None marks a figure that the service did not provide. No figure here is a success rate."""

    choice: str
    # The service's own, and the one that its distribution implies.
    certainty: float | None
    implied_certainty: float | None
    distribution: Mapping[str, float | None]


class Decision(Struct, frozen=True, kw_only=True):
    """`model`, `effort` and `rule` are the first attempt's, whether or not AUTO `routed` it."""

    routed: bool
    # Whether a request carried the chosen model and effort. It says nothing of success.
    applied: bool
    model: str | None
    effort: Effort | None
    rule: str | None
    reason: str | None
    question: str | None
    choices: Mapping[str, Choice]
    rungs: tuple[Rung, ...]
    start: Start | None
    family: str | None
    preset: str | None
    service: str | None
    decision_model: str | None
    cost_usd: float | None
    seconds: float
    rating: Grade | None


def certainty(shares: Mapping[str, float | None]) -> float | None:
    """How far the likeliest answer stands above an even split, from 0 to 1. None unless every share is known."""
    known = [share for share in shares.values() if share is not None]
    even = 1 / len(shares)
    return round(max(max(known) - even, 0) / (1 - even), 6) if len(known) == len(shares) else None


def describe(
    judgement: Judgement, route: Route | Attempt | Rung | None, sent: bool = False, rating: Grade | None = None
) -> Decision:
    """`route` is the one that the task took, if `sent`, or else would take."""
    chosen = judgement.rungs[0] if judgement.rungs else None
    route = route or chosen
    carried = bool(chosen and route and route.model == chosen.model and chosen.effort in (None, route.effort))
    return Decision(
        routed=chosen is not None,
        applied=sent and carried,
        model=route.model if route else None,
        effort=route.effort if route else None,
        rule=getattr(route, "rule", None),
        choices={question: _choice(question, answer) for question, answer in judgement.answers.items()},
        rating=rating,
        **{name: getattr(judgement, name) for name in Judgement.__struct_fields__ if name != "answers"},
    )


def decision_of(result: TaskResult, rating: Rating | None = None) -> Decision | None:
    """None for a task that was not judged. A rating of an earlier decision under the task's name is left out."""
    if result.judgement is None:
        return None
    first = first_request(result)
    grade = rating.grade if rating and rating.judgement == result.judgement else None
    return describe(result.judgement, first, first is not None, grade)


def decisions_of(journal: Journal, run: str, tasks: Mapping[str, TaskResult]) -> dict[str, Decision]:
    """The decisions among a run's tasks, with their ratings."""
    ratings = {rating.task: rating for rating in read_ratings(journal, run)}
    return {name: found for name, result in tasks.items() if (found := decision_of(result, ratings.get(name)))}


def first_request(result: TaskResult) -> Attempt | None:
    """The first call that reached a back end. One that failed in no time at all never left."""
    calls = (*result.attempts, result.pending_call)
    return next((c for c in calls if c and c.rule != CHECK_FIRST.rule and (c.seconds or c.verdict != "FAILED")), None)


def applied_request(result: TaskResult) -> Attempt | None:
    """The task's first request, if it carried the route that AUTO chose."""
    decision = decision_of(result)
    return first_request(result) if decision and decision.applied else None


def rate(journal: Journal, grade: str, run: str | None = None, task: str | None = None) -> Rating:
    """Rate an applied decision, the latest by default, or change its rating. No route changes."""
    word = next((known for known in GRADES if known == "-".join(grade.lower().replace("_", " ").split())), None)
    if word is None:
        raise InputError(f"a rating is one of {', '.join(GRADES)}, not '{grade}'.{did_you_mean(grade, GRADES)}")
    found = max(_applied(journal, run, task), key=lambda one: one[2].started, default=None)
    if found is None:
        raise InputError(
            "there is no applied decision to rate. Only a route that AUTO chose and a request took has one."
        )
    run, task, request, judgement = found
    rating = Rating(run, task, word, time.time(), request.agent, judgement)
    save_rating(journal, rating)
    return rating


def withdraw(journal: Journal, run: str | None = None, task: str | None = None) -> Rating:
    """Remove a rating, the latest by default. Its run need not be in the journal any more."""
    ratings = read_ratings(journal, run) or read_ratings(journal, run and journal.find(run))
    rating = max((one for one in ratings if task in (None, one.task)), key=lambda one: one.time, default=None)
    if rating is None:
        raise InputError(f"there is no rating{f' of {task!r}' if task else ''} to withdraw.")
    delete_rating(journal, rating)
    return rating


def _applied(journal: Journal, run: str | None, task: str | None) -> Iterator[tuple[str, str, Attempt, Judgement]]:
    """The applied decisions of the run, or else of the latest run that has any, or that has this task."""
    for name in judged_runs(journal) if run is None else [journal.find(run)]:
        tasks = journal.read(name).tasks
        if run and task and task not in tasks:
            raise InputError(f"run {name} has no task '{task}'.{did_you_mean(task, tasks)}")
        found = task in tasks
        for key, result in tasks.items():
            if task in (None, key) and result.judgement and (request := applied_request(result)):
                found = True
                yield name, key, request, result.judgement
        if found:
            return


def _choice(question: str, answer: Answer) -> Choice:
    shares = {label: answer.probabilities.get(label) for label in LABELS[question]}
    return Choice(answer.choice, answer.confidence, certainty(shares), shares)
