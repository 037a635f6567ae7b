"""The one protocol of a back end: `Call` in, `Reply` out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, runtime_checkable

from msgspec import Struct
from msgspec.structs import astuple, force_setattr

from orchestrator.core.actions import Action
from orchestrator.core.attachments import Attachment
from orchestrator.core.prompts import EDITOR_VERDICT, INTERRUPTED, attached_paths, schema_request
from orchestrator.core.routes import Route
from orchestrator.core.tasks import Effort

Role = Literal["producer", "checker"]

# Models that mean "let the back end choose".
NO_MODEL = ("inherit", "")
# What both vendors charge for any token in a batch, as a share of its usual price.
BATCH_RATE = 0.5


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """Tokens of one call. Raises `ValueError` for counts that cannot be right.

    `input_tokens` is the whole prompt: it includes the tokens read from the cache and those written to it, as OpenAI's
    count does and Anthropic's does not. `output_tokens` includes reasoning.
    """

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __post_init__(self) -> None:
        try:
            cached = self.cache_read_tokens + self.cache_write_tokens
            # NaN fails every comparison.
            counted = self.output_tokens >= 0 and self.cache_read_tokens >= 0 and self.cache_write_tokens >= 0
            counted, whole = counted and self.input_tokens >= 0, self.input_tokens >= cached
        except TypeError:
            # Whoever reads the reply refuses other types, and keeps the rest of its bill.
            return
        if not counted:
            raise ValueError(f"a count of tokens is 0 or more, unlike those of {self!r}")
        if not whole:
            raise ValueError(
                f"input_tokens includes the cached tokens, so it cannot be {self.input_tokens} with {cached} cached. "
                "If your count leaves them out, as Anthropic's does, add them to it"
            )


class ReportedUsage(Usage, frozen=True, gc=False):
    """Counts that a server, a program or an old journal gave. They are mended, since their reply has been paid for."""

    def __post_init__(self) -> None:
        whole, output, read, written = astuple(self)
        if whole >= read + written and output >= 0 and read >= 0 and written >= 0:
            return
        output, read, written = max(output, 0), max(read, 0), max(written, 0)
        mended = (max(whole, read + written), output, read, written)
        for name, count in zip(self.__struct_fields__, mended, strict=True):
            force_setattr(self, name, count)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Usage) and astuple(self) == astuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(Usage(*astuple(self)))


class Turn(Struct, frozen=True):
    """One message of a conversation."""

    role: Literal["user", "assistant"]
    text: str


class Progress(Struct, frozen=True):
    """News from a call in flight: what the agent has just done, and what this try has used so far."""

    action: Action | None = None
    spent: "Reply | None" = None


class Call(Struct):
    """One request to a model. Send `system` as the system prompt and `message` as the user's turn."""

    task: str
    agent: str
    attempt: int
    model: str
    effort: Effort | None
    prompt: str
    # What was wrong with the attempt before, and what a person has answered.
    feedback: str | None = None
    system: str = ""
    role: Role = "producer"
    max_tokens: int | None = None
    # The call's share of the budget, for a back end that `enforces_budget`.
    budget_usd: float | None = None
    conversation: Sequence[Turn] = ()
    # The rest matters to back ends that start a process.
    cwd: str | None = None
    # Variables to add to the process's environment.
    env: Mapping[str, str] | None = None
    # The task's check commands, which a producer may run, and what `allow:` grants beyond them.
    commands: Sequence[str | Sequence[str]] = ()
    allow: Sequence[str] = ()
    repo_settings: bool = False
    # What a producer in a worktree may and may not change.
    rules: str = ""
    # Whether `message` ends with a request for a verdict. None leaves that to a coding agent's back end.
    asks_verdict: bool | None = None
    # Whether the reply's `confidence` will be read.
    wants_confidence: bool = False
    # Whether an earlier try at this call was cut short, so that `cwd` may hold its edits.
    interrupted: bool = False
    # For a back end that `edits_files`: a private folder that every try at this call gets, also after a resume.
    state_dir: str | None = None
    # For the same back ends: where to tell what the agent is doing.
    report: Callable[[Progress], None] | None = None
    # The item, for a task of a batch.
    item: Any = None
    # The JSON Schema of the task's `output` type or `schema` check. `message` asks for it.
    schema: Mapping[str, Any] | None = None
    # The files of the task's `attach`. `message` lists their paths.
    attachments: Sequence[Attachment] = ()
    # Whether the reply is to be that JSON and nothing else, and whether fields that the schema lacks would be dropped.
    only_json: bool = False
    typed: bool = False
    # How many characters of `prompt` other calls also start with, and how many calls do so, this one included.
    shared_start: int = 0
    sharers: float = 1
    # For a back end that `caches_prompts`: set where the system prompt, the shared files and that start are to be
    # cached. Calls with the same key have the same ones.
    cache_key: str = ""
    # What the task's rung adds to a request to a model's API.
    params: Mapping[str, Any] | None = None
    headers: Mapping[str, str] | None = None
    # Set by a back end that calls a server: `anyio.current_time()` at its request, and then at the latest bytes back.
    heard_at: float | None = None

    @property
    def postscript(self) -> str:
        """What follows the prompt: its files, the shape of the reply, and what a producer that edits must know."""
        parts = (
            self.attachments and attached_paths(self.attachments),
            self.rules,
            self.schema and schema_request(self.schema),
            self.asks_verdict and EDITOR_VERDICT,
        )
        return "\n\n".join(str(part) for part in parts if part)

    @property
    def message(self) -> str:
        """The feedback and then the prompt: a small model answers whatever it read last."""
        feedback = f"{self.feedback or ''}\n\n{INTERRUPTED}".lstrip() if self.interrupted else self.feedback
        text = f"{feedback}\n\nThe task:\n{self.prompt}" if feedback else self.prompt
        if self.asks_verdict or self.rules or self.schema or self.attachments:
            return f"{text}\n\n{self.postscript}"
        return text


class Reply(Struct, frozen=True):
    """What a back end returns when plain text is not enough. Leave what you do not know as None."""

    # A back end may give a typed value here. The rest of the run sees its JSON.
    text: str | Any = ""
    # PASS, FLAG, INCONCLUSIVE or NEEDS_HUMAN, for a back end that has it apart from the text.
    verdict: str | None = None
    cost_usd: float | None = None
    usage: Usage | None = None
    served_model: str | None = None
    # Why the text is not a whole answer (refused, cut off, a turn limit), which makes it a soft failure.
    incomplete: str | None = None
    # Tools that the agent asked for and was denied.
    denied: tuple[str, ...] = ()
    # Things that the user should hear once in a run, such as another model answering.
    warnings: tuple[str, ...] = ()
    # Whether the back end passed on `Call.asks_verdict`, so that a loosely spelt verdict in the text counts.
    was_asked: bool = False
    # From 0 to 1: how sure the model is of this answer.
    confidence: float | None = None
    # `usage` request by request, where a call made several. A long prompt's rate applies to each by itself.
    requests: tuple[Usage, ...] = ()
    # The vendor's tier of service, such as `flex`, where that changes the price.
    service_tier: str | None = None


@runtime_checkable
class Backend(Protocol):
    """Write `__call__`, and any other member that you need. Subclassing this is optional.

    A failed call raises `TransientError`, `AccountError`, or anything else for a hard failure. It never retries.
    """

    # The runtime whose model ids replace aliases such as `haiku`. None leaves that to the config's `runtime`.
    runtime: str | None = None
    reports_cost: bool = False
    reports_usage: bool = False
    enforces_budget: bool = False
    # A coding agent, which gets a worktree by default.
    edits_files: bool = False
    # Whether it is worth keeping open between runs, even outside `async with`.
    keeps_connections: bool = False
    # Whether its model cannot open a path, so that `Call.attachments` come with their contents.
    sends_files: bool = False
    # Whether a PDF's contents must include its text.
    reads_pdf_text: bool = False
    # Whether it acts on `Call.cache_key`.
    caches_prompts: bool = False
    # Whether its calls go through its vendor's batch API.
    batched: bool = False

    async def __call__(self, call: Call, /) -> Reply | str: ...

    def check(self, routes: Sequence[Route], cwd: str) -> None:
        """Raise `InputError` if these routes cannot work: a missing program or key, an alias that means nothing."""
        return

    def check_files(self, files: Sequence[Attachment], model: str) -> None:
        """Raise `InputError` if the model cannot take these in one call."""
        return

    def tier_asked(self, call: Call) -> str | None:
        """The vendor's tier of service that the call asks for, where it asks for one."""
        return None

    def most_usage(self, call: Call) -> Usage | None:
        """An upper bound on the tokens that this call can use, where there is one."""
        return None

    def describe(self) -> str:
        """The command or endpoint, for `--dry-run`."""
        return type(self).__name__

    async def aopen(self) -> None:
        """Do slow set-up, such as importing an SDK, before the first call's timeout starts."""
        return

    async def aclose(self) -> None:
        """Release connections and files, once no run needs them. It may be opened again afterwards."""
        return
