"""Our answers beside those of GSD's published resolver.

gsd-resolver.jsonl records what get-shit-done-cc 1.42.3 (MIT licence) answers: a config a line, with each agent's
model at attempts 0 to 3.
"""

import itertools
import json
import subprocess
from pathlib import Path

from orchestrator import is_valid_config_key, resolve_model_for_tier
from orchestrator.project.agents import Agents
from orchestrator.project.catalog import load_catalog
from tests.support.programs import environment, tool
from tests.support.routing import ladder, project_with, write


def test_every_recorded_answer_of_gsd_is_ours(recwarn):
    answers = 0
    for line in Path(__file__).with_name("gsd-resolver.jsonl").read_text().splitlines():
        case = json.loads(line)
        project_with(case["config"])
        for agent, models in case["expect"].items():
            assert [resolve_model_for_tier(".", agent, n) for n in range(4)] == models, (agent, case["config"])
            answers += len(models)
    assert answers == 4936


def ask_gsd(expression, given):
    library = tool("gsd/node_modules/get-shit-done-cc/get-shit-done/bin/lib", "gsd")
    script = f"""
        const lib = name => require(process.argv[1] + "/" + name + ".cjs");
        const given = JSON.parse(require("fs").readFileSync(0, "utf8"));
        console.log(JSON.stringify({expression}));"""
    argv = ["node", "-e", script, library]
    done = subprocess.run(argv, input=json.dumps(given), env=environment(), capture_output=True, text=True, check=True)
    return json.loads(done.stdout)


def test_runtimes_and_full_ids_resolve_as_in_gsd_itself():
    agents = ["gsd-planner", "gsd-executor", "gsd-codebase-mapper"]
    own = {"codex": {"opus": "mine", "haiku": {"reasoning_effort": "low"}}, "cursor": {"sonnet": {"model": "theirs"}}}
    choices = {
        "runtime": [None, "cursor", *load_catalog().runtimes],
        "resolve_model_ids": [False, True, "omit"],
        "model_profile": ["balanced", "adaptive", "inherit"],
        "models": [{}, {"planning": "haiku", "execution": "inherit", "research": "gpt-5"}],
        "model_profile_overrides": [{}, {**own, "claude": {"opus": "unused"}}],
    }
    configs = [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]
    for number, config in enumerate(configs):
        write(f"{number}/.planning/config.json", json.dumps(config))
    ids, answers = ask_gsd(
        """[lib("core").RUNTIME_PROFILE_MAP, Array.from({length: given.count}, (_, n) =>
            given.agents.map(agent => lib("core").resolveModelForTier(String(n), agent, 0)))]""",
        {"count": len(configs), "agents": agents},
    )
    for config, theirs in zip(configs, answers, strict=True):
        # That release's ids are older than ours, so each is read as its alias's id today.
        today = {
            entry["model"]: load_catalog().runtime(runtime).aliases[alias].model
            for runtime in ("claude", config["runtime"])
            for alias, entry in ids.get(runtime, {}).items()
        }
        ours = [ladder(config, agent=agent).route(0).model for agent in agents]
        assert ours == [today.get(model, model) for model in theirs], config


def test_agents_have_the_tiers_phases_and_profiles_that_gsd_gives_them():
    theirs = ask_gsd('lib("model-profiles")', None)
    assert len(theirs["MODEL_PROFILES"]) == 33
    for name, profiles in theirs["MODEL_PROFILES"].items():
        agent = Agents(None)[name]
        assert (agent.tier, agent.phase) == (theirs["AGENT_DEFAULT_TIERS"][name], theirs["AGENT_TO_PHASE_TYPE"][name])
        assert agent.profiles == {column: profiles[column] for column in ("quality", "balanced", "budget")}


def test_every_key_that_gsd_can_set_can_be_set():
    keys = ask_gsd('[...lib("config-schema").VALID_CONFIG_KEYS]', None)
    assert keys
    assert [key for key in keys if not is_valid_config_key(key)] == []
