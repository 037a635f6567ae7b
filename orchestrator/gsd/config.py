"""The keys of `.planning/config.json` that bear on running a phase. GSD writes null for a default."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from orchestrator.core.errors import InputError
from orchestrator.project.gsd_config import read_config
from orchestrator.project.root import Project


class _Parallelization(Struct):
    enabled: bool | None = None
    max_concurrent_agents: Annotated[int, Meta(ge=1)] | None = None


class _Workflow(Struct, rename={"chained": "_auto_chain_active"}):
    verifier: bool | None = None
    plan_check: bool | None = None
    use_worktrees: bool | None = None
    auto_advance: bool | None = None
    chained: bool | None = None
    test_command: str | None = None
    test_gate_timeout: Annotated[float, Meta(gt=0)] | None = None


class _Planning(Struct):
    sub_repos: list[str] | None = None


class _Written(Struct, rename={"multi_repo": "multiRepo"}):
    parallelization: bool | _Parallelization | None = None
    workflow: _Workflow | None = None
    planning: _Planning | None = None
    sub_repos: list[str] | None = None
    multi_repo: bool | None = None
    project_code: str | None = None


class PhaseConfig(Struct, frozen=True):
    verifier: bool
    plan_check: bool
    use_worktrees: bool
    # Whether the project advances by itself.
    automatic: bool
    test_command: str
    gate_timeout: float
    concurrency: int
    sub_repos: list[str]
    project_code: str


def read_phase_config(project: Project) -> PhaseConfig:
    try:
        written = msgspec.convert(read_config(project), _Written, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{project.config_path}: {error}") from None
    switches, parallel = written.workflow or _Workflow(), written.parallelization
    parallel = parallel if isinstance(parallel, _Parallelization) else _Parallelization(parallel)
    found = [folder.parent.name for folder in project.root.glob("*/.git")] if written.multi_repo else []
    return PhaseConfig(
        verifier=switches.verifier is not False,
        plan_check=switches.plan_check is not False,
        use_worktrees=switches.use_worktrees is not False,
        automatic=bool(switches.auto_advance or switches.chained),
        test_command=(switches.test_command or "").strip(),
        gate_timeout=switches.test_gate_timeout or 600,
        concurrency=1 if parallel.enabled is False else parallel.max_concurrent_agents or 3,
        sub_repos=(written.planning and written.planning.sub_repos) or written.sub_repos or found,
        project_code=written.project_code or "",
    )
