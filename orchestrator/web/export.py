"""One run as one HTML file: the dashboard's own views, with the answers that they would have asked for."""

import re
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from html import escape
from itertools import chain

from orchestrator.journal.store import Journal
from orchestrator.web.auth import LOCKDOWN
from orchestrator.web.saved_run import saved_blocks
from orchestrator.web.wire import STATIC, to_json

_IMPORT = re.compile(r'from "\./([\w-]+\.js)"')
_STYLESHEET = re.compile(r'href="/static/([\w-]+\.css)"')
_START = 'import "main.js";'


def run_page(journal: Journal, run: str | None, task: str | None = None, brief: bool = False) -> Iterator[bytes]:
    """A page that loads nothing, in pieces. It holds every prompt and reply unless it is `brief`.

    With `task`, it has that task or batch alone. `run` is as for `Journal.find`.
    """
    run = journal.find(run)
    style = "".join(map(_read, _STYLESHEET.findall(_read("index.html"))))
    # A module in a data URL has no folder to be relative to, so they import each other by bare names.
    modules = {
        path.name: _data_url("text/javascript", _IMPORT.sub(r'from "\1"', _read(path.name)))
        for path in sorted(STATIC.glob("*.js"))
    }
    imports = to_json({"imports": modules}).decode()
    policy = f"{LOCKDOWN}; script-src {_hash(imports)} {_hash(_START)} data:; style-src {_hash(style)}; img-src data:"
    blocks = saved_blocks(journal, run, task, brief)
    # A refusal comes before any of the page.
    first = next(blocks)
    yield f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Run {escape(run)}</title>
<link rel="icon" href="{_data_url("image/svg+xml", _read("icon.svg"))}">
<style>{style}</style>
<script type="importmap">{imports}</script>
""".encode()
    for name, value in chain([first], blocks):
        yield b'<script type="application/json" id="%s">' % name.encode()
        yield to_json(value).replace(b"<", b"\\u003c")
        yield b"</script>\n"
    yield f"""<script type="module">{_START}</script>
<div id="app"></div>
<noscript>This page needs JavaScript.</noscript>
</html>
""".encode()


def _read(name: str) -> str:
    return (STATIC / name).read_text("utf-8")


def _data_url(kind: str, text: str) -> str:
    return f"data:{kind};base64,{b64encode(text.encode()).decode()}"


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
