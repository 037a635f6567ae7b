"""Stripping a model id of the prefixes and suffixes that providers and gateways add."""

import re

# A date, a revision, `latest`, or a context size in brackets.
_SNAPSHOT = re.compile(r"(?:[-@:](?:\d{8}|\d{4}-\d\d-\d\d|\d{4}|\d\d-\d\d|00\d|v\d:\d|latest)){0,2}(?:\[\w+\])?$")


def bare_id(model: str) -> str:
    """The id in lower case, without a `prefix/` or a snapshot."""
    return _SNAPSHOT.sub("", model.lower().rpartition("/")[2], count=1)
