"""JSON and server-sent events as servers really send them. One bad character must not cost a paid reply."""

import json
from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import Annotated, Any, TypeVar

import msgspec

T = TypeVar("T")

# A number of tokens. A negative one would pay money back into the budget.
Count = Annotated[int, msgspec.Meta(ge=0, le=10**10)]
# The default of a field that `optional` reads.
ABSENT = msgspec.Raw(b"null")


def reader(shape: type[T]) -> Callable[[Any], T]:
    """A decoder that also takes `10.0` for 10, a BOM, NaN, bare control characters and broken Unicode.

    It raises `msgspec.ValidationError` for JSON of another shape, and another `ValueError` for what is not JSON.
    """
    decode = msgspec.json.Decoder(shape, strict=False).decode

    def read(data: Any) -> T:
        try:
            try:
                return decode(data)
            except ValueError:
                text = data if isinstance(data, str) else bytes(data).decode(errors="replace")
                value = json.loads(text.removeprefix("\ufeff"), strict=False, parse_constant=lambda _: None)
                return decode(encode(value))
        except RecursionError:
            raise ValueError("it is nested too deeply") from None

    return read


def optional(read: Callable[[Any], T], data: msgspec.Raw) -> T | None:
    """A part that the reply can do without, or None if it is missing or malformed."""
    try:
        return None if data == ABSENT else read(data)
    except ValueError:
        return None


def encode(value: Any) -> bytes:
    """JSON in which half of a surrogate pair, which UTF-8 cannot hold, has become U+FFFD."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        text = json.dumps(value, ensure_ascii=False)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


async def event_data(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """The data of each server-sent event. The SDKs' reader takes quadratic time on an event that does not end."""
    line, data = bytearray(), bytearray()
    async for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line += end
            if line.startswith(b"data:"):
                data += line.removeprefix(b"data:")
            elif data and not line.strip():
                yield bytes(data).strip() or b"{}"
                data.clear()
            line.clear()
        line += rest
    # The last event may lack its blank line.
    if line.startswith(b"data:"):
        data += line.removeprefix(b"data:")
    if last := bytes(data).strip():
        yield last
