"""`python -m benchmarks [NAME ...]` prints the rows of every `bench_NAME.py`, or of those named."""

import sys
from importlib import import_module
from pathlib import Path

names = sys.argv[1:] or sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
for name in names:
    print(f"\n{name}", flush=True)
    for row in import_module(f"benchmarks.bench_{name}").rows():
        print(f"  {row}", flush=True)
