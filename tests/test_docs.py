"""The manual's examples run, its commands and options exist, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import click
import pytest

from docs import generate
from orchestrator import Task
from orchestrator.cli.main import main
from tests.support.manual import BLOCK
from tests.support.programs import REPOSITORY, environment, needs_agent_libraries, orchestrate

README, DOCS = REPOSITORY / "README.md", REPOSITORY / "docs"
PACKAGE = REPOSITORY / "orchestrator"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]
# tests/test_guides.py follows these from top to bottom.
FOLLOWED = [DOCS / "tutorial.md", *sorted(DOCS.glob("guides/*.md"))]


def name_of(page):
    return str(page.relative_to(REPOSITORY)).removeprefix("docs/")


def blocks(*languages, pages=PAGES):
    pattern = rf"^```(?:{'|'.join(languages)})\n(.*?)^```"
    found = [(page, text) for page in pages for text in re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)]
    return [pytest.param(text, id=name_of(page)) for page, text in found]


def unsaved_workflows():
    """Those that no reader is told to save, and so no guide's test runs."""
    saved = {text for page in FOLLOWED for name, _, text in BLOCK.findall(page.read_text()) if name}
    return [one for one in blocks("yaml") if re.search("^tasks:", one.values[0], re.M) and one.values[0] not in saved]


# The testing page is one pytest file, which tests/testing/test_plugin.py runs.
@pytest.mark.parametrize(
    "code", blocks("python", pages=[page for page in PAGES if page not in (*FOLLOWED, DOCS / "reference/testing.md")])
)
def test_python_examples_run(code):
    if re.search(r"^(from|import) (agents|pydantic_ai)", code, re.MULTILINE):
        needs_agent_libraries()
    done = subprocess.run([sys.executable, "-c", code], env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("text", unsaved_workflows())
def test_workflow_examples_pass_a_dry_run(text):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (("init", "-q"), (*identity, "commit", "-q", "--allow-empty", "-m", "start")):
        subprocess.run(["git", *command], check=True)
    Path("w.yaml").write_text(text)
    inputs = [f"--input={name}=1" for name in re.findall(r"inputs\.(\w+)", text) if "inputs:" not in text]
    done = orchestrate("run", "w.yaml", "--dry-run", *inputs)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("text", blocks("toml"))
def test_toml_examples_parse(text):
    assert tomllib.loads(text)


@pytest.mark.parametrize("text", blocks("sh", "console"))
def test_commands_in_examples_exist_with_their_options(text):
    for line in re.findall(r"^(?:\$ )?orchestrate (.*)", text.replace("\\\n", " "), re.MULTILINE):
        name, *words = shlex.split(line, comments=True)
        command = main.get_command(click.Context(main), name)
        if isinstance(command, click.Group):
            command = command.commands[words[0]]
        known = {option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


@pytest.mark.parametrize("page", [*PAGES, REPOSITORY / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_every_page_is_listed_in_the_readme_or_the_reference_s_index():
    indexes = (README, DOCS / "reference/README.md")
    linked = {(one.parent / path).resolve() for one in indexes for path in re.findall(r"\]\(([^)#]+)", one.read_text())}
    assert [name_of(page) for page in PAGES[1:] if page.resolve() not in linked] == []


def test_the_pages_that_a_person_reads_stay_short():
    pages = [README, DOCS / "concepts.md", DOCS / "comparison.md", *FOLLOWED]
    assert sum(len(page.read_text().split()) for page in pages) < 12_000


def test_the_readme_s_fix_is_the_tutorial_s():
    ((text,),) = (block.values for block in blocks("console", pages=[README]))
    assert [line for line in text.splitlines() if line not in (DOCS / "tutorial.md").read_text()] == []


def test_the_readme_s_batch_passes_a_dry_run():
    ((text,),) = (block.values for block in blocks("yaml", pages=[README]))
    Path("tickets.csv").write_text("message\nI was charged twice\n")
    Path("w.yaml").write_text("backend: anthropic\ntasks:\n" + textwrap.indent(text, "  "))
    done = orchestrate("run", "w.yaml", "--dry-run")
    assert done.returncode == 0, done.stderr


async def test_the_readme_s_test_passes(make_harness):
    ((text,),) = (block.values for block in blocks("py", pages=[README]))
    names = {"make_harness": make_harness, "Task": Task}
    exec("async def test():\n" + textwrap.indent(text, "    "), names)
    await names["test"]()


def test_every_path_that_the_architecture_names_exists():
    text = (DOCS / "architecture.md").read_text()
    paths = set(re.findall(r"`((?:[\w.]+/)+[\w.-]*|\w+\.py)`", text)) - {
        ".claude/agents/NAME.md",
        "orchestrator.d/families/",
    }
    assert [path for path in paths if not any((top / path).exists() for top in (REPOSITORY, PACKAGE))] == []
    assert [one.name for one in PACKAGE.glob("[a-z]*/") if f"`{one.name}/`" not in text] == []


def test_the_generated_pages_are_current():
    needs_agent_libraries()
    stale = [path.name for path, text in generate.pages().items() if path.read_text("utf-8") != text]
    assert stale == [], "run python -m docs.generate"
