"""The built-in agents, models, families, services and scenarios, from their data files."""

import tomllib
from pathlib import Path

import yaml

from docs.generate.markdown import table
from orchestrator.project.agents import Agents
from orchestrator.project.catalog import load_catalog

CATALOG = Path(__file__).parents[2] / "catalog"


def page():
    known = load_catalog()
    yield "# Built-in agents and models"
    yield "## Agents"
    yield "The prompts are in [agents/](../../agents). [Routing](routing.md#agents) says how the columns are used."
    yield table(
        ["agent", "starts on", "phase", "verdict", *known.defaults],
        [
            (f"`{name}`", agent.tier, agent.phase, agent.verdict, *map((agent.profiles or {}).get, known.defaults))
            for name, agent in Agents(None).items()
        ],
    )
    yield "## Aliases"
    yield "What each [alias](routing.md#aliases-and-ids) means on each runtime, with any effort that goes with it."
    aliases = list(known.runtime(known.home).aliases)

    def entry(one):
        return one and one.model + (f" ({one.reasoning_effort})" if one.reasoning_effort else "")

    yield table(
        ["runtime", *aliases],
        [(f"`{name}`", *(entry(one.aliases.get(a)) for a in aliases)) for name, one in known.runtimes.items()],
    )
    yield "## Models"
    yield "An empty cell is not known. Any other model's id is sent as written, with the effort that was asked for."
    yield table(
        ["model", "provider", "tier", "efforts", "default effort"],
        [
            (
                name,
                one.provider,
                one.tier,
                one.efforts is not None and (", ".join(one.efforts) or "none"),
                one.default_effort,
            )
            for name, one in known.models.items()
        ],
    )
    yield "## Families"
    yield "The model in each of [AUTO's slots](auto.md#families), with its recommended effort."
    families = [tomllib.loads(path.read_text()) for path in sorted(CATALOG.glob("families/*.toml"))]
    yield table(
        ["family", *families[0]["child_models"]],
        [
            (f"`{one['id']}`", *(f"{name} ({one['effort_starts'][name]})" for name in one["child_models"].values()))
            for one in families
        ],
    )
    yield "## Decision services"
    yield "The services that [AUTO](auto.md#settings) can ask. An empty cell comes from your settings."
    services = tomllib.loads((CATALOG / "services.toml").read_text())
    yield table(
        ["service", "endpoint", "default model", "key"],
        [
            (f"`{name}`", *(key in one and f"`{one[key]}`" for key in ("endpoint", "model", "key")))
            for name, one in services.items()
        ],
    )
    yield "## Scenarios"
    yield "The scenarios that ship with [`simulate`](simulation.md#scenarios)."
    yield table(
        ["scenario", "what happens"],
        [
            (f"[`{path.stem}`](../../catalog/scenarios/{path.name})", yaml.safe_load(path.read_text())["description"])
            for path in sorted(CATALOG.glob("scenarios/*.yaml"))
        ],
    )
