"""The tools and languages of `catalog/check_tools.toml`, which explains each field."""

import re
from collections.abc import Iterable
from fnmatch import translate
from functools import cache, cached_property

import msgspec
from msgspec import Struct, field

from orchestrator.project.data import read_catalog_file

_NEVER = "(?!)"


class Tool(Struct, dict=True, forbid_unknown_fields=True):
    language: str
    files: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    besides: tuple[str, ...] = field(default=(), name="except")
    needs_settings: bool = False

    def owns(self, path: str) -> bool:
        return bool(self._files.fullmatch(path))

    def tables_in(self, path: str) -> list[list[str]]:
        """The keys that lead to each of its tables in a file that it shares."""
        name = path.rpartition("/")[2]
        return [keys for file, *keys in map(str.split, self.tables) if file == name]

    def is_strictness(self, key: str) -> bool | None:
        """Whether all under this key sets how strict the tool is. None if that depends on the keys below it."""
        return bool(self.only) if self._keys.match(key) else None

    @cached_property
    def _files(self) -> re.Pattern[str]:
        names = (re.escape(name).replace(r"\*", "[^/]*") for name in self.files)
        return re.compile(f"(?:.*/)?(?:{_any_of(names)})", re.DOTALL)

    @cached_property
    def _keys(self) -> re.Pattern[str]:
        return re.compile(_any_of(map(translate, self.only or self.besides)))


class Language(Struct, dict=True, forbid_unknown_fields=True):
    endings: tuple[str, ...]
    blanket: str
    line: str
    strict: str = _NEVER
    harmless: tuple[str, str] = ("[A-Za-z:]", "x")

    @cached_property
    def comments(self) -> re.Pattern[str]:
        """The group that matches is the comment's kind."""
        kinds = (f"(?P<{kind}>{getattr(self, kind)})" for kind in ("strict", "blanket", "line"))
        return re.compile("|".join(kinds), re.VERBOSE)


class Known(Struct, forbid_unknown_fields=True):
    tools: dict[str, Tool]
    languages: dict[str, Language]

    def language_of(self, path: str) -> Language | None:
        ending = path.rpartition(".")[2]
        return next((language for language in self.languages.values() if ending in language.endings), None)


@cache
def known() -> Known:
    return msgspec.convert(read_catalog_file("check_tools.toml"), Known)


def _any_of(patterns: Iterable[str]) -> str:
    return "|".join(patterns) or _NEVER
