"""Reading a workflow and its items, and writing results, each at a usual size and at ten times that."""

import time
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks.measure import Row, seconds
from orchestrator.core.history import AttemptRecord, History
from orchestrator.core.tasks import Task
from orchestrator.core.workflows import Workflow
from orchestrator.project.agents import Agents
from orchestrator.results.export import ResultWriter
from orchestrator.results.values import task_result
from orchestrator.workflow.items import read_items
from orchestrator.workflow.load import load_workflow
from orchestrator.workflow.templates import render
from orchestrator.workflow.validate import prepare_tasks

AGENTS = Agents(None)
TASK = """  t{0}:
    prompt: Do step {0} for {{{{ inputs.who }}}}.
    needs: [start]
    checks:
      - command: [pytest, -q]
"""


def each(work, count):
    """Microseconds of CPU for each of `count` things."""
    return seconds(work, clock=time.process_time) / count * 1e6


def loading(folder, count):
    path = folder / "flow.yaml"
    text = "inputs: {who: us}\ntasks:\n  start: {}\n" + "".join(map(TASK.format, range(count)))
    path.write_text(text)

    def ours():
        assert len(prepare_tasks(load_workflow(path, {}, folder), AGENTS, str(folder), None)[0]) == count + 1

    def theirs():
        assert len(yaml.load(text, yaml.CSafeLoader)["tasks"]) == count + 1

    work = f"load and check a file of {count:,} tasks, a task"
    return Row(work, each(ours, count), "µs", "PyYAML's C loader alone", each(theirs, count))


def preparing(count):
    workflow = Workflow([Task(f"t{n}", prompt=f"Do step {n}.") for n in range(count)])
    work = each(lambda: prepare_tasks(workflow, AGENTS, ".", None), count)
    return Row(f"check {count:,} tasks from Python, a task", work, "µs", target=1.5)


def reading(folder, name, count):
    header, line = (
        ("id,text\n", "{},some text\n") if name.endswith(".csv") else ("", '{{"id":{},"text":"some text"}}\n')
    )
    (folder / name).write_text(header + "".join(map(line.format, range(count))))
    workflow = Workflow([Task("a", prompt="Sum up {{ item.text }}", for_each=name)])

    def work():
        (task,), _ = prepare_tasks(workflow, AGENTS, str(folder), None)
        deque((render(task.prompt, {"item": item}) for item in read_items(task, workflow, str(folder), None)), 0)

    return Row(f"check, read and render {count:,} items of {name}, an item", each(work, count), "µs")


def writing(folder, name, count):
    history = History("succeeded", [AttemptRecord(0, "haiku", rule="ladder", reply="an answer", cost_usd=0.001)])

    def work():
        writer = ResultWriter(folder / name, [Task("a", for_each=[])], {"a": count}, print)
        for index in reversed(range(count)):
            task = Task(f"a[{index}]", batch="a", index=index, item={"text": "some text"})
            writer.add(task, task_result(task.name, history, task.item))
        writer.close()

    return Row(f"write {count:,} results to {name} in reverse order, a row", each(work, count), "µs")


def rows():
    with TemporaryDirectory() as name:
        folder = Path(name)
        yield from (loading(folder, count) for count in (1_000, 10_000))
        yield from (preparing(count) for count in (10_000, 100_000))
        for suffix in ("csv", "jsonl"):
            yield from (reading(folder, f"in.{suffix}", count) for count in (10_000, 100_000))
            yield from (writing(folder, f"out.{suffix}", count) for count in (10_000, 100_000))
