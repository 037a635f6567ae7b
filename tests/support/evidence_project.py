"""A small pytest project, and scripted work on it that gives each kind of evidence."""

from tests.support.repositories import repository
from tests.support.scripted_agent import ScriptedAgent

FILES = {
    ".gitignore": "__pycache__\n",
    "shop.py": "def total(): return 1\n",
    "test_total.py": "import shop\ndef test_total(): assert shop.total() == 3\n",
    "test_kept.py": "def test_kept(): pass\n",
}
OLD_FAILURE = {"test_old.py": "def test_needs_a_server(): assert False\n"}
FIX = "echo 'def total(): return 3' > shop.py\n"
DO = ("do", "Mend the total", "--backend", "mine", "--check", "pytest -q")


def project(folder, script, more=None):
    agent = ScriptedAgent(folder / "agent", script)
    return repository(folder / "repo", FILES | (more or {}) | agent.settings), agent
