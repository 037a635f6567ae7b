"""`python -m benchmarks [NAME ...]` prints the rows of every `bench_NAME.py`, or of those named.

`NAME.PART` prints only the rows of that file's function `PART`.
"""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

names = sys.argv[1:] or sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
if len(names) > 1:
    # A process for each, because a child's peak memory counts from its parent's.
    sys.exit(max(subprocess.run([sys.executable, "-m", "benchmarks", name]).returncode for name in names))
print(f"\n{names[0]}", flush=True)
group, _, part = names[0].partition(".")
for row in getattr(import_module(f"benchmarks.bench_{group}"), part or "rows")():
    print(f"  {row}", flush=True)
