"""Keeping a comment above its table while a TOML file is edited.

tomlkit counts such a comment to the table before, and adds that table's new keys below it. So for the time of the
edit, the comment is replaced by a mark on its own table's line.
"""

from itertools import takewhile
from secrets import token_hex


class TableComments:
    """`tied` is the text to edit, and `restore` puts the comments back into the result."""

    def __init__(self, text: str) -> None:
        self._mark = f"#{token_hex(8)}:"
        self._comments: list[list[str]] = []
        lines: list[str] = []
        for line in text.split("\n"):
            if line.lstrip().startswith("[") and (comment := _take_comment(lines)):
                line = f"{line}{self._mark}{len(self._comments)}"
                self._comments.append(comment)
            lines.append(line)
        self.tied = "\n".join(lines)

    def restore(self, text: str) -> str:
        lines = []
        for marked in text.split("\n"):
            line, _, number = marked.partition(self._mark)
            lines += [*self._comments[int(number)], line] if number else [line]
        return "\n".join(lines)


def _take_comment(lines: list[str]) -> list[str]:
    """Remove the last lines that belong to a table that comes next: all but a comment that hangs on the last key."""
    loose = [*takewhile(lambda line: line.strip()[:1] in ("", "#"), reversed(lines))][::-1]
    blanks = [at for at, line in enumerate(loose) if not line.strip()]
    start = next((at for at in range(blanks[0] if blanks else 0, len(loose)) if loose[at].strip()), len(loose))
    del lines[len(lines) - len(loose) + start :]
    return loose[start:]
