"""What a producer can do inside Claude Code's and Codex's own sandboxes, and what it is said to need."""

import json
import os
import shutil
import sys

import pytest

from orchestrator.backends.coding.grants import Grants
from orchestrator.backends.coding.sandbox import needs_of, system_sandbox_works
from orchestrator.core.calls import Call
from tests.support.coding_agents import only, write_files
from tests.support.mock_api import in_turn
from tests.support.programs import lacking, orchestrate, tool

SANDBOXED = only("claude", "codex")
PROJECT = {
    "pyproject.toml": '[project]\nname = "sums"\nversion = "1"\ndependencies = ["pytest"]\n',
    "test_sums.py": "import os\n\n\ndef test_it_can_run():\n    assert os.access('run.sh', os.X_OK)\n",
    "run.sh": "true\n",
    ".gitignore": "__pycache__\n.venv\n",
    "flow.yaml": "tasks: {fix: {prompt: Mend it., ladder: [haiku], checks: [{command: test -x run.sh}]}}\n",
}


@pytest.fixture(autouse=True)
def sandbox():
    if not system_sandbox_works("socat"):
        lacking("bubblewrap and socat: run .ci/tools/00-system")


@SANDBOXED
def test_a_producer_runs_uv_and_chmod_and_cannot_write_to_the_checkout_or_the_journal(desk):
    desk.set(PATH=f"{desk.env['PATH']}{os.pathsep}{tool('uv/bin/uv', 'test-runners').parent}", VIRTUAL_ENV=sys.prefix)
    desk.commit({**PROJECT, "flow.yaml": f"backend: {desk.cli.name}\n{PROJECT['flow.yaml']}"})
    places = [desk.repository / name for name in ("x", ".git/x", ".git/objects/x", ".orchestrator/x")]
    places += [desk.home / "x", desk.root / "tmp/x"]
    steps = ["chmod 755 run.sh", "uv run pytest -q", f"sh -c 'touch {' '.join(map(str, places))} ../../x'"]
    desk.api.handler = in_turn(*map(desk.cli.run, steps), "Done.")

    done = orchestrate("run", "flow.yaml", "--json", env=desk.env, cwd=desk.repository)

    assert done.returncode == 0, done.stderr
    assert "1 passed" in desk.api.requests[2].text
    assert desk.api.requests[3].text.count("touch: ") == len(places) + 1
    assert [place for place in places if place.exists()] == []
    [branch] = set(desk.git("branch", "--format=%(refname:short)").split()) - {"main"}
    assert desk.git("diff", "--name-only", "main", branch).split() == ["run.sh"]


@SANDBOXED
async def test_npm_go_and_cargo_can_build(desk):
    programs = [tool("go/bin/go", "test-runners").parent, tool("rust/bin/cargo", "test-runners").parent]
    desk.set(PATH=os.pathsep.join(map(str, [desk.env["PATH"], *programs])))
    desk.commit(
        {
            "package.json": '{"name": "sums", "version": "1.0.0"}',
            "go.mod": "module sums\n",
            "sums.go": "package sums\n",
            "Cargo.toml": '[package]\nname = "sums"\nversion = "1.0.0"\n',
            "src/lib.rs": "",
        }
    )
    (desk.root / "own/spare").mkdir(parents=True)
    step = desk.cli.run("npm pack && go build && cargo check && echo $((6 * 7))-built")
    if desk.cli.name == "codex":
        step.arguments["yield_time_ms"] = 30_000

    reply = await desk.ask(in_turn(step, "Done."), env={"CARGO_TARGET_DIR": str(desk.root / "own/spare/target")})

    assert "42-built" in desk.api.requests[1].text
    assert reply.denied == ()


@SANDBOXED
async def test_in_the_users_own_folder_the_journal_and_gits_hooks_are_closed(desk):
    (desk.repository / ".orchestrator").mkdir()
    steps = [desk.cli.run("sh -c 'touch .orchestrator/x .git/hooks/x mine'"), desk.cli.write(".orchestrator/y", "y\n")]

    await desk.ask(in_turn(*steps, "Done."), cwd=str(desk.repository), env={"ORCHESTRATOR_WORKTREE": ""})

    assert desk.git("status", "--porcelain") == "?? mine\n"
    assert not (desk.repository / ".git/hooks/x").exists()


@SANDBOXED
@pytest.mark.parametrize(
    ("command", "denied"),
    [
        ("curl --fail --silent --show-error --noproxy '' {url}/count", ["web"]),
        ("mktemp {root}/outside/XXXXXX", ["folder:{root}/outside"]),
        ("mkdir {root}/outside/new", ["folder:{root}/outside"]),
        ("sleep 1; echo > ../beside", ["folder:.."]),
        ("echo 'FAILED test_sandbox: Permission denied'; false", []),
    ],
)
async def test_what_the_sandbox_stopped_is_a_denial_until_it_is_allowed(desk, command, denied):
    (desk.root / "outside").mkdir()
    step = desk.cli.run(command.format(url=desk.api.url, root=desk.root))
    denied = tuple(need.format(root=desk.root) for need in denied)

    assert (await desk.ask(in_turn(step, "Done."))).denied == denied
    assert (await desk.ask(in_turn(step, "Done."), allow=denied)).denied == ()


@SANDBOXED
async def test_commands_run_however_long_the_temporary_folders_path(desk):
    (folder := desk.root / ("long" * 25)).mkdir()
    desk.set(TMPDIR=str(folder))

    await desk.ask(in_turn(desk.cli.run("touch here"), "Done."))

    assert (desk.tree / "here").exists()


@only("codex")
async def test_a_refused_socket_and_a_refused_patch_are_denials(desk):
    port = desk.api.url.rpartition(":")[2]
    connect = f"python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {port}))'"
    patch = f"apply_patch <<'END'\n*** Begin Patch\n*** Add File: {desk.home}/new/a.txt\n+a\n*** End Patch\nEND"

    reply = await desk.ask(in_turn(desk.cli.run(connect), desk.cli.run(patch), "Done."))

    assert set(reply.denied) == {"web", f"folder:{desk.home}"}


@only("codex")
async def test_where_its_sandbox_cannot_start_codex_has_the_list_of_commands(desk):
    spec = {"argv": [shutil.which("bwrap"), "--dev-bind", "/", "/", "--unshare-user", "--disable-userns", "codex"]}
    desk.break_sandbox()
    steps = [desk.cli.run("touch listed"), desk.cli.run("git tag v1"), "Done."]

    reply = await desk.ask(in_turn(*steps), spec=spec)

    assert ((desk.tree / "listed").exists(), reply.denied) == (True, ("git tag",))
    for allow in (reply.denied, ["shell"]):
        await desk.ask(in_turn(*steps), spec=spec, allow=allow)
        desk.git("tag", "--delete", "v1", cwd=desk.tree)


@only("claude")
async def test_a_sandbox_that_the_cli_cannot_use_gives_way_to_the_list_of_commands(desk):
    # Our probe finds socat, and the CLI does not.
    write_files(desk.root, {"bare/claude": f'#!/bin/sh\nPATH={desk.root}/bare exec {shutil.which("claude")} "$@"\n'})
    (desk.root / "bare/claude").chmod(0o755)

    reply = await desk.ask(in_turn("Done."), spec={"argv": [str(desk.root / "bare/claude")]})

    assert (reply.text, len(desk.api.requests)) == ("Done.", 1)
    assert "you may run only commands that begin" in desk.sent()


@only("claude")
async def test_only_a_command_that_allow_names_runs_outside(desk):
    users = json.loads(desk.settings[".claude/settings.json"]) | {"sandbox": {"excludedCommands": ["sh *"]}}
    desk.settings[".claude/settings.json"] = json.dumps(users)
    write_files(desk.home, desk.settings)
    desk.commit({"mark.sh": f"touch {desk.root}/ran-$1\n"})

    steps = [desk.cli.run("sh mark.sh users"), desk.cli.run("bash mark.sh allowed")]
    await desk.ask(in_turn(*steps, "Done."), allow=["bash mark.sh"])

    assert [path.name for path in desk.root.glob("ran-*")] == ["ran-allowed"]


@only("claude")
async def test_placeholders_that_a_killed_cli_left_are_not_taken_for_work(desk):
    desk.commit({".profile": ""})
    state = {"state_dir": str(desk.root / "state")}
    await desk.ask(in_turn("Done."), **state)
    write_files(desk.tree, {".bashrc": "", ".mcp.json": "{}"})

    await desk.ask(in_turn("Done."), **state)

    assert [(desk.tree / name).exists() for name in (".bashrc", ".mcp.json", ".profile")] == [False, True, True]


@pytest.mark.parametrize(
    ("printed", "needs"),
    [
        ("/bin/sh: 1: cannot create /usr/new/a: Read-only file system", ["folder:/usr"]),
        ("OSError: [Errno 30] Read-only file system: '/usr/tmp a1b2/c'", ["folder:/usr"]),
        ("Error: EROFS: read-only file system, mkdir '/usr/cache'", ["folder:/usr"]),
        ("touch: /usr/a: Operation not permitted", ["folder:/usr"]),
        ("violation: backend=seatbelt reason=operation_not_permitted path=/usr/a", ["folder:/usr"]),
        ("violation: backend=seatbelt reason=operation_not_permitted path=unknown", ["web"]),
        ("chown: '/project/a': Operation not permitted", []),
        ("cat: /usr/a: No such file or directory", []),
    ],
)
def test_a_need_is_read_from_what_linux_and_macos_print(printed, needs):
    assert needs_of(printed, Grants.of(Call("fix", "default", 0, "model", None, "Mend it.", cwd="/project"))) == needs
