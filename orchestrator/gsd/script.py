"""Finding the statements of a bash script, and where each begins and ends. Words are left as they were written."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

# Linux passes no argument longer than 128 KiB, and a script grows when it is made strict.
MAX_SCRIPT_SIZE = 30_000

_GAP = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*+)?")
_OPERATOR = re.compile(r"&&|\|\||;;&?|;&|\|&|&(?!>)|[;|()\n]")
_ONE_WORD = re.compile(r"\[\[\s.*?\s\]\](?![^\s;&|)])|\(\([^()]*+(?:\([^()]*+\)[^()]*+)*+\)\)", re.DOTALL)
_QUOTED = re.compile(r"\$'(?:\\.|[^'\\])*+'|'[^']*+'", re.DOTALL)
_BACKTICKS = re.compile(r"`(?:\\.|[^`\\])*+`", re.DOTALL)
_REDIRECTION = re.compile(r"<<<|[<>]&|&>|>\|")
_HERE = re.compile(r"""<<-?[ \t]*+(?:'([^']++)'|"([^"]++)"|\\?([\w.-]++))""")
_CLOSERS = frozenset(("}", ")", "then", "elif", "else", "fi", "do", "done", "esac", ";;", ";&", ";;&", ""))
_DEEPEST = 40


class NotAScriptError(ValueError):
    """The text is no bash script, or uses syntax that is not read here."""


class Command(Struct):
    """A simple command has `words`. A compound one has the word that opens it, with its statements."""

    start: int
    end: int
    words: list[str] = []
    opener: str = ""
    conditions: list[list["Statement"]] = []
    bodies: list[list["Statement"]] = []


class Pipeline(Struct):
    """`after` is the `&&` or `||` before it, if it is not the first of its statement."""

    after: str
    negated: bool
    commands: list[Command]

    @property
    def words(self) -> list[str]:
        """Those of its only command."""
        return self.commands[0].words if len(self.commands) == 1 else []


class Statement(Struct):
    """`ending` is `;`, `&`, a line end, or empty."""

    start: int
    end: int
    pipelines: list[Pipeline]
    ending: str


# Several readers look at each command, and none changes what it is given.
@lru_cache(maxsize=2048)
def parse_script(text: str) -> list[Statement]:
    if len(text) > MAX_SCRIPT_SIZE:
        raise NotAScriptError
    parser = _Parser(text)
    statements = parser.block(0)
    parser.expect("")
    return statements


def every_statement(block: list[Statement]) -> Iterator[Statement]:
    """Also those within compound commands."""
    for statement in block:
        yield statement
        for command in (command for pipeline in statement.pipelines for command in pipeline.commands):
            for inner in (*command.conditions, *command.bodies):
                yield from every_statement(inner)


class _Token(NamedTuple):
    text: str
    start: int
    end: int
    is_word: bool


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = [*_tokens(text), _Token("", len(text), len(text), False)]
        self._at = 0

    @property
    def _next(self) -> _Token:
        return self._tokens[min(self._at, len(self._tokens) - 1)]

    def _take(self, *texts: str) -> str:
        if (text := self._next.text) not in texts:
            return ""
        self._at += 1
        return text

    def expect(self, text: str) -> None:
        if self._next.text != text:
            raise NotAScriptError
        self._at += 1

    def _skip_lines(self) -> None:
        while self._take("\n"):
            pass

    def block(self, depth: int) -> list[Statement]:
        if depth > _DEEPEST:
            raise NotAScriptError
        statements = []
        self._skip_lines()
        while self._next.text not in _CLOSERS:
            start, pipelines = self._next.start, [self._pipeline("", depth)]
            while operator := self._take("&&", "||"):
                self._skip_lines()
                pipelines.append(self._pipeline(operator, depth))
            statements.append(Statement(start, pipelines[-1].commands[-1].end, pipelines, self._take(";", "&", "\n")))
            if not statements[-1].ending:
                break
            if statements[-1].ending == ";" and self._next.text == "\n":
                statements[-1].ending = "\n"
            self._skip_lines()
        return statements

    def _pipeline(self, after: str, depth: int) -> Pipeline:
        pipeline = Pipeline(after, bool(self._take("!")), [self._command(depth + 1)])
        while self._take("|", "|&"):
            self._skip_lines()
            pipeline.commands.append(self._command(depth + 1))
        return pipeline

    def _command(self, depth: int) -> Command:
        command = Command(self._next.start, 0)
        if opener := self._take("{", "(", "if", "for", "while", "until", "case", "function"):
            command.opener = opener
            self._compound(command, depth)
            # Its redirections.
            self._words()
        elif not (words := self._words()):
            raise NotAScriptError
        elif self._next.text == "(" and len(words) == 1:
            command.opener = "function"
            self._compound(command, depth)
        else:
            command.words = words
        command.end = self._tokens[self._at - 1].end
        return command

    def _words(self) -> list[str]:
        words: list[str] = []
        while self._next.is_word and (words or self._next.text not in _CLOSERS):
            words.append(self._next.text)
            self._at += 1
        return words

    def _compound(self, command: Command, depth: int) -> None:
        match command.opener:
            case "{" | "(":
                command.bodies.append(self.block(depth))
                self.expect("}" if command.opener == "{" else ")")
            case "if":
                while not command.conditions or self._take("elif"):
                    command.conditions.append(self.block(depth))
                    self.expect("then")
                    command.bodies.append(self.block(depth))
                if self._take("else"):
                    command.bodies.append(self.block(depth))
                self.expect("fi")
            case "case":
                self._at += 1
                self.expect("in")
                self._skip_lines()
                while not self._take("esac"):
                    self._take("(")
                    while self._next.is_word or self._next.text == "|":
                        self._at += 1
                    self.expect(")")
                    command.bodies.append(self.block(depth))
                    self._take(";;", ";&", ";;&")
                    self._skip_lines()
            case "function":
                self._at += self._next.is_word
                if self._take("("):
                    self.expect(")")
                self._skip_lines()
                if depth > _DEEPEST:
                    raise NotAScriptError
                command.bodies = self._command(depth + 1).bodies
            case _:
                if command.opener == "for":
                    self._words()
                    self._take(";")
                    self._skip_lines()
                else:
                    command.conditions.append(self.block(depth))
                self.expect("do")
                command.bodies.append(self.block(depth))
                self.expect("done")


def _tokens(text: str) -> Iterator[_Token]:
    at, documents = 0, list[str]()
    while (at := _GAP.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        whole = _ONE_WORD.match(text, at)
        operator = None if whole else _OPERATOR.match(text, at)
        end = found.end() if (found := whole or operator) else _end_of_word(text, at, documents)
        yield _Token(text[at:end], at, end, not operator)
        at = end
        while operator and operator[0] == "\n" and documents:
            last = re.compile(rf"^\t*{re.escape(documents.pop(0))}$", re.MULTILINE).search(text, at)
            if not last:
                raise NotAScriptError
            at = last.end()


def _end_of_word(text: str, at: int, documents: list[str]) -> int:
    """Adds to `documents` the delimiter of any here-document that the word opens."""
    closers: list[str] = []
    start = at
    while at < len(text):
        inside, character = closers[-1] if closers else "", text[at]
        if character == "\\":
            at += 1
        elif character == inside:
            closers.pop()
        elif text.startswith(("$(", "${") if inside == '"' else ("$(", "${", "<(", ">("), at):
            at += 1
            closers.append(")" if text[at] == "(" else "}")
        elif character == "`" or (inside != '"' and text.startswith(("'", "$'"), at)):
            if not (quoted := (_BACKTICKS if character == "`" else _QUOTED).match(text, at)):
                raise NotAScriptError
            at = quoted.end() - 1
        elif character == '"':
            closers.append('"')
        elif character == "(" and (inside == ")" or (not inside and at > start and text[at - 1] == "=")):
            closers.append(")")
        elif not inside and (found := _REDIRECTION.match(text, at) or _HERE.match(text, at)):
            documents += filter(None, found.groups())
            at = found.end() - 1
        elif not inside and character in " \t\n;&|()":
            break
        at += 1
    if closers:
        raise NotAScriptError
    return min(at, len(text))
