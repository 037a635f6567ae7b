"""Made-up models that label numbered items, for `match_top`."""

from random import Random

from orchestrator import Reply, Task

LADDER = ["small", "medium", "large"]
COSTS = {"small": 0.001, "medium": 0.003, "large": 0.02}


def top_answer(item):
    return f"label {item % 7}"


def made_up_reply(model, item, skill=None, confidence=lambda sure, draw: sure):
    """A lower rung differs from the top more often the harder an item is, and half knows it."""
    if model == "large":
        return Reply(top_answer(item), cost_usd=COSTS[model])
    hardness, draw = Random(item).random(), Random(f"{model}{item}").random
    differs = draw() < hardness ** (skill or {"small": 4, "medium": 8})[model]
    sure = min(max(1 - hardness + (draw() - 0.5) / 4, 0), 1)
    text = f"label {7 + int(3 * draw())}" if differs else top_answer(item).upper()
    return Reply(text, confidence=confidence(sure, draw), cost_usd=COSTS[model])


class Labeller:
    """A back end whose prompt is the item's number."""

    def __init__(self, reply=made_up_reply):
        self.reply, self.calls = reply, []

    async def __call__(self, call):
        self.calls.append(call)
        return self.reply(call.model, int(call.prompt))

    @property
    def paid(self):
        return [(call.model, int(call.prompt)) for call in self.calls]


def batch(items=range(3000), **fields):
    return Task("label", **{"prompt": "{{ item }}", "for_each": items, "ladder": LADDER, "match_top": 0.9, **fields})


def share(run, items=range(3000)):
    outputs = [run.tasks[f"label[{index}]"].output or "" for index in range(len(items))]
    return sum(output.lower() == top_answer(item) for output, item in zip(outputs, items, strict=True)) / len(items)
