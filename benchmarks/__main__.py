"""Run all benchmarks, or those named: ``python -m benchmarks trees effects``."""

import os
import subprocess
import sys
from pathlib import Path

names = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
if unknown := set(sys.argv[1:]) - set(names):
    sys.exit(f"There is no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(names)}.")

# Each runs in a process of its own, in which every library starts with one thread.
one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
failures = [
    subprocess.run([sys.executable, "-m", f"benchmarks.bench_{name}"], env=os.environ | one_thread).returncode
    for name in sys.argv[1:] or names
]
sys.exit(any(failures))
