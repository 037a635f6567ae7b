"""Any program as a back end: the prompt goes to its stdin, and its stdout is the reply."""

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from orchestrator.backends.wire import reader
from orchestrator.core.calls import NO_MODEL, Backend, Call, Reply, ReportedUsage
from orchestrator.core.errors import CallError, InputError, NotReadyError, TransientError
from orchestrator.core.routes import Route
from orchestrator.core.workflows import BackendSpec
from orchestrator.processes.children import MAX_OUTPUT, run_process


class _Answer(msgspec.Struct):
    text: str
    cost_usd: Annotated[float, msgspec.Meta(ge=0)] | None = None
    usage: ReportedUsage | None = None
    served_model: str | None = None
    verdict: str | None = None
    confidence: Any = None


_read_answer = reader(_Answer)


class CommandBackend(Backend):
    def __init__(self, spec: BackendSpec) -> None:
        if not spec.argv:
            raise InputError("a `command` back end needs `argv`, such as `argv: [python, agent.py]`.")
        self._argv = list(spec.argv)
        self._key = spec.api_key_env
        self.reports_cost = self.reports_usage = spec.reply == "json"

    def check(self, routes: Sequence[Route], cwd: str) -> None:
        program = self._argv[0]
        if not shutil.which(Path(cwd, program) if "/" in program else program):
            advice = "Give each argument its own item in `argv`" if " " in program else "Install it, or mend `argv`"
            raise NotReadyError(f"the back end's program '{program}' was not found, or is not executable. {advice}.")
        if self._key and not os.environ.get(self._key):
            raise NotReadyError(f"the back end's key is missing. Set {self._key}.")
        # In a worktree, a relative path would mean the agent's own copy of the program, or none.
        if "/" in program:
            self._argv[0] = str(Path(cwd, program))

    def describe(self) -> str:
        return shlex.join(self._argv)

    async def __call__(self, call: Call, /) -> Reply:
        env = {
            **({self._key: os.environ.get(self._key, "")} if self._key else {}),
            **(call.env or {}),
            "ORCHESTRATOR_TASK": call.task,
            "ORCHESTRATOR_AGENT": call.agent,
            "ORCHESTRATOR_ROLE": call.role,
            "ORCHESTRATOR_ATTEMPT": str(call.attempt),
            "ORCHESTRATOR_MODEL": "" if call.model in NO_MODEL else call.model,
            "ORCHESTRATOR_EFFORT": call.effort or "",
            "ORCHESTRATOR_ATTACHMENTS": "\n".join(file.path for file in call.attachments),
            "ORCHESTRATOR_WANTS_CONFIDENCE": "1" if call.wants_confidence else "",
        }
        turns = [f"{turn.role}: {turn.text}" for turn in call.conversation]
        # A program may parse its input, so the prompt keeps its place, and no postscript spoils one that is JSON.
        postscript = "" if not call.postscript or _is_json(call.prompt) else call.postscript
        asked = bool(postscript and call.asks_verdict)
        stdin = "\n\n".join(filter(None, (call.system, *turns, call.prompt, call.feedback, postscript)))
        done = await run_process(self._argv, stdin=stdin, cwd=call.cwd, env=env)
        if code := done.returncode:
            ending = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
            said = done.stderr.strip() or done.stdout.strip()
            message = f"{Path(self._argv[0]).name} {ending}" + (said and f": {said}")
            raise TransientError(message) if code == os.EX_TEMPFAIL else CallError(message)
        if done.cut:
            return Reply(incomplete=f"the reply was over {MAX_OUTPUT >> 20} MiB")
        if not self.reports_cost:
            return Reply(done.stdout.rstrip("\r\n"), was_asked=asked)
        try:
            answer = _read_answer(done.stdout)
        except ValueError as error:
            raise CallError(f'the reply is not JSON like {{"text": "..."}} ({error}): {done.stdout}') from None
        # A confidence that is no number is not trusted, and the reply stands.
        confidence = float(answer.confidence) if type(answer.confidence) in (int, float) else None
        bill = (answer.cost_usd, answer.usage, answer.served_model)
        return Reply(answer.text, answer.verdict, *bill, was_asked=asked, confidence=confidence)


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


create = CommandBackend
