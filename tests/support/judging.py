"""Runs under AUTO, against a back end that notes what it is sent."""

from orchestrator import Orchestrator, Reply, Task

HAIKU, SONNET, OPUS = "claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"
LUNA, SOL = "gpt-6-luna", "gpt-6.2-sol"
JOURNAL = ".orchestrator/journal.db"
GEMINI_FAMILY = """\
id = "gemini"
label = "Gemini"
model_prefixes = ["gemini-"]

[child_models]
bounded = "gemini-3.5-flash-lite"
analytical = "gemini-3.8-flash"
frontier = "gemini-4-carbon"

[effort_starts]
"gemini-4-carbon" = "medium"
"""


class Agent:
    """A back end. `reply(call)` gives the text."""

    def __init__(self, reply=lambda call: "done"):
        self.reply = reply
        self.calls = []

    async def __call__(self, call):
        self.calls.append(call)
        return Reply(self.reply(call), cost_usd=0.01)

    @property
    def routes(self):
        return [(call.model, call.effort) for call in self.calls]


def flagging():
    return Agent(lambda call: "VERDICT: FLAG")


def in_project(agent, **options):
    return Orchestrator(agent, cwd=".", journal=JOURNAL, **options)


async def run_one(agent, prompt, options=None, **fields):
    """Run one task in the current folder's project, and return its history."""
    run = await in_project(agent, **(options or {})).run([Task("t", prompt=prompt, **fields)])
    return run.tasks["t"]
