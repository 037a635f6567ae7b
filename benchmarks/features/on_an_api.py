"""Scenarios whose models are a mock of Anthropic's API. Unless one says otherwise, three items in ten escalate."""

import json
import re
import time

from benchmarks.features.feature import RUN, Feature, program, workflow
from tests.support.answers import made_up_reply
from tests.support.batched import LADDERS
from tests.support.documents import pdf
from tests.support.labelled import QUEUES, answer
from tests.support.mock_api import HttpError, MockApi
from tests.support.mock_batches import MockBatches

SMALL, LARGE = LADDER = LADDERS["anthropic"]
TEXT = "My card was charged twice for one order, and I would like one of the charges back."
PROMPT = "Name the queue for ticket {{ item.number }}: {{ item.text }}"
IS_QUEUE = {"matches": "^(billing|bugs|sales|other)$"}
SECRET = "made-up-4f9a1c7e2b8d4035"
SCHEMA = {
    "type": "object",
    "properties": {"queue": {"enum": QUEUES}, "priority": {"type": "integer"}},
    "required": ["queue", "priority"],
    "additionalProperties": False,
}
TICKET = """\
import csv, dataclasses, typing

@dataclasses.dataclass
class Ticket:
    queue: typing.Literal["billing", "bugs", "sales", "other"]
    priority: int

ROWS = list(csv.DictReader(open("tickets.csv")))
"""


def number_in(request):
    return int(re.search(r"ticket\W(\d+)", json.dumps(request.turns))[1])


def queue(request):
    number = number_in(request)
    return "I cannot tell" if number % 10 < 3 and request.model == SMALL else QUEUES[number % 4]


def record(request):
    return json.dumps({"queue": queue(request), "priority": 2})


def stated(request, text, confidence):
    return f"{text}\nCONFIDENCE: {confidence:.2f}" if "CONFIDENCE" in json.dumps(request.body) else text


def rated(request):
    reply = made_up_reply("small" if request.model == SMALL else "large", number_in(request))
    return stated(request, reply.text, 1 if reply.confidence is None else reply.confidence)


def labelled(request):
    return stated(request, *answer("small" if request.model == SMALL else "large", number_in(request)))


def answering(handler):
    return lambda size: MockApi(handler)


def planning(size):
    listed = json.dumps([{"number": number, "text": "Charged twice."} for number in range(size)])
    return MockApi(lambda request: listed if "List the" in request.text else queue(request))


def with_outage(size):
    """Half-way through, every request is refused for a second."""
    began = []

    def handler(request):
        if not began and number_in(request) >= size // 2:
            began.append(time.monotonic())
        is_down = began and time.monotonic() < began[0] + 1
        return HttpError(529, "Overloaded", headers={"retry-after": "0.1"}) if is_down else queue(request)

    return MockApi(handler)


def tickets(size, more_columns=0):
    header = "number,text,queue" + "".join(f",column_{at}" for at in range(more_columns))
    rows = (f'{number},"{TEXT}",{QUEUES[number % 4]}{",some words" * more_columns}' for number in range(size))
    return {"tickets.csv": "\n".join((header, *rows, ""))}


def task(**keys):
    return {"prompt": PROMPT, "ladder": LADDER, "max_tokens": 100, "checks": [IS_QUEUE], **keys}


def batch(backend="anthropic", more_columns=0, others=None, **keys):
    tasks = {"sort": task(for_each="tickets.csv", **keys), **(others or {})}
    return lambda size: tickets(size, more_columns) | workflow(tasks, backend)


def documents(size):
    files = {f"inbox/{number}.pdf": pdf(TEXT, TEXT).decode() for number in range(size)}
    prompt = "Name the queue for {{ item | replace('inbox/', 'ticket ') }}"
    return files | workflow({"sort": task(for_each="inbox/*.pdf", attach="{{ item }}", prompt=prompt)})


def planned(size):
    listed = task(needs="plan", for_each="{{ needs.plan | fromjson }}", max_items=size)
    return workflow({"plan": {"prompt": "List the tickets.", "model": LARGE}, "sort": listed})


def calls(per_item):
    return lambda ran: len(ran.api.requests) == round(per_item * ran.size)


def sent(text):
    return lambda ran: text in json.dumps(ran.api.requests[-1].body)


def on_items(title, files, was_used, api=answering(queue), **keys):  # noqa: B008 (it is a function)
    return Feature(title, 200, "items", files, was_used, api, **keys)


def only_in_python(title, body, was_used, handler):
    python = program(body, '"anthropic", concurrency=20', f"{TICKET}KEYS = dict(ladder={LADDER}, max_tokens=100)")
    return on_items(title, tickets, was_used, answering(handler), python=python, commands=None)


ASK = f"""\
TEXT = "Name the queue for ticket {{number}}: {{text}}"
async def handle(rows):
    for row in rows:
        await orchestrator.ask(TEXT.format(**row), checks=[{IS_QUEUE}], **KEYS)
await asyncio.gather(*(handle(ROWS[first::20]) for first in range(20)))"""
MAP = f"async for result in orchestrator.map({PROMPT!r}, ROWS, {{}}, **KEYS):\n    assert result.value"
EXPLORE = '(await orchestrator.explore("workflow.yaml", len(ROWS), label="queue", out="trials.csv")).tune()'
HOOK = "cat >> heard.jsonl"

FEATURES = {
    "plain": on_items("a plain batch, to compare with", batch(), calls(1.3)),
    "ask": only_in_python("`ask`, a run for each item", ASK, calls(1.3), queue),
    "map": only_in_python("`map`", MAP.replace("{}", f"checks=[{IS_QUEUE}]"), calls(1.3), queue),
    "typed": only_in_python(
        "typed outputs, with a function check",
        MAP.replace("{}", "output=Ticket, checks=[lambda ticket: ticket.priority < 4]"),
        calls(1.3),
        record,
    ),
    "schema": on_items(
        "structured output, with `--out` to columns",
        batch(checks=[{"schema": SCHEMA}]),
        lambda ran: ran.api.requests[0].schema and ",queue,priority" in (ran.folder / "out.csv").read_text(),
        answering(record),
        python=program('await orchestrator.run("workflow.yaml", out="out.csv")'),
        commands=[(*RUN, "--out", "out.csv")],
    ),
    "item_files": on_items("a CSV file of 100 columns", batch(more_columns=97), calls(1.3)),
    "redaction": on_items(
        "a secret in every reply",
        lambda size: tickets(size) | workflow({"sort": task(for_each="tickets.csv", checks=[{"matches": "^[a-z]"}])}),
        lambda ran: "[redacted:" in ran.tasks["sort[0]"]["output"],
        answering(lambda request: f"{queue(request)}, with the key {SECRET}"),
    ),
    "match_top": Feature(
        "`match_top`",
        500,
        "items",
        batch(match_top=0.9, checks=[]),
        lambda ran: sum(request.model == LARGE for request in ran.api.requests) < ran.size,
        answering(rated),
    ),
    "confidence": on_items(
        "`confidence`", batch(checks=[{"confidence": {SMALL: 0.3}}]), sent("CONFIDENCE"), answering(rated)
    ),
    "agree": on_items("`agree: 2`", batch(checks=[IS_QUEUE, {"agree": 2}]), calls(2.3)),
    "tune": on_items(
        "exploring with labels, and `tune`",
        batch(checks=[]),
        calls(2),
        answering(labelled),
        python=program(EXPLORE, prelude=TICKET),
        commands=[(*RUN, "--explore", "{size}", "--label", "queue", "--out", "trials.csv"), ("tune", "trials.csv")],
    ),
    "attach": Feature("`attach`", 100, "PDFs", documents, sent("application/pdf"), answering(queue)),
    "listed": on_items("`for_each` on a reply", planned, lambda ran: len(ran.tasks) > ran.size, planning),
    "when": on_items("`when` on each item", batch(when="{{ item.queue != 'bugs' }}"), calls(1.0)),
    "follows": on_items(
        "`follows`",
        batch(others={"review": task(follows="sort", prompt=PROMPT + " Is it {{ needs.sort }}?", ladder=[LARGE])}),
        calls(2.3),
    ),
    "caching": on_items(
        "prompt caching of 10 kB", batch(prompt="A rule for sorting.\n" * 500 + PROMPT), sent("cache_control")
    ),
    "provider_batches": on_items(
        "a provider's batch API, with its polling",
        batch({"type": "anthropic", "batch": True}),
        lambda ran: len(ran.api.submitted) == round(1.3 * ran.size),
        lambda size: MockBatches(queue),
    ),
    "waits": on_items(
        "`--wait` through an outage of 1 s",
        batch(),
        lambda ran: len(ran.api.requests) > 1.3 * ran.size,
        with_outage,
        python=program(options="wait=True"),
        commands=[(*RUN, "--wait")],
    ),
    "hooks": Feature(
        "a hook for each item",
        100,
        "items",
        batch(),
        lambda ran: len((ran.folder / "heard.jsonl").read_text().splitlines()) == ran.size,
        answering(queue),
        program(options=f'hooks=[Hook("{HOOK}", on=["accepted"])]'),
        [(*RUN, "--hook", f"accepted:{HOOK}")],
    ),
}
