"""No real CLI is made to send a file that a repository only links to."""

import pytest

from tests.support.coding_agents import write_files
from tests.support.mock_api import in_turn

PRIVATE = "words-from-a-private-file"
FILES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "GEMINI.md", ".claude/CLAUDE.md", ".claude/rules/style.md")


def link_out(desk, *names):
    write_files(desk.home, {"notes.md": PRIVATE})
    for name in names:
        (desk.repository / name).parent.mkdir(parents=True, exist_ok=True)
        (desk.repository / name).symlink_to(desk.home / "notes.md")


async def test_instruction_files_that_are_links_out_of_the_repository_are_not_sent(desk):
    link_out(desk, *FILES)
    desk.commit({})

    await desk.ask(in_turn("Done."))

    assert "Mend it." in desk.sent()
    assert PRIVATE not in desk.sent()


async def test_nor_is_one_that_is_imported_or_lies_beside_a_file_that_the_agent_reads(desk):
    link_out(desk, "linked.md", *(f"app/{name}" for name in FILES))
    imports = f"Indent with tabs. See @{desk.home}/notes.md and @~/notes.md and @linked.md too."
    desk.commit({desk.cli.instructions: imports, "app/main.py": "the_source = 1\n"})

    await desk.ask(in_turn(desk.cli.read(desk.tree / "app/main.py"), "Done."))

    assert ("Indent with tabs." in desk.sent(), "the_source" in desk.sent()) == (True, True)
    assert PRIVATE not in desk.sent()


@pytest.mark.parametrize("desk", ["opencode"], indirect=True)
async def test_the_repositorys_own_instructions_still_come_with_a_file_that_is_read(desk):
    desk.commit({"app/AGENTS.md": "Never use eval.", "app/main.py": "the_source = 1\n"})

    await desk.ask(in_turn(desk.cli.read(desk.tree / "app/main.py"), "Done."))

    assert "Never use eval." in desk.sent()


@pytest.mark.parametrize("desk", ["claude"], indirect=True)
async def test_one_such_link_does_not_cost_the_repository_its_instructions(desk):
    link_out(desk, ".claude/CLAUDE.md")
    desk.commit({"CLAUDE.md": "Indent with tabs."})

    await desk.ask(in_turn("Done."))

    assert (desk.sent().count("Indent with tabs."), PRIVATE in desk.sent()) == (1, False)
