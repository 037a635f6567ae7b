"""Each feature through Python, the command and the dashboard, at a usual size and at ten times that, as one table.

`python -m benchmarks features.NAME` times one feature. Python and the command are timed as whole processes, each in a
new project with a journal. The dashboard is timed from asking for the run's address to its first painted row.
With FEATURES_CLOCK=cpu the figures are CPU time, which leaves out the API's mock and the browser.
"""

import json
import os
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.bench_web import DRAWN
from benchmarks.features import on_an_api, with_agents
from benchmarks.features.feature import Ran
from benchmarks.measure import ORCHESTRATE
from tests.support.browser import Dashboard, chromium
from tests.support.programs import environment, orchestrate
from tests.support.repositories import repository, write

FEATURES = on_an_api.FEATURES | with_agents.FEATURES
INTERFACES = ("Python", "command", "dashboard")
BY_CPU = os.environ.get("FEATURES_CLOCK") == "cpu"


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run(feature, size, folder, commands):
    """The seconds that the commands take in a new project, and the id of the last run that they made."""
    files = {"orchestrator.toml": "", "main.py": feature.python or ""} | feature.files(size)
    (repository if feature.in_repository else write)(folder, files)
    clock = children_cpu if BY_CPU else time.perf_counter
    with feature.api(size) as api:
        env = environment(HOME=str(folder.parent), ANTHROPIC_BASE_URL=api.url, ANTHROPIC_API_KEY=on_an_api.SECRET)
        start = clock()
        for argv in commands:
            done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == 0, f"{feature.title}: {done.stdout[-2000:]}{done.stderr[-2000:]}"
        seconds = clock() - start
    shown = json.loads(orchestrate("show", "--json", cwd=folder).stdout)
    assert shown["status"] == "succeeded", f"{feature.title}: the run is {shown['status']}"
    assert feature.was_used(Ran(size, folder, api, shown["tasks"])), f"{feature.title}: the run did not use it"
    return seconds, shown["run"]


def opening(browser, folder, name):
    with Dashboard(cwd=folder) as dashboard, browser.new_page() as page:
        server = psutil.Process(dashboard.process.pid)
        before = sum(server.cpu_times()[:2])
        page.goto(f"{dashboard.url}#/runs/{name}", wait_until="commit")
        seconds = page.evaluate(DRAWN) / 1000
        return sum(server.cpu_times()[:2]) - before if BY_CPU else seconds


def times(browser, feature, size):
    """The seconds of each interface in which the feature has a form."""
    forms = {
        "Python": feature.python and [[sys.executable, "main.py"]],
        "command": [[ORCHESTRATE, *(each.format(size=size) for each in args)] for args in feature.commands or ()],
    }
    seconds = {}
    with TemporaryDirectory() as home:
        for interface in filter(forms.get, forms):
            folder = Path(home, interface)
            seconds[interface], name = run(feature, size, folder, forms[interface])
        return seconds | {"dashboard": opening(browser, folder, name)}


def cells(usual, larger):
    return ("no such form", "") if usual is None else (f"{usual:.2f} s, {larger:.2f} s", f"{larger / usual:.1f}")


def table(features):
    def line(*texts):
        return f"| {' | '.join(texts)} |"

    columns = [heading for interface in INTERFACES for heading in (interface, "growth")]
    yield line("feature", "sizes", *columns)
    yield line(*["---"] * (2 + len(columns)))
    with chromium() as browser:
        for feature in features:
            usual, larger = (times(browser, feature, size) for size in (feature.usual, 10 * feature.usual))
            figures = (cell for each in INTERFACES for cell in cells(usual.get(each), larger.get(each)))
            yield line(feature.title, f"{feature.usual:,} and {10 * feature.usual:,} {feature.unit}", *figures)


def rows():
    return table(FEATURES.values())


def __getattr__(name):
    if name not in FEATURES:
        raise AttributeError(f"there is no feature '{name}'. Choose from: {', '.join(FEATURES)}")
    return partial(table, [FEATURES[name]])
