"""Noticing that another model answered than the one that was asked for."""

from functools import lru_cache

from orchestrator.core.calls import NO_MODEL
from orchestrator.routing.ids import bare_id


@lru_cache(maxsize=256)
def served_warnings(asked: str, served: str | None) -> tuple[str, ...]:
    """`Reply.warnings` for a reply from `served`: empty when that is the model asked for, or a snapshot of it."""
    if not served or asked in NO_MODEL:
        return ()
    wanted, got = _words(asked), _words(served)
    # An alias is one word of the ids that it stands for.
    if wanted == got or (asked.isalpha() and wanted[0] in got):
        return ()
    return (f"asked for the model {asked}, but {served} answered",)


def _words(model: str) -> list[str]:
    """Gateways write `4.5` for `4-5`, and `4-0` is `4`."""
    return bare_id(model).replace(".", "-").removesuffix("-0").split("-")
