"""Writes the generated pages again: `python -m docs.generate`."""

from docs.generate import pages

for path, text in pages().items():
    path.write_text(text, "utf-8")
