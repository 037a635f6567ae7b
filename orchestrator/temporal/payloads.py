"""Our values as Temporal's payloads: JSON, compressed when it is long, and kept outside the history when it is longer.

Temporal takes 2 MB in a payload, 4 MB in a request and 50 MB in a history. A long payload is therefore cut into parts,
each the input of a workflow that never starts, and the history holds only their ids. That needs no second store.
"""

import asyncio
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from datetime import timedelta
from hashlib import sha256
from typing import Any

import msgspec
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.converter import DataConverter, PayloadCodec, PayloadConverter
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

# With a thousand jobs in flight, each of this size, a history still has room for their results.
MOST_INLINE = 8 * 2**10
_PART = 256 * 2**10
_PART_TYPE = "orchestrate-payload"
# How long the parts of a run last if no client comes back to clear them away.
_PART_LIFE = timedelta(days=90)
_JSON = {"encoding": b"json/plain"}
_ZLIB, _PARTS = b"binary/zlib", b"binary/orchestrate-parts"


# The workflow that a client is speaking to. A codec can be told that by the SDK, at a cost for each payload.
addressee: ContextVar[str] = ContextVar("addressee", default="")


def _owner() -> str:
    if workflow.in_workflow():
        return workflow.info().workflow_id
    return addressee.get() or (activity.in_activity() and activity.info().workflow_id) or ""


class _Json(PayloadConverter):
    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        payloads = [Payload(metadata=_JSON, data=msgspec.json.encode(value)) for value in values]
        for payload in payloads:
            if len(payload.data) > MOST_INLINE:
                payload.metadata["owner"] = _owner().encode()
        return payloads

    def from_payloads(self, payloads: Sequence[Payload], type_hints: list[type] | None = None) -> list[Any]:
        kinds: Sequence[Any] = type_hints or [Any] * len(payloads)
        return [msgspec.json.decode(payload.data, type=kind) for payload, kind in zip(payloads, kinds, strict=False)]


class _Shrinker(PayloadCodec):
    """`plain` is a client without this codec."""

    def __init__(self, plain: Client) -> None:
        self._plain = plain

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [payload if len(payload.data) <= MOST_INLINE else await self._shrink(payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._restore(payload) for payload in payloads]

    async def _shrink(self, payload: Payload) -> Payload:
        data = await asyncio.to_thread(zlib.compress, payload.SerializeToString())
        if len(data) <= MOST_INLINE:
            return Payload(metadata={"encoding": _ZLIB}, data=data)
        owner = payload.metadata["owner"].decode()
        ids = [await self._store(owner, data[start : start + _PART]) for start in range(0, len(data), _PART)]
        return Payload(metadata={"encoding": _PARTS}, data=" ".join(ids).encode())

    async def _restore(self, payload: Payload) -> Payload:
        encoding, data = payload.metadata.get("encoding"), payload.data
        if encoding == _PARTS:
            data = b"".join([(await fetch_part(self._plain, part)).data for part in data.decode().split()])
        return Payload.FromString(zlib.decompress(data)) if encoding in (_ZLIB, _PARTS) else payload

    async def _store(self, owner: str, data: bytes) -> str:
        # Named by its content, so that a replay stores nothing new.
        part = f"{owner}/{sha256(data).hexdigest()[:32]}"
        await store_part(self._plain, part, RawValue(Payload(metadata={"encoding": b"binary/plain"}, data=data)))
        return part


async def store_part(client: Client, part: str, value: object) -> None:
    """Retention does not remove it, since that counts from a workflow's end. The id starts with its owner's and `/`."""
    with suppress(WorkflowAlreadyStartedError):
        await client.start_workflow(
            _PART_TYPE,
            value,
            id=part,
            task_queue=_PART_TYPE,
            start_delay=_PART_LIFE,
            execution_timeout=_PART_LIFE,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
        )


async def fetch_part(client: Client, part: str) -> Payload:
    first = await anext(client.get_workflow_handle(part).fetch_history_events(page_size=1))
    return first.workflow_execution_started_event_attributes.input.payloads[0]


def with_our_payloads(plain: Client) -> Client:
    converter = DataConverter(payload_converter_class=_Json, payload_codec=_Shrinker(plain))
    return Client(plain.service_client, namespace=plain.namespace, data_converter=converter)


async def release_parts(client: Client, owner: str, newest: Iterable[str]) -> None:
    """Close a workflow's parts, so that the namespace's retention period removes them along with its history.

    The `newest` may not be listed yet.
    """
    query = f"WorkflowType = '{_PART_TYPE}' AND ExecutionStatus = 'Running' AND WorkflowId STARTS_WITH '{owner}/'"
    with suppress(RPCError):
        listed = {part.id async for part in client.list_workflows(query)}
        parts = [client.get_workflow_handle(part) for part in listed.union(newest)]
        for start in range(0, len(parts), 20):
            await asyncio.gather(*(part.terminate() for part in parts[start : start + 20]), return_exceptions=True)
