"""A batch's item as text that a person can know it by."""

from collections.abc import Mapping
from functools import lru_cache

from orchestrator.core.credentials import is_secret

_is_secret_column = lru_cache(maxsize=1024)(is_secret)


def item_text(item: object) -> str:
    """A row gives its values, less those of a column with a name such as `password`."""
    if type(item) is str or not isinstance(item, Mapping):
        return str(item)
    values = (value for column, value in item.items() if not _is_secret_column(str(column)))
    return " · ".join(filter(None, (str(value) for value in values if value is not None)))
