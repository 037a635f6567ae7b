"""One run as one HTML file: the dashboard's own views, with the answers that they would have asked for."""

import re
from base64 import b64encode
from hashlib import sha256
from html import escape

from orchestrator.auto.decisions import decisions_of
from orchestrator.journal.store import Journal
from orchestrator.project.prices import Prices
from orchestrator.project.root import Project
from orchestrator.tuning.learning import ledger_of
from orchestrator.tuning.report import report
from orchestrator.web.auth import LOCKDOWN
from orchestrator.web.run_view import RunView
from orchestrator.web.wire import STATIC, to_json

_IMPORT = re.compile(r'from "\./([\w-]+\.js)"')
_STYLESHEET = re.compile(r'href="/static/([\w-]+\.css)"')
_START = 'import "main.js";'


def run_page(journal: Journal, run: str | None) -> str:
    """The page holds every prompt and reply of the run, and loads nothing. `run` is as for `Journal.find`."""
    run = journal.find(run)
    style = "".join(map(_read, _STYLESHEET.findall(_read("index.html"))))
    # A module in a data URL has no folder to be relative to, so they import each other by bare names.
    modules = {
        path.name: _data_url("text/javascript", _IMPORT.sub(r'from "\1"', _read(path.name)))
        for path in sorted(STATIC.glob("*.js"))
    }
    imports = to_json({"imports": modules})
    policy = f"{LOCKDOWN}; script-src {_hash(imports)} {_hash(_START)} data:; style-src {_hash(style)}; img-src data:"
    answers = to_json({"run": run, "answers": _answers(journal, run)}).replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Run {escape(run)}</title>
<link rel="icon" href="{_data_url("image/svg+xml", _read("icon.svg"))}">
<style>{style}</style>
<script type="importmap">{imports}</script>
<script type="application/json" id="saved">{answers}</script>
<script type="module">{_START}</script>
<div id="app"></div>
<noscript>This page needs JavaScript.</noscript>
</html>
"""


def _answers(journal: Journal, run: str) -> dict[str, object]:
    """By the path that a page asks the server for, unquoted."""
    view, path = RunView(run), f"runs/{run}"
    view.follow(journal)
    decisions = decisions_of(journal, run, view.tasks)
    prices = Prices(Project.find(journal.path.parent).settings.prices)
    return {
        path: view.view(),
        f"{path}/decisions": list(decisions.items()),
        f"{path}/spend": report(ledger_of(journal, run), prices.cost),
        **{f"{path}/task?name={name}": view.details(name) | {"decision": decisions.get(name)} for name in view.tasks},
    }


def _read(name: str) -> str:
    return (STATIC / name).read_text("utf-8")


def _data_url(kind: str, text: str) -> str:
    return f"data:{kind};base64,{b64encode(text.encode()).decode()}"


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
