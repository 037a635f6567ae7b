"""A scenario: what the models are like, how good the checks are, and what goes wrong when."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.project.data import data_folder
from orchestrator.routing.catalog import Catalog
from orchestrator.routing.ids import bare_id
from orchestrator.workflow.convert import Reader, fault
from orchestrator.workflow.documents import parse_yaml, read_text

MAX_SIZE = 2**20
# The entry of `models` for any model that has no other.
OTHER = "other"

Chance = Annotated[float, Meta(ge=0, le=1, description="a probability from 0 to 1, such as 0.6 for 60%")]
Seconds = Annotated[float, Meta(ge=0, le=1e6, description="a number of seconds from 0 to 1,000,000")]
Dollars = Annotated[float, Meta(ge=0, le=1e6, description="a number of dollars from 0 to 1,000,000, such as 0.05")]


class Model(Struct, frozen=True):
    """`latency` and `cost_usd` are the means for one call."""

    pass_rate: Chance
    latency: Seconds
    cost_usd: Dollars
    crash_rate: Chance | None = None
    hang_rate: Chance | None = None


class Checker(Struct, frozen=True):
    """The error rates are those of a task's checks taken together, so they mean what they do in `replay`."""

    false_accept: Chance = 0.0
    false_reject: Chance = 0.0
    # Of each check that calls no model.
    latency: Seconds = 0.0
    # The chance that a checker agent cannot tell, and the size of its call beside a producer's.
    inconclusive: Chance = 0.0
    size: Annotated[float, Meta(ge=0, le=1000, description="a factor from 0 to 1,000")] = 1.0


class Outage(Struct, frozen=True):
    """From `at`, for `lasts` seconds, calls are refused. `only` names models or providers."""

    at: Seconds
    lasts: Seconds
    only: Sequence[str] = ()
    rate: Chance = 1.0
    retry_after: Seconds | None = None


class Scenario(Struct, frozen=True):
    models: Mapping[str, Model]
    description: str = ""
    # How much of a result is down to the task, and so the same for every model and attempt.
    correlation: Chance = 0.0
    # For a task or a batch: standard deviations above the usual difficulty.
    difficulty: Mapping[str, Annotated[float, Meta(ge=-100, le=100, description="a number from -100 to 100")]] = {}
    # For a batch that is made from a reply: how long that list is.
    items: Mapping[str, Annotated[int, Meta(ge=0, le=100_000, description="a whole number up to 100,000")]] = {}
    # For a task whose `when` reads a reply: the chance that it runs.
    branches: Mapping[str, Chance] = {}
    # The standard deviation of the logarithm of a call's latency and cost.
    spread: Annotated[float, Meta(ge=0, le=2, description="a number from 0 to 2")] = 0.0
    # The chance that an agent whose work is wrong says so itself.
    admits: Chance = 0.0
    checker: Checker = Checker()
    crash_rate: Chance = 0.0
    hang_rate: Chance = 0.0
    storms: Sequence[Outage] = ()
    outages: Sequence[Outage] = ()
    kill_switch_at: Seconds | None = None

    def entry(self, model: str, catalog: Catalog) -> str:
        """The key of `models` for a routed model: by its id, else an alias of it, else its tier."""
        name = model.lower()
        ids = [name, bare_id(name), getattr(catalog.runtime(catalog.home).aliases.get(name), "model", None)]
        runtimes = catalog.runtimes.values()
        aliases = [alias for runtime in runtimes for alias, meant in runtime.aliases.items() if meant.model == name]
        by_lower: dict[str | None, str] = {key.lower(): key for key in self.models}
        for key in (*ids, *aliases, catalog.model(name).tier, OTHER):
            if key in by_lower:
                return by_lower[key]
        raise InputError(
            f"the workflow can call '{model}', which the scenario does not describe. "
            f"Add it, or `{OTHER}`, under `models` in a scenario file, beside {', '.join(self.models)}."
        )


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted((data_folder("catalog") / "scenarios").glob("*.yaml"))}


def load_scenario(name: str) -> Scenario:
    """A file, or the name of a scenario that ships with the package. An error starts with `FILE:LINE`."""
    known = shipped()
    path = Path(name) if os.path.isfile(name) else known.get(name.lower(), Path(name))  # noqa: PTH113
    if not os.path.lexists(path):
        hint = did_you_mean(name, known)
        raise InputError(f"'{name}' is neither a file nor a scenario.{hint} The scenarios are {', '.join(known)}.")
    document = parse_yaml(read_text(path, MAX_SIZE), str(path))
    try:
        given = Reader({}).fields(document.written, Scenario, ())
        if not given.get("models"):
            raise InputError("the scenario has no `models`. Give each one's pass_rate, latency and cost_usd there.")
        return _checked(Scenario(**given))
    except InputError as error:
        raise InputError(f"{document.locate(error.at)}: {error}") from None


def _checked(scenario: Scenario) -> Scenario:
    seen: dict[str, str] = {}
    for name, model in scenario.models.items():
        if seen.setdefault(name.lower(), name) != name:
            raise fault(("models", name), f"this is '{seen[name.lower()]}' again. Keep one.")
        if sum(trouble_rates(scenario, model)) > 1:
            raise fault(("models", name), "its crash_rate and hang_rate add up to more than 1.")
    return scenario


def trouble_rates(scenario: Scenario, model: Model) -> tuple[float, float]:
    """The chances that a call crashes and that it hangs."""
    return (
        scenario.crash_rate if model.crash_rate is None else model.crash_rate,
        scenario.hang_rate if model.hang_rate is None else model.hang_rate,
    )
