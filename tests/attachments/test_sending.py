"""What each back end gets of a task's files."""

import json
import subprocess
import sys
from base64 import b64encode
from pathlib import Path

import pytest

from orchestrator import InputError, Orchestrator, Task
from tests.support.documents import pdf, png
from tests.support.mock_api import Answer, HttpError
from tests.support.programs import orchestrate

PDF, PNG = pdf("Total 12.50"), png()
PDF64, PNG64 = b64encode(PDF).decode(), b64encode(PNG).decode()
NOTES = '<file name="notes.txt">\ncafé\nbar\n</file>\n\n'
HAIKU, LUNA = "claude-haiku-5-5", "gpt-6-luna"


@pytest.fixture(autouse=True)
def _files(_isolated):
    Path("a.pdf").write_bytes(PDF)
    Path("scan.jpg").write_bytes(PNG)
    Path("notes.txt").write_text("café\r\nbar", "utf-16")


async def sent(api, backend, model, attach=("a.pdf", "scan.jpg", "notes.txt")):
    result = await Orchestrator(backend).ask("Read.", model=model, attach=attach)
    assert result.status == "succeeded", result.reason
    return api.requests[-1].blocks


async def test_anthropic_gets_documents_and_images_typed_by_their_content(api):
    assert await sent(api, "anthropic", HAIKU) == [
        {
            "type": "document",
            "source": {"type": "base64", "media_type": "application/pdf", "data": PDF64},
            "title": "a.pdf",
        },
        {"type": "text", "text": "scan.jpg:\n"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG64}},
        {
            "type": "document",
            "source": {"type": "text", "media_type": "text/plain", "data": "café\nbar"},
            "title": "notes.txt",
        },
        {"type": "text", "text": "Read."},
    ]


async def test_openai_gets_input_files_and_images(api):
    assert await sent(api, "openai", LUNA) == [
        {"type": "input_file", "filename": "a.pdf", "file_data": f"data:application/pdf;base64,{PDF64}"},
        {"type": "input_text", "text": "scan.jpg:\n"},
        {"type": "input_image", "image_url": f"data:image/png;base64,{PNG64}", "detail": "auto"},
        {"type": "input_text", "text": NOTES},
        {"type": "input_text", "text": "Read."},
    ]


async def test_a_compatible_server_gets_chat_parts_and_plain_text_where_that_will_do(api):
    backend = {"type": "openai", "base_url": api.url}
    assert (await sent(api, backend, "local"))[:3:2] == [
        {"type": "file", "file": {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{PDF64}"}},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG64}"}},
    ]
    await sent(api, backend, "local", "notes.txt")
    assert api.requests[-1].turns[-1]["content"] == f"{NOTES}Read."


async def test_a_server_that_takes_no_pdf_gets_its_text_and_a_scan_fails(api):
    api.handler = lambda request: HttpError(400, "unsupported content[].type") if "base64" in request.text else "ok"
    Path("blank.pdf").write_bytes(pdf(""))
    tasks = [Task("a", attach="a.pdf", model="local"), Task("b", attach="blank.pdf", model="local", after=["a"])]
    run = await Orchestrator({"type": "openai", "base_url": api.url}).run(tasks)
    assert len(api.requests) == 2 and "Total 12.50" in api.requests[1].text
    assert run.tasks["a"].status == "succeeded"
    assert "'blank.pdf' has no text to send" in run.tasks["b"].reason


async def test_a_local_model_that_reads_no_images_is_not_waited_for(api):
    api.handler = lambda request: HttpError(500, "image input is not supported - hint: provide the mmproj")
    result = await Orchestrator({"type": "openai", "base_url": api.url}).ask("Read.", model="local", attach="scan.jpg")
    assert (result.status, len(api.requests)) == ("failed", 1) and "reads no images" in result.reason


async def test_a_server_that_may_drop_a_document_unseen_gets_its_text_too(api):
    await sent(api, {"type": "anthropic", "base_url": api.url}, "local", "a.pdf")
    assert "Total 12.50" in api.requests[0].text


async def test_a_checker_sees_the_files_too(api):
    api.handler = lambda request: "Done.\nVERDICT: PASS"
    checks = [{"agent": "default", "model": HAIKU}]
    assert (await Orchestrator("anthropic").ask("Read.", model=HAIKU, attach="a.pdf", checks=checks)).verified
    assert [PDF64 in request.text for request in api.requests] == [True, True]


async def test_a_function_gets_paths_of_any_kind_of_file_in_the_order_written():
    Path("sheet.xlsx").write_bytes(b"PK\x03\x04")

    def agent(call):
        assert call.message.endswith(str(Path("a.pdf").resolve()))
        return " ".join(f"{Path(file).name}={file.kind}" for file in call.attachments)

    result = await Orchestrator(agent).ask("Read.", attach=[Path("sheet.xlsx"), "*.pdf", "a.pdf"])
    assert result.output == "sheet.xlsx=other a.pdf=pdf"


async def test_a_command_in_a_worktree_gets_the_trees_copy_only_where_that_is_the_same():
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (("init", "-q"), ("add", "a.pdf", "notes.txt"), (*identity, "commit", "-qm", "start")):
        subprocess.run(["git", *command], check=True)
    Path("notes.txt").write_text("edited")
    script = "import os; print([p.startswith(os.getcwd()) for p in os.environ['ORCHESTRATOR_ATTACHMENTS'].split()])"
    orchestrator = Orchestrator({"type": "command", "argv": [sys.executable, "-c", script]})
    result = await orchestrator.ask("Read.", attach=["a.pdf", "notes.txt", "scan.jpg"], workspace="worktree")
    assert result.attempts[0].reply == "[True, False, False]"


async def test_an_item_may_attach_a_list_or_nothing_but_not_an_empty_cell():
    orchestrator = Orchestrator(lambda call: str(len(call.attachments)))
    items = [{"files": ["a.pdf", "notes.txt"]}, {"files": ""}]
    run = await orchestrator.run(Task("t", for_each=items, attach="{% if item.files %}{{ item.files }}{% endif %}"))
    assert [result.output for result in run.tasks.values()] == ["2", "0"]
    with pytest.raises(InputError, match=r"for t\[1\], '' is not the path of a file"):
        await orchestrator.run(Task("t", for_each=items, attach="{{ item.files }}"))


@pytest.mark.parametrize(
    ("backend", "model", "content", "least", "most"),
    [
        ("anthropic", HAIKU, png(100, 100), 16, 2000),
        ("anthropic", HAIKU, png(6000, 4000), 4784, 7000),
        ("anthropic", HAIKU, pdf(*["word " * 600] * 10), 10 * (4784 + 600), 85_000),
        ("openai", "gpt-4o-mini", png(768, 2048), 2833 + 8 * 5667, 51_000),
        ("openai", "gpt-5-mini", png(1248, 1248), 1521 * 1.62, 6000),
        ("openai", LUNA, png(6000, 4000), 188 * 125 * 1.2, 36_000),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
async def test_a_reservation_covers_pages_and_pixels_and_not_much_more(api, backend, model, content, least, most):
    Path("file").write_bytes(content)
    events = []
    orchestrator = Orchestrator(
        backend,
        budget_usd=1e6,
        prices={model: {"input": 1e6, "output": 0}},
        subscribers=[lambda *said: events.append(said[-1])],
    )
    await orchestrator.ask("Read.", model=model, attach="file")
    (reserved,) = [event.reserved_usd for event in events if hasattr(event, "reserved_usd")]
    assert least < reserved < most


def test_resume_redoes_only_the_items_whose_files_changed_and_no_content_is_stored(api):
    api.handler = lambda request: Answer("done")
    Path("in").mkdir()
    for name in "abc":
        Path(f"in/{name}.txt").write_text(f"private words of {name}")
    Path("w.yaml").write_text(
        f"backend: anthropic\ntasks:\n  read: {{for_each: in/*, attach: ['{{{{ item }}}}', notes.txt], model: {HAIKU}}}"
    )

    def calls(*command):
        api.requests.clear()
        done = orchestrate(*command, env={"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "dummy-key"})
        assert done.returncode == 0, done.stderr
        assert "private words" not in done.stdout + done.stderr
        return sorted(request.text.partition("private words of ")[2][0] for request in api.requests)

    assert calls("run", "w.yaml", "--json") == ["a", "b", "c"]
    Path("in/a.txt").write_text("private words of a")
    Path("in/b.txt").write_text("private words of B")
    assert calls("resume") == ["B"]
    Path("notes.txt").write_text("other")
    assert calls("resume") == ["B", "a", "c"]
    assert not any(b"private words" in path.read_bytes() for path in Path(".orchestrator").rglob("*") if path.is_file())


async def test_resume_watches_a_file_that_a_reply_named():
    calls = []
    orchestrator = Orchestrator(lambda call: calls.append(call.task) or "notes.txt", journal="journal.db")
    tasks = [Task("pick"), Task("read", needs=["pick"], attach="{{ needs.pick }}")]
    await orchestrator.run(tasks)
    await orchestrator.resume(tasks)
    Path("notes.txt").write_text("other")
    await orchestrator.resume(tasks)
    assert calls == ["pick", "read", "read"]


def test_a_glob_of_bare_paths_is_refused_unless_the_names_are_meant(api):
    env = {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "dummy-key"}
    task = {"for_each": "*.pdf", "prompt": "Sum up {{ item }}", "model": HAIKU}

    def run(**more):
        Path("w.yaml").write_text(json.dumps({"backend": "anthropic", "tasks": {"t": task | more}}))
        return orchestrate("run", "w.yaml", env=env)

    assert "would get only the path 'a.pdf'" in run().stderr and not api.requests
    assert "would get nothing of 'a.pdf'" in run(prompt="Extract the total.").stderr and not api.requests
    assert "gets only their paths" in run(for_each=["a.pdf"]).stderr
    meant = run(attach=[])
    assert meant.returncode == 0 and "path" not in meant.stderr
