import pytest

from tests.support.mock_decisions import KEY, KEY_VARIABLE, MockDecisions


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with MockDecisions() as service:
        yield service
