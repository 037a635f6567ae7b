"""Makes any Python that starts in a worktree import the worktree's code where an editable install names the checkout.

This folder is put on PYTHONPATH, so the file runs in the user's Python 3, however old, once the `.pth`
files have been read. It imports nothing of ours. An overlay runs it from a `.pth` file too. As a script, it exits with
3 if this Python would import from the checkout.
"""

import os
import sys


def _moved(value: object, checkout: str, tree: str) -> object:
    if isinstance(value, list):
        return [_moved(item, checkout, tree) for item in value]
    if not isinstance(value, str) or not value.startswith("/") or "-packages" in value.rpartition("/")[2]:
        return value
    path = os.path.realpath(value) + "/"
    installed = (os.path.realpath(prefix) + "/" for prefix in (sys.prefix, sys.base_prefix))
    if not path.startswith(checkout) or any(path.startswith(at) and not checkout.startswith(at) for at in installed):
        return value
    return tree + path[len(checkout) - 1 : -1]


def _redirect(checkout: str, tree: str) -> bool:
    """Whether anything led into the checkout."""
    paths = [str(_moved(entry, checkout, tree)) for entry in sys.path]
    found, sys.path[:] = paths != sys.path, paths
    # An import hook keeps a table of modules and their paths: setuptools in its module, the others on their finder.
    hooks = [module for name, module in sys.modules.items() if name.startswith("__editable__")]
    for hook in (*hooks, *sys.meta_path):
        for name, table in getattr(hook, "__dict__", {}).items():
            if isinstance(table, dict) and not name.startswith("__"):
                moved = {key: _moved(value, checkout, tree) for key, value in table.items()}
                found = found or moved != table
                table.update(moved)
    return found


def _run_the_one_we_hide() -> None:
    here = __file__.rpartition("/")[0]
    sys.path[:] = [entry for entry in sys.path if entry != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours


if __name__ in ("sitecustomize", "overlay", "__main__") and "ORCHESTRATOR_WORKTREE" in os.environ:
    _found = _redirect(os.environ["ORCHESTRATOR_CHECKOUT"] + "/", os.environ["ORCHESTRATOR_WORKTREE"])
    if _found and __name__ == "__main__":
        sys.exit(3)
if __name__ == "sitecustomize":
    _run_the_one_we_hide()
