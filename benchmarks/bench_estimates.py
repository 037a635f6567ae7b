"""How often `report`'s comparison with the top model is true, over made-up workloads that are really run both ways."""

import anyio
import structlog

from benchmarks.measure import Row
from tests.support.workloads import Workload, tally

SEEDS = range(10_000, 10_400)


def rows():
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    made, covered, right, wrong = tally([anyio.run(Workload(seed).judge) for seed in SEEDS])
    structlog.reset_defaults()
    yield Row(f"report, no estimate, of {len(SEEDS):,} workloads", len(SEEDS) - made, "")
    shares = {
        "truth outside the interval": made - covered,
        "too close to call": made - right - wrong,
        "wrong word": wrong,
    }
    for name, count in shares.items():
        yield Row(f"report, {name}", 100 * count / made, "%")
