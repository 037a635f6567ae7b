"""A file that goes with a prompt."""

from typing import Literal

from msgspec import Struct

Kind = Literal["text", "pdf", "image", "other"]


class Attachment(Struct, frozen=True):
    """A file of a task's `attach`. It works as a path, so `open` takes it. `kind` is judged by its content."""

    # Absolute. In a worktree that holds the same file, it is that copy.
    path: str
    # The path as the task wrote it.
    name: str
    kind: Kind = "other"
    media_type: str = "application/octet-stream"
    size: int = 0
    digest: str = ""
    pages: int = 0
    width: int = 0
    height: int = 0
    # Why no model's API can take it, as the rest of a sentence that starts with its name.
    fault: str | None = None
    # Whether the other items of the batch attach it too.
    shared: bool = False
    # Only for a back end that `sends_files`: the bytes of a PDF or an image, and the text of a text file.
    # A PDF has its text too where that is needed and can be extracted.
    data: bytes = b""
    text: str | None = None

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        """Without the contents, which belong in no log or traceback."""
        return f"Attachment({self.path!r}, {self.media_type})"
