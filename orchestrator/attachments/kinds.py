"""What a file is, by its content."""

import codecs
import io
import logging
import re
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from orchestrator.core.attachments import Attachment

if TYPE_CHECKING:
    from pypdf import PdfReader

# No API takes a larger file, so one is not read into memory.
MOST_READ = 50 * 10**6

_IMAGES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_PDF = re.compile(rb"(?:\xef\xbb\xbf)?[\s\0]{0,1000}%PDF-")
_OTHERS = {
    "an Office file or a ZIP archive. Save it as a PDF or as text": re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "a TIFF, BMP, HEIC or AVIF image. Save it as a PNG or a JPEG": re.compile(
        rb"II\*\0|MM\0\*|BM....\0\0\0\0|....ftyp(?:hei|mif|avi)", re.DOTALL
    ),
}
_NEVER_TEXT = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp")
_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_PAGE = re.compile(rb"/Type\s*/Page\b")
# For a PDF whose pages cannot be counted.
_ASSUMED_PAGES = 100


def examine(path: str, name: str) -> tuple[Attachment, bytes]:
    """The facts of a file, and its bytes unless it is too large to send. Raises `OSError`."""
    with Path(path).open("rb") as stream:
        if (size := stream.seek(0, io.SEEK_END)) > MOST_READ:
            stream.seek(0)
            fault = f"is {size / 1e6:,.0f} MB, and no API takes more than {MOST_READ // 10**6}. Split it"
            return Attachment(path, name, size=size, digest=file_digest(stream, _hasher).hexdigest(), fault=fault), b""
        stream.seek(0)
        data = stream.read()
    return _judged(Attachment(path, name, size=len(data), digest=digest_of(data)), data), data


def digest_of(data: bytes) -> str:
    return _hasher(data).hexdigest()


def decoded(data: bytes) -> str | None:
    """The text of a file in UTF-8, or in another Unicode encoding that its first bytes name."""
    try:
        text = data.decode(next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8-sig"))
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text.replace("\r\n", "\n")


def pdf_text(data: bytes) -> str | None:
    """None if it cannot be extracted. A scan has none, and gives the empty string."""
    try:
        return "\n\n".join(page.extract_text() for page in _pdf_reader(data).pages).strip()
    # pypdf raises many kinds of error on a damaged file.
    except Exception:
        return None


def _hasher(data: bytes = b"") -> blake2b:
    return blake2b(data, digest_size=16)


def _judged(file: Attachment, data: bytes) -> Attachment:
    if _PDF.match(data):
        return _as_pdf(replace(file, kind="pdf", media_type="application/pdf"), data)
    for media_type, start in _IMAGES.items():
        if start.match(data):
            return _as_image(replace(file, kind="image", media_type=media_type), data)
    for what, start in _OTHERS.items():
        if start.match(data):
            return replace(file, fault=f"is {what}")
    if (text := decoded(data)) is None:
        fault = "is not a PDF, a PNG, JPEG, GIF or WebP image, or UTF-8 text. If it is text, save it as UTF-8"
        return replace(file, fault=fault)
    file = replace(file, kind="text", media_type="text/plain")
    if not text.strip():
        return replace(file, fault="is empty")
    # As when a download has saved an error page.
    if (suffix := Path(file.name).suffix.lower()) in _NEVER_TEXT:
        return replace(file, fault=f"holds plain text, and is no {suffix} file. Fetch it again, or rename it")
    return file


def _as_image(file: Attachment, data: bytes) -> Attachment:
    import imagesize

    width, height = imagesize.get(io.BytesIO(data), exif_rotation=False)
    if min(width, height) < 1:
        return replace(file, fault="is a damaged image")
    return replace(file, width=width, height=height)


def _as_pdf(file: Attachment, data: bytes) -> Attachment:
    try:
        pages = len(_pdf_reader(data).pages)
    except Exception:
        if b"/Encrypt" in data:
            return replace(file, fault="is an encrypted PDF. Save a copy with no password")
        if b"%%EOF" not in data:
            return replace(file, fault="is a PDF that is damaged or cut short")
        # The vendor's reader may be more forgiving.
        return replace(file, pages=(b"/ObjStm" not in data and len(_PAGE.findall(data))) or _ASSUMED_PAGES)
    return replace(file, pages=pages, fault=None if pages else "is a PDF with no pages")


def _pdf_reader(data: bytes) -> "PdfReader":
    from pypdf import PdfReader

    # Its warnings quote the file, and Python prints those that have no handler.
    if not (logger := logging.getLogger("pypdf")).handlers:
        logger.addHandler(logging.NullHandler())
    return PdfReader(io.BytesIO(data))
