"""A glob's extension matches in any letter case."""

import anyio
import pytest

from orchestrator import Orchestrator, Task
from tests.support.documents import pdf


@pytest.mark.parametrize("glob", ["inbox/scan*.pdf", "**/scan*.PDF"])
@pytest.mark.parametrize("is_batch", [False, True])
def test_no_document_is_left_out_for_the_case_of_its_extension(tmp_path, glob, is_batch):
    (tmp_path / "inbox").mkdir()
    for name in ("scan1.pdf", "scan2.PDF", "scan3.Pdf", "SCAN4.pdf", "scan5.pdfx"):
        (tmp_path / "inbox" / name).write_bytes(pdf(name))
    sent = []

    async def backend(call):
        sent.extend(file.name for file in call.attachments)
        return "done"

    keys = {"for_each": glob, "attach": "{{ item }}"} if is_batch else {"attach": glob}
    anyio.run(Orchestrator(backend, cwd=tmp_path).run, Task("read", prompt="Read it.", **keys))
    assert sorted(sent) == ["inbox/scan1.pdf", "inbox/scan2.PDF", "inbox/scan3.Pdf"]
