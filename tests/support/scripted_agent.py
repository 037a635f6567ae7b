"""A `command` back end that runs a shell script for each call, and records what it was given."""

import json
from pathlib import Path

from tests.support.programs import orchestrate

_PROGRAM = """#!/bin/sh
call=$(mktemp "{folder}/calls/$(date +%s%N).XXXX")
echo "$ORCHESTRATOR_TASK $ORCHESTRATOR_AGENT $ORCHESTRATOR_MODEL" > "$call"
cat >> "$call"
meeting="{folder}"
echo Done
{script}
"""


class ScriptedAgent:
    """In the script, `$call` is a file that holds the prompt, and `$meeting` a folder that all calls share."""

    def __init__(self, folder: Path, script: str):
        self.folder = folder
        self.program = folder / "agent"
        (folder / "calls").mkdir(parents=True, exist_ok=True)
        self.program.write_text(_PROGRAM.format(folder=folder, script=script))
        self.program.chmod(0o755)
        self.backend = {"type": "command", "argv": [str(self.program)]}
        self.settings = {"orchestrator.toml": f'[backends.mine]\ntype = "command"\nargv = ["{self.program}"]\n'}

    def calls(self, task=None):
        """The task, agent, model and prompt of each call, in order."""
        texts = (path.read_text().partition("\n") for path in sorted((self.folder / "calls").iterdir()))
        calls = [(*head.split(), prompt) for head, _, prompt in texts]
        return [call for call in calls if task in (None, call[0])]


def report(*args, cwd, code=0, **options):
    """The JSON that a command prints, once it has exited as expected."""
    done = orchestrate(*args, "--json", cwd=cwd, **options)
    assert done.returncode == code, done.stderr + done.stdout
    return json.loads(done.stdout)
