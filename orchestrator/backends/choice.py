"""Which back end a name means."""

from collections.abc import Callable, Mapping, Sequence

from orchestrator.backends import TYPES
from orchestrator.backends.account_limits import sets_only_limits, within_account
from orchestrator.core.calls import Backend
from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import BackendSpec, Workflow
from orchestrator.project.root import Project
from orchestrator.project.routers import default_backend


def choose_backends(
    workflow: Workflow,
    default: str | None,
    callers: Sequence[Task],
    project: Project | None,
    given: Mapping[str | None, Backend],
    build: Callable[[str, BackendSpec], Backend],
) -> tuple[dict[str | None, Backend], dict[str | None, BackendSpec]]:
    """Every back end that these tasks and checkers can reach, with the default under None, and their specs."""
    wanted: dict[str, tuple[str, ...]] = {name: ("backends", name) for name in workflow.backends}
    needs_default = False
    for caller in callers:
        for name in [rung.backend or caller.backend for rung in caller.ladder or ()] or [caller.backend]:
            needs_default |= name is None
            wanted |= {found: ("tasks", caller.name, "backend") for found in (name, caller.backend) if found}
    if None not in given:
        default = default or workflow.backend
        default = default or (next(iter(wanted)) if wanted and not needs_default else None)
        default = default or default_backend(project, workflow.config)
        wanted[default] = ("backend",)

    backends: dict[str | None, Backend] = dict(given)
    specs: dict[str | None, BackendSpec] = {}
    for name, at in wanted.items():
        if name not in given:
            try:
                specs[name] = within_account(spec_named(name, workflow.backends, project), project)
                backends[name] = build(name, specs[name])
            except InputError as error:
                raise InputError(str(error), at=at) from None
    if None not in given:
        backends[None] = backends[default]
        specs |= {None: specs[default]} if default in specs else {}
    return backends, specs


def spec_named(name: str, own: Mapping[str, BackendSpec], project: Project | None) -> BackendSpec:
    """The workflow's own back end of that name, else the project's, else the type's defaults."""
    if name in own:
        return own[name]
    settings = project.settings.backends if project else {}
    if (kind := name.lower()) in TYPES:
        table = name if name in settings else kind
        spec = settings.get(table, BackendSpec(kind))
        # Whoever writes `backend: anthropic` has not asked for whatever a settings file would make of that word.
        if not sets_only_limits(spec, kind):
            raise InputError(
                f"orchestrator.toml: [backends.{table}] has a type's name, so it may set only limits. "
                "To change its program, address, key or requests, give it another name and use that in the workflow."
            )
        return spec
    if name in settings:
        return settings[name]
    known = (*own, *settings, *TYPES)
    raise InputError(
        f"unknown back end '{name}'.{did_you_mean(name, known) or ' Use one of ' + ', '.join(known) + '.'}"
    )
