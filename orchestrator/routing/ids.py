"""Stripping a model id of the prefixes and suffixes that providers and gateways add."""

import re

# A date, a revision, `latest`, or a context size in brackets.
_SNAPSHOT = re.compile(r"(?:[-@:](?:\d{8}|\d{4}-\d\d-\d\d|\d{4}|\d\d-\d\d|00\d|v\d:\d|latest)){0,2}(?:\[\w+\])?$")
# As in `openai:gpt-4o-mini`. A local model's tag, as in `gpt-oss:20b`, and a fine-tune's `ft:` are no provider.
_PROVIDER = re.compile(r"(?!ft:)[a-z_-]+:(?=[a-z]+[\d.-])")


def bare_id(model: str) -> str:
    """The id in lower case, without a `prefix/`, a `provider:` or a snapshot."""
    name = _SNAPSHOT.sub("", model.lower().rpartition("/")[2], count=1)
    return name[provider.end() :] if (provider := _PROVIDER.match(name)) else name
