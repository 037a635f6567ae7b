"""The whole product on two real models: SmolLM2 135M and 360M, each under its own llama-server."""

import json
import socket
import subprocess
from contextlib import aclosing, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from string import Template

import pytest

from orchestrator import Orchestrator
from orchestrator.backends import create_backend
from orchestrator.core.answers import value_of
from orchestrator.core.calls import Call
from orchestrator.core.workflows import BackendSpec
from orchestrator.journal.store import Journal
from tests.support.documents import pdf
from tests.support.programs import orchestrate, tool, until

SMALL, LARGE = "smollm2-135M", "smollm2-360M"
ASK = 'Return JSON with keys "name", "age" (integer) and "city"'
OF_FRIEND = " for the friend, using the current city"
PEOPLE = [
    ("Anna", 28, "Paris", "{name} is {age} and lives in {city}."),
    ("Maria", 34, "Lisbon", "Sam, 70, of Rome, has a friend {name}, who is {age} and moved from Berlin to {city}."),
    ("Tom", 45, "Oslo", "{name} is {age} and lives in {city}."),
    ("Laura", 52, "Madrid", "Ben, 19, of Dublin, has a friend {name}, who is {age} and moved from Vienna to {city}."),
    ("Peter", 41, "London", "Eva, 63, of Prague, has a friend {name}, who is {age} and moved from Athens to {city}."),
]
# Neither its arguments nor what it prints give the answer away to the next attempt.
GRADE = """
import json, re, sys
person = [json.loads(line) for line in open("people.jsonl")][int(sys.argv[1])]
found = re.search("{.*?}", sys.stdin.read(), re.DOTALL)
try:
    right = json.loads(found[0]) == {key: person[key] for key in ("name", "age", "city")}
except (TypeError, ValueError):
    right = False
sys.exit(0 if right else "That is not the right person. Reply with only the JSON.")
"""
WORKFLOW = """
backend: small
backends:
  small: {type: $kind, base_url: "$small", temperature: 0, concurrency: 1}
  large: {type: $kind, base_url: "$large", temperature: 0, concurrency: 1}
tasks:
  extract:
    for_each: people.jsonl
    prompt: "{{ item.prompt }}"
    max_tokens: 64
    ladder:
      - {model: smollm2-135M, backend: small}
      - {model: smollm2-360M, backend: large}
    checks:
      - command: [python, grade.py, "{{ item.row }}"]
"""
MATCH_TOP = """
backends:
  small: {type: openai, base_url: "$small", temperature: 0, concurrency: 1}
  large: {type: openai, base_url: "$large", temperature: 0, concurrency: 1}
backend: small
tasks:
  city:
    for_each: $items
    prompt: "Return only JSON with the key \\"city\\".\\n{{ item }}"
    max_tokens: 20
    ladder:
      - {model: smollm2-135M, backend: small}
      - {model: smollm2-360M, backend: large}
    match_top: 0.6
"""
CITIES = ["Paris", "Rome", "Tokyo", "London", "Berlin", "Madrid", "Chicago", "Boston", "Sydney", "Vienna"]


@contextmanager
def llama_server(model, folder):
    program, weights = (
        tool("llama/bin/llama-server", "local-models"),
        tool(f"local-models/{model}.gguf", "local-models"),
    )
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    log = folder / f"{model}.log"
    # One thread: with more, a busy machine makes them spin on each other.
    options = f"--alias {model} --host 127.0.0.1 --port {port} -c 2048 -t 1 -np 1 --offline".split()

    def healthy():
        assert server.poll() is None, log.read_text()
        with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200

    with (
        log.open("w") as output,
        subprocess.Popen(
            [program, "-m", weights, *options], env={"HOME": str(folder)}, stdout=output, stderr=output
        ) as server,
    ):
        try:
            until(healthy, seconds=120)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    with llama_server(SMALL, folder) as small, llama_server(LARGE, folder) as large:
        yield small, large


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_items_that_the_small_model_gets_wrong_pass_on_the_larger_one(urls, kind):
    with Path("people.jsonl").open("w") as file:
        for row, (name, age, city, text) in enumerate(PEOPLE):
            person = {"name": name, "age": age, "city": city}
            prompt = f"Text: {text.format(**person)}\n{ASK}{OF_FRIEND if 'friend' in text else ''}."
            print(json.dumps(person | {"row": row, "prompt": prompt}), file=file)
    Path("grade.py").write_text(GRADE)
    Path("extract.yaml").write_text(Template(WORKFLOW).substitute(kind=kind, small=urls[0], large=urls[1]))

    done = orchestrate("run", "extract.yaml", "--json", "--out", "results.jsonl", timeout=400)

    assert done.returncode in (0, 1), done.stderr
    tasks = json.loads(done.stdout)["tasks"]
    items = [tasks[f"extract[{index}]"] for index in range(len(PEOPLE))]
    paths = [tuple((attempt["served_model"], attempt["outcome"]) for attempt in item["attempts"]) for item in items]
    # Which items a model gets right may differ from one CPU to another.
    cheap, escalated = ((SMALL, "success"),), ((SMALL, "soft"), (LARGE, "success"))
    assert {cheap, escalated} <= set(paths) <= {cheap, escalated, ((SMALL, "soft"), (LARGE, "soft"))}
    results = [json.loads(line) for line in Path("results.jsonl").read_text().splitlines()]
    assert [result["status"] for result in results] == [item["status"] for item in items]
    for (name, _, city, _), result in zip(PEOPLE, results, strict=True):
        assert result["status"] == "exhausted" or (name in result["output"] and city in result["output"])


async def test_real_token_probabilities_are_lower_for_a_guess_than_for_a_sure_answer(urls):
    async with aclosing(create_backend(BackendSpec("openai", base_url=urls[1], temperature=0))) as backend:

        async def ask(text, max_tokens=40):
            prompt = f'Text: {text}\nReturn only JSON with the key "city": the city where Anna lives.'
            return await backend(
                Call("task", "default", 0, LARGE, None, prompt, max_tokens=max_tokens, wants_confidence=True)
            )

        first = await ask("Anna lives in Paris.")
        sure, guess = await ask("Anna lives in Paris."), await ask("Anna likes tea.")
        streamed = await ask("Anna lives in Paris.", max_tokens=30_000)
    assert json.loads(sure.text) == {"city": "Paris"}
    assert 0 < guess.confidence < 0.6 < sure.confidence < 1
    assert first.confidence is not None
    assert (streamed.text, streamed.confidence) == (sure.text, pytest.approx(sure.confidence, abs=0.05))
    assert streamed.usage.output_tokens == sure.usage.output_tokens


def test_a_match_top_batch_trusts_the_small_model_on_its_token_probabilities(urls):
    items = [f"{name} lives in {city}." for name in ("Sam", "Eva", "Maria") for city in CITIES]
    workflow = Template(MATCH_TOP).substitute(small=urls[0], large=urls[1], items=json.dumps(items))
    Path("cities.yaml").write_text(workflow)

    done = orchestrate("run", "cities.yaml", timeout=400)

    assert done.returncode == 0, done.stderr
    with Journal(Path(".orchestrator/journal.db")) as journal:
        run = journal.read(None)
    tasks, summary = [run.tasks[f"city[{index}]"] for index in range(len(items))], run.matches["city"]
    trusted = [task.attempts[0] for task in tasks if [attempt.model for attempt in task.attempts] == [SMALL]]
    assert summary.answered == {SMALL: len(trusted), LARGE: len(items) - len(trusted)}
    assert summary.sampled > 0
    # A stated confidence would be one of a few round numbers.
    assert len({attempt.confidence for attempt in trusted}) == len(trusted) > 0
    assert all(0 < attempt.confidence < 1 for attempt in trusted)
    right = [value_of(task.output) == {"city": city.lower()} for task, city in zip(tasks, CITIES * 3, strict=True)]
    assert sum(right) >= 0.6 * len(items)


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
async def test_the_answer_comes_from_an_attached_pdf(urls, kind):
    Path("a.pdf").write_bytes(pdf("Invoice. Total 412"))
    schema = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}
    orchestrator = Orchestrator({"type": kind, "base_url": urls[1], "temperature": 0})
    checks = [{"schema": schema | {"additionalProperties": False}}]
    result = await orchestrator.ask("What is the total?", model=LARGE, attach="a.pdf", max_tokens=30, checks=checks)
    assert "412" in result.attempts[0].reply
    # llama.cpp holds a reply to a schema only on Chat Completions.
    assert kind == "anthropic" or json.loads(result.output) == {"total": 412}
