"""Folding a `match_top` batch's events, and summing the batch up."""

from math import floor, log10

from orchestrator.core.events import ItemCounted, SamplePlanned
from orchestrator.core.samples import MatchSummary, Sample


def add_to_samples(samples: dict[str, Sample], event: SamplePlanned | ItemCounted) -> None:
    sample = samples.get(event.batch)
    if isinstance(event, SamplePlanned):
        if sample is None or sample.plan.definition != event.plan.definition:
            sample = samples[event.batch] = Sample(event.plan)
        elif sample.plan.earlier_samples != event.plan.earlier_samples:
            sample.rows = {}
        sample.plan = event.plan
    elif sample:
        sample.trusted += event.trusted
        if sample.cost_usd is not None:
            sample.cost_usd = None if event.cost_usd is None else sample.cost_usd + event.cost_usd
        if event.model is not None:
            sample.answered[event.model] = sample.answered.get(event.model, 0) + 1
        if event.place is not None and event.place not in sample.rows:
            sample.rows[event.place] = event.answers
            for answer in event.answers:
                if answer.rung < len(sample.plan.models) - 1:
                    sample.lower_usd += answer.cost_usd or 0.0
                elif not answer.failed:
                    sample.top_answers += 1
                    sample.top_usd += answer.cost_usd or 0.0


def summary_of(sample: Sample) -> MatchSummary:
    plan, answered = sample.plan, sample.answered
    return MatchSummary(
        plan.target,
        plan.share_seen,
        sum(answered.values()),
        sample.top_answers,
        {model: answered[model] for model in (*plan.names, *answered) if model in answered},
        plan.names[-1],
        None if sample.cost_usd is None else round(sample.cost_usd, 10),
        _top_cost(sample),
        plan.reason,
    )


def summary_lines(batch: str, summary: MatchSummary) -> list[str]:
    top = summary.top_model
    lines = [f"{batch}: at least {summary.promised * 100:.10g}% of its outputs are to match {top}'s."]
    if summary.reason:
        which = "The rest" if summary.answered.keys() - {top} else "Its items"
        lines[0] += f" {which} went to {top}, since {summary.reason}."
    elif summary.share_seen is None:
        lines[0] += f" Its sample is not complete: {top} has answered {summary.sampled:,} so far."
    else:
        lines[0] += f" In the test {summary.share_seen:.1%} did. Sampling put {summary.sampled:,} items to {top}."
    if summary.answered:
        answered = ", ".join(f"{model} {count:,}" for model, count in summary.answered.items())
        lines.append(f"{batch}: answered by {answered}. {_cost_text(summary)}")
    return lines


def _top_cost(sample: Sample) -> float | None:
    if sample.cost_usd is None:
        return None
    if sample.plan.stage == "top" and not sample.trusted:
        # The last rung has answered every item, so its cost needs no estimate.
        return round(max(sample.cost_usd - sample.lower_usd, 0.0), 10)
    items = sum(sample.answered.values())
    return round(sample.top_usd / sample.top_answers * items, 10) if sample.top_answers else None


def _cost_text(summary: MatchSummary) -> str:
    cost, alone, top = summary.cost_usd, summary.top_cost_usd, summary.top_model
    if cost is None or alone is None:
        return "Some of its calls have no price, so its cost cannot be compared."
    # Cents, or three figures of a smaller sum.
    places = max(2, 2 - floor(log10(alone or cost or 1)))
    spent = f"It cost ${cost:,.{places}f}{' with the sample' * bool(summary.sampled)}"
    if not alone:
        return f"{spent}, and {top} costs nothing."
    return f"{spent}, {cost / alone:.2f} of the ${alone:,.{places}f} of {top} alone."
