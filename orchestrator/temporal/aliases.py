"""Keeping the finished work of a run that an earlier release sent to Temporal.

A workflow makes digests from the order as it was sent. That release also took settings such as PARTITION_KEY out of
an order, so the tasks that mention one would now have other digests, and would be paid for again.
"""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import msgspec
from msgspec.structs import replace

from orchestrator.core.digests import Digests
from orchestrator.core.secrets import marker
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import Workflow
from orchestrator.engine.prepared_run import PreparedRun
from orchestrator.temporal.messages import Order
from orchestrator.temporal.run_spec import prepared_from, whole_order

# That release's rules. They describe stored digests, and so never change.
_TAKEN_NAME = re.compile(r"(?:^|_)(?:API_?KEYS?|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PAT)(?:_|$)|_HEADERS$", re.IGNORECASE)
_SPARED_NAME = re.compile(r"_(?:FILE|PATH|DIR|URL|ENDPOINT|BACKEND|LIMIT)$|^GIT_CONFIG_", re.IGNORECASE)
_SPARED_VALUE = re.compile(r".{0,7}|[a-z_]{8,10}")


class AliasedDigests(Digests):
    def __init__(self, workflow: Workflow, aliases: Mapping[str, str]) -> None:
        super().__init__(workflow)
        self._aliases = aliases

    def of(self, task: Task) -> str:
        own, dot, given = super().of(task).partition(".")
        return self._aliases.get(own, own) + dot + given


def with_aliases(order: Order, prepared: PreparedRun) -> Order:
    old = msgspec.to_builtins(whole_order(prepared, order.setup.run))
    written: dict[str, str] = {}
    for task in old["tasks"]:
        if isinstance(env := task.get("env"), Mapping):
            written |= env
            task["env"] = _taken_out(env, _markers(env, set()))
    keys = {spec.api_key_env for spec in prepared.specs.values() if spec.api_key_env}
    sent = msgspec.json.encode(_taken_out(old, _markers({**written, **os.environ}, keys)))
    pairs = zip(_digests(order, prepared), _digests(msgspec.json.decode(sent, type=Order), prepared), strict=False)
    return replace(order, aliases={now: then for now, then in pairs if now != then})


def _digests(order: Order, prepared: PreparedRun) -> Iterator[str]:
    sent = prepared_from(order, prepared.policy, prepared.clock)
    digests = Digests(sent.workflow)
    for task in sent.tasks:
        for each in [task] if task.for_each is None else map(task.for_item, count(), sent.items(task)):
            yield digests.of(each).partition(".")[0]


def _markers(variables: Mapping[str, str], keys: set[str]) -> list[tuple[str, str]]:
    names = keys | {name for name in variables if _TAKEN_NAME.search(name) and not _SPARED_NAME.search(name)}
    markers = {variables.get(name, "").strip(): marker(name) for name in sorted(names)}
    return sorted((pair for pair in markers.items() if not _SPARED_VALUE.fullmatch(pair[0])), key=lambda p: -len(p[0]))


def _taken_out(data: Any, markers: list[tuple[str, str]]) -> Any:
    if isinstance(data, Mapping):
        return {key: _taken_out(value, markers) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_taken_out(value, markers) for value in data]
    for value, mark in markers if isinstance(data, str) else ():
        data = data.replace(value, mark)
    return data.encode(errors="replace").decode() if isinstance(data, str) else data
