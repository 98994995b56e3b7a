"""Timing and tables."""

import statistics
import time


def timed(call, repeats=3, patience=3.0):
    """Return the best time in seconds and the answer. Repeating stops once ``patience`` is spent."""
    times = []
    while len(times) < repeats and sum(times) < patience:
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return min(times), answer


def table(heading, header, rows):
    """Print a Markdown table, each row as it comes."""
    print(f"\n### {heading}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def two_cores(call, pairs=7):
    """The median seconds of ``call(1)`` and of ``call(2)``. They take turns, so that drift hits both."""
    times = [[timed(lambda threads=threads: call(threads), 1)[0] for threads in (1, 2)] for _ in range(pairs)]
    return tuple(map(statistics.median, zip(*times, strict=True)))
