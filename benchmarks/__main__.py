"""`python -m benchmarks [NAME ...]` prints the rows of every `bench_NAME.py`, or of those named."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

names = sys.argv[1:] or sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
if len(names) > 1:
    # A process for each, because a child's peak memory counts from its parent's.
    sys.exit(max(subprocess.run([sys.executable, "-m", "benchmarks", name]).returncode for name in names))
print(f"\n{names[0]}", flush=True)
for row in import_module(f"benchmarks.bench_{names[0]}").rows():
    print(f"  {row}", flush=True)
