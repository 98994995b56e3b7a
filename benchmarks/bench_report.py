"""The report's time, memory and size. Each job has a process of its own, with every core."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import table


def wide(rows=100_000, columns=100):
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, columns)).round(3)).add_prefix("x")
    margin = X.iloc[:, :30] @ np.geomspace(1, 0.05, 30) + X["x0"] * X["x1"] * (X["x2"] > 0)
    for name in X.columns[-10:]:
        X[name] = rng.choice(list("abcdefgh"), rows)
    X.loc[rng.random(rows) < 0.1, "x3"] = np.nan
    return X, np.where(margin + (X.iloc[:, -1] == "a") + rng.logistic(size=rows) > 1.5, "bad", "good")


def slow_report(out):
    from sklearn.neighbors import KNeighborsClassifier

    import whybox as wb

    X, y = wide()
    X = X.select_dtypes("number").fillna(0).reindex(columns=X.columns, fill_value=1.0)
    wb.report(KNeighborsClassifier(50).fit(X[:10_000], y[:10_000]), X, y).save(out)


def measure(command):
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    print(json.dumps([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))


def line(job, target, arguments, out, **environment):
    free = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-m", __spec__.name, "measure", sys.executable, "-m", *arguments, out]
    done = subprocess.run(command, check=True, capture_output=True, env=free | environment)
    seconds, kilobytes = json.loads(done.stdout)
    failed = out.read_text(encoding="utf-8").count('class="failed"')
    return [job, seconds, kilobytes / 1e6, out.stat().st_size / 1e6, failed, target]


def lines(folder):
    out, demo = folder / "report.html", ["whybox", "demo", "--out"]
    cache = {"NUMBA_CACHE_DIR": str(folder / "compiled")}
    yield line("`whybox demo`, first run, compiling", "30 s, 3 MB", demo, out, **cache)
    yield line("`whybox demo`, later runs", "30 s, 3 MB", demo, out, **cache)
    X, y = wide()
    X.assign(status=y).to_csv(folder / "wide.csv", index=False)
    explain = ["whybox", "explain", folder / "wide.csv", "--target", "status", "--out"]
    yield line(
        "`whybox explain`, 100,000 × 100, reading and training too", "120 s, 2 GB", explain, out, **cache
    )
    yield line("`report`, 100,000 × 100, nearest neighbours", "120 s, 2 GB", [__spec__.name, "slow"], out)


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        measure(sys.argv[2:])
    elif sys.argv[1:2] == ["slow"]:
        slow_report(sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as folder:
            header = ["Job", "Seconds", "Peak GB", "File MB", "Parts left out", "Target"]
            table("The report", header, lines(Path(folder)))
