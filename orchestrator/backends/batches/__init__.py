"""The vendors' batch APIs, which answer within a day at half the price. A module for each vendor."""

from importlib import import_module

from orchestrator.backends.batches.api import BatchApi
from orchestrator.backends.model_api import ModelApi
from orchestrator.core.calls import Backend


def batch_api(backend: Backend | None) -> BatchApi | None:
    """The batch API that a back end can reach, whether or not it is set to use it."""
    if not isinstance(backend, ModelApi):
        return None
    api: BatchApi = import_module(f"{__name__}.{backend.vendor.sdk}").create(backend)
    return api
