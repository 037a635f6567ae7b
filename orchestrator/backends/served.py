"""Noticing that another model answered than the one that was asked for."""

import re

from orchestrator.core.calls import NO_MODEL

# What a provider adds to a name without meaning another model: a date, a revision, `latest`, a variant in brackets.
_SNAPSHOT = re.compile(r"(?:[-@:](?:\d{8}|\d{4}-\d\d-\d\d|\d{4}|\d\d-\d\d|00\d|v\d:\d|latest)|\[\w+\])+$")


def served_warnings(asked: str, served: str | None) -> tuple[str, ...]:
    """`Reply.warnings` for a reply from `served`: empty when that is the model asked for, or a snapshot of it."""
    if not served or served == asked or asked in NO_MODEL or _bare(served) == _bare(asked):
        return ()
    return (f"asked for the model {asked}, but {served} answered",)


def _bare(model: str) -> str:
    """The name without a gateway's prefix or a snapshot. Gateways also write `4.5` for `4-5`."""
    return _SNAPSHOT.sub("", model.lower().rpartition("/")[2]).replace(".", "-")
