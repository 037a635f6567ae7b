import os
import tempfile

import pytest

from tests.support.coding_agents import CLIS, Desk
from tests.support.mock_api import MockApi


@pytest.fixture(params=CLIS)
def desk(request, tmp_path, monkeypatch):
    """Each real CLI in turn. However a test ends, no process or scratch folder is left, and no setting is changed."""
    with MockApi() as api:
        desk = Desk(CLIS[request.param], api, tmp_path, monkeypatch)
        for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
            monkeypatch.delenv(name)
        for name, value in desk.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(tempfile, "tempdir", desk.env["TMPDIR"])
        yield desk
        assert desk.processes() == []
    assert list((tmp_path / "tmp").glob("orchestrator-call-*")) == []
    assert {name: (desk.home / name).read_text() for name in desk.settings} == desk.settings
