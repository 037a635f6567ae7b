"""The pages of docs/reference whose facts the code holds. Each module's `page` yields the paragraphs of one."""

from pathlib import Path

from docs.generate import catalog, commands, events, keys, python_names

REFERENCE = Path(__file__).parents[1] / "reference"
MARK = "<!-- Written by `python -m docs.generate`. Change the code, not this page. -->"
PAGES = {"commands": commands, "events": events, "python-names": python_names, "keys": keys, "catalog": catalog}


def pages():
    return {REFERENCE / f"{name}.md": "\n\n".join([MARK, *one.page()]) + "\n" for name, one in PAGES.items()}
