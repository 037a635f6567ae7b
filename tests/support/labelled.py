"""Made-up tickets with known queues, and models that are surer of their right answers than of their wrong ones."""

import random

from orchestrator import Reply

QUEUES = ("billing", "bugs", "sales", "other")
# Each model's skill and price.
MODELS = {"small": (0.75, 0.001), "medium": (0.8, 0.012), "large": (1.0, 0.02)}


def tickets(start, count):
    return [{"text": f"ticket {at}", "queue": QUEUES[at % 4]} for at in range(start, start + count)]


def answer(model, number):
    """A queue and a confidence, the same each time. Many confidences are exactly 1, and some replies are no queue."""
    hardness, own = random.Random(number).random(), random.Random(f"{model} {number}")
    margin = MODELS[model][0] - hardness + own.gauss(0, 0.08)
    text = QUEUES[(number + (margin < 0)) % 4] if own.random() > 0.02 else "I cannot tell"
    return text, min(max(0.7 + margin + own.gauss(0, 0.08), 0), 1)


async def backend(call):
    text, confidence = answer(call.model, int(call.prompt.split()[-1]))
    return Reply(text, confidence=confidence if call.wants_confidence else None, cost_usd=MODELS[call.model][1])
