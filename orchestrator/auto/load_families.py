"""Reading families and presets: ours from the catalog, and the project's own. One fault refuses them all."""

from collections.abc import Mapping
from typing import TypeVar

from orchestrator.auto.families import Family, check_together
from orchestrator.auto.presets import Preset
from orchestrator.core.errors import InputError
from orchestrator.core.history import History
from orchestrator.project.data import data_folder
from orchestrator.project.root import Project
from orchestrator.project.settings import convert_table, read_toml

OWN_FOLDER = "orchestrator.d"

_Named = TypeVar("_Named", Family, Preset)


def load_families(project: Project | None) -> dict[str, Family]:
    by_file = _read_all(project, "families", Family)
    check_together(by_file)
    return {family.id: family for family in by_file.values()}


def load_presets(project: Project | None) -> dict[str, Preset]:
    presets = _read_all(project, "presets", Preset).values()
    return {preset.id: preset for preset in presets}


def check_bindings(project: Project | None, histories: Mapping[str, History]) -> None:
    """Refuse to go on with tasks that are bound to a family which is no longer there."""
    bound = {
        history.judgement.family: name
        for name, history in histories.items()
        if history.judgement and history.judgement.rungs and history.judgement.family and not history.ended
    }
    for family in bound.keys() - load_families(project).keys() if bound else ():
        raise InputError(
            f"task '{bound[family]}' is bound to the family '{family}', which is gone. "
            f"Put its file back in {OWN_FOLDER}/families, or start a new run."
        )


def _read_all(project: Project | None, folder: str, kind: type[_Named]) -> dict[str, _Named]:
    homes = (data_folder("catalog"), *((project.root / OWN_FOLDER,) if project else ()))
    by_file: dict[str, _Named] = {}
    # A name that starts with a dot is an editor's or a file system's side file.
    for path in (path for home in homes for path in sorted((home / folder).glob("[!.]*"))):
        if path.suffix.lower() in (".json", ".yaml", ".yml"):
            raise InputError(f"{path}: {folder} are written in TOML. Convert it, or move it away.")
        if path.suffix.lower() != ".toml":
            continue
        one = convert_table(read_toml(path), kind, str(path))
        if taken := next((name for name, other in by_file.items() if other.id.lower() == one.id.lower()), None):
            raise InputError(f"{path}: the id '{one.id}' is already that of {taken}. Choose another.")
        by_file[str(path)] = one
    return by_file
