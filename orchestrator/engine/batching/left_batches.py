"""The batches that a run has left with a provider when its process ended."""

from typing import TYPE_CHECKING

from orchestrator.core.errors import CallError
from orchestrator.core.events import ProviderBatch
from orchestrator.journal.store import Journal

if TYPE_CHECKING:
    from orchestrator.engine.prepared_run import PreparedRun


def uncollected(journal: Journal, run: str) -> list[ProviderBatch]:
    """Those whose replies may be paid for, and are not all in the journal."""
    latest = {note.key: note for _, note in journal.events(run, kind=ProviderBatch) if type(note) is ProviderBatch}
    return [
        note for note in latest.values() if note.state in ("sending", "sent") or (note.state == "ended" and note.id)
    ]


async def cancel_left(prepared: "PreparedRun", note: ProviderBatch) -> str | None:
    """Why it could not be cancelled, if so."""
    from orchestrator.backends.batches import batch_api

    api = batch_api(prepared.backends.get(note.backend))
    if api is None or api.vendor != note.vendor:
        return f"the run no longer has the {note.vendor} back end that it was sent through"
    if not note.id:
        return "the run ended before it had the batch's id"
    try:
        await api.cancel_unless_ended(note.id)
    except CallError as error:
        return prepared.secrets.redact(str(error))
    finally:
        await api.backend.aclose()
    return None
