"""A back end that edits files as a coding agent does, and notes what each try found."""

import inspect
import os
from pathlib import Path
from types import SimpleNamespace

from orchestrator import Backend, Orchestrator, Reply
from orchestrator.engine.retries import Retries


class Editor(Backend):
    """Try number N does `acts[N]`, given the call, and later tries do the last. An exception is raised."""

    edits_files = reports_cost = enforces_budget = True

    def __init__(self, *acts):
        self.acts = acts
        self.tries = []

    async def __call__(self, call):
        act = self.acts[min(len(self.tries), len(self.acts) - 1)]
        found = SimpleNamespace(
            call=call, model=call.model, files=names_in(call.cwd), notes=names_in(call.state_dir), mode=mode_of(call)
        )
        self.tries.append(found)
        result = act(call)
        result = await result if inspect.isawaitable(result) else result
        if isinstance(result, Exception):
            raise result
        return Reply(result or "Done", cost_usd=0.01)


def mode_of(call):
    return Path(call.state_dir).stat().st_mode & 0o777


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir() if not path.name.startswith("."))


def writes(name, then=None):
    """Write a file in the tree and one in the call's folder, and end with `then` or with what it returns."""

    def act(call):
        Path(call.cwd, name).write_text(name)
        Path(call.state_dir, name).touch()
        return then(call) if callable(then) else then

    return act


def orchestrator_in(repo, backend, outlast=0, **options):
    options = {"journal": repo / ".orchestrator/journal.db", "escalate": True, **options}
    return Orchestrator(backend, cwd=repo, retries=Retries(first_wait=0, outlast=outlast), **options)


def stored_files():
    """All that runs keep in the user's state folder."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return [path for path in state.rglob("*") if path.is_file()]
