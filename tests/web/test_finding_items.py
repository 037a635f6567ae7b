from playwright.sync_api import expect

from orchestrator import Reply, Task
from orchestrator.core.errors import CallError
from tests.support.dashboard_pages import finish, open_run


def test_failures_among_many_items_are_found_by_item_and_reason_and_sorted_by_cost(page, dashboard):
    def backend(call):
        number = int(call.prompt)
        if number % 75 == 7:
            cause = "KeyError: 'customer'" if number % 2 else "TimeoutError: the ledger is slow"
            frames = '  File "agent.py", line 9, in main\n    answer(row)\n' * 20
            raise CallError(f"agent exited with 1: Traceback (most recent call last):\n{frames}{cause}")
        return Reply("done", cost_usd=3 if number == 1234 else 0.001)

    name = "sort-the-tickets-of-the-last-quarter-into-queues"
    items = [{"id": f"T-{n}", "number": n, "password": "hunter2", "text": "<b>Refund</b> me"} for n in range(3000)]
    finish([Task(name, prompt="{{ item.number }}", for_each=items)], backend)
    open_run(page, dashboard)
    footer, rows, find = page.locator(".timeline footer"), page.locator("a.line"), page.get_by_label("Find a task")

    page.get_by_label("Show", exact=True).select_option("trouble")
    expect(footer).to_contain_text("40 tasks")
    expect(rows.first.locator(".item")).to_have_text("T-7 · 7 · <b>Refund</b> me")
    expect(rows.first.locator("small")).to_have_text("failed · KeyError: 'customer'")
    assert rows.first.locator("b").evaluate("name => name.scrollWidth <= name.clientWidth")
    find.fill("ledger slow")
    expect(footer).to_contain_text("20 tasks")
    find.fill("t-2932")
    expect(rows).to_contain_text([f"{name}[2932]"])
    page.get_by_role("link", name="Timeline").click()
    page.get_by_label("Sort").select_option("cost")
    expect(rows.first).to_contain_text("T-1234")


def test_the_colours_in_a_programs_output_are_left_out(page, dashboard):
    check = {"command": ["sh", "-c", r"printf '\033[1;31mno such table\033[0m'; exit 1"], "name": "sql"}
    finish([Task("query", prompt="Go.", ladder=["small", "large"], checks=[check], workspace="shared")])

    open_run(page, dashboard)
    expect(page.locator("a.line")).to_contain_text("exited with 1: no such table")
    page.locator("a.line").click()
    expect(page.locator(".panel")).to_contain_text("no such table")
    expect(page.locator(".panel")).not_to_contain_text("\x1b")
