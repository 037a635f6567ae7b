"""What the user asks for: tasks, their checks and the agents that do them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

Tier = Literal["light", "standard", "heavy"]
Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]
VerdictMode = Literal["required", "optional", "off"]

# Our marker spells the first four. FAILED is a hard failure; only a merge gives CONFLICT.
Verdict = Literal["PASS", "FLAG", "INCONCLUSIVE", "NEEDS_HUMAN", "FAILED", "CONFLICT"]

DEFAULT_AGENT = "default"
DEFAULT_TIMEOUT = 1800.0
DEFAULT_MAX_ITEMS = 1000
CHECK_KINDS = ("command", "agent", "schema", "matches", "files", "confidence", "agree", "function")
# These checks say how sure a model is, which is no evidence that it is right.
SIGNALS = ("confidence", "agree")


class Agent(Struct, frozen=True, omit_defaults=True):
    """A prompt and a place in the routing table. `markers` maps a line's regular expression to a verdict."""

    name: str
    prompt: str = ""
    tier: Tier | None = None
    phase: str | None = None
    profiles: Mapping[str, str] = {}
    # None reads as `optional`.
    verdict: VerdictMode | None = None
    markers: Mapping[str, Verdict] = {}


class Rung(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One step of a task's own ladder."""

    model: str
    effort: Effort | None = None
    backend: str | None = None
    # Added to this rung's requests, over those of its back end.
    params: Mapping[str, Any] | None = None
    headers: Mapping[str, str] | None = None

    def __hash__(self) -> int:
        return hash((self.model, self.effort))


class Check(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Evidence that an attempt's work is right. Exactly one of the `CHECK_KINDS` is set.

    A `command` given as one string is a shell line, and is never a template.
    The fields from `prompt` to `effort` direct a checker agent, and mean what they do on a task.
    """

    command: str | Sequence[str] | None = None
    agent: str | None = None
    schema: Mapping[str, Any] | None = None
    matches: str | None = None
    files: Sequence[str] | None = None
    function: Callable[..., Any] | None = None
    name: str | None = None
    exit_code: int = 0
    timeout: float | None = None
    prompt: str = ""
    backend: str | None = None
    tier: Tier | None = None
    ladder: Sequence[str | Rung] | None = None
    model: str | None = None
    effort: Effort | None = None
    # The JUnit XML file that a `command` writes.
    junit: str | None = None
    # The least confidence that a reply must have, or that for each of some models.
    confidence: float | Mapping[str, float] | None = None
    # How many independent replies must give the same answer.
    agree: int | None = None
    # Set on the `schema` check that a task's `output` makes: the type whose own validator stands for the schema.
    output: Any = None
    # A commit. The tests of a `command` that fail there too need not pass.
    since: str | None = None
    # What people and agents are told that a `command` runs, where it passes or fails otherwise than its line would.
    runs_as: str | None = None

    @property
    def kind(self) -> str:
        return next(kind for kind in CHECK_KINDS if getattr(self, kind) is not None)


class Task(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One unit of work, with what it needs and how it is checked.

    `checks` also takes callables and mappings, and `ladder` mappings; they become `Check` and `Rung` before a run.
    Set `template=False` when the prompt holds text that you did not write, so that braces in it stay braces.
    """

    name: str
    agent: str = DEFAULT_AGENT
    prompt: str = ""
    needs: Sequence[str] = ()
    checks: Sequence[Any] = ()
    backend: str | None = None
    tier: Tier | None = None
    ladder: Sequence[Any] | None = None
    model: str | None = None
    effort: Effort | None = None
    max_tokens: int | None = None
    verdict: VerdictMode | None = None
    timeout: float = DEFAULT_TIMEOUT
    on_timeout: Literal["fail", "escalate"] = "fail"
    env: Sequence[str] | Mapping[str, str] = ()
    for_each: str | Iterable[Any] | None = None
    allow_failures: bool = False
    approval: bool = False
    budget_usd: float | None = None
    # Tasks that must have ended first, whether or not they succeeded.
    after: Sequence[str] = ()
    template: bool = True
    # Run the checks before the first attempt, and call no model if they pass.
    check_first: bool = False
    # One attempt, made to measure a rung: never re-spawned, never merged.
    trial: bool = False
    workspace: Literal["worktree", "shared"] | None = None
    setup: str | Sequence[str] | None = None
    keep_edits: bool = False
    protected: Sequence[str] = ()
    allow: Sequence[str] = ()
    repo_settings: bool = False
    # Uncommitted or ignored paths of the checkout that the worktree gets a copy of.
    borrow: Sequence[str] = ()
    # Commits that the run's branch must hold before the task starts.
    builds_on: Sequence[str] = ()
    # Questions that a person must each have answered before the task's work is checked.
    checkpoints: Sequence[str] = ()
    # What a feature built on the engine attaches, by the name of its `Extension`. The engine does not read it.
    extras: Mapping[str, Any] | None = None
    # Set on the tasks that `for_each` makes.
    batch: str | None = None
    index: int = 0
    item: Any = None
    # Patterns for the tests that the work may remove or skip, and for those whose failure fails no check.
    removable_tests: Sequence[str] = ()
    ignore_failures: Sequence[str] = ()
    # A template that says whether the task runs.
    when: str | bool | None = None
    # The batch for each of whose items this task is made, as soon as that item has succeeded.
    follows: str | None = None
    # The longest list that `for_each` may take from a reply.
    max_items: int | None = None
    # The agents that an item may choose, where `agent` is a template.
    choose_from: Sequence[str] = ()
    # Set as a run is prepared: a `for_each` that reads replies, the tasks that give those, and an `agent` template.
    items_from: str | None = None
    listed_by: Sequence[str] = ()
    agent_from: str | None = None
    # Set on the tasks that `follows` makes: the digest of the item that it follows, and that item's fresh starts.
    leader: str = ""
    # The share of a batch's outputs that must be what the last rung would have answered.
    match_top: float | None = None
    # Whether two outputs are the same answer, for `match_top` and `agree`.
    compare: Callable[[Any, Any], Any] | None = None
    # A template for the name of a branch that gets this task's work, in place of the run's branch.
    branch: str | None = None
    # A trial whose reply will be held against a known answer.
    labelled: bool = False
    # The type that replies are read into. Function checks and `compare` then get values in place of text.
    output: Any = None
    # Files that go with the prompt: paths, globs or templates for them. An empty list says that none is meant.
    attach: str | Sequence[str] | None = None

    @property
    def attached(self) -> tuple[str, ...]:
        return (self.attach,) if isinstance(self.attach, str) else tuple(self.attach or ())

    @property
    def reads_confidence(self) -> bool:
        """Whether every reply's confidence is wanted. `match_top` wants it below the last rung."""
        return self.labelled or any(check.confidence is not None for check in self.checks)

    @property
    def is_batch(self) -> bool:
        return self.batch is None and not (self.for_each is None and self.items_from is None and self.follows is None)

    @property
    def is_decided_late(self) -> bool:
        """Whether it is known only during the run if this task runs, for which items, or by whom."""
        return not (self.when is None and self.follows is None and self.items_from is None and self.agent_from is None)

    def for_item(self, index: int, item: Any) -> "Task":
        """The task that this batch makes for one of its items."""
        return replace(self, name=f"{self.name}[{index}]", for_each=None, batch=self.name, index=index, item=item)

    def checker(self, index: int) -> "Task":
        """The checker agent at `checks[index]`, as the task that it is routed and called as."""
        check: Check = self.checks[index]
        return Task(
            self.name,
            check.agent or DEFAULT_AGENT,
            check.prompt,
            backend=check.backend or self.backend,
            tier=check.tier,
            ladder=check.ladder,
            model=check.model,
            effort=check.effort,
            verdict="required",
            timeout=check.timeout or self.timeout,
            on_timeout=self.on_timeout,
            template=self.template,
        )


def batch_of(name: str) -> str:
    """The batch that an item's name, such as `each[3]`, points to; empty for a name with no bracket."""
    return name.rpartition("[")[0]
