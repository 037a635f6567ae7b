import pytest

from orchestrator.git.pool import Worktrees
from tests.git.steps import FILES
from tests.support.repositories import repository


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", FILES)


@pytest.fixture
def trees(repo):
    return Worktrees(str(repo), "r1")
