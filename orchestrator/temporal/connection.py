"""Reaching a Temporal server, by Temporal's own environment variables and config profiles."""

import os
import re

import anyio
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RetryConfig, RPCError

from orchestrator.core.errors import InputError
from orchestrator.core.findings import clip
from orchestrator.temporal.payloads import with_our_payloads

_CONNECT_SECONDS = 10
# A paid reply must outlast a restart of the server, so a request is repeated for as long as that takes.
_PATIENT = RetryConfig(max_interval_millis=2000, max_elapsed_time_millis=None, max_retries=0)


def task_queue() -> str:
    return os.environ.get("TEMPORAL_TASK_QUEUE") or "orchestrator"


async def connect(address: str, namespace: str | None = None) -> Client:
    """`namespace` is that of a run already begun, which outranks the environment's."""
    if not re.fullmatch(r"[^\s/@]+:\d{1,5}", address):
        raise InputError(f"--temporal {address}: expected HOST:PORT, such as localhost:7233.")
    try:
        config = ClientConfig.load_client_connect_config()
    except RuntimeError as error:
        raise InputError(f"Temporal's settings cannot be read: {error}") from None
    config["target_host"] = address
    config["namespace"] = namespace = namespace or config.get("namespace") or "default"
    why = f"no answer in {_CONNECT_SECONDS} s"
    try:
        with anyio.move_on_after(_CONNECT_SECONDS):
            client = await Client.connect(**config, retry_config=_PATIENT)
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
