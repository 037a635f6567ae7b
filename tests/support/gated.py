"""A real run in another process, whose agent answers each call only when the test says what to."""

import json
from pathlib import Path

from tests.support.programs import start, until
from tests.support.showcase import CONFIG

_AGENT = """
call="calls/$ORCHESTRATOR_TASK.$ORCHESTRATOR_MODEL"
cat > "$call.draft" && mv "$call.draft" "$call"
until [ -e "$call.reply" ]; do sleep 0.02; done
cat "$call.reply" && rm "$call.reply"
"""


class GatedRun:
    """`tasks` are as in a workflow file. It runs in the current folder, which becomes a project that escalates."""

    def __init__(self, tasks, env=None):
        for folder in ("calls", ".planning"):
            Path(folder).mkdir(exist_ok=True)
        Path(".planning/config.json").write_text(json.dumps(CONFIG))
        backend = {"type": "command", "argv": ["sh", "-c", _AGENT], "reply": "json"}
        Path("workflow.yaml").write_text(json.dumps({"name": "gated", "backend": backend, "tasks": tasks}))
        self.process = start("run", "workflow.yaml", "--json", env=env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.process.kill()
            self.process.communicate()

    def prompt(self, task, model):
        """Wait for this call, and return what the agent was sent."""
        call = Path("calls", f"{task}.{model}")
        until(call.exists)
        return call.read_text()

    def reply(self, task, model, text):
        self.prompt(task, model)
        draft = Path("calls", "draft")
        draft.write_text(json.dumps({"text": text, "cost_usd": 0.25}))
        draft.rename(f"calls/{task}.{model}.reply")

    def result(self):
        return json.loads(self.process.communicate(timeout=60)[0])

    def calls(self):
        return sorted(path.name for path in Path("calls").iterdir() if path.suffix != ".reply")
