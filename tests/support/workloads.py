"""Made-up workloads, each run once on a ladder and once on its top model alone, to judge `report` by the truth."""

import random

from orchestrator import Orchestrator, Reply, Task, Usage
from orchestrator.project.prices import Prices
from orchestrator.project.settings import Price
from orchestrator.results.ledger import Ledger
from orchestrator.tuning.report import report

# What the back end tells of a call, and whether the project has a price list.
BILLINGS = (
    "tokens",
    "discount",
    "mark-up",
    "cost and tokens, no list",
    "cost alone",
    "flat",
    "per call",
    "some unknown",
)


class Workload:
    def __init__(self, seed):
        pick = random.Random(seed)
        self.seed, self.billing = seed, BILLINGS[seed % len(BILLINGS)]
        self.models = pick.choice([("small", "large"), ("small", "medium", "large")])
        self.count = pick.choice([5, 20, 60, 200])
        self.fails = pick.choice([0, 0.05, 0.2, 0.4, 0.6, 0.9])
        self.prompt, self.system = pick.choice([80, 800, 8000]), pick.choice([0, 0, 2000])
        self.feedback, self.reply = pick.choice([40, 400, 3000]), pick.choice([6, 100, 1000])
        self.spread, self.noise = pick.choice([0, 0.3, 0.8]), pick.choice([0, 0.2, 0.5])
        # The top model's output and input tokens over the others', and whether its replies follow a task's size.
        self.wordiness, self.tokenizer = pick.choice([0.7, 1, 1, 2, 3]), pick.choice([1, 1, 1.25])
        self.follows, self.hard_are_long = pick.random() < 0.75, pick.random() < 0.5
        self.cached, self.checker = pick.random() < 0.3, pick.random() < 0.25
        dearer = pick.choice([1.5, 3, 5, 15])
        self.rates = {"small": 1, "medium": dearer**0.5, "large": dearer, "judge": 0.5}
        self.list = {
            model: {"per_call": rate / 100}
            if self.billing in ("per call", "flat")
            else {"input": rate, "output": 5 * rate, "cache_read": rate / 10}
            for model, rate in self.rates.items()
        }
        self.prices = Prices({model: Price(**price) for model, price in self.list.items()})
        self.hardness = [pick.random() for _ in range(self.count)]
        bias = [2 * (hard - 0.5) * self.hard_are_long for hard in self.hardness]
        self.sizes = [pick.lognormvariate(self.spread * one, self.spread) for one in bias]
        # What the ladder's run cannot show of the top model. Half of the workloads have none of these.
        self.hidden = pick.choice([None, None, None, "long when hard", "long with feedback", "cached when first"])
        self.stretch = pick.choice([2, 5, 20])

    async def judge(self):
        """What `report` makes of the ladder's run, and what that run truly saved."""
        events = []
        spent = await self._run(events.append, ladder=self.models)
        alone = await self._run(lambda event: None, model="large")
        listed = self.billing not in ("cost and tokens, no list", "flat")
        ledger = Ledger()
        ledger.add_run(events)
        return report(ledger, (self.prices if listed else Prices({})).cost).always_top, alone - spent

    async def _run(self, subscriber, **route):
        luck, bills = random.Random(f"{self.seed} {list(route)}"), []

        async def backend(call):
            text, usage = self._answer(call, luck)
            cost = self.prices.cost(call.model, usage) * {"discount": 0.3, "mark-up": 4}.get(self.billing, 1)
            bills.append(cost)
            if self.billing == "some unknown" and luck.random() < 0.03:
                return text
            priced_by_us = self.billing in ("tokens", "per call", "some unknown")
            silent = self.billing in ("cost alone", "flat", "per call")
            return Reply(text, cost_usd=None if priced_by_us else cost, usage=None if silent else usage)

        def check(text):
            return text.startswith("right") or "x" * self.feedback

        checks = [check, *[{"agent": "gsd-verifier", "model": "judge"}] * self.checker]
        prompts = [f"{at} ".ljust(round(self.prompt * size), "p") for at, size in enumerate(self.sizes)]
        task = Task("t", prompt="{{ item }}", for_each=prompts, checks=checks, **route)
        await Orchestrator(backend, {}, prices=self.list, subscribers=[subscriber]).run([task])
        return sum(bills)

    def _answer(self, call, luck):
        if call.role == "checker":
            return "VERDICT: PASS", Usage(len(call.message) // 4, round(20 * luck.lognormvariate(0, self.noise)))
        at, top = int(call.prompt.split()[0]), call.model == "large"
        size = self.sizes[at] if self.follows or not top else 1
        stretched = {"long when hard": self.hardness[at] >= 1 - self.fails, "long with feedback": call.feedback}
        if top and self.hidden in stretched:
            size *= self.stretch**0.6 if stretched[self.hidden] else self.stretch**-0.4
        output = max(round(self.reply * size * luck.lognormvariate(0, self.noise) * self.wordiness**top), 1)
        tokens = round((self.system + len(call.message)) / 4 * self.tokenizer**top)
        shared = self.system + (0 if call.feedback else len(call.prompt) // 2)
        right = self.hardness[at] < 1 - self.fails * {"small": 1, "medium": 0.6, "large": 0.2}[call.model]
        text = ("right" if right else "wrong").ljust(4 * output, "r")
        if self.hidden == "cached when first":
            common = round(self.system * 3 / 4)
            return text, Usage(tokens + common, output, common * (top and not call.feedback))
        return text, Usage(tokens, output, round(shared / 4 * self.tokenizer**top) * self.cached)


def tally(results):
    """Of `(comparison, truth)` pairs: the estimates, those that cover the truth, and the right and wrong words."""
    made = [(top, truth) for top, truth in results if top]
    said = [(top.verdict == "saving") == (truth > 0) for top, truth in made if top.verdict != "unclear"]
    covered = sum(top.saved_low_usd - 1e-8 <= truth <= top.saved_high_usd + 1e-8 for top, truth in made)
    return len(made), covered, said.count(True), said.count(False)
