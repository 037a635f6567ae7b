"""What every benchmark shares: a row of results, and a stopwatch."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
ORCHESTRATE = str(Path(sys.executable).with_name("orchestrate"))


@dataclass
class Row:
    """One figure of ours; lower is better. `target` bounds `ours / theirs`, or `ours` itself where there is no peer."""

    work: str
    ours: float
    unit: str
    peer: str = ""
    theirs: float | None = None
    target: float | None = None

    @property
    def score(self):
        return self.ours if self.theirs is None else self.ours / self.theirs

    def __str__(self):
        text = f"{self.work:<62} {self.ours:>9.4g} {self.unit:<4}"
        if self.theirs is not None:
            text += f" {self.peer} {self.theirs:.4g}, ratio {self.score:.3g}"
        if self.target is not None:
            text += f" (target {self.target:.3g}: {'met' if self.score <= self.target else 'MISSED'})"
        return text


def seconds(work, repeats=3, clock=time.perf_counter):
    """The median time of `work()`."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return sorted(times)[len(times) // 2]


def python_with(name, *packages):
    """The Python of a peer's own environment, made on first use: peers pin versions that would clash with ours."""
    folder = ROOT / ".tools" / name
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "-q", *packages], check=True)
        (folder / "installed").touch()
    return folder / "bin" / "python"
