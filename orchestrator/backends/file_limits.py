"""Which attachments a model can take, and the most tokens that they can come to."""

from collections.abc import Sequence

from orchestrator.backends.model_traits import Traits, traits_of
from orchestrator.core.attachments import Attachment
from orchestrator.core.errors import InputError

# About two million tokens, which is more than any context holds.
MOST_TEXT_BYTES = 8_000_000

_KINDS = {"pdf": "a PDF", "image": "an image"}
# A vendor reads a page twice: as text, and as a picture of no more pixels than this.
_PAGE_SIDE = 1900
# A page of small print, for a PDF whose text cannot be extracted here. A vendor may find some where we find none.
_PAGE_BYTES, _LEAST_PAGE_BYTES = 8000, 1000
# What surrounds a file besides its name.
_FILE_TOKENS = 64


def check_files(files: Sequence[Attachment], model: str) -> None:
    traits, who = traits_of(model), model or "the model"
    for file in files:
        if fault := file.fault or _fault(file, traits, who):
            raise InputError(f"'{file.name}' {fault}.")
    totals = (
        ("bytes", sum(file.size for file in files), traits.most_bytes),
        ("bytes of text", sum(file.size for file in files if file.kind == "text"), MOST_TEXT_BYTES),
        ("pages", sum(file.pages for file in files), traits.most_pages),
        ("images", sum(file.kind == "image" for file in files), traits.most_pages),
    )
    for unit, total, most in totals:
        if total > most:
            what = f"'{files[0].name}' has" if len(files) == 1 else f"the {len(files)} files have"
            raise InputError(f"{what} {total:,} {unit}, and {who} takes {most:,} in one call. Split the work.")


def most_tokens(file: Attachment, model: str) -> int:
    """No token is shorter than a byte of text."""
    traits = traits_of(model)
    around = _FILE_TOKENS + _bytes(file.name)
    if file.kind == "image":
        return around + _image_tokens(file.width, file.height, traits)
    if file.kind != "pdf":
        return around + (file.size if file.text is None else _bytes(file.text))
    text = file.pages * _PAGE_BYTES if file.text is None else max(_bytes(file.text), file.pages * _LEAST_PAGE_BYTES)
    return around + text + file.pages * _image_tokens(_PAGE_SIDE, _PAGE_SIDE, traits)


def _fault(file: Attachment, traits: Traits, who: str) -> str | None:
    if file.kind not in traits.takes:
        return f"is {_KINDS[file.kind]}, which {who} cannot read. Choose another model"
    if file.kind == "image" and file.size > traits.most_image_bytes:
        return (
            f"is {file.size / 1e6:.1f} MB, and {who} takes images of {traits.most_image_bytes / 1e6:g}. Scale it down"
        )
    if max(file.width, file.height) > traits.most_image_side:
        size = f"{file.width} by {file.height} pixels"
        return f"is {size}, and {who} takes {traits.most_image_side} a side. Scale it down"
    return None


def _image_tokens(width: int, height: int, traits: Traits) -> int:
    """Models count patches of 28 or 32 pixels a side. Some count each 2.5 times, but take no more than 1,536."""
    pixels = (width + 32) * (height + 32)
    if traits.most_image_tokens:
        return max(min(pixels // 750, traits.most_image_tokens), traits.least_image_tokens)
    return max(pixels // 750, min(pixels // 400, 4000), traits.least_image_tokens)


def _bytes(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))
