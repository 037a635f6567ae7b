import pytest

from tests.support.mcp_host import GREET
from tests.support.repositories import write
from tests.support.scripted_agent import ScriptedAgent

# Its reply names its model. Told to dawdle, it waits for a file beside a child of its own.
SCRIPT = """
echo "by $ORCHESTRATOR_MODEL"
if grep -q dawdle "$call" && [ ! -e "$meeting/go" ]; then
  sleep 600 >/dev/null 2>&1 &
  echo $$ $! > "$meeting/new" && mv "$meeting/new" "$meeting/pids"
  until [ -e "$meeting/go" ]; do sleep 0.02; done
fi
"""


@pytest.fixture
def agent(tmp_path_factory):
    agent = ScriptedAgent(tmp_path_factory.mktemp("agent"), SCRIPT)
    write(".", {**agent.settings, "greet.yaml": GREET})
    return agent
