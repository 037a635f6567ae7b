"""Reaching a Temporal server, by Temporal's own environment variables and config profiles."""

import logging
import os
import re
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowHandle
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RPCError, RPCStatusCode

from orchestrator.core.errors import InputError
from orchestrator.core.findings import clip
from orchestrator.temporal.payloads import with_our_payloads

_CONNECT_SECONDS = 10
_REFUSALS = (
    RPCStatusCode.INVALID_ARGUMENT,
    RPCStatusCode.FAILED_PRECONDITION,
    RPCStatusCode.PERMISSION_DENIED,
    RPCStatusCode.UNAUTHENTICATED,
)


def task_queue() -> str:
    return os.environ.get("TEMPORAL_TASK_QUEUE") or "orchestrator"


async def insist(request: Callable[[], Awaitable[object]]) -> bool:
    """Repeat a request until the server answers, which the SDK does for ten seconds only.

    False means that the workflow or the activity is no longer there.
    """
    while True:
        try:
            await request()
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return False
            if error.status in _REFUSALS:
                raise
            await anyio.sleep(1)
        else:
            return True


async def is_running(workflow: WorkflowHandle[Any, Any]) -> bool:
    """True unless the server says otherwise."""
    try:
        return (await workflow.describe()).close_time is None
    except RPCError as error:
        return error.status != RPCStatusCode.NOT_FOUND


async def connect(address: str, namespace: str | None = None, log: logging.Logger | None = None) -> Client:
    """`namespace` is that of a run already begun, which outranks the environment's. `log` hears the SDK's warnings."""
    if not re.fullmatch(r"[^\s/@]+:\d{1,5}", address):
        raise InputError(f"--temporal {address}: expected HOST:PORT, such as localhost:7233.")
    try:
        config = ClientConfig.load_client_connect_config()
    except RuntimeError as error:
        raise InputError(f"Temporal's settings cannot be read: {error}") from None
    config["target_host"] = address
    config["namespace"] = namespace = namespace or config.get("namespace") or "default"
    # Left to itself, the SDK's core writes its warnings to stdout, among the results.
    forwarded = LoggingConfig(TelemetryFilter("WARN", "ERROR"), LogForwardingConfig(log)) if log else None
    runtime = Runtime(telemetry=TelemetryConfig(logging=forwarded))
    why = f"no answer in {_CONNECT_SECONDS} s"
    try:
        with anyio.move_on_after(_CONNECT_SECONDS):
            client = await Client.connect(**config, runtime=runtime)
            # Connecting proves neither that the namespace exists nor that we may use it.
            question = DescribeTaskQueueRequest(namespace=namespace, task_queue=TaskQueue(name=task_queue()))
            await client.workflow_service.describe_task_queue(question)
            return with_our_payloads(client)
    except RPCError as error:
        raise InputError(
            f"the Temporal server at {address} refused namespace '{namespace}': {error.message.removesuffix('.')}. "
            "Check TEMPORAL_NAMESPACE and TEMPORAL_API_KEY."
        ) from None
    except (RuntimeError, ValueError, OSError) as error:
        why = (re.findall(r'message: "(.+?)"', str(error)) or [clip(str(error), 300)])[-1]
    raise InputError(
        f"cannot reach a Temporal server at {address} ({why}). Check the address and the TLS settings, "
        "or start one with `temporal server start-dev`."
    )
