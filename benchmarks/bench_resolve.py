"""`orchestrate resolve` as a whole process beside GSD's own command, and a warm look-up of a ladder."""

import json
import os
import subprocess
import tempfile
import timeit
from functools import partial
from pathlib import Path

from benchmarks.measure import ORCHESTRATE, ROOT, Row, seconds
from orchestrator.core.tasks import Task
from orchestrator.engine.config_watcher import ConfigWatcher
from orchestrator.project.agents import Agents

GSD = ROOT / ".tools/gsd/node_modules/get-shit-done-cc/get-shit-done/bin/gsd-tools.cjs"
SLOTS = {"light": "haiku", "standard": "sonnet", "heavy": "opus"}
CONFIG = {"dynamic_routing": {"enabled": True, "tier_models": SLOTS}}


def milliseconds(folder, *argv):
    # A bare environment is fair to both: variables can stop Python caching bytecode, or make Node load certificates.
    env = {"PATH": os.environ["PATH"], "HOME": folder, "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
    run = partial(subprocess.run, argv, cwd=folder, env=env, check=True, capture_output=True)
    return 1000 * seconds(run, repeats=21)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".planning").mkdir()
        Path(folder, ".planning/config.json").write_text(json.dumps(CONFIG))
        ours = milliseconds(folder, ORCHESTRATE, "resolve", "gsd-executor")
        theirs = milliseconds(folder, "node", GSD, "resolve-model", "gsd-executor") if GSD.exists() else None
    yield Row("orchestrate resolve, whole process", ours, "ms", "gsd-tools", theirs)

    router, task = ConfigWatcher(None, CONFIG, Agents(None), {}, False, print).current(), Task("t", "gsd-executor")
    yield Row("a task's ladder, warm", min(timeit.repeat(partial(router.ladder, task), number=100_000)) * 10, "µs")
