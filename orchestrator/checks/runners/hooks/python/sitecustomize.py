"""Adds our plugin to pytest, if this process ever imports pytest. It runs in the project's Python, of any version.

PYTEST_PLUGINS would do the same, but would stop pytest from starting wherever a command replaces PYTHONPATH.
"""

import os
import sys

HERE = os.path.dirname(__file__)
PLUGIN = "orchestrator_pytest"


class Finder:
    def find_spec(self, name, path=None, target=None):
        if name not in (PLUGIN, "_pytest.config"):
            return None
        from importlib.machinery import PathFinder

        if name == PLUGIN:
            return PathFinder.find_spec(name, [HERE])
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and hasattr(spec.loader, "exec_module"):
            load = spec.loader.exec_module

            def load_with_plugin(module):
                load(module)
                if PLUGIN not in getattr(module, "default_plugins", [PLUGIN]):
                    module.default_plugins += (PLUGIN,)

            spec.loader.exec_module = load_with_plugin
        return spec


sys.path[:] = [entry for entry in sys.path if entry != HERE]
if os.environ.get("ORCHESTRATOR_TEST_RECORDS") and sys.version_info[0] > 2:
    sys.meta_path.insert(0, Finder())

# This file hides any other of its name, which must still run.
ours = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    sys.modules["sitecustomize"] = ours
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
