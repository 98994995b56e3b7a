"""Timing and tables."""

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
