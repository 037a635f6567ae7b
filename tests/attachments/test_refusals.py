"""Files that are refused before any call, and paths that a model may not use."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import InputError, Orchestrator, Task
from orchestrator.attachments.kinds import examine
from tests.support.documents import pdf, png
from tests.support.programs import orchestrate
from tests.support.sizes import slow

HAIKU = "claude-haiku-5-5"


def encrypted():
    import io

    from pypdf import PdfWriter

    writer, saved = PdfWriter(clone_from=io.BytesIO(pdf("x"))), io.BytesIO()
    writer.encrypt("open sesame", algorithm="RC4-128")
    writer.write(saved)
    return saved.getvalue()


BAD = {
    "report.docx": (lambda: b"PK\x03\x04...", "Office file"),
    "word.pdf": (lambda: b"PK\x03\x04...", "Office file"),
    "page.pdf": (lambda: b"<html>Not found</html>", "holds plain text"),
    "half.pdf": (lambda: pdf("x")[:200], "cut short"),
    "locked.pdf": (encrypted, "encrypted"),
    "long.pdf": (lambda: pdf(*"x" * 601), "601 pages"),
    "empty.txt": (lambda: b"", "is empty"),
    "latin.txt": (lambda: "café".encode("latin-1"), "save it as UTF-8"),
    "big.txt": (lambda: b"x" * 8_000_001, "bytes of text"),
    "wide.png": (lambda: png(8001, 1), "8001 by 1 pixels"),
    "heavy.png": (lambda: png() + bytes(8_000_000), "Scale it down"),
    "broken.png": (lambda: png()[:10], "damaged image"),
    "photo.jpg": (lambda: b"\0\0\0\x18ftypheic", "HEIC"),
}


@pytest.mark.parametrize("name", BAD)
async def test_one_bad_file_refuses_the_whole_batch_and_is_named(api, name):
    content, words = BAD[name]
    Path("a.txt").write_text("fine")
    Path(name).write_bytes(content())
    with pytest.raises(InputError, match=rf"for t\[1\], '{name}' .*{words}"):
        await Orchestrator("anthropic").run(Task("t", for_each=["a.txt", name], attach="{{ item }}", model=HAIKU))
    assert not api.requests


async def test_every_rung_must_be_able_to_read_the_file(api):
    Path("a.png").write_bytes(png())
    with pytest.raises(InputError, match="is an image, which o3-mini cannot read"):
        await Orchestrator("openai").ask("Look.", ladder=["gpt-4o", "o3-mini"], attach="a.png")


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("note.txt", "no file 'note.txt'.*Did you mean 'notes.txt'"),
        ("*.pdf", "no file matches"),
        ("docs", "is a folder"),
        ("pipe", "no file 'pipe'"),
        ("https://example.com/a.pdf", "is a URL"),
        (".env", "may hold keys"),
        ("docs/*", "by a symbolic link"),
    ],
)
async def test_a_path_that_leads_to_no_sound_file_is_refused(written, words):
    Path("docs").mkdir()
    for path in (Path("notes.txt"), Path(".env"), Path.home() / "own.txt"):
        path.write_text("x")
    Path("docs/a.txt").symlink_to(Path.home() / "own.txt")
    os.mkfifo("pipe")
    with pytest.raises(InputError, match=words):
        await Orchestrator(lambda call: pytest.fail("called")).run([Task("a"), Task("b", needs=["a"], attach=written)])


async def test_the_author_may_attach_a_file_from_elsewhere_or_one_that_an_earlier_task_writes():
    (Path.home() / "own.txt").write_text("mine")

    def agent(call):
        Path("made.txt").write_text("new")
        return " ".join(Path(file).read_text() for file in call.attachments) or "written"

    tasks = [Task("a", checks=[{"files": ["made.txt"]}]), Task("b", needs=["a"], attach=["~/own.txt", "made.txt"])]
    assert (await Orchestrator(agent).run(tasks)).tasks["b"].output == "mine new"


@pytest.mark.parametrize("template", ["{{ needs.pick }}", "docs/../{{ needs.pick }}"])
async def test_a_model_can_name_only_the_projects_ordinary_files(template, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", "k3y-0f-the-t3st-9981")
    outside = Path.home() / "own.txt"
    for folder in ("docs", ".git", ".aws"):
        Path(folder).mkdir()
    for name in (outside, "docs/a.txt", ".git/config", ".env", ".env.local", ".npmrc", ".aws/config", "server.pem"):
        Path(name).write_text("x")
    Path("settings.py").write_text("KEY = 'k3y-0f-the-t3st-9981'")
    Path("docs/out.txt").symlink_to(outside)
    Path("docs/env.txt").symlink_to("../.env")
    Path("docs/home").symlink_to(Path.home())
    refused = [os.path.relpath(outside), str(outside), "~/own.txt", "docs/out.txt", "docs/home/own.txt", "docs/env.txt"]
    refused += [".git/config", "docs/../.env", ".env.local", ".npmrc", ".aws/config", "server.pem", "settings.py"]
    refused += ["runs.db", "runs.db-wal", "docs/*", '["docs/a.txt", ".env"]', "a\0b"]
    for path in ("docs/a.txt\n", *refused):
        seen = []
        orchestrator = Orchestrator(
            lambda call, path=path, seen=seen: seen.extend(call.attachments) or path, journal="runs.db"
        )
        run = await orchestrator.run([Task("pick"), Task("read", needs=["pick"], attach=template)])
        assert (run.tasks["read"].status, len(seen)) == (("failed", 0) if path in refused else ("succeeded", 1)), path


async def test_temporal_is_refused_up_front():
    Path("a.txt").write_text("x")
    with pytest.raises(InputError, match="not sent to Temporal's workers"):
        Orchestrator({"type": "command", "argv": ["cat"]}, journal="j.db", temporal="localhost:1").prepare(
            Task("t", attach="a.txt")
        )


@given(st.sampled_from([pdf("x"), png()]), st.integers(0, 600), st.binary(max_size=20))
def test_a_damaged_file_is_judged_without_an_error(whole, place, damage):
    Path("file").write_bytes(whole[:place] + damage + whole[place + 20 :])
    file, _ = examine("file", "file")
    assert file.fault or file.pages or file.width or file.kind == "text"


async def test_a_list_that_a_model_wrote_is_guarded_for_its_followers_too_and_the_authors_own_is_not():
    outside = Path.home() / "own.txt"
    for path in (outside, Path("a.txt")):
        path.write_text("x")
    paths = ["a.txt", str(outside)]
    listed = Task("each", needs=["plan"], for_each="{{ needs.plan | fromjson }}")
    follower = Task("read", follows="each", attach="{{ item }}")
    orchestrator = Orchestrator(lambda call: json.dumps(paths))
    for each, second in ((listed, "failed"), (Task("each", for_each=paths), "succeeded")):
        run = await orchestrator.run([Task("plan"), each, follower])
        assert [run.tasks[f"read[{index}]"].status for index in (0, 1)] == ["succeeded", second]


async def test_only_the_items_that_a_condition_lets_run_need_their_files():
    Path("a.txt").write_text("x")
    orchestrator, rows = Orchestrator(lambda call: "ok"), [{"scan": "a.txt"}, {"scan": ""}]
    task = Task("t", for_each=rows, when="{{ item.scan != '' }}", attach="{{ item.scan }}")
    assert [result.status for result in (await orchestrator.run(task)).tasks.values()] == ["succeeded", "skipped"]
    rows.append({"scan": "b.txt"})
    with pytest.raises(InputError, match=r"for t\[2\], there is no file"):
        await orchestrator.run(task)


@slow
def test_a_workflow_that_lives_elsewhere_does_not_open_its_folder_to_a_model():
    (Path.home() / "own.txt").write_text("x")
    tasks = {"pick": {"prompt": "own.txt"}, "read": {"needs": "pick", "attach": "{{ needs.pick }}"}}
    (flow := Path.home() / "w.yaml").write_text(
        json.dumps({"backend": {"type": "command", "argv": ["cat"]}, "tasks": tasks})
    )
    assert "attach  {{ needs.pick }}" in orchestrate("run", flow, "--dry-run").stdout
    assert json.loads(orchestrate("run", flow, "--json").stdout)["tasks"]["read"]["status"] == "failed"
