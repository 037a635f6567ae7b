"""Writing a recommendation where the resolver reads it, unless a known task would be the worse for it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from orchestrator.auto.tuning import Proposal
from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Tier
from orchestrator.project.gsd_config import editing_settings, load_config, set_config_values
from orchestrator.project.root import Project
from orchestrator.results.ledger import batch_or_task
from orchestrator.routing.keys import KILL_SWITCH, LIGHT_LADDER, lookup, merged, nested
from orchestrator.routing.tiers import TIERS
from orchestrator.tuning.effects import Effect, effects
from orchestrator.tuning.estimates import named
from orchestrator.tuning.known import known_tasks
from orchestrator.tuning.starts import Advice

_CAP = "dynamic_routing.max_escalations"


class Change(Struct, frozen=True):
    key: str
    old: object
    new: object


class Applied(Struct, frozen=True):
    """What was written, and what is left for a person to edit, with the reasons."""

    changes: list[Change] = []
    edits: list[str] = []


def apply_ladder(project: Project, ladder: Sequence[str], tasks: Collection[str]) -> Applied:
    """Make a light-tier task climb exactly this ladder. `tasks` are the names in the table that it was tuned on."""
    if label := next((model for model in ladder if len(model.split()) > 1), None):
        raise InputError(
            f"nothing was written: '{label}' is not a model's id. Write the ladder in the workflow, as `ladder:`."
        )
    config = load_config(project)
    if len(ladder) > 1 and not config.escalate_on_failure:
        lift = f"Lift it with `orchestrate config set {KILL_SWITCH} true`, and apply again."
        return Applied(edits=[f"the kill-switch is on, so tasks would stay on {ladder[0]}. {lift}"])
    values: dict[str, object] = {"dynamic_routing.enabled": True, LIGHT_LADDER: list(ladder)}
    values |= {f"dynamic_routing.tier_models.{tier}": model for tier, model in zip(TIERS, ladder, strict=False)}
    # The cap also binds tasks' own ladders, so it is never lowered, and never written where there was none.
    if config.max_escalations is not None and config.max_escalations < len(ladder) - 1:
        values[_CAP] = len(ladder) - 1
    overlay: dict[str, object] = {}
    for key, value in values.items():
        overlay = merged(overlay, nested(key, value))

    found = list(effects(project, known_tasks(project), ladder, config=overlay))
    names = set(map(batch_or_task, tasks))
    tuned = [one for one in found if one.task.name in names and not one.checker]
    # A table from elsewhere names no task of this project, and is taken to be about all that start on the light tier.
    agents = {one.task.agent for one in tuned or found}
    harmed = [one for one in found if not (one.harmless or (one.fits and one.task.agent in agents))]
    missed = [one for one in tuned or found if not (one.fits or one.checker)]
    if harmed:
        return Applied(edits=[_harm(harmed), *_ladder_edits(tuned, ladder)])
    edits = _ladder_edits(missed, ladder) if missed else []
    if tuned and len(missed) == len(tuned):
        return Applied(edits=edits)
    changes = [Change(key, old, new) for key, new in values.items() if (old := lookup(config.data, key)) != new]
    if changes:
        set_config_values(project, values)
    if config.model_overrides:
        edits.append(f"model_overrides still pins {', '.join(config.model_overrides)}.")
    return Applied(changes, edits)


def apply_starts(project: Project, advices: Sequence[Advice], proposals: Sequence[Proposal]) -> Applied:
    """Write agents' starting tiers and AUTO's starts to orchestrator.toml, keeping its comments and order."""
    tiers: dict[str, Tier] = {}
    edits = [f"in the workflow, {advice.drop.edit}." for advice in advices if advice.drop]
    moving = [(advice, advice.tier) for advice in advices if advice.tier]
    known = known_tasks(project) if moving else []
    for advice, tier in moving:
        found = effects(project, known, advice.ladder, tiers={advice.agent: tier})
        own = [one for one in found if one.task.agent == advice.agent]
        tuned = [one for one in own if one.task.name in advice.names and not one.checker]
        if harmed := [one for one in own if not (one.harmless or one.fits)]:
            edits += _harm(harmed), *_ladder_edits(tuned, advice.ladder)
            continue
        if missed := [one for one in tuned if not one.fits]:
            edits += _ladder_edits(missed, advice.ladder)
        if not tuned or len(missed) < len(tuned):
            tiers[advice.agent] = tier

    old = project.settings.tiers
    moves = [(("tiers", name), old.get(name), tier) for name, tier in tiers.items() if old.get(name) != tier]
    wanted = [*moves, *((("auto", *one.key), one.old, one.new) for one in proposals)]
    if wanted:
        with editing_settings(project) as document:
            for (*sections, key), _, new in wanted:
                table = document
                for section in sections:
                    table.setdefault(section, {})
                    table = table[section]
                table[key] = new
    return Applied([Change(".".join(path), was, new) for path, was, new in wanted], edits)


def _harm(harmed: Sequence[Effect]) -> str:
    first = harmed[0]
    who = f"{'the checker of ' * first.checker}{named([first.task.name])} in {first.where}"
    more = f", and change the ladders of {len(harmed) - 1:,} more" if len(harmed) > 1 else ""
    return f"the recommendation was not written, since it would move {who} to {' → '.join(first.after.models)}{more}."


def _ladder_edits(missed: Iterable[Effect], ladder: Sequence[str]) -> list[str]:
    """How to give tasks the ladder in their workflow, with whatever else would keep them from climbing it."""
    write = f"write `ladder: [{', '.join(ladder)}]` on"
    groups = defaultdict(list)
    for one in missed:
        groups[one.where, obstacle(one, len(ladder) - 1)].append(one.task.name)
    edits = [
        f"to use the recommendation, {write} {named(names)} in {where}{also}."
        for (where, also), names in groups.items()
    ]
    return edits or [f"to use the recommendation, {write} the tasks that were tuned."]


def obstacle(one: Effect, steps: int) -> str:
    """What else must change for the task to climb this many steps, as the end of a sentence."""
    rule = one.after.routes[0].rule
    if rule in ("model", "model_overrides"):
        return f", and remove the pin in `{rule}`"
    if steps and (one.after.disabled or one.after.max_escalations < steps):
        return f", and see that no config turns off routing or escalation, or sets max_escalations below {steps}"
    return ""
