"""Reading one GSD plan file. Most are not well-formed XML and some not valid YAML, so the reading is by scanning."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from orchestrator.core.errors import InputError
from orchestrator.gsd.commands import command_in, decoded, is_a_sentence, is_for_a_person
from orchestrator.gsd.searches import MOST_SEARCHES, Said, as_meant
from orchestrator.workflow.documents import parse_yaml, read_text, split_front_matter

MAX_PLAN_SIZE = 2**20

# A tag in backticks is prose about tags.
_TAG = re.compile(r"(?<!`)<(/?)(task|verify|automated|human-check)(\s[^<>]{0,500})?>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\b(type|gate)\s*=\s*["']?([\w:-]+)""")
_KEY_LINE = re.compile(r"([ \t]*+)(-[ \t]*+)?((?:([A-Za-z][\w-]*+)[ \t]*+:(?=[\s\[]|$))?(.*))")
_KEYS = frozenset(("wave", "depends_on", "files_modified", "autonomous", "must_haves", "status"))
_FAILS_WHEN = re.compile(r"</automated>\s{0,80}<fails_when>(.{1,2000}?)</fails_when>", re.DOTALL)
_AIMS = re.compile(r"<(done|acceptance_criteria)>((?:[^<]|<(?!/?\1>))*+)")
_LONGEST_JUDGED = 4000
_AIM = re.compile(r"<(?:name|done)>([^<]*+)", re.IGNORECASE)
_RED = re.compile(r"\bRED\b|(?i:\bfailing tests?\b)")
_EXPECTS_FAILURE = re.compile(
    r'\$\?"? (?:-ne|!=|-gt) 0|(?:^|&& )! (?!grep|rg|test)|&& exit 1|\| *+grep [^|]{0,80}(?i:fail)'
)
_COMMA, _OUTSIDE_BRACES = re.compile(","), re.compile(r",(?![^{}]{0,200}\})")
_CHOICES = re.compile(r"\{([^{},]*+,[^{}]*+)\}|\{(\d{1,3})\.\.(\d{1,3})\}")
_MOST_CHOICES = 1000
_NOTHING = ("", "~", "null", "none")


class Artifact(Struct, frozen=True):
    """A file that the plan must leave behind."""

    path: str
    min_lines: int = 0
    contains: list[str] = []


class Checkpoint(Struct, frozen=True):
    """`kind` is `human-verify`, `decision` or `human-action`, and `gate` is `blocking` or `blocking-human`."""

    kind: str
    gate: str
    text: str


class Plan(Struct):
    text: str
    has_front_matter: bool
    superseded: bool
    wave: int | None
    depends_on: list[str]
    files_modified: list[str]
    autonomous: bool
    user_setup: bool
    truths: list[str]
    artifacts: list[Artifact]
    requirements: list[str] = []
    commands: list[str] = []
    # The commands that expect failing tests, in a plan that is meant to leave them so.
    red: list[str] = []
    # By command, the sentence that says how to judge what it prints.
    fails_when: dict[str, str] = {}
    # By command, what it means where its exit code would say otherwise.
    meant: dict[str, str] = {}
    human_checks: list[str] = []
    # The human checks that stand in an `<automated>`. They are in no prompt, which is part of a stored digest.
    by_hand: list[str] = []
    checkpoints: list[Checkpoint] = []
    warnings: list[str] = []

    @property
    def objective(self) -> str:
        """Its first line."""
        found = re.search(r"<objective>\s*+([^<\n]*)", self.text)
        return found[1] if found else ""


def read_plan(path: Path) -> Plan:
    text = read_text(path, MAX_PLAN_SIZE)
    if "\0" in text or not text.strip():
        raise InputError(f"{path} is {'not text' if text.strip() else 'empty'}, and so is no plan.")
    try:
        return parse_plan(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


# A run reads all its earlier phases again as each one joins it. No reader changes a plan.
@lru_cache(maxsize=512)
def parse_plan(text: str) -> Plan:
    keys, warning = front_matter(text)
    must_haves = _mapping(keys.get("must_haves"))
    plan = Plan(
        text,
        has_front_matter=bool(keys),
        superseded=word(keys.get("status")) == "superseded",
        wave=_number(keys.get("wave")),
        depends_on=_names(keys.get("depends_on")),
        files_modified=[
            path for name in _names(keys.get("files_modified"), _OUTSIDE_BRACES) for path in expanded(name)
        ],
        autonomous=word(keys.get("autonomous")) not in ("false", "no", "off"),
        user_setup=any(isinstance(step, dict) or word(step) not in _NOTHING for step in _list(keys.get("user_setup"))),
        truths=[_sentence(truth) for truth in _list(must_haves.get("truths"))],
        artifacts=[artifact for item in _list(must_haves.get("artifacts")) if (artifact := _artifact(item))],
        requirements=_names(keys.get("requirements")),
        warnings=[warning] if warning else [],
    )
    _scan_tasks(plan)
    for found in _FAILS_WHEN.finditer(text):
        written = text[max(found.start() - _LONGEST_JUDGED, 0) : found.start()].rpartition("<automated>")[2]
        if (command := command_in(written)) in plan.commands:
            plan.fails_when[command] = " ".join(decoded(found[1]).split())
    return plan


def front_matter(text: str) -> tuple[dict[str, Any], str | None]:
    """The keys of a file's front matter, every scalar as typed, and what was wrong with it."""
    header, _ = split_front_matter(text)
    if header is None:
        # Dependencies must not be lost to a title above the `---`, or to a missing one below.
        keys = _by_lines(re.split(r"(?m)^<", text, maxsplit=1)[0])
        if _KEYS & keys.keys() - {"status"}:
            return keys, "its front matter is not between `---` lines at the top, so it was read line by line"
        return {}, "it has no front matter, so it runs after the plan before it"
    try:
        keys = _mapping(parse_yaml(header, "").written)
    except InputError:
        keys = {}
    if keys or not header.strip():
        return keys, None
    return _by_lines(header), "its front matter is not valid YAML, so it was read line by line"


def word(value: Any) -> str:
    return value.strip().lower() if isinstance(value, str) else ""


def expanded(path: str) -> list[str]:
    """The paths that braces stand for, as in a shell: `src/{a,b}.py` is two."""
    done, waiting = [], [path]
    while waiting:
        if len(path := waiting.pop()) > _MOST_CHOICES or not (found := _CHOICES.search(path)):
            done.append(path)
            continue
        numbers = range(int(found[2] or 0), int(found[3] or 0) + 1)
        width = len(found[2]) if found[2] else 0
        choices = found[1].split(",") if found[1] else [str(number).zfill(width) for number in numbers] or ["*"]
        waiting += (path[: found.start()] + choice.strip() + path[found.end() :] for choice in reversed(choices))
        if len(done) + len(waiting) > _MOST_CHOICES:
            raise InputError(f"the braces in {path[:80]} stand for over {_MOST_CHOICES:,} files. Name their folder.")
    return [*dict.fromkeys(done)]


def _by_lines(header: str) -> dict[str, Any]:
    """The keys that matter, from YAML that a parser refuses."""
    keys: dict[str, list[Any]] = {}
    must_haves: dict[str, list[Any]] = {"truths": [], "artifacts": [], "key_links": []}
    values: list[Any] = []
    margin = ""
    for match in filter(None, map(_KEY_LINE.match, header.splitlines())):
        indent, dash, item, key, rest = match.groups("")
        key = _key(key)
        if not item.strip() or item.startswith(("#", "--", "```")):
            continue
        if key in must_haves:
            values, item = must_haves[key], rest
        elif key and not dash and (not indent or key in _KEYS):
            values, item = keys.setdefault(key, []), rest
        elif values is must_haves["artifacts"]:
            margin = margin if values else indent
            if not dash or indent != margin:
                if key and values and isinstance(values[-1], dict):
                    values[-1][key] = _value(rest)
                continue
            if key:
                values.append({key: _value(rest)})
                continue
        values += _list(_value(item))
    return {key: must_haves if key == "must_haves" else (v[0] if len(v) == 1 else v) for key, v in keys.items()}


def _value(text: str) -> Any:
    text = text.strip()
    if not text.startswith(("'", '"', "[", "{")):
        return f" {text}".partition(" #")[0].strip()
    try:
        return parse_yaml(text, "").written
    except InputError:
        return text[1:-1] if text[0] == text[-1] else text


def _key(name: str) -> str:
    return name.lower().replace("-", "_")


def _mapping(value: Any) -> dict[str, Any]:
    return {_key(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _number(value: Any) -> int | None:
    return int(word(value)) if re.fullmatch(r"[0-9]{1,9}", word(value)) else None


def _sentence(value: Any) -> str:
    """YAML makes a mapping of a sentence with a colon in it."""
    return "; ".join(f"{key}: {item}" for key, item in value.items()) if isinstance(value, dict) else str(value)


def _names(value: Any, comma: re.Pattern[str] = _COMMA) -> list[str]:
    names = (name.strip(" \t\n\"'`[]") for item in _list(value) for name in comma.split(_sentence(item)))
    return [*dict.fromkeys(name for name in names if name.lower() not in _NOTHING)]


def _artifact(item: Any) -> Artifact | None:
    """None for a sentence that names no file, which is left to the verifier."""
    keys: Mapping[str, Any] = _mapping(item)
    written = str(keys.get("path") or _sentence(item))
    path = re.split(r" [(—–-]|: ", written, maxsplit=1)[0].strip("`\"' ")
    if not path or "\n" in path or (" " in path and "path" not in keys):
        return None
    exports = (re.match(r"[\w$]*", name) for name in _names(keys.get("exports")))
    contains = [text for text in _list(keys.get("contains")) if isinstance(text, str) and word(text) not in _NOTHING]
    contains += [name[0] for name in exports if name and name[0]]
    return Artifact(path, _number(keys.get("min_lines")) or 0, contains)


def _scan_tasks(plan: Plan) -> None:
    # The index of the current task's first command, and the indexes of commands that expect failing tests (TDD's red).
    first, red, by_hand = 0, set[int](), list[str]()
    for name, attributes, body in _elements(plan.text):
        if name == "task":
            _read_searches(plan, body)
            aim = " ".join(_AIM.findall(body))
            if _RED.search(aim) and "GREEN" not in aim:
                red.update(at for at in range(first, len(plan.commands)) if _EXPECTS_FAILURE.search(plan.commands[at]))
            # A checkpoint asks its person already.
            plan.by_hand += () if attributes.get("type", "").startswith("checkpoint") else by_hand
            first, by_hand = len(plan.commands), []
        if name == "task" and (kind := attributes.get("type", "")).startswith("checkpoint"):
            question = decoded(re.sub(r"</?[\w-]+(?:\s[^<>]{0,200})?>", "", body))
            lines = filter(None, map(str.strip, question.splitlines()))
            plan.checkpoints.append(Checkpoint(kind.partition(":")[2], attributes.get("gate", ""), "\n".join(lines)))
        elif name == "human-check":
            plan.human_checks.append(decoded(body).strip())
        elif name == "unclosed":
            plan.warnings.append("an <automated> is never closed, so it is not run")
        elif name == "automated" and (command := command_in(body)):
            plan.commands.append(command)
        elif name == "automated" and is_for_a_person(body):
            by_hand.append(decoded(body).strip())
        elif name == "automated" and is_a_sentence(body):
            plan.warnings.append(f"`{' '.join(body.split())[:80]}` is no command, so it is left to the verifier")
    plan.by_hand += by_hand
    # Red steps are dropped, unless the plan ends on one and so is meant to leave its tests failing.
    if red and len(plan.commands) - 1 not in red:
        plan.warnings += [f"`{plan.commands[at]}` expects failing tests, so it is not run" for at in sorted(red)]
        plan.commands = [command for at, command in enumerate(plan.commands) if at not in red]
    else:
        plan.red = [plan.commands[at] for at in sorted(red)]
    plan.commands, plan.warnings = [*dict.fromkeys(plan.commands)], [*dict.fromkeys(plan.warnings)]


def _read_searches(plan: Plan, task: str) -> None:
    parts = [part.partition("</automated>") for part in task.split("<automated>")[1:]]
    notes = {command_in(body) or "": note.partition("</verify>")[0] for body, _, note in parts}
    notes = {command: note for command, note in notes.items() if re.search(r"grep |\brg ", command)}
    stated = _AIMS.findall(task) if 0 < len(notes) <= MOST_SEARCHES else []
    aims = decoded("\n".join(text for _, text in stated))[:_LONGEST_JUDGED]
    for command, note in notes.items():
        plan.meant.pop(command, None)
        if "<fails_when>" not in note and (meant := as_meant(command, Said(note, aims, len(notes) == 1))) != command:
            plan.meant[command] = meant


def _elements(text: str) -> Iterator[tuple[str, dict[str, str], str]]:
    """Each task, and each `<automated>` and `<human-check>` of a `<verify>`. A task also ends where the next begins."""
    task: re.Match[str] | None = None
    inner: re.Match[str] | None = None
    verifying = False
    for tag in (*_TAG.finditer(text.replace("`</", " </")), None):
        closing, name = (bool(tag[1]), tag[2].lower()) if tag else (True, "task")
        end = tag.start() if tag else len(text)
        if inner and closing and name == inner[2].lower():
            yield name, {}, text[inner.end() : end]
            inner = None
        # Another tag in the middle of a line is part of the command, which may be searching for it.
        elif inner and tag and name != inner[2].lower() and not _starts_line(text, end):
            continue
        else:
            if inner and inner[2].lower() == "automated":
                yield "unclosed", {}, ""
            inner = tag if verifying and not closing and name in ("automated", "human-check") else None
            if name in ("task", "verify"):
                verifying = name == "verify" and not closing
            if name == "task":
                if task:
                    yield name, dict(_ATTRIBUTE.findall((task[3] or "").lower())), text[task.end() : end]
                task = None if closing else tag


def _starts_line(text: str, at: int) -> bool:
    return text[max(0, at - 80) : at].rstrip(" \t").endswith("\n")
