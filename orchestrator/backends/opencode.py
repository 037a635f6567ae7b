"""OpenCode. It keeps conversations in a database, so each call gets one of its own."""

import json
import re
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import reduce
from pathlib import Path
from typing import Any

from orchestrator.backends.coding.agent import CodingAgent, Launch, Try, inherited, option, variable
from orchestrator.backends.coding.grants import READ_ONLY, Grants
from orchestrator.backends.coding.opencode_events import WEB_TOOLS, OpenCodeEvents
from orchestrator.backends.coding.prompts import folders_down_to, instructions, paragraphs, request
from orchestrator.backends.coding.settings import mirror, parse_jsonc, read_jsonc
from orchestrator.core.calls import NO_MODEL, Call
from orchestrator.core.errors import InputError
from orchestrator.core.routes import Route
from orchestrator.project.data import read_catalog_file
from orchestrator.routing.keys import merged

_AGENT = "orchestrator"
_INLINE = "OPENCODE_CONFIG_CONTENT"
_CONFIG_FILES = ("config.json", "opencode.json", "opencode.jsonc")
_DATABASE = "sessions.db"
_LOGIN_TABLES = ("account", "control_account", "credential")

# The CLI prints nothing while it waits to retry, so this plugin reports each retry. It waits 500 ms so that the
# previous step's cost is printed first. The CLI's own first wait is two seconds.
# It also says when no session is at work any more.
_PLUGIN = """const say = (event) => process.stdout.write(JSON.stringify(event) + "\\n")
const busy = new Set()
export const ReportStatus = async () => ({
  event: async ({ event }) => {
    if (event.type !== "session.status") return
    const { status, sessionID } = event.properties
    if (status.type === "retry") return void setTimeout(() => say(status), 500)
    status.type === "idle" ? busy.delete(sessionID) : busy.add(sessionID)
    say({ type: "busy", sessions: busy.size })
  },
})
"""
# Its read tool appends the instruction files above the file that was read, and follows a link from one to anywhere.
_LINKS_PLUGIN = """import { realpathSync } from "node:fs"
export const DropLinkedInstructions = async ({ directory }) => ({
  "tool.execute.after": async ({ tool }, result) => {
    const isOwn = (real) => real.startsWith(realpathSync(directory) + "/") && real.endsWith(".md")
    if (tool === "read" && result.metadata?.loaded?.some((file) => !isOwn(realpathSync(file))))
      result.output = result.output.split("\\n\\n<system-reminder>")[0]
  },
})
"""
# With this in place, it does not fetch its plugin library from the registry on every call.
_LOCK = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}


class OpenCode(CodingAgent):
    reports_cost = True
    enforces_budget = True
    package = "opencode-ai"
    login = "Run `opencode auth login`, or set the provider's key"
    event_reader = OpenCodeEvents

    def check(self, routes: Sequence[Route], cwd: str) -> None:
        for route in routes:
            if "/" not in route.model and (route.model not in NO_MODEL or self.own_key() is not None):
                raise InputError(f"opencode needs a model as PROVIDER/MODEL, not '{route.model}'", at=("backend",))
        super().check(routes, cwd)

    def find_session(self, transcript: Path) -> str | None:
        if not (file := transcript / _DATABASE).exists():
            return None
        try:
            with closing(sqlite3.connect(file)) as database:
                found = database.execute("SELECT id FROM session WHERE parent_id IS NULL").fetchone()
        except sqlite3.Error:
            # The CLI would not start on it either.
            for part in transcript.glob(f"{_DATABASE}*"):
                part.unlink()
            return None
        return str(found[0]) if found else None

    def launch(self, this: Try) -> Launch:
        call, grants, scratch = this.call, this.grants, this.scratch
        users = _copy_config(Path(variable(call, "XDG_CONFIG_HOME") or Path.home() / ".config"), scratch / "config")
        inline = parse_jsonc(variable(call, _INLINE), _INLINE)
        users = merged(users, inline)
        folders = [] if call.repo_settings else folders_down_to(grants.cwd)
        system = paragraphs(call.system, *instructions(folders, "AGENTS.md", "CLAUDE.md"), grants.notice())
        (scratch / "system.md").write_text(system, errors="replace")
        plugins = {scratch / "retries.js": _PLUGIN, scratch / "links.js": _LINKS_PLUGIN}
        for file, source in plugins.items():
            file.write_text(source)
        config: dict[str, Any] = {
            # An agent's `prompt` would replace the CLI's own, which explains its tools.
            "instructions": [*inline.get("instructions", ()), str(scratch / "system.md")],
            "agent": {_AGENT: {"mode": "primary", "permission": _permissions(grants)}},
            "plugin": [*inline.get("plugin", ()), *(file.as_uri() for file in plugins)],
            "experimental": {"continue_loop_on_deny": True},
            "snapshot": False,
            "share": "disabled",
        }
        env = {"XDG_CONFIG_HOME": str(scratch / "config"), "OPENCODE_DISABLE_AUTOUPDATE": "1"}
        provider, _, model = str(users.get("model", "") if call.model in NO_MODEL else call.model).partition("/")
        options = {"baseURL": self.spec.base_url} if self.spec.base_url else {}
        if model:
            config["provider"] = {provider: {"options": options, "models": {model: _declared(call.effort)}}}
        if (key := self.own_key()) is None:
            env = _keys(provider, users) | env
        else:
            options["apiKey"] = key
            env["OPENCODE_AUTH_CONTENT"] = "{}"
        if this.session or key is not None or not _has_login_in_database(call):
            env["OPENCODE_DB"] = str(this.transcript / _DATABASE)
        if this.session:
            # A session's tools work in the folder that it began in.
            with suppress(sqlite3.Error), closing(sqlite3.connect(env["OPENCODE_DB"])) as database, database:
                database.execute("UPDATE session SET directory = ?", (str(grants.cwd),))
        if call.max_tokens:
            env["OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX"] = str(call.max_tokens)
        env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "0" if call.repo_settings else "1"
        env[_INLINE] = json.dumps(merged(inline, config))
        arguments = [
            *("run", "--format=json", "--print-logs", "--log-level=ERROR", f"--agent={_AGENT}", f"--dir={grants.cwd}"),
            # Without a title it asks a model for one.
            f"--title={call.task}",
            *option("--model", call.model),
            *option("--variant", call.effort),
            *option("--session", this.session),
        ]
        return Launch(arguments, this.turn(request(call)), env)


def _has_login_in_database(call: Call) -> bool:
    """Most logins are in a file. One in the user's database is renewed there, so a copy of it would spoil it."""
    folder = Path(variable(call, "XDG_DATA_HOME") or Path.home() / ".local/share") / "opencode"
    for file in [folder / name] if (name := variable(call, "OPENCODE_DB")) else folder.glob("*.db"):
        address = f"{file.absolute().as_uri()}?mode=ro"
        for table in _LOGIN_TABLES:
            with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
                if database.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone():
                    return True
    return False


def _declared(effort: str | None) -> dict[str, Any]:
    """A model's declaration. OpenCode refuses a model that is not in its list, and drops an effort with no variant.

    It derives variants for the large vendors' models itself. This one uses OpenAI's parameter, which they ignore.
    """
    return {"reasoning": True, "variants": {effort: {"reasoningEffort": effort}}} if effort else {}


def _copy_config(real: Path, copy: Path) -> dict[str, Any]:
    """Give it copies of the user's settings, since it adds a line to each file that it loads, and return them."""
    mirror(real, copy, without=["opencode"])
    own = (*_CONFIG_FILES, "package.json", "package-lock.json")
    folder = mirror(real / "opencode", copy / "opencode", without=own)
    (folder / "node_modules").mkdir(exist_ok=True)
    (folder / "package-lock.json").write_text(json.dumps(_LOCK))
    files = [file for name in _CONFIG_FILES if (file := real / "opencode" / name).is_file()]
    for file in files:
        shutil.copy(file, folder)
    return reduce(merged, map(read_jsonc, files), {})


def _keys(provider: str, users: dict[str, Any]) -> dict[str, str]:
    """The provider's usual variables, and those that the user's settings name for it."""
    word = provider.partition("-")[0]
    theirs = json.dumps(users.get("provider", {}).get(provider))
    named = re.findall(r'(?:\{env:|")([A-Z][A-Z0-9_]+)[}"]', theirs)
    prefixes = read_catalog_file("coding_agents.toml")["opencode"]["key_prefixes"].get(word, [f"{word.upper()}_"])
    return inherited("OPENCODE_", *prefixes, *named)


def _permissions(grants: Grants) -> dict[str, Any]:
    """The last rule that matches decides, and an agent's rules come after the user's."""
    # It would expand {file:PATH} in a command, and `?` matches a brace as well.
    commands = [command.replace("{", "?") for command in (*READ_ONLY, *grants.commands) if grants.commands]
    tools = (
        "glob",
        "grep",
        "list",
        "todowrite",
        *(["edit"] if grants.edit else []),
        *(WEB_TOOLS if grants.web else ()),
    )
    return {
        "*": "deny",
        "read": {"*": "allow", "*.env": "deny", "*.env.*": "deny", "*.env.example": "allow"},
        "bash": "allow" if grants.shell else {"*": "deny", **{f"{command} *": "allow" for command in commands}},
        "external_directory": {"*": "deny", **{f"{folder}/*": "allow" for folder in grants.folders}},
        **dict.fromkeys((*tools, *grants.tools), "allow"),
    }


create = OpenCode
