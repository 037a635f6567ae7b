"""The ways of routing one workflow that a simulation compares."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.core.tasks import Rung
from orchestrator.core.workflows import Workflow
from orchestrator.project.gsd_config import MAX_CONFIG_SIZE
from orchestrator.routing.catalog import Catalog
from orchestrator.routing.config import parse_config
from orchestrator.routing.keys import merged
from orchestrator.simulation.scenario import Scenario
from orchestrator.workflow.documents import parse_json, parse_yaml, read_text


class Variant(Struct, frozen=True):
    """`overlay` is laid over the workflow's config. `ladder` replaces every producer's routing, but no checker's."""

    name: str
    overlay: Mapping[str, Any] = {}
    ladder: Sequence[str] = ()

    def applied(self, workflow: Workflow) -> Workflow:
        config, tasks = merged(workflow.config, self.overlay), workflow.tasks
        if len(self.ladder) == 1:
            tasks = [replace(task, model=self.ladder[0], ladder=None, trial=True) for task in tasks]
        elif self.ladder:
            climb = {"enabled": True, "max_escalations": len(self.ladder) - 1}
            config = merged(config, {"dynamic_routing": climb, "model_overrides": {t.agent: None for t in tasks}})
            rungs = tuple(map(Rung, self.ladder))
            tasks = [replace(task, model=None, ladder=rungs) for task in tasks]
        return replace(workflow, config=config, tasks=tasks)


def config_file(path: str) -> Variant:
    """Keys of `.planning/config.json`, in JSON or YAML."""
    text = read_text(path, MAX_CONFIG_SIZE)
    if path.lower().endswith(".json"):
        # YAML would let through what the real config file may not have. It is still what gives line numbers.
        parse_json(text, path)
    document = parse_yaml(text, path)
    try:
        if not isinstance(document.data, dict) or "tasks" in document.data:
            raise InputError("expected the keys of .planning/config.json, such as `dynamic_routing`.")
        parse_config(document.data)
    except InputError as error:
        raise InputError(f"{document.locate(error.at)}: {error}") from None
    return Variant(str(Path(path)), document.data)


def ladder_config(written: str) -> Variant:
    models = [model.strip() for model in written.split(",")]
    if not all(models):
        raise InputError(f"--ladder '{written}' has an empty rung. Write model names with commas between them.")
    return Variant(",".join(models), ladder=models)


def baselines(scenario: Scenario, catalog: Catalog) -> list[Variant]:
    """One attempt at every task, by the scenario's cheapest model and by the one that passes most."""
    models = scenario.models
    aliases: dict[str, str] = {str(tier): alias for tier, alias in catalog.tiers.items()}
    cheapest = min(models, key=lambda name: (models[name].cost_usd, -models[name].pass_rate))
    strongest = min(models, key=lambda name: (-models[name].pass_rate, models[name].cost_usd))

    def callable_as(entry: str) -> str:
        """A tier goes by its alias, which has a provider, unless the scenario gives that an entry of its own."""
        alias = aliases.get(entry.lower(), entry)
        return alias if scenario.entry(alias, catalog) == entry else entry

    ends = {"always-cheapest": cheapest, "always-strongest": strongest}
    return [Variant(name, ladder=[callable_as(entry)]) for name, entry in ends.items()]
