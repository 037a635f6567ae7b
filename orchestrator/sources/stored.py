"""A workflow's source as the journal keeps it, with no secret in it, and getting it back for `resume`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from orchestrator.core.errors import InputError
from orchestrator.core.events import Event, RunStarted
from orchestrator.core.gaps import Gap, MissingSecretError, put_back, take_out
from orchestrator.core.secrets import MARKER, Secrets


def stored(source: Mapping[str, Any], secrets: Secrets) -> dict[str, Any]:
    """`gaps` says where secrets were taken out of each input, and under the empty name out of all the rest."""
    kept, gaps = take_out(_less_inputs(source), secrets)
    by_part = {"": gaps}
    if "inputs" in source:
        kept["inputs"] = {}
        for name, value in source["inputs"].items():
            kept["inputs"][name], by_part[name] = take_out(value, secrets)
    return {**kept, "gaps": msgspec.to_builtins({part: gaps for part, gaps in by_part.items() if gaps})}


def predates_gaps(events: Iterable[Event]) -> bool:
    """Whether a run was begun by a release that redacted more than credentials, and did not record where."""
    first = next((event for event in events if isinstance(event, RunStarted)), None)
    return bool(first and first.source and "gaps" not in first.source)


class StoredRun:
    """How a run was last started, for going on with it in the project at `root`."""

    def __init__(self, run: str, started: RunStarted, root: Path) -> None:
        self._run, self._started, self._root = run, started, root
        self.cwd = self._here(started.cwd)
        self.options = replace(started.options, out=started.options.out and self._here(started.options.out))

    def source(self, inputs: Mapping[str, str], events: Iterable[Event]) -> dict[str, Any]:
        """The source as it was written, with `inputs` laid over its own. Raises `InputError` if that cannot be had."""
        if self._started.source is None:
            raise InputError(
                f"run {self._run} ({self._started.name}) has no workflow to read again. One that was started from "
                "Python is resumed there, with `Orchestrator.resume`; a conversation cannot be. "
                "`orchestrate runs` lists the others."
            )
        source = dict(self._started.source)
        if inputs and "inputs" not in source:
            raise InputError(f"--input is for a workflow file, and run {self._run} ({self._started.name}) has none.")
        if "gaps" in source:
            gaps = msgspec.convert(source.pop("gaps"), dict[str, list[Gap]])
            source = self._filled(source, {part: gaps[part] for part in gaps if part not in inputs})
        elif MARKER.search(msgspec.json.encode(source).decode()):
            from orchestrator.sources.unmarked import as_written

            source = as_written(self._placed(source, {}), inputs, self.cwd, events, bool(self.options.temporal))
        return self._placed(source, inputs)

    def _filled(self, source: dict[str, Any], gaps: Mapping[str, list[Gap]]) -> dict[str, Any]:
        def fill(part: str, data: Any) -> Any:
            try:
                return put_back(data, gaps.get(part, ()), os.environ)
            except MissingSecretError as error:
                where, other = (
                    (f"the input '{part}'", f", or give `--input {part}=VALUE`") if part else ("the task", "")
                )
                raise InputError(
                    f"{where} of run {self._run} held a secret, which was not stored, and {error}. "
                    f"Set {error.name} to the value that it had{other}."
                ) from None

        filled: dict[str, Any] = fill("", _less_inputs(source))
        if "inputs" in source:
            filled["inputs"] = {name: fill(name, value) for name, value in source["inputs"].items()}
        return filled

    def _placed(self, source: dict[str, Any], inputs: Mapping[str, str]) -> dict[str, Any]:
        if "path" not in source:
            return source
        return {**source, "path": self._here(source["path"]), "inputs": {**source["inputs"], **inputs}}

    def _here(self, path: str) -> str:
        """A project that has been moved or copied takes its journal with it, and must not work in the old place."""
        inside = Path(path).is_relative_to(self._started.root)
        return str(self._root / Path(path).relative_to(self._started.root)) if inside else path


def _less_inputs(source: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in source.items() if key != "inputs"}
