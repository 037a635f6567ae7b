"""Runs on a Temporal cluster.

The ordinary scheduler runs inside a workflow, and each step that it decides is an activity on some worker. Each `run`
or `resume` is a session with a workflow id of its own, which continue-as-new divides into executions. The workflow
writes its events into its history, and a client copies them from there into the project's journal.
"""

from importlib.util import find_spec

from orchestrator.core.errors import InputError, how_to_install

if find_spec("temporalio") is None:
    raise InputError(f"Temporal needs an extra. {how_to_install('temporal')}")
