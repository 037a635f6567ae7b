"""A run that is not finished says why, and what goes on with it."""

import json
import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from orchestrator import AccountError, Task, TransientError
from tests.support.dashboard_pages import finish, open_run, stat
from tests.support.programs import orchestrate


def follow(note):
    return orchestrate(*shlex.split(note.locator("code").inner_text())[1:]).returncode


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (TransientError("the `weekly` limit", retry_after=9000), "A usage limit was reached. It resets at "),
        (AccountError("no `weekly` credit"), "credit or quota is used up. Until there is more"),
        (AccountError("a `weekly` key", "login"), "The account was refused. Mend that first"),
    ],
)
def test_a_pause_that_an_account_caused_is_named_until_it_is_over(page, dashboard, error, said):
    def refuse(call):
        raise error

    tasks = [Task("fix", prompt="Go.")]
    finish(tasks, refuse)
    open_run(page, dashboard)
    expect(page.locator(".cause")).to_contain_text(said)
    expect(page.locator(".cause")).to_contain_text("`weekly`")

    finish(tasks, method="resume")
    expect(page.locator("h1")).to_contain_text("succeeded")
    expect(page.locator(".cause")).to_have_count(0)


def test_a_failed_trial_says_how_to_try_again_and_how_to_do_the_rest(page, dashboard):
    task = {"prompt": "{{ item }}", "for_each": [1, 2, 3]}
    Path("flow.yaml").write_text(
        json.dumps({"backend": {"type": "command", "argv": ["cat", "it"]}, "tasks": {"e": task}})
    )
    orchestrate("run", "flow.yaml", "--limit", 1)
    open_run(page, dashboard)

    Path("it").write_text("Done.")
    assert follow(page.locator(".note.is-failed")) == 0
    expect(stat(page, "Tasks succeeded")).to_contain_text("1 of 1")
    trial = page.locator(".note", has_text="the first 1 of a batch's items")
    assert follow(trial) == 0
    expect(stat(page, "Tasks succeeded")).to_contain_text("3 of 3")
    expect(trial).to_have_count(0)


def test_an_answer_in_a_run_from_python_does_not_advise_the_command_that_refuses_it(page, dashboard):
    finish([Task("ship", prompt="Ship.", approval=True)])
    open_run(page, dashboard)
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".toast")).to_contain_text("resume, in the program that started the run")


def test_a_limit_that_left_nothing_out_is_not_called_a_trial(page, dashboard):
    task = {"prompt": "{{ item }}", "for_each": ["a", "b"]}
    Path("flow.yaml").write_text(json.dumps({"backend": {"type": "command", "argv": ["cat"]}, "tasks": {"e": task}}))
    orchestrate("run", "flow.yaml", "--limit", 5)
    open_run(page, dashboard)

    expect(stat(page, "Tasks succeeded")).to_contain_text("2 of 2")
    expect(page.locator(".note", has_text="of a batch's items")).to_have_count(0)
