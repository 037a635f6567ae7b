"""Random workflows that grow, crashed at random moments, against a plain reading of the manual."""

import json
import random

import anyio
import pytest

from orchestrator import Reply, Task
from orchestrator.testing import Harness
from tests.support.growing import stored, without_items
from tests.support.sizes import scaled


def workflow(draw):
    """Each prompt holds all that its task was given, so a task that started early gives another reply."""
    tasks, singles, batches, whole = [], [], [], []
    for number in range(draw.randint(3, 9)):
        name, keys = f"t{number}", {}
        kind = draw.choice(["single", "given", *["listed"] * 2 * bool(singles), *["follows"] * 3 * bool(batches)])
        needs = draw.sample(whole, min(len(whole), draw.choice([0, 0, 1, 2])))
        if kind == "given":
            keys["for_each"] = [draw.randrange(4) for _ in range(draw.randrange(4))]
        elif kind == "listed":
            needs = list(dict.fromkeys([source := draw.choice(singles), *needs]))
            keys["for_each"] = f"{{{{ (needs.{source} | fromjson).list }}}}"
        elif kind == "follows":
            keys["follows"] = draw.choice(batches)
            needs = [need for need in needs if need not in chain(keys["follows"], tasks)]
        readable = [need for need in needs if need in singles] + [keys["follows"]] * 2 if "follows" in keys else []
        readable = readable or [need for need in needs if need in singles]
        if draw.random() < 0.25 and kind != "single":
            keys["when"] = "{{ item != 1 }}"
        elif draw.random() < 0.5 and readable:
            keys["when"] = f"{{{{ (needs.{draw.choice(readable)} | fromjson).go | default(false) }}}}"
        prompt = "{{ needs | dictsort }}" + " {{ item }}" * (kind != "single")
        tasks.append(Task(name, prompt=prompt, needs=needs, allow_failures=draw.random() < 0.3, **keys))
        (singles if kind == "single" else batches).append(name)
        whole.append(name)
    return tasks


def chain(name, tasks):
    leader = next(task.follows for task in tasks if task.name == name)
    return [name, *(chain(leader, tasks) if leader else ())]


def answer(task, prompt, attempt):
    draw = random.Random(f"{task} {prompt}")
    value = {"id": draw.random(), "go": draw.random() < 0.7, "list": draw.choices(range(4), k=draw.randrange(4))}
    return json.dumps(value) if attempt >= draw.choice([0] * 8 + [1, 1, 9]) else None


def expected(tasks):
    """Each task's status and output. An ending is `ran`, `off` by a condition, or `bad`."""
    results, ends, outputs, rows = {}, {}, {}, {}

    def run(name, task, needs, item=None):
        given = json.dumps(sorted((key, value) for key, value in needs.items() if value is not None))
        output = answer(name, given + f" {item}" * (item is not None), 2)
        results[name] = ("succeeded" if output else "exhausted", output)
        return "ran" if output else "bad"

    def holds(task, needs, item=None):
        if task.when is None or "item" in task.when:
            return task.when is None or item != 1
        reply = needs[task.when.split("needs.")[1].split()[0]]
        return reply is not None and json.loads(reply)["go"]

    for task in tasks:
        name, needs = task.name, {need: outputs.get(need) for need in task.needs}
        sources = [task.for_each.split("needs.")[1].split()[0]] if isinstance(task.for_each, str) else task.needs
        by_item = task.when and ("item" in task.when or f"needs.{task.follows} " in task.when)
        forgiven = {t.name for t in tasks if t.name in rows and (t.allow_failures or task.allow_failures)}
        if task.follows and task.follows not in rows:
            end = ends[task.follows]
        elif any(ends[need] == "bad" and need not in forgiven for need in task.needs):
            end = "bad"
        elif not task.follows and sources and all(ends[need] == "off" for need in sources):
            end = "off"
        else:
            end = None if by_item or holds(task, needs) else "off"
        if end == "off" and any(ends[need] == "bad" and need not in forgiven for need in task.needs):
            return None
        if end:
            ends[name], results[name] = end, ("skipped", None)
        elif task.for_each is None and not task.follows:
            ends[name] = run(name, task, needs)
            outputs[name] = results[name][1]
        else:
            items = json.loads(needs[sources[0]])["list"] if isinstance(task.for_each, str) else task.for_each
            rows[name], outputs[name], ends[name] = [], [], "ran"
            for index, (item, own, end) in enumerate(rows.get(task.follows) or [(i, {}, "ran") for i in items or ()]):
                each = f"{name}[{index}]"
                results[each] = ("skipped", None)
                if end == "ran":
                    end = run(each, task, own | needs, item) if holds(task, own | needs, item) else "off"
                ends[name] = "bad" if end == "bad" else ends[name]
                passed_on = "off" if end == "bad" and task.allow_failures else end
                rows[name].append((item, own | {name: results[each][1]}, passed_on))
                outputs[name].append({"item": item, "status": results[each][0], "output": results[each][1]})
    return results


@pytest.mark.parametrize("first", range(0, scaled(80), 20))
async def test_no_task_starts_early_or_is_paid_for_twice_and_crashes_change_nothing(first):
    for seed in range(first, first + 20):
        draw = random.Random(seed)
        tasks = workflow(draw)
        # A follower whose leader is off while another need fails is skipped for whichever comes first.
        if (wanted := expected(tasks)) is None:
            continue

        async def agent(call, draw=draw):
            await anyio.sleep(draw.uniform(0.1, 2))
            return Reply(answer(call.task, call.prompt, call.attempt) or "VERDICT: FLAG", cost_usd=1.0)

        draw.shuffle(tasks)
        harness = Harness(config={}, backend=agent, escalate=True, concurrency=draw.choice([1, 2, 8]))
        run, crashes, answered = None, draw.randrange(4), set()
        while run is None or run.status == "interrupted":
            if crashes:
                crashes -= 1
                harness.at(harness.now + draw.uniform(0.1, 5), harness.crash)
            before = len(harness.calls)
            run = await (harness.resume(tasks, run.run) if run else harness.run(tasks))
            calls = [(call.task, call.attempt) for call in harness.calls[before:]]
            assert len(calls) == len(set(calls)) and answered.isdisjoint(calls), seed
            kept = stored(harness, run).tasks
            answered |= {(name, each.attempt) for name, result in kept.items() for each in result.attempts}
        assert {name: (result.status, result.output) for name, result in run.tasks.items()} == wanted, seed
        assert len({(call.task, call.prompt) for call in harness.calls}) == len({c.task for c in harness.calls}), seed
        assert kept == without_items(run), seed
        assert (run.status == "failed") == any(status == "exhausted" for status, _ in wanted.values()), seed
