"""A `for_each` that reads a reply as a number."""

import anyio
import pytest

from orchestrator import Orchestrator, Task


def run(for_each, *replies):
    """The numbers that the batch was given, and the calls of the task that wrote the count."""
    calls = []

    async def backend(call):
        calls.append(call)
        return replies[call.attempt] if call.task == "count" else "done"

    count = Task("count", prompt="How many?", ladder=["small", "large"])
    write = Task("write", needs=["count"], for_each=for_each, prompt="{{ item }}")
    assert anyio.run(Orchestrator(backend, {}).run, [count, write]).status == "succeeded"
    return sorted(call.item for call in calls if call.task != "count"), [c for c in calls if c.task == "count"]


@pytest.mark.parametrize(
    ("expression", "prose", "number"),
    [
        ("range(needs.count | int)", "It depends on the book.", "2"),
        ("range(needs.count | trim | float | int)", "A few", "2.0"),
        ("range((needs.count | fromjson).n | int)", '{"n": "several"}', '{"n": "2"}'),
        ("range((needs.count | fromjson).n | int)", '{"n": null}', '{"n": 2}'),
        ("needs.count.splitlines() | map('int')", "Here they are:\n0\n1", "0\n1"),
    ],
)
def test_prose_in_place_of_a_number_is_its_writers_soft_failure(expression, prose, number):
    items, (_, second) = run(f"{{{{ {expression} }}}}", prose, number)
    assert items == [0, 1]
    assert "is not a number" in second.feedback


def test_the_next_rung_is_asked_for_a_number_and_not_for_a_list():
    _, (_, second) = run("{{ range(needs.count | int) }}", "Some", "1")
    assert "Reply with only a number" in second.feedback


@pytest.mark.parametrize(("reply", "count"), [("3", 3), ("**3**", 3), ("Chapters: 3", 3), ("3.", 3), ("0", 0)])
def test_a_number_is_read_whatever_is_round_it(reply, count):
    items, calls = run("{{ range(needs.count | int) }}", reply)
    assert (items, len(calls)) == (list(range(count)), 1)


def test_a_default_stands_for_prose():
    items, calls = run("{{ range(needs.count | int(1)) }}", "Some")
    assert (items, len(calls)) == ([0], 1)
