"""Secrets in runs of the real command: what is stored, and what a resume sends."""

import json
from pathlib import Path

import pytest

from tests.support.old_journals import forget_gaps
from tests.support.programs import orchestrate

TOKEN = "ghp_a1B2c3D4e5F6g7H8i9J0"
QUOTED = "[redacted:GITHUB_TOKEN]"
ENV = {"GITHUB_TOKEN": TOKEN, "PARTITION_KEY": "customer_id"}
JOURNAL = Path(".orchestrator/journal.db")
TASKS = {
    "first": {"prompt": "1 {{ inputs.text }} {{ item }}", "for_each": ["x"]},
    "second": {"prompt": "2 {{ inputs.text }} {{ inputs.later }}", "needs": "first", "approval": True},
}


@pytest.fixture(autouse=True)
def _project():
    Path("orchestrator.toml").write_text('[backends.own]\ntype = "command"\nargv = ["sh", "agent.sh"]\n')
    Path("agent.sh").write_text("cat >> calls; echo >> calls; echo ok")
    write(TASKS)


def write(tasks):
    Path("w.yaml").write_text(json.dumps({"backend": "own", "inputs": {"text": "a", "later": "b"}, "tasks": tasks}))


def calls():
    return Path("calls").read_text().splitlines()


def stored():
    return b"".join(path.read_bytes() for path in JOURNAL.parent.glob("journal.db*") if path.is_file()).decode(
        "latin-1"
    )


def begin(**inputs):
    options = [f"--input={name}={value}" for name, value in inputs.items()]
    assert orchestrate("run", "w.yaml", *options, env=ENV).returncode == 3
    assert orchestrate("approve", json.loads(orchestrate("show", "--json").stdout)["run"], "second").returncode == 0


def as_first_released():
    """Store the source as the first release did: with markers for settings too, and no record of gaps."""
    forget_gaps(JOURNAL, lambda text: text.replace("customer_id", "[redacted:PARTITION_KEY]"))


TEXTS = [QUOTED, TOKEN, f"{QUOTED} {TOKEN} customer_id [redacted:PARTITION_KEY] [redacted:UNSET_KEY] {TOKEN}"]


@pytest.mark.parametrize("age", [lambda: None, as_first_released], ids=["new", "old"])
@pytest.mark.parametrize("text", TEXTS)
class TestResume:
    def test_an_input_is_as_it_was_typed(self, text, age):
        begin(text=text, later="customer_id")
        age()
        assert orchestrate("resume", env=ENV).returncode == 0
        assert orchestrate("resume", env=ENV).returncode == 0
        assert calls() == [f"1 {text} x", f"2 {text} customer_id"]
        assert TOKEN not in stored()

    def test_the_text_of_do_is_not_sent_again(self, text, age):
        assert orchestrate("do", text, "--backend", "own", env=ENV).returncode == 0
        age()
        assert orchestrate("resume", env=ENV).returncode == 0
        assert calls() == [text]
        assert TOKEN not in stored()


@pytest.mark.parametrize("age", [lambda: None, as_first_released], ids=["new", "old"])
@pytest.mark.parametrize("env", [{}, {"GITHUB_TOKEN": TOKEN + "0"}], ids=["unset", "changed"])
def test_a_resume_without_the_secret_is_refused_until_it_is_given(env, age):
    begin(text=TOKEN)
    age()
    refused = orchestrate("resume", env=env)
    assert (refused.returncode, len(calls())) == (2, 1)
    assert "GITHUB_TOKEN" in refused.stderr
    assert "--input text=VALUE" in refused.stderr
    assert orchestrate("resume", "--input", f"text={TOKEN}", env=env).returncode == 0
    assert calls() == [f"1 {TOKEN} x", f"2 {TOKEN} b"]


def test_an_old_marker_that_no_digest_explains_calls_up_no_secret():
    last = {"prompt": "3 {{ inputs.later }}", "needs": "second"}
    write({"second": {"prompt": "2", "approval": True}, "third": last})
    begin(later=QUOTED)
    as_first_released()
    assert "--input later=VALUE" in orchestrate("resume", env=ENV).stderr
    assert orchestrate("resume", "--input", f"later={QUOTED}", env=ENV).returncode == 0
    assert calls() == ["2", f"3 {QUOTED}"]


def test_secrets_that_are_in_no_variable_of_ours_are_not_stored():
    Path("agent.sh").write_text('cat; echo " $DEPLOY_KEY"')
    keys = [f"{name}-a1B2c3D4e5F6" for name in ("one", "two", "three", "four")]
    tasks = {
        "a": {"prompt": "{{ inputs.api_key }}", "env": {"DEPLOY_KEY": keys[0]}},
        "b": {"prompt": "b", "env": {"DEPLOY_KEY": keys[1]}},
        "c": {"prompt": "c", "env": {"DEPLOY_KEY": "{{ inputs.text }}"}},
    }
    write(tasks)
    done = orchestrate("run", "w.yaml", "--json", f"--input=api_key={keys[2]}", f"--input=text={keys[3]}")
    assert json.loads(done.stdout)["tasks"]["a"]["output"] == "[redacted:INPUT_API_KEY] [redacted:DEPLOY_KEY]"
    assert "a1B2c3D4e5F6" not in stored()


def test_a_secret_in_a_granted_rule_is_not_stored():
    begin()
    assert orchestrate("resume", "--allow", f"Bash(login {TOKEN})", env=ENV).returncode == 0
    assert TOKEN not in stored()
