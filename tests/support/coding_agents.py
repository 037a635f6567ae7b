"""The real coding-agent CLIs, set up as a user would have them, but talking to a mock on loopback."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from orchestrator.backends import create_backend
from orchestrator.core.calls import Call
from orchestrator.core.workflows import BackendSpec
from tests.support.mock_api import HttpError, ToolCall
from tests.support.programs import tool

KEY = "dummy-key-of-the-user"


@dataclass
class Cli:
    name: str
    # The ids that the aliases haiku and sonnet reach the API as.
    models: tuple[str, str]
    instructions: str
    key_name: str
    # The tools that run, read and write, and their word for a path.
    tools: tuple[str, str, str] | None = None
    path: str = "file_path"
    # What goes before a model's id, and after the API's address.
    prefix: str = ""
    suffix: str = ""

    def run(self, command):
        if not self.tools:
            return ToolCall("exec_command", {"cmd": command})
        return ToolCall(self.tools[0], {"command": command, "description": "a step"})

    def read(self, path):
        return ToolCall(self.tools[1], {self.path: str(path)}) if self.tools else self.run(f"cat {path}")

    def write(self, path, content):
        if not self.tools:
            return self.run(f"cat > {path} <<'END'\n{content}END")
        return ToolCall(self.tools[2], {self.path: str(path), "content": content})


_CLAUDES = ("claude-haiku-5-5", "claude-sonnet-5-6")
_GEMINIS = ("gemini-3.5-flash-lite", "gemini-3.8-flash")
CLIS = {
    "claude": Cli("claude", _CLAUDES, "CLAUDE.md", "ANTHROPIC_API_KEY", ("Bash", "Read", "Write")),
    "codex": Cli("codex", ("gpt-6-luna", "gpt-6.1-terra"), "AGENTS.md", "OWN_API_KEY", suffix="/v1"),
    "gemini": Cli("gemini", _GEMINIS, "GEMINI.md", "GEMINI_API_KEY", ("run_shell_command", "read_file", "write_file")),
    "opencode": Cli(
        "opencode",
        _CLAUDES,
        "AGENTS.md",
        "ANTHROPIC_API_KEY",
        ("bash", "read", "write"),
        "filePath",
        "anthropic/",
        "/v1",
    ),
}


def only(*names):
    return pytest.mark.parametrize("desk", names, indirect=True)


def users_settings(url):
    """Each CLI's settings file."""
    return {
        ".claude/settings.json": json.dumps(
            {"env": {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_EFFORT_LEVEL": "max", "CLAUDE_CODE_MAX_RETRIES": "9"}}
        ),
        ".codex/config.toml": f"""model_provider = "own"
analytics.enabled = false
features.plugins = false
[model_providers.own]
name = "own"
base_url = "{url}/v1"
env_key = "OWN_API_KEY"
""",
        ".gemini/settings.json": """{
  // Comments are allowed here.
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "privacy": {"usageStatisticsEnabled": false}
}""",
        ".config/opencode/opencode.json": json.dumps(
            {"provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}}}
        ),
        ".gitconfig": "[user]\nname = A User\nemail = user@example.com\n",
    }


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class Desk:
    """A user's home, a repository and a worktree of it, all under `root`."""

    def __init__(self, cli, api, root, monkeypatch=None):
        self.cli, self.api, self.root, self._monkeypatch = cli, api, root, monkeypatch
        self.home, self.repository, self.tree = root / "home", root / "repository", root / "own/tree/project"
        programs = tool(f"coding-agents/node_modules/.bin/{cli.name}", "coding-agents").parent
        path = [programs, Path(sys.executable).parent, Path(shutil.which("node")).parent, os.defpath]
        self.env = {
            "PATH": os.pathsep.join(map(str, path)),
            "HOME": str(self.home),
            "TMPDIR": str(root / "tmp"),
            cli.key_name: KEY,
            "GOOGLE_GEMINI_BASE_URL": api.url,
            # Anything else that a CLI would fetch ends at the mock.
            "HTTPS_PROXY": api.url,
            "NO_PROXY": "127.0.0.1",
            "npm_config_registry": api.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            # One Node process instead of two.
            "GEMINI_CLI_NO_RELAUNCH": "1",
        }
        (root / "tmp").mkdir()
        self.settings = users_settings(api.url)
        write_files(self.home, self.settings)
        self.git("init", "--quiet", "--initial-branch=main", self.repository, cwd=root)
        self.commit({"README.md": "A project.\n"})

    def git(self, *args, cwd=None):
        run = subprocess.run(["git", *args], cwd=cwd or self.repository, env=self.env, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        return run.stdout

    def commit(self, files):
        write_files(self.repository, files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message=Add files")

    async def ask(self, handler, *, spec=None, **fields):
        """One call in the worktree, with the mock answering as `handler` says."""
        if not self.tree.exists():
            self.git("clone", "--quiet", "--shared", self.repository, self.tree)
        self.api.handler = handler
        model = self.cli.prefix + self.cli.models[0]
        usual = {"task": "fix", "agent": "default", "attempt": 0, "model": model, "effort": "low", "prompt": "Mend it."}
        backend = create_backend(BackendSpec(self.cli.name, **(spec or {})))
        env = {"ORCHESTRATOR_WORKTREE": str(self.tree), **fields.pop("env", {})}
        return await backend(Call(**{**usual, "cwd": str(self.tree), "env": env, **fields}))

    def break_sandbox(self):
        """Make this a machine on which bubblewrap cannot start."""
        write_files(self.root, {"bin/bwrap": "#!/bin/sh\necho 'bwrap: No permissions' >&2\nexit 1\n"})
        (self.root / "bin/bwrap").chmod(0o755)
        self.set(PATH=f"{self.root / 'bin'}{os.pathsep}{self.env['PATH']}")

    def usage_limit(self, resets_at):
        """How this CLI's provider says that a subscription is used up. Claude Code must be logged in with one."""
        unified, wait = "anthropic-ratelimit-unified", resets_at - int(time.time())
        claim = {"status": "rejected", "reset": resets_at, "representative-claim": "five_hour"}
        reached = {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": resets_at}
        reset = f"Your quota will reset after {wait // 3600}h{wait // 60 % 60}m0s."
        return {
            "claude": HttpError(429, headers={f"{unified}-{name}": value for name, value in claim.items()}),
            "codex": HttpError(429, body={"error": reached}),
            "gemini": HttpError(429, f"You have exhausted your capacity on this model. {reset}"),
            "opencode": HttpError(429, "The usage limit has been reached", headers={"retry-after": wait}),
        }[self.cli.name]

    def subscribe(self):
        if self.cli.name == "claude":
            self.set(ANTHROPIC_API_KEY="", CLAUDE_CODE_OAUTH_TOKEN="a-subscription")

    def set(self, **variables):
        """For calls made here, and for the real command."""
        self.env |= variables
        for name, value in variables.items():
            self._monkeypatch.setenv(name, value)

    def sent(self):
        """Everything that the API has been sent, as one text."""
        return json.dumps([[request.headers, request.body] for request in self.api.requests])

    def processes(self):
        """Whatever still runs under this desk's home or in its folders."""
        found = psutil.process_iter(["cwd", "environ", "cmdline", "status"])
        return [
            process.info["cmdline"]
            for process in found
            if process.pid != os.getpid()
            and process.info["status"] != psutil.STATUS_ZOMBIE
            and str(self.root) in f"{process.info['cwd']} {(process.info['environ'] or {}).get('HOME')}"
        ]
