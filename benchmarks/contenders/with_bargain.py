"""BARGAIN on recorded answers. It reads a job as JSON, and prints each cheap model's cost and matches."""

import json
import sys

import numpy as np
from BARGAIN.models.AbstractModels import Oracle, Proxy
from BARGAIN.process.BARGAIN_A import BARGAIN_A


class Cheap(Proxy):
    def __init__(self, replies):
        super().__init__(verbose=False, max_workers=1)
        self.replies = replies

    def proxy_func(self, item):
        answer, confidence, _ = self.replies[item]
        return answer, confidence


class Top(Oracle):
    def __init__(self, replies):
        super().__init__(verbose=False, max_workers=1)
        self.replies, self.asked = replies, set()

    def oracle_func(self, item, proposed):
        self.asked.add(int(item))
        return self.replies[item][0] == proposed, self.replies[item][0]


def run(cheap, top, target, seed):
    """The cheap model answers every item. The top one is paid once for each item that it is asked about."""
    oracle = Top(top)
    bargain = BARGAIN_A(Cheap(cheap), oracle, target, delta=0.1, verbose=False, seed=seed)
    outputs = bargain.process(np.arange(len(top)))
    cost = sum(reply[2] for reply in cheap) + sum(top[item][2] for item in oracle.asked)
    return cost, sum(output == reply[0] for output, reply in zip(outputs, top, strict=True))


if __name__ == "__main__":
    job = json.load(sys.stdin)
    *lower, last = job["replies"]
    json.dump([run(cheap, last, job["target"], job["seed"]) for cheap in lower], sys.stdout)
