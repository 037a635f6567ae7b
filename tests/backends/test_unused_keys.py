"""A key that a back end's type does not act on stops a new run, and not one that is resumed."""

import re
from pathlib import Path

import pytest

from orchestrator import InputError, Orchestrator, Task
from tests.support.programs import orchestrate


@pytest.mark.parametrize(
    ("backend", "named"),
    [
        ({"type": "anthropic", "max_turns": 3, "argv": ["x"]}, "`argv` or `max_turns`"),
        ({"type": "openai", "reply": "json"}, "`reply`"),
        (
            {"type": "command", "argv": ["cat"], "temperature": 0, "base_url": "http://127.0.0.1:9"},
            "`base_url` or `temperature`",
        ),
        ({"type": "command", "argv": ["cat"], "max_turns": 1}, "`max_turns`"),
        ({"type": "codex", "max_turns": 5}, "`max_turns`"),
        ({"type": "gemini", "temperature": 0}, "`temperature`"),
        ({"type": "claude", "prompt_cache": False}, "`prompt_cache`"),
    ],
)
def test_a_new_run_is_refused(backend, named):
    with pytest.raises(
        InputError, match=re.escape(f"the {backend['type']} back end does nothing with {named}. Remove")
    ):
        Orchestrator(backend, {}).dry_run(Task("a"))


def test_the_refusal_says_where_the_key_is():
    Path("w.yaml").write_text("tasks: {a: {prompt: x}}\nbackend: {type: command, argv: [cat], temperature: 1}")
    with pytest.raises(InputError, match=r"w\.yaml:2.*`temperature` is for anthropic, openai"):
        Orchestrator().prepare("w.yaml")
    Path("orchestrator.toml").write_text("[backends.mine]\ntype = 'command'\nargv = ['cat']\nmax_turns = 3")
    with pytest.raises(InputError, match=r"orchestrator\.toml: \[backends\.mine\]: the command"):
        Orchestrator("mine").prepare(Task("a"))
    assert Orchestrator({"type": "command", "argv": ["cat"]}).prepare(Task("a")).warnings == []


def test_a_stored_run_resumes_with_a_warning_and_repeats_no_call():
    written = "backend: {type: command, argv: [tee, -a, calls]%s}\ntasks: {a: {prompt: once}}"
    Path("w.yaml").write_text(written % "")
    assert orchestrate("run", "w.yaml").returncode == 0
    Path("w.yaml").write_text(written % ", max_turns: 3")
    resumed = orchestrate("resume")
    assert (resumed.returncode, Path("calls").read_text().count("once")) == (0, 1)
    assert "does nothing with `max_turns`" in resumed.stderr
