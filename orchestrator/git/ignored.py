"""Telling the source files that git ignores from what building and testing leave behind."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

# What running tests leaves behind. It is no edit, even in a repository that forgets to ignore it.
CACHES = (
    *("__pycache__", "*.py[co]", "*.egg-info", ".venv", ".tox", ".nox", ".coverage", ".coverage.*", ".hypothesis"),
    *(".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules", ".DS_Store", ".orchestrator", ".nyc_output"),
)
# These hold build products when they lie at the top or beside a manifest. Deeper down, `build` may be a package.
_PRODUCT_FOLDERS = frozenset(
    {"dist", "target", "build", "_build", "out", "obj", "coverage", "htmlcov", "site", "vendor", "deps", "tmp"}
)
_MANIFESTS = (
    "package.json",
    "pyproject.toml",
    "setup.py",
    "Cargo.toml",
    "go.mod",
    "pom.xml",
    "build.gradle",
    "Makefile",
)
# Tools mark their caches, environments and build folders with these.
_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt")
_CODE = re.compile(
    r".*\.(pyi?|pyx|[cm]?[jt]sx?|vue|svelte|rs|go|java|kts?|scala|rb|php|cs|swift|[ch](pp|xx)?|cc|hh|mm?|sh|bash|zsh"
    r"|ps1|lua|pl|pm|r|jl|exs?|erl|hs|ml|clj|dart|zig|sql|proto|graphql|tf|s?css|less|j2|jinja2?|mk|cmake)",
    re.IGNORECASE,
)
_PRODUCT_FILE = re.compile(r".*\.(log|o|a|so|dylib|class|map|tsbuildinfo|tmp|swp|bak|orig|pid|lock|prof)|coverage\..*")
_PRIVATE = re.compile(r"\.env.*|.*\.(env|pem|key)|.*(secret|credential)s?\.(json|ya?ml|toml|txt)|\.npmrc|\.netrc")
_GENERATED = re.compile(rb"generated (by|from|with|code|file)|@generated|auto-?generated|do not edit", re.IGNORECASE)
# A file of the first kind is compiled from one of the second with the same stem.
_COMPILED_FROM = {
    **dict.fromkeys(("js", "mjs", "cjs", "d.ts", "d.mts", "d.cts"), ("ts", "tsx", "mts", "cts", "jsx", "coffee")),
    **dict.fromkeys(("c", "cpp", "h"), ("pyx", "y", "l", "h.in")),
    "css": ("scss", "sass", "less"),
}


def is_code(name: str) -> bool:
    return bool(_CODE.fullmatch(name))


def is_private(name: str) -> bool:
    """Whether a file's name says that it holds keys, so that it must reach no commit."""
    return bool(_PRIVATE.fullmatch(PurePosixPath(name).name))


def outside_marked_folders(tree: Path, names: Iterable[str]) -> set[str]:
    """The names that are not in a folder that a tool has marked as its own, as Cargo does `target`."""
    marked: dict[str, bool] = {"": False}

    def is_marked(folder: str) -> bool:
        if folder not in marked:
            above = is_marked(folder.rpartition("/")[0])
            marked[folder] = above or any((tree / folder / mark).exists() for mark in _MARKS)
        return marked[folder]

    return {name for name in names if not is_marked(name.rpartition("/")[0])}


def is_product(tree: Path, name: str) -> bool:
    path = PurePosixPath(name)
    return bool(_PRODUCT_FILE.fullmatch(path.name)) or any(
        folder.name in _PRODUCT_FOLDERS
        and (len(folder.parts) == 1 or any((tree / folder.parent / manifest).exists() for manifest in _MANIFESTS))
        for folder in path.parents
    )


def sources_among(tree: Path, names: Collection[str], tracked: Iterable[str], added_text: str) -> set[str]:
    """The new ignored files that are part of the work: code, the files beside it, and files that `added_text` names."""
    known = {name.rpartition("/")[2] for name in tracked}
    words = set(re.findall(r"[\w.@+-]+", added_text))
    written = [
        name
        for name in names
        if not (is_private(name) or _is_derived(tree, name, known))
        and (not is_product(tree, name) or (is_code(name) and not name.startswith("dist/") and name in added_text))
    ]
    # Hidden folders are tools' own, such as `.next`.
    code = {
        name
        for name in written
        if not re.search(r"(^|/)\.", name) and (is_code(name) or _head(tree, name)[:2] == b"#!")
    }
    folders = {name.rpartition("/")[0] for name in code} - {name.rpartition("/")[0] for name in tracked}
    return code | {name for name in written if name.rpartition("/")[0] in folders or name.rpartition("/")[2] in words}


def _is_derived(tree: Path, name: str, known: Collection[str]) -> bool:
    stem, _, kind = name.rpartition("/")[2].partition(".")
    head = _head(tree, name)
    compiled = any(f"{stem}.{source}" in known for source in _COMPILED_FROM.get(kind, ()))
    return compiled or head.startswith((b"\x7fELF", b"\xcf\xfa\xed\xfe")) or bool(_GENERATED.search(head))


def _head(tree: Path, name: str) -> bytes:
    if not (tree / name).is_file():
        return b""
    with (tree / name).open("rb") as file:
        return file.read(400)
