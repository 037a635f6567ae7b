"""Runs on a Temporal cluster.

The ordinary driver runs inside a workflow, and each step that it decides is an activity on some worker. One `run` or
`resume` is a *session*, with a workflow id of its own; continue-as-new divides a long session into *legs*. The workflow
writes its events into its history, and a client copies them from there into the project's journal.
"""

from importlib.util import find_spec

from orchestrator.core.errors import InputError

if find_spec("temporalio") is None:
    raise InputError("Temporal needs an extra. Install it with: pip install 'tier-orchestrator[temporal]'")
