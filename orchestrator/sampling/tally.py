"""Folding a `match_top` batch's events, and summing the batch up."""

from statistics import fmean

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
        if event.place is not None:
            sample.rows.setdefault(event.place, event.answers)


def summary_of(sample: Sample) -> MatchSummary:
    plan, answered = sample.plan, sample.answered
    return MatchSummary(
        plan.target,
        plan.share_seen,
        sum(answered.values()),
        sum(map(bool, sample.rows.values())),
        {model: answered[model] for model in (*plan.models, *answered) if model in answered},
        plan.models[-1],
        None if sample.cost_usd is None else round(sample.cost_usd, 10),
        _top_cost(sample),
        plan.reason,
    )


def summary_lines(batch: str, summary: MatchSummary) -> list[str]:
    top = summary.top_model
    lines = [f"{batch}: at least {summary.promised * 100:.4g}% of its outputs are to match {top}'s."]
    if summary.reason:
        lines[0] += f" Its items went to {top}, since {summary.reason}."
    elif summary.share_seen is None:
        lines[0] += f" Its sample is not complete: {summary.sampled:,} items so far."
    else:
        lines[0] += f" {summary.share_seen:.1%} matched in the sample, and {top} answered {summary.sampled:,} for that."
    if summary.answered:
        answered = ", ".join(f"{model} {count:,}" for model, count in summary.answered.items())
        lines.append(f"{batch}: answered by {answered}. {_cost_text(summary)}")
    return lines


def _top_cost(sample: Sample) -> float | None:
    top, answers = len(sample.plan.models) - 1, [answer for row in sample.rows.values() for answer in row]
    if sample.cost_usd is None:
        return None
    if sample.plan.stage == "top" and not sample.trusted:
        # The last rung has answered every item, so its cost needs no estimate.
        return round(sample.cost_usd - sum(each.cost_usd or 0.0 for each in answers if each.rung != top), 10)
    costs = [each.cost_usd or 0.0 for each in answers if each.rung == top]
    return round(fmean(costs) * sum(sample.answered.values()), 10) if costs else None


def _cost_text(summary: MatchSummary) -> str:
    cost, alone = summary.cost_usd, summary.top_cost_usd
    if cost is None or not alone:
        return "With no prices, its cost cannot be compared."
    return f"It cost ${cost:.4g} with the sample, {cost / alone:.2f} of the ${alone:.4g} of {summary.top_model} alone."
