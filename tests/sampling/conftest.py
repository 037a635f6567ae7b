import pytest


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    """The sample is drawn from the run's id."""
    monkeypatch.setattr("orchestrator.api.new_run_id", lambda: "20270101-000000-abcdef")
