"""Whether columns are too closely related to be drawn one by one."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc

from whybox.arrays import Floats, Ints, sample_rows
from whybox.errors import warn
from whybox.sensitivity.inputs import Inputs
from whybox.table import Column, Players

STRONG = 0.3  # a correlation from which the note is given
BINS, ROWS, COLUMNS = 8, 5_000, 200


def dependence_notes(inputs: Inputs, players: Players, cure: str) -> list[str]:
    """Warn about the most strongly related pairs of columns that are drawn apart."""
    free, table = inputs.free[:COLUMNS], inputs.table
    if len(free) < 2:
        return []
    rows = sample_rows(len(table), ROWS, 0)
    codes = np.stack([_bins(table.column(j), rows) for j in free], axis=1)
    first, second = np.triu_indices(len(free), 1)
    owner = players.of_column[free]
    first, second = (side[owner[first] != owner[second]] for side in (first, second))
    strength = _correlations(codes, first, second)
    strong = [k for k in np.argsort(-strength, kind="stable") if strength[k] >= STRONG]
    notes = []
    if strong:
        named = [
            f"{table.names[free[first[k]]]} and {table.names[free[second[k]]]} ({strength[k]:.2f})"
            for k in strong[:3]
        ]
        more = f", and {len(strong) - 3:,} more" if len(strong) > 3 else ""
        notes.append(
            f"These indices treat the columns as independent, but some are correlated: {', '.join(named)}"
            f"{more}. The model was asked about rows unlike any in X; {cure}."
        )
        warn(notes[0])
    if len(inputs.free) > COLUMNS:
        notes.append(f"Only the first {COLUMNS} columns were checked for dependence.")
    return notes


def _bins(column: Column, rows: Ints) -> Ints:
    """Codes below ``BINS``: by quantile, or the commonest labels. Missing values have their own."""
    numbers = column.numbers[rows]
    known = ~np.isnan(numbers)
    codes = np.full(len(rows), BINS - 1)
    if column.discrete:
        labels = numbers[known].astype(np.intp)
        rank = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
        codes[known] = np.minimum(rank[labels], BINS - 2)
    elif known.any():
        count = int(np.clip(np.sqrt(len(rows) / 5), 2, BINS - 1))
        ordered = np.sort(numbers[known])
        middle = (ordered.searchsorted(numbers[known]) + ordered.searchsorted(numbers[known], "right")) / 2
        codes[known] = middle * count // len(ordered)
    # A few rows that share a rare bin would look like a perfect correlation.
    sizes = np.bincount(codes)
    return np.where(sizes[codes] < max(5, 0.02 * len(rows)), sizes.argmax(), codes)


def _correlations(codes: Ints, first: Ints, second: Ints) -> Floats:
    """The largest correlation between any scores for two columns' bins; zero if chance explains it.

    Unlike a rank correlation, it sees categories and U shapes.
    """
    count, width = codes.shape
    marks = np.eye(BINS, dtype=np.float32)[codes].reshape(count, -1)
    joint = (marks.T @ marks).reshape(width, BINS, width, BINS)[first, :, second].astype(np.float64) / count
    down, across = joint.sum(axis=2, keepdims=True), joint.sum(axis=1, keepdims=True)
    expected = down * across
    excess = (joint - expected) / np.sqrt(np.where(expected > 0, expected, 1))
    freedom = ((down > 0).sum(axis=(1, 2)) - 1) * ((across > 0).sum(axis=(1, 2)) - 1)
    chance = chdtrc(np.maximum(freedom, 1), count * (excess**2).sum(axis=(1, 2)))
    return np.where(chance * len(first) < 0.001, np.linalg.svd(excess, compute_uv=False)[:, 0], 0.0)
