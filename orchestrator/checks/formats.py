"""A JSON Schema's `format`. jsonschema-rs checks them all, where jsonschema needs a package for each."""

import re
from functools import cache
from typing import Any

# Each standard format, with a value that has it, for the feedback.
EXAMPLES = {
    "date-time": "2030-01-31T09:30:00Z",
    "date": "2030-01-31",
    "time": "09:30:00Z",
    "duration": "P1DT2H30M",
    "email": "ada@example.com",
    "idn-email": "zoë@example.com",
    "hostname": "www.example.com",
    "idn-hostname": "bücher.example",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/a%20b",
    "uri-reference": "../a%20b",
    "iri": "https://example.com/bücher",
    "iri-reference": "../bücher",
    "uri-template": "/users/{id}",
    "uuid": "3e4666bf-d5e5-4aa7-b8ce-cefe41c7568a",
    "json-pointer": "/items/0",
    "relative-json-pointer": "1/name",
    "regex": "^[a-z]+$",
}


def has_format(name: str, text: str) -> bool:
    """`name` is one of `EXAMPLES`."""
    # The library also takes `Ada <ada@example.com>`, which is more than an address.
    if name.endswith("email") and text.rstrip().endswith(">"):
        return False
    if name == "relative-json-pointer":
        # The library does not know the step to a neighbouring item, as in `0+1/name`.
        text = re.sub(r"\A([0-9]+)[+-][1-9][0-9]*", r"\1", text)
    try:
        return bool(_validator(name).is_valid(text))
    # Half of a surrogate pair.
    except ValueError:
        return False


@cache
def _validator(name: str) -> Any:
    from jsonschema_rs import Draft202012Validator

    return Draft202012Validator({"format": name}, validate_formats=True)
