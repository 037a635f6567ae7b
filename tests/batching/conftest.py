import pytest

from tests.support.batched import LADDERS, Vendor, variables
from tests.support.mock_batches import MockBatches


@pytest.fixture(params=LADDERS)
def vendor(request):
    return Vendor(request.param)


@pytest.fixture
def api(vendor, monkeypatch):
    with MockBatches(vendor.every_third_climbs) as mock:
        for name, value in variables(mock.url).items():
            monkeypatch.setenv(name, value)
        yield mock
