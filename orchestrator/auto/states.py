"""What a decision service is told of a task: a bounded amount, with no secrets in it."""

import re

from orchestrator.auto.presets import Preset
from orchestrator.auto.settings import MAIN_AGENT
from orchestrator.core.credentials import KEY_PREFIX
from orchestrator.core.findings import clip, one_line
from orchestrator.core.secrets import Secrets
from orchestrator.core.tasks import Agent

MAX_STATE = 8000
# What `clip` adds to say how much it cut.
_CUT_NOTE = 60

_NAME = r"(?:api[_-]?key|(?:access|private|secret)[_-]?key|secret|token|password|passwd|passphrase|credentials?)"
# Secrets that are in no variable of ours, recognised by their format. Group 1 is kept.
_SECRET_FORMATS = (
    r"(?s)()-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z)",
    rf"(){KEY_PREFIX}[\w-]{{16,}}",
    r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"()(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",
    r"(?i)(\b(?:authorization[\"']?: {0,4}[\"']?(?:basic|bearer|token) |bearer (?=[a-z]{0,40}[\d_-])))[\w.~+/=-]{8,}",
    r"(://[^\s/:@]{0,200}:)[^\s/]{1,200}(?=@)",
    rf"(?i)({_NAME}[\"']?[ \t]{{0,20}}[:=][ \t]{{0,20}})(?!\[redacted)(?:\"[^\"\n]{{1,500}}\"|'[^'\n]{{1,500}}'|\S+)",
)


def state_of(prompt: str, agent: Agent, preset: Preset, secrets: Secrets) -> str:
    """The text to send. Secrets are redacted before truncation, since half a secret would not be recognised."""
    main = agent.name == MAIN_AGENT
    lines = []
    if preset.execution:
        lines.append(f"Execution: {one_line(preset.execution.main if main else preset.execution.delegated)}")
    if agent.prompt and not main:
        lines.append(f"Agent: {one_line(redacted(agent.prompt, secrets))}")
    head = "\n".join((*lines, "Task:\n"))
    return head + clip(redacted(prompt, secrets), MAX_STATE - len(head) - _CUT_NOTE)


def redacted(text: str, secrets: Secrets) -> str:
    text = secrets.redact(text)
    for pattern in _SECRET_FORMATS:
        text = re.sub(pattern, r"\1[redacted]", text)
    return text
