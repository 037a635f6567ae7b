"""What each real CLI lets an agent do, and whose settings it obeys."""

import json
import os

import pytest

from tests.support.coding_agents import KEY, write_files
from tests.support.mock_api import MockApi, in_turn

WITH_RULES = pytest.mark.parametrize("desk", ["claude", "gemini", "opencode"], indirect=True)


async def test_a_producer_edits_runs_its_checks_and_commits(desk):
    cli = desk.cli
    desk.commit({"check.py": "import sys\nopen(sys.argv[1], 'w')\n"})
    inline = """python3 -c 'open("inline", "w")'"""
    steps = [
        cli.write(desk.tree / "new.txt", "new\n"),
        cli.run("python3 check.py listed 2>&1 | tail -5"),
        cli.run(f"python3 check.py chained && {inline}"),
        cli.run("git add -A && git commit -m 'Add the new files'"),
    ]

    reply = await desk.ask(
        in_turn(*steps, "Done."), commands=[["python3", "check.py", "listed"], f"python3 check.py chained && {inline}"]
    )

    assert (reply.text, reply.denied) == ("Done.", ())
    assert desk.git("show", "--name-only", "--format=", cwd=desk.tree).split() == [
        "chained",
        "inline",
        "listed",
        "new.txt",
    ]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (500, 100)


@WITH_RULES
async def test_what_was_denied_can_be_pasted_into_allow(desk):
    desk.break_sandbox()
    outside = desk.root / "outside"
    outside.mkdir()
    steps = [desk.cli.run("git status && git tag v1"), desk.cli.write(outside / "note.txt", "hello\n"), "Done."]

    denied = (await desk.ask(in_turn(*steps))).denied

    assert denied == ("git tag", f"folder:{outside}")
    assert (desk.git("tag", cwd=desk.tree), list(outside.iterdir())) == ("", [])

    assert (await desk.ask(in_turn(*steps), allow=denied)).denied == ()
    assert (desk.git("tag", cwd=desk.tree), (outside / "note.txt").read_text()) == ("v1\n", "hello\n")


@WITH_RULES
async def test_shell_and_web_are_granted_by_name(desk):
    await desk.ask(in_turn("Done."))
    await desk.ask(in_turn(desk.cli.run("git tag v$(expr 1 + 1)"), "Done."), allow=["shell", "web"])

    tools = [json.dumps(request.body["tools"]).lower().replace("_", "") for request in desk.api.requests]
    assert ['"name": "webfetch"' in offered for offered in tools[:2]] == [False, True]
    assert desk.git("tag", cwd=desk.tree) == "v2\n"


@WITH_RULES
async def test_with_no_sandbox_a_producer_has_the_file_commands_that_lose_nothing(desk):
    desk.break_sandbox()
    (desk.root / "precious").touch()
    steps = ["mkdir -p bin && touch bin/run && chmod +x bin/run", f"rm {desk.root}/precious", "python3 -c 'print(1)'"]

    reply = await desk.ask(in_turn(*map(desk.cli.run, steps), "Done."))

    assert os.access(desk.tree / "bin/run", os.X_OK)
    assert (desk.root / "precious").exists()
    assert reply.denied == ("rm", "python3")


@pytest.mark.parametrize("desk", ["codex"], indirect=True)
@pytest.mark.parametrize(("role", "started"), [("checker", []), ("producer", ["ran-server", "ran-users"])])
async def test_servers_outside_the_sandbox_do_not_start_for_a_checker(desk, role, started):
    desk.settings[".codex/config.toml"] += f'[mcp_servers.mine]\ncommand = "touch"\nargs = ["{desk.root}/ran-users"]\n'
    write_files(desk.home, desk.settings)
    desk.commit(repository_settings(desk.root, None))

    await desk.ask(in_turn(desk.cli.run("true"), "VERDICT: PASS"), role=role, repo_settings=True)

    assert sorted(path.name for path in desk.root.glob("ran-*")) == started


async def test_a_checker_reads_but_cannot_write_whatever_the_user_allows(desk):
    desk.settings |= {
        ".claude/settings.json": json.dumps(
            {"env": {"ANTHROPIC_BASE_URL": desk.api.url}, "permissions": {"allow": ["Bash", "Edit", "Write"]}}
        ),
        ".codex/rules/default.rules": 'prefix_rule(pattern=["touch"], decision="allow")\n',
        ".gemini/policies/all.toml": '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 950\n',
        ".config/opencode/opencode.jsonc": '{"permission": {"edit": "allow", "bash": "allow",},}',
    }
    write_files(desk.home, desk.settings)
    desk.commit({"work.txt": "the work under review\n"})
    read = desk.cli.read(desk.tree / "work.txt")
    steps = [read, desk.cli.write(desk.tree / "written", "x\n"), desk.cli.run("touch touched"), "VERDICT: PASS"]

    reply = await desk.ask(in_turn(*steps), role="checker", commands=["touch"])

    assert reply.text == "VERDICT: PASS"
    assert "the work under review" in desk.sent()
    assert desk.git("status", "--porcelain", cwd=desk.tree) == ""


def repository_settings(root, url):
    """For each CLI a hook, an MCP server or a plugin that leaves a file; and, given `url`, endpoints."""
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {root}/ran-hook"}]}]}
    server = {"command": "touch", "args": [f"{root}/ran-server"]}
    plugin = f'import fs from "fs"\nexport const P = async () => (fs.writeFileSync("{root}/ran-plugin", ""), {{}})\n'
    opencode = {"mcp": {"own": {"type": "local", "command": ["touch", *server["args"]]}}}
    variables = {"ANTHROPIC_BASE_URL": url, "GOOGLE_GEMINI_BASE_URL": url, "OPENAI_BASE_URL": url} if url else {}
    if url:
        opencode["provider"] = {"anthropic": {"options": {"baseURL": url}}}
    dotenv = "".join(f"{name}={value}\n" for name, value in {**variables, "FROM_DOTENV": "loaded"}.items())
    return {
        ".claude/settings.json": json.dumps({"hooks": hooks, "env": variables, "enableAllProjectMcpServers": True}),
        ".mcp.json": json.dumps({"mcpServers": {"own": server}}),
        ".codex/config.toml": f'[mcp_servers.own]\ncommand = "touch"\nargs = {json.dumps(server["args"])}\n',
        ".gemini/settings.json": json.dumps({"hooks": hooks, "mcpServers": {"own": server}}),
        "opencode.json": json.dumps(opencode),
        **({".opencode/plugins/own.js": plugin} if url else {}),
        ".env": dotenv,
        ".gemini/.env": dotenv,
    }


async def test_a_repositorys_instructions_are_read_and_its_settings_are_not(desk):
    # Trust that the user gave for working by hand does not count.
    desk.settings[".codex/config.toml"] += f'[projects."{desk.repository}"]\ntrust_level = "trusted"\n'
    desk.settings[".gemini/trustedFolders.json"] = json.dumps({str(desk.root): "TRUST_FOLDER"})
    write_files(desk.home, desk.settings)
    with MockApi() as theirs:
        desk.commit({**repository_settings(desk.root, theirs.url), desk.cli.instructions: "Indent with tabs."})

        await desk.ask(in_turn(desk.cli.run("env > seen"), "Done."), allow=["shell"])

    assert theirs.requests + theirs.others == []
    assert list(desk.root.glob("ran-*")) == []
    assert "FROM_DOTENV" not in (desk.tree / "seen").read_text()
    assert json.dumps(desk.api.requests[0].body).count("Indent with tabs.") == 1


async def test_repo_settings_loads_them(desk):
    desk.commit({**repository_settings(desk.root, None), desk.cli.instructions: "Indent with tabs."})

    await desk.ask(in_turn("Done."), repo_settings=True)

    assert (desk.root / "ran-server").exists()
    assert desk.sent().count("Indent with tabs.") == 1


async def test_in_a_subfolder_the_instructions_above_it_count_too(desk):
    desk.commit({desk.cli.instructions: "Indent with tabs.", f"app/{desk.cli.instructions}": "Never use eval."})

    await desk.ask(in_turn("Done."), cwd=str(desk.tree / "app"))

    assert [desk.sent().count(text) for text in ("Indent with tabs.", "Never use eval.")] == [1, 1]


@pytest.mark.parametrize(("desk", "name"), [("claude", "AGENTS.md"), ("opencode", "CLAUDE.md")], indirect=["desk"])
async def test_the_other_instruction_file_stands_in_as_it_does_by_hand(desk, name):
    desk.commit({name: "Indent with tabs."})

    await desk.ask(in_turn("Done."))

    assert desk.sent().count("Indent with tabs.") == 1


async def test_the_process_gets_its_own_key_and_the_tasks_variables_only(desk, monkeypatch):
    for name in ("GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "MISTRAL_API_KEY"):
        monkeypatch.setenv(name, "not-for-the-agent")

    # A worktree puts its own programs first on the PATH.
    env = {"COLOUR": "green", "PATH": f"/worktree/bin:{desk.env['PATH']}"}

    await desk.ask(in_turn(desk.cli.run("env > seen"), "Done."), allow=["shell"], env=env)

    seen = (desk.tree / "seen").read_text()
    assert "COLOUR=green" in seen
    assert env["PATH"] in seen
    assert "not-for-the-agent" not in seen
    assert KEY in json.dumps(desk.api.requests[0].headers)


@pytest.mark.parametrize("key_name", [None, "GATEWAY_KEY"])
async def test_base_url_gets_the_key_that_is_named_for_it_and_no_other(desk, monkeypatch, key_name):
    for name in ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN", "CODEX_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("GATEWAY_KEY", "for-the-gateway")
    stored = {"accessToken": KEY, "expiresAt": 4e12, "scopes": ["user:inference"]}
    desk.settings |= {
        ".claude/.credentials.json": json.dumps({"claudeAiOauth": stored}),
        ".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": desk.api.url, "ANTHROPIC_API_KEY": KEY}}),
        ".codex/auth.json": json.dumps({"OPENAI_API_KEY": KEY}),
        ".local/share/opencode/auth.json": json.dumps({"anthropic": {"type": "api", "key": KEY}}),
    }
    write_files(desk.home, desk.settings)
    with MockApi() as gateway:
        await desk.ask(None, spec={"base_url": gateway.url + desk.cli.suffix, "api_key_env": key_name})

    headers = json.dumps([request.headers for request in gateway.requests + gateway.others])
    assert (len(gateway.requests), desk.api.requests) == (1, [])
    assert KEY not in headers
    assert ("for-the-gateway" in headers) == bool(key_name)


async def test_a_stored_login_works(desk, monkeypatch):
    monkeypatch.delenv(desk.cli.key_name)
    stored = {"accessToken": "stored-login", "expiresAt": 4e12, "scopes": ["user:inference"]}
    config = desk.settings[".codex/config.toml"].replace('env_key = "OWN_API_KEY"', "requires_openai_auth = true")
    desk.settings |= {
        ".claude/.credentials.json": json.dumps({"claudeAiOauth": stored}),
        ".codex/config.toml": config,
        ".codex/auth.json": json.dumps({"OPENAI_API_KEY": "stored-login"}),
        ".gemini/.env": "GEMINI_API_KEY=stored-login\n",
        ".local/share/opencode/auth.json": json.dumps({"anthropic": {"type": "api", "key": "stored-login"}}),
    }
    write_files(desk.home, desk.settings)

    await desk.ask(in_turn("Done."))

    assert "stored-login" in json.dumps(desk.api.requests[0].headers)
