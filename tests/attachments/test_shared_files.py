"""Files that every item of a batch attaches."""

import anyio
import pytest

from orchestrator import Backend, InputError, Orchestrator, Reply, Task
from orchestrator.attachments import contents
from tests.support.repositories import write


class Reader(Backend):
    sends_files = True

    def __init__(self, after_call=lambda: None):
        self.sent, self._after_call = [], after_call

    async def __call__(self, call):
        self.sent.append([file.text for file in call.attachments])
        self._after_call()
        return Reply("done")


def run(folder, reader):
    task = Task("read", prompt="{{ item }}", for_each=[1, 2, 3], attach="rules/*.txt", model="any")
    return anyio.run(Orchestrator(reader, cwd=folder, concurrency=1).run, task)


def rules(folder, count):
    write(folder, {f"rules/{number:02}.txt": f"rule {number}" for number in range(count)})
    return [f"rule {number}" for number in range(count)]


@pytest.fixture
def reads(monkeypatch):
    read, names = contents.decoded, []
    monkeypatch.setattr(contents, "decoded", lambda data: names.append(data) or read(data))
    return names


def test_each_is_read_once_however_many_there_are(tmp_path, reads):
    texts = rules(tmp_path, 40)
    run(tmp_path, reader := Reader())
    assert (reader.sent, len(reads)) == ([texts] * 3, 40)


def test_those_that_do_not_fit_in_memory_are_read_again(tmp_path, reads, monkeypatch):
    monkeypatch.setattr(contents, "_MOST_BYTES", 10)
    texts = rules(tmp_path, 2)
    run(tmp_path, reader := Reader())
    assert (reader.sent, len(reads)) == ([texts] * 3, 6)


def test_one_that_is_edited_during_the_run_is_sent_as_it_then_is(tmp_path):
    rules(tmp_path, 1)
    run(tmp_path, reader := Reader(lambda: write(tmp_path, {"rules/00.txt": "another rule"})))
    assert reader.sent == [["rule 0"], ["another rule"], ["another rule"]]


@pytest.mark.parametrize("linked", ["rules", "rules/00.txt"])
def test_a_link_to_a_folder_whose_name_starts_as_the_projects_does_is_refused(tmp_path, linked):
    project, other = tmp_path / "shop", tmp_path / "shop-keys"
    rules(other, 1)
    write(project, {"orchestrator.toml": ""})
    (project / linked).parent.mkdir(exist_ok=True)
    (project / linked).symlink_to(other / linked)
    with pytest.raises(InputError, match="outside the project"):
        run(project, Reader())
