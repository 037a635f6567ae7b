"""Finding the command in an `<automated>`, where planners also write sentences."""

import re
import textwrap

from orchestrator.workflow.documents import unfenced

_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'"}
_ENTITY = re.compile("|".join(_ENTITIES))
_PLACEHOLDER = re.compile(r"(?i:MISSING\b(?![_=])|(?:N/A|none|manual(?:ly|-only)?)(?![\w=]|[./-]\w))|TBD\b|TODO\b|$")
_FOR_A_PERSON = re.compile(r"(?i)manual|(?:N/A|none)\b.{0,200}\b(?:manual|human)")
# Few programs start with a capital, and those that do are followed by options or paths.
_SENTENCE = re.compile(r"[A-Z][a-z]+[:,]? [A-Za-z]+[:,]? +[\w`]")
_END_OF_LEAD = re.compile(r":[ \t]*\n|\n[ \t]*\n")
_REMARK = re.compile(r""" ((?:should|must) (?:return|print|output|be) [\w .,]{1,80})\Z""")


def command_in(body: str) -> str | None:
    """None for a placeholder or a sentence. Words that lead up to a script, or that trail it, are not run."""
    command = _bare(body)
    if _SENTENCE.match(command) and not _PLACEHOLDER.match(command) and (lead := _END_OF_LEAD.search(command)):
        command = _bare(command[lead.end() :], is_decoded=True)
    if _PLACEHOLDER.match(command) or _SENTENCE.match(command):
        return None
    return _REMARK.sub(r" # \1", command) if "#" not in command.rpartition("\n")[2] else command


def is_for_a_person(body: str) -> bool:
    """As in "MANUAL: look at the page"."""
    return bool(_PLACEHOLDER.match(text := _bare(body)) and _FOR_A_PERSON.match(text))


def is_a_sentence(body: str) -> bool:
    return bool(_SENTENCE.match(text := _bare(body)) and not _PLACEHOLDER.match(text))


def decoded(text: str) -> str:
    return _ENTITY.sub(lambda entity: _ENTITIES[entity[0]], text)


def _bare(body: str, is_decoded: bool = False) -> str:
    command = textwrap.dedent(body).strip()
    if command.startswith("<![CDATA[") and command.endswith("]]>"):
        command = command[9:-3].strip()
    else:
        command = unfenced(command) if is_decoded else decoded(unfenced(command))
    if command.count("`") == 2 and command[0] == command[-1] == "`":
        command = command[1:-1].strip()
    return command
