"""Reading and editing `.planning/config.json`, and editing `orchestrator.toml` as safely."""

import fcntl
import json
import os
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.project.catalog import load_catalog
from orchestrator.project.links import link_error
from orchestrator.project.root import Project
from orchestrator.project.settings import MAX_SETTINGS_SIZE, read_settings
from orchestrator.project.table_comments import TableComments
from orchestrator.routing.config import RoutingConfig, parse_config
from orchestrator.routing.keys import KEYS, ROUTING_KEYS, is_valid_config_key, merged, nested
from orchestrator.routing.warnings import alias_warnings
from orchestrator.workflow.documents import parse_json, read_text

MAX_CONFIG_SIZE = 2**20

_EMPTY = parse_config({})


def read_config(project: Project) -> dict[str, Any]:
    """The file's JSON, unchecked. A project with no such file has an empty config."""
    path = project.config_path
    if not os.path.lexists(path):
        return {}
    data = parse_json(read_text(path, MAX_CONFIG_SIZE), str(path), partial(_object, path))
    if not isinstance(data, dict):
        raise InputError(f"{path}: the config must be one JSON object, in braces.")
    if project.owns(path):
        return data
    # A link may lead to a config that projects share, or to another program's, which Temporal must not be sent.
    sections = {"parallelization", "workflow", "planning", "sub_repos", *(key.partition(".")[0] for key in KEYS)}
    return {key: value for key, value in data.items() if key in sections}


def _object(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON keeps the last of a repeated key, so a block pasted in below would undo a kill-switch in silence."""
    values = dict(pairs)
    for key, value in pairs:
        if values[key] is not value and values[key] != value and any(key in known.split(".") for known in ROUTING_KEYS):
            raise InputError(f'{path}: "{key}" is written twice, with different values. Merge the two.')
    return values


def load_config(project: Project | None, overlay: Mapping[str, Any] = {}) -> RoutingConfig:
    """The project's config with a workflow's laid over it. The workflow cannot undo the project's kill-switch."""
    data = read_config(project) if project else {}
    try:
        own = parse_config(data) if data else _EMPTY
    except InputError as error:
        raise InputError(f"{project and project.config_path}: {error}") from None
    if not overlay:
        return own
    try:
        config = parse_config(merged(data, overlay))
    except InputError as error:
        raise InputError(str(error), at=("config", *error.at)) from None
    return config if own.escalate_on_failure else config.killed()


def check_key(key: str) -> None:
    if not is_valid_config_key(key):
        below = [known for known in KEYS if known.startswith(f"{key}.")]
        # For a key's last part alone, such as `max_escalations`, suggest the full key.
        hint = did_you_mean(next((known for known in KEYS if known.endswith(f".{key}")), key), KEYS)
        advice = f" Set one of its keys: {', '.join(below)}." if below else hint
        raise InputError(f"'{key}' is not a config key that can be set.{advice.replace('*', 'NAME')}")


def set_config_values(project: Project, values: Mapping[str, Any]) -> None:
    """Write dotted keys, all or none, and keep everything else. A reader never sees half a file."""
    changes: dict[str, Any] = {}
    for key, value in values.items():
        check_key(key)
        changes = merged(changes, nested(key, value))
    config = parse_config(changes)
    if fault := next(iter((*config.warnings, *alias_warnings(config, load_catalog()))), None):
        raise InputError(f"nothing was written, since every run would warn: {fault}")
    path = _file_to_write(project, project.config_path)
    try:
        project.config_path.parent.mkdir(exist_ok=True)
        with _locked(path.parent):
            text = json.dumps(merged(read_config(project), changes), indent=2, ensure_ascii=False) + "\n"
            replace_text(path, _saved_alike(path, text))
    except OSError as error:
        raise InputError(f"{project.config_path}: cannot be written: {error.strerror}.") from None


@contextmanager
def editing_settings(project: Project) -> Iterator[Any]:
    """`orchestrator.toml` as a tomlkit document, which is written back with its comments unless the block raises."""
    import tomlkit

    path = _file_to_write(project, project.settings_path)
    try:
        with _locked(path.parent):
            # Read first with our own reader, whose errors are clearer than tomlkit's.
            read_settings(project.settings_path)
            comments = TableComments(read_text(path, MAX_SETTINGS_SIZE) if path.exists() else "")
            document = tomlkit.parse(comments.tied)
            yield document
            replace_text(path, _saved_alike(path, comments.restore(tomlkit.dumps(document))))
    except OSError as error:
        raise InputError(f"{project.settings_path}: cannot be written: {error.strerror}.") from None


def _saved_alike(path: Path, text: str) -> str:
    """The text with the line ends and the byte order mark that the file has now."""
    before = path.read_bytes() if path.exists() else b""
    if 2 * before.count(b"\r\n") > before.count(b"\n"):
        text = text.replace("\n", "\r\n")
    return "\ufeff" * before.startswith(BOM_UTF8) + text


def _file_to_write(project: Project, path: Path) -> Path:
    """The target of any symbolic link, so that writing does not replace the link itself."""
    if not project.owns(path):
        raise link_error(path, "Nothing was written. Edit that file yourself, or put a copy in place of the link.")
    return Path(os.path.realpath(path))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The lock is on the folder, because the file itself is replaced while the lock is held."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def replace_text(path: Path, text: str) -> None:
    """Write a whole file or none of it, keeping its mode."""
    draft = path.with_name(f".{path.name}.new")
    try:
        # A leftover draft may be a symbolic link, which must not be written through.
        draft.unlink(missing_ok=True)
        # The escape that a lone surrogate gets here is also JSON's.
        with draft.open("x", encoding="utf-8", errors="backslashreplace") as file:
            with suppress(FileNotFoundError):
                draft.chmod(path.stat().st_mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
