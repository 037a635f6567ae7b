"""`orchestrate chat`: a conversation with the main agent."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli.format import dollars, json_option, plain, print_json, table, warn
from orchestrator.cli.main import EXIT_FAILED
from orchestrator.cli.tracing import tracing
from orchestrator.core.errors import CallError, InputError, did_you_mean

if TYPE_CHECKING:
    from orchestrator.auto.decisions import Decision
    from orchestrator.chat.conversation import Conversation
    from orchestrator.core.events import Event

_HELP = (
    ("/auto, /manual", "have each turn's effort judged, or not"),
    ("/effort LEVEL", "pin an effort; `/effort auto` unpins it"),
    ("/model MODEL", "go on with another model"),
    ("/delegate TEXT", "run a sub-task on a route of its own, and add its result to the conversation"),
    ("/why", "show the last decision"),
    ("/rate RATING", "rate it: right, too-high, too-low, unsure or withdraw"),
    ("/quit", "leave, as Ctrl-D does"),
    ("//", "start a message with a slash"),
)


@click.command("chat")
@click.option("--model", metavar="MODEL", help="The main model. [default: main_model under [auto]]")
@click.option("--backend", metavar="NAME", help="anthropic, openai, or a name you have defined. [default: the model's]")
@click.option("--auto/--manual", default=None, help="Start in this mode, whatever the settings say.")
@click.option("--effort", metavar="LEVEL", help="Pin an effort.")
@click.option("--system", default="", metavar="TEXT", help="The system prompt.")
@click.option("--escalate", is_flag=True, help="Re-spawn a delegated task after a soft failure.")
@click.option("--budget", "budget_usd", type=click.FloatRange(0), metavar="USD", help="Send nothing past this.")
@json_option
def command(as_json: bool, **options: Any) -> None:
    """Talk to one model, with each turn's effort judged by AUTO.

    Each line is a message, or a command: /help lists them. With --json, each reply is a line of JSON.
    """
    from orchestrator.auto.settings import MAIN_AGENT
    from orchestrator.chat.conversation import Conversation
    from orchestrator.core.events import EscalationDisabled
    from orchestrator.project.root import Project

    journal = Project.find().journal_path
    heard: set[str] = set()

    def hear(event: "Event") -> None:
        reason = getattr(event, "reason", "")
        if event.event == "retrying" or (event.event == "notice" and reason not in heard):
            heard.add(reason)
            warn(reason if event.event == "notice" else f"trying again: {reason}")
        elif isinstance(event, EscalationDisabled) and event.agent != MAIN_AGENT:
            warn(f"the sub-task is not re-spawned: {event.advice}.")

    with tracing() as traces:
        conversation = Conversation(journal=journal, logger=False, subscribers=[hear, *traces], **options)
        failed = _Chat(conversation, as_json).converse()
    if conversation.turns:
        _say(f"Cost {dollars(conversation.cost_usd)}. `orchestrate show {conversation.run} --full` has every turn.")
    # Someone at a terminal has seen each error and gone on.
    raise SystemExit(EXIT_FAILED if failed and not sys.stdin.isatty() else 0)


class _Chat:
    def __init__(self, conversation: "Conversation", as_json: bool) -> None:
        self.conversation = conversation
        self._as_json = as_json
        self._decision: Decision | None = None
        self._commands: dict[str, Callable[[str], None]] = {
            "/auto": lambda _: self._change("mode", "auto"),
            "/manual": lambda _: self._change("mode", "manual"),
            "/effort": lambda level: self._change("effort", None if level.lower() == "auto" else level.lower()),
            "/model": lambda model: self._change("model", model),
            "/delegate": self._delegate,
            "/why": self._why,
            "/rate": self._rate,
            "/help": lambda _: _say(table(_HELP)),
        }

    def converse(self) -> bool:
        """Take lines until there are no more. True if any failed."""
        self._state()
        failed = False
        for line in _lines():
            try:
                self._take(line)
            except (InputError, CallError) as error:
                failed = True
                _say(f"error: {error}")
            except KeyboardInterrupt:
                if not sys.stdin.isatty():
                    raise
                _say("Interrupted. That turn is not part of the conversation.")
        return failed

    def _take(self, line: str) -> None:
        if line.startswith("//") or not line.startswith("/"):
            self._send(line.removeprefix("/"))
            return
        name, *rest = line.split(maxsplit=1)
        if name.lower() not in self._commands:
            raise InputError(f"there is no command {name}.{did_you_mean(name, self._commands)} /help lists them.")
        self._commands[name.lower()]("".join(rest))

    def _state(self) -> None:
        now = self.conversation
        pinned = f", effort pinned to {now.effort}" if now.effort else ""
        _say(f"{now.model}, {now.mode.upper()}{pinned}{f': {now.locked}' if now.locked else ''}. /help lists commands.")

    def _change(self, name: str, value: str | None) -> None:
        if value != "":
            setattr(self.conversation, name, value)
        self._state()

    def _send(self, text: str) -> None:
        import anyio

        from orchestrator.cli.summary import rung

        message = anyio.run(self.conversation.send, text)
        how = "pinned" if self.conversation.effort else self._judged(message.decision)
        self._print(message, message.text, f"{rung(message.model, message.effort)} · {how}", message.cost_usd)
        if message.incomplete:
            warn(message.incomplete)

    def _delegate(self, text: str) -> None:
        import anyio

        from orchestrator.auto.decisions import decision_of
        from orchestrator.cli.summary import path
        from orchestrator.results.json_views import task_view

        result = anyio.run(self.conversation.delegate, text)
        how = self._judged(decision := decision_of(result))
        if result.attempts:
            view = {**task_view(result), "decision": decision}
            self._print(view, result.output or "", f"{path(result.attempts)} · {how}", result.cost_usd)
        if decision and decision.question:
            raise CallError(f"nothing was run: {decision.reason}. Say what is wanted, and delegate it again.")
        if result.status != "succeeded":
            raise CallError(f"the sub-task did not succeed: {result.question or result.reason}")

    def _judged(self, decision: "Decision | None") -> str:
        if decision is None:
            return "MANUAL" if self.conversation.mode == "manual" else "not judged"
        self._decision = decision
        choices = ", ".join(choice.choice for choice in decision.choices.values())
        return f"AUTO: {'; '.join(filter(None, (choices, decision.reason)))}"

    def _print(self, value: object, text: str, route: str, cost_usd: float | None) -> None:
        if self._as_json:
            print_json(value)
        else:
            click.echo(plain(f"{text.strip()}\n[{route} · cost {dollars(cost_usd)}]\n".lstrip()))

    def _why(self, _: str) -> None:
        from orchestrator.cli.decisions import decision_lines

        _say("\n".join(decision_lines(self._decision)) if self._decision else "Nothing has been judged yet.")

    def _rate(self, word: str) -> None:
        withdrawn = word.lower() == "withdraw"
        rating = self.conversation.rate(None if withdrawn else word)
        _say(f"Withdrew the rating of {rating.task}." if withdrawn else f"Rated {rating.task}: {rating.grade}.")


def _lines() -> Iterator[str]:
    typed = sys.stdin.isatty()
    if typed:
        with suppress(ImportError):
            import readline

            # Otherwise each line of a pasted text would be a turn, and paid for.
            readline.parse_and_bind("set enable-bracketed-paste on")
    while True:
        try:
            line = input("> " if typed else "").strip()
        except EOFError:
            return
        except KeyboardInterrupt:
            if not typed:
                raise
            _say("\nCtrl-D or /quit leaves.")
            continue
        if line.lower() in ("/quit", "/exit"):
            return
        if line:
            yield line


def _say(text: str) -> None:
    click.echo(plain(text), err=True)
