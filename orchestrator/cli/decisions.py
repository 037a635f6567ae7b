"""AUTO's decisions and plans as lines for a terminal, for `auto`, `chat`, `show` and `--dry-run`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from orchestrator.cli.format import dollars
from orchestrator.cli.summary import rung

if TYPE_CHECKING:
    from orchestrator.auto.decisions import Choice, Decision
    from orchestrator.core.judgements import Start

_BAR = 20
_MISSING = "not provided"
_SOURCES = {"settings": "the project's setting", "family": "its family's start", "catalog": "the catalog's default"}


def decision_lines(decision: "Decision", preview: bool = False) -> Iterator[str]:
    route = rung(decision.model or "", decision.effort)
    if decision.question:
        yield f"AUTO: no route, since {decision.reason}" + ("; it would pause for a person" if preview else "")
    elif not decision.routed:
        yield f"AUTO: not routed: {decision.reason}"
    else:
        chosen = [rung(one.model, one.effort) for one in decision.rungs]
        state = "nothing is bound" if preview else "applied" if decision.applied else "not applied"
        instead = "" if preview or decision.applied else f": {route} was sent" if decision.rule else " yet"
        yield f"AUTO: {chosen[0]} ({state}{instead})" + (f", rated {decision.rating}" if decision.rating else "")
        if decision.reason:
            yield f"  {decision.reason}"
        if decision.start:
            yield f"  effort is measured from {start_text(decision.start)}"
        if len(chosen) > 1:
            yield f"  escalation, where it is on, climbs to {' → '.join(chosen[1:])}"
    if decision.rule and not decision.routed:
        yield f"  ordinary route: {route} (rule {decision.rule})"
    for question, choice in decision.choices.items():
        yield from _choice_lines(question, choice)
    if decision.service:
        asked = f"{decision.decision_model} at {decision.service}, preset {decision.preset}, family {decision.family}"
        yield f"  {asked}, cost {dollars(decision.cost_usd)}, {decision.seconds:.1f} s"


def start_text(start: "Start") -> str:
    return f"{start.effort}, {_SOURCES[start.source]}"


def judged_line(view: dict[str, Any]) -> str:
    among = ", ".join(view["models"]) or "no usable model"
    return f"POST {view['endpoint']} judges {' and '.join(view['questions'])} first, for {among}"


def _choice_lines(question: str, choice: "Choice") -> Iterator[str]:
    certainty = _MISSING if choice.certainty is None else f"{choice.certainty:.0%}"
    if choice.certainty is None and choice.implied_certainty is not None:
        certainty += f" (the distribution implies {choice.implied_certainty:.0%})"
    yield f"  {question}: {choice.choice}, certainty {certainty}"
    for label, share in choice.distribution.items():
        bar = _MISSING if share is None else f"{'█' * round(share * _BAR):·<{_BAR}} {share:4.0%}"
        yield f"    {label:20}  {bar}"
