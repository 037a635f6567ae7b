"""Projects with real installs that point at their checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.programs import environment
from tests.support.repositories import repository, write

PROJECT = '[project]\nname = "shop"\nversion = "1"\n'
SITE = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
# The build back end, where the package lies, and the settings that choose a `.pth` file or an import hook.
LAYOUTS = {
    "setuptools src": ("setuptools.build_meta", "src/shop", ""),
    "setuptools flat finder": ("setuptools.build_meta", "shop", '[tool.setuptools]\npackages = ["shop"]'),
    "setuptools renamed": ("setuptools.build_meta", "code", '[tool.setuptools.package-dir]\nshop = "code"'),
    "hatch flat": ("hatchling.build", "shop", ""),
    "hatch finder": ("hatchling.build", "src/shop", "[tool.hatch.build]\ndev-mode-exact = true"),
}
needs_node = pytest.mark.skipif(not shutil.which("npm") and not os.environ.get("CI"), reason="needs Node")


def install_editable(repo, venv, builder):
    """What `pip install -e` does, without a network."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    build = f"import {builder} as b; b.build_editable({str(venv)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=repo, check=True, capture_output=True)
    zipfile.ZipFile(next(venv.glob("*.whl"))).extractall(venv / SITE)
    shutil.copytree(pytest.importorskip("editables").__path__[0], venv / SITE / "editables")
    write(
        venv, {"bin/price": f"#!{venv}/bin/python\nimport shop, library\nprint(shop.PRICE)", f"{SITE}/library.py": ""}
    )


def python_project(tmp_path, layout, venv):
    builder, package, settings = LAYOUTS[layout]
    files = {
        "pyproject.toml": PROJECT + settings,
        f"{package}/__init__.py": "PRICE = 'checkout'",
        ".gitignore": ".venv",
    }
    repo = repository(tmp_path / "repo", files)
    install_editable(repo, tmp_path / venv, builder)
    return repo, package


def node_workspace(tmp_path):
    def package(name, **more):
        return json.dumps({"name": name, "version": "1.0.0", **more})

    files = {
        "package.json": package("root", workspaces=["packages/*"], scripts={"test": "price"}),
        "packages/lib/package.json": package("@shop/lib"),
        "packages/lib/index.js": "module.exports = 'checkout'",
        "packages/app/package.json": package("app", bin={"price": "cli.js"}, dependencies={"@shop/lib": "*"}),
        "packages/app/cli.js": "#!/usr/bin/env node\nconsole.log(require('@shop/lib'), require('library'))",
    }
    repo = repository(tmp_path / "repo", files)
    install = ["npm", "install", "--offline", "--no-audit", "--no-package-lock"]
    subprocess.run(install, cwd=repo, env=environment(PATH=os.environ["PATH"]), check=True, capture_output=True)
    write(repo, {"node_modules/library/index.js": "module.exports = 'library'"})
    return repo
