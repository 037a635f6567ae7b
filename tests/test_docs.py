"""The manual's examples run, its commands and options exist, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from orchestrator.cli.main import main
from orchestrator.core.events import KINDS
from tests.support.programs import REPOSITORY, environment, orchestrate

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(*languages):
    pattern = rf"^```(?:{'|'.join(languages)})\n(.*?)^```"
    found = [(page, text) for page in PAGES for text in re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)]
    return [pytest.param(text, id=page.name) for page, text in found]


# The testing page is one pytest file, which tests/testing/test_plugin.py runs.
@pytest.mark.parametrize("code", [block for block in blocks("python") if block.id != "testing.md"])
def test_python_examples_run(code):
    done = subprocess.run([sys.executable, "-c", code], env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("text", [block for block in blocks("yaml") if re.search("^tasks:", block.values[0], re.M)])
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_every_event_and_command_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    assert [kind for kind in KINDS if f"`{kind.__struct_config__.tag}`" not in manual] == []
    assert [
        name for name in main.list_commands(None) if not re.search(rf"(`|orchestrate |make ){name}\b", manual)
    ] == []
