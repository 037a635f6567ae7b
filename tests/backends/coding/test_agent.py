"""What is the same for every CLI, tried with a shell script in its place."""

import errno
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator.backends import create_backend
from orchestrator.backends.coding import events
from orchestrator.backends.coding.prompts import folders_down_to, instructions
from orchestrator.backends.coding.settings import parse_jsonc
from orchestrator.core.calls import Call, Turn
from orchestrator.core.errors import CallError, InputError, NotReadyError, TransientError
from orchestrator.core.routes import Route
from orchestrator.core.workflows import BackendSpec
from tests.backends.coding.test_transcripts import WELL, WORDS
from tests.support.coding_agents import write_files
from tests.support.programs import environment, orchestrate, start, until

RESULT = json.dumps({"type": "result", "is_error": False, "result": "Done."})


def script(text, name="claude"):
    Path("agent.sh").write_text(f"#!/bin/sh\n{text}\n")
    Path("agent.sh").chmod(0o755)
    backend = create_backend(BackendSpec(name, argv=["./agent.sh", "--own-flag"]))
    backend.check([], str(Path.cwd()))
    return backend


def call(**fields):
    return Call("fix", "default", 0, "inherit", None, "Mend it.", **fields)


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode"])
def test_a_missing_cli_comes_with_the_command_that_installs_it(name, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(NotReadyError, match=f"cannot find the program {name}. Install it with `npm install -g "):
        create_backend(BackendSpec(name)).check([Route("inherit")], ".")


@pytest.mark.parametrize(
    ("spec", "route", "message"),
    [
        (BackendSpec("claude"), Route("home-made", "minimal"), "no effort 'minimal'"),
        (BackendSpec("gemini"), Route("home-made", "xhigh"), "no effort 'xhigh'"),
        (BackendSpec("gemini", api_key_env="OWN_KEY"), Route("inherit"), "OWN_KEY, which is not set"),
        (BackendSpec("opencode"), Route("home-made"), "PROVIDER/MODEL"),
        (BackendSpec("opencode", base_url="http://127.0.0.1"), Route("inherit"), "PROVIDER/MODEL"),
    ],
)
def test_what_a_cli_cannot_do_is_refused_before_the_run(spec, route, message):
    with pytest.raises(InputError, match=message):
        create_backend(spec).check([route], ".")


async def test_argv_replaces_the_program_wherever_the_call_runs(tmp_path):
    (tmp_path / "tree").mkdir()

    reply = await script(f"echo \"$@\" > seen; printf %s '{RESULT}'")(call(cwd="tree"))

    arguments = (tmp_path / "tree/seen").read_text()
    assert reply.text == "Done."
    assert arguments.startswith("--own-flag --print")
    assert not any(word in arguments for word in ("--model", "--effort", "Mend it."))


async def test_the_agent_is_shown_earlier_turns_and_the_feedback(tmp_path):
    await script(f"cat > seen; echo '{RESULT}'")(call(feedback="It failed.", conversation=[Turn("user", "Hello.")]))

    content = json.loads((tmp_path / "seen").read_text())["message"]["content"]
    assert content.startswith("<user>\nHello.\n</user>\n\n")
    assert "It failed." in content


@pytest.mark.parametrize(
    ("variables", "model"),
    [
        ({}, "claude-sonnet-5-6"),
        ({"CLAUDE_CODE_USE_BEDROCK": "0"}, "claude-sonnet-5-6"),
        ({"CLAUDE_CODE_USE_VERTEX": "1"}, "sonnet"),
        ({"ANTHROPIC_DEFAULT_SONNET_MODEL": "our-own"}, "sonnet"),
    ],
)
def test_claude_keeps_aliases_where_the_user_has_other_ids_for_them(variables, model):
    write_files(Path.home(), {".claude/settings.json": json.dumps({"env": variables})})
    Path("flow.yaml").write_text("backend: claude\ntasks: {fix: {prompt: Mend it., model: sonnet}}")

    plan = json.loads(orchestrate("run", "flow.yaml", "--dry-run", "--json").stdout)

    assert plan["tasks"]["fix"]["routes"][0]["model"] == model


async def test_a_line_is_read_whole_however_it_arrives():
    reply = await script(f"printf %s '{RESULT[:20]}'; sleep 0.12; echo '{RESULT[20:]}'")(call())

    assert reply.text == "Done."


async def test_a_cli_that_prints_without_end_is_ended(monkeypatch):
    monkeypatch.setattr(events, "_MOST_BYTES", 2**20)

    with pytest.raises(CallError, match="printed over"):
        await script("yes")(call())


@pytest.mark.parametrize("name", WELL)
async def test_a_cli_that_hangs_after_its_result_is_ended_and_the_result_kept(name, monkeypatch):
    monkeypatch.setattr(events, "_GRACE_POLLS", 2)
    Path("events").write_text("".join(f"{json.dumps(event)}\n" for event in WELL[name]))

    # Codex is first asked whether its sandbox works, and that question must not hang too.
    reply = await script('[ "$2" = sandbox ] && exit 1; cat events; sleep 600 & wait', name)(call())

    assert (reply.text, reply.usage.input_tokens) == (WORDS, 6)


async def test_bad_bytes_spoil_only_themselves():
    Path("events").write_bytes(b"\xef\xbb\xbf" + RESULT.encode().replace(b"Done.", b"Do\xff\x01ne \\ud83d."))

    assert (await script("cat events")(call())).text == "Do\ufffd\x01ne \ufffd."


@pytest.mark.parametrize(
    ("said", "number"), [("ENOSPC: no space left on device", errno.ENOSPC), ("Too many open files", errno.EMFILE)]
)
async def test_a_shortage_on_this_machine_is_not_the_agents_failure_and_costs_no_result(said, number):
    with pytest.raises(OSError, match="claude") as raised:
        await script(f"echo '{said}' >&2; exit 1")(call())

    assert raised.value.errno == number
    assert (await script(f"echo '{RESULT}'; echo '{said}' >&2; exit 1")(call())).text == "Done."


async def test_a_state_folder_that_can_no_longer_be_written_costs_no_result():
    Path("events").write_text("".join(f"{json.dumps(event)}\n" for event in WELL["opencode"]))

    reply = await script("rm -r state; cat events", "opencode")(call(state_dir="state"))

    assert reply.text == WORDS


@pytest.mark.parametrize(("provider", "name"), [("moonshotai-cn", "MOONSHOT_API_KEY"), ("huggingface", "HF_TOKEN")])
async def test_opencode_gets_a_key_that_is_not_named_after_its_provider(provider, name, monkeypatch):
    monkeypatch.setenv(name, "the-providers-key")
    monkeypatch.setenv("ZHIPU_API_KEY", "another-providers-key")

    with pytest.raises(CallError):
        await script("env > seen", "opencode")(Call("fix", "default", 0, f"{provider}/model", None, "Mend it."))

    assert [line for line in Path("seen").read_text().split() if "providers-key" in line] == [
        f"{name}=the-providers-key"
    ]


async def test_the_users_inline_opencode_settings_are_kept(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", '{"model": "own/m", "provider": {"own": {"key": "{env:MY_KEY}"}}}')
    monkeypatch.setenv("MY_KEY", "the-providers-key")

    with pytest.raises(CallError):
        await script('printf %s "$OPENCODE_CONFIG_CONTENT" > config; echo $MY_KEY > key', "opencode")(
            call(commands=["echo {file:secret}"])
        )

    config = (tmp_path / "config").read_text()
    assert json.loads(config)["provider"]["own"]["key"] == "{env:MY_KEY}"
    assert "{file:" not in config
    assert (tmp_path / "key").read_text() == "the-providers-key\n"


def test_settings_may_have_comments_and_last_commas():
    text = '{\r\n// a "quote\r\n"url": "http://a/*b*/,}", /* c */ "list": [1, /* d */],\r\n}'

    assert parse_jsonc(text, "file") == {"url": "http://a/*b*/,}", "list": [1]}
    with pytest.raises(CallError, match="the settings in file are not a JSON object"):
        parse_jsonc("{", "file")


def test_an_instruction_file_may_be_a_link_but_not_out_of_the_repository(tmp_path):
    top = tmp_path / "top"
    (top / "app").mkdir(parents=True)
    (top / ".git").mkdir()
    (top / "shared.md").write_text("\ufeffIndent with tabs.")
    (top / "AGENTS.md").symlink_to("shared.md")
    (tmp_path / "AGENTS.md").write_text("private")
    (top / "app/AGENTS.md").symlink_to(tmp_path / "AGENTS.md")

    [found] = instructions(folders_down_to(top / "app"), "AGENTS.md")

    assert found.endswith("\n\nIndent with tabs.")


async def test_a_login_that_cannot_be_moved_keeps_the_cli_in_its_own_folder():
    write_files(Path.home(), {".codex/config.toml": 'cli_auth_credentials_store = "keyring"'})
    (data := Path.home() / ".local/share/opencode").mkdir(parents=True)
    with closing(sqlite3.connect(data / "opencode.db")) as database:
        database.executescript("CREATE TABLE account (id); INSERT INTO account VALUES (1)")

    for name in ("codex", "opencode"):
        with pytest.raises(CallError):
            await script(f'echo "$CODEX_HOME$OPENCODE_DB $*" > {name}', name)(call(state_dir="state"))

    assert Path("codex").read_text().startswith(f"{Path.home()}/.codex --own-flag exec")
    assert "--ephemeral" in Path("codex").read_text()
    assert Path("opencode").read_text().startswith(" --own-flag run")


@pytest.mark.parametrize("ending", ["kill -KILL $$", "kill -TERM $$", "exit 137"])
async def test_a_cli_that_is_killed_is_tried_again_twice(ending, tmp_path):
    backend, raised = script(ending), []
    (state := tmp_path / "state").mkdir()

    for _ in range(3):
        with pytest.raises(CallError) as error:
            await backend(call(state_dir=str(state)))
        raised.append(error.type)

    assert raised == [TransientError, TransientError, CallError]


def test_prune_removes_the_scratch_folder_of_a_run_that_was_killed(tmp_path):
    script("touch begun; sleep 600")
    flow = {"backend": {"type": "claude", "argv": ["./agent.sh"]}, "tasks": {"fix": {"prompt": "Mend it"}}}
    Path("flow.yaml").write_text(json.dumps(flow))
    (temporary := tmp_path / "temporary").mkdir()
    env = environment(TMPDIR=str(temporary))

    with start("run", "flow.yaml", env=env) as run:
        try:
            until(Path("begun").exists, 60)
        finally:
            run.kill()
    assert len(list(temporary.glob("orchestrator-call-*"))) == 1

    assert orchestrate("prune", "--keep=0", "--unfinished", env=env).stdout.startswith("Deleted")
    assert list(temporary.glob("orchestrator-call-*")) == []
