"""Give each tree to the kernel that suits it, in parts of similar cost.

The choice rests on the model and the background alone. So a row's numbers do not depend, even in
their last bit, on its neighbours or on the number of threads.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from whybox.arrays import Floats, Ints
from whybox.trees import patterns, tables
from whybox.trees.lowering import Lowered

Kernel = Literal["cover", "tables", "joins", "joined pairs", "hybrids"]

PIECE = 2048  # background rows in one call of a kernel
PART_COST = 30_000  # nanoseconds per row, roughly, as all costs here
# Patterns of all leaves, in one tree and in all: where there is another quick kernel, and where there is not.
FEW_PATTERNS, MANY_PATTERNS = (2**14, 2**20), (2**17, 2**23)
LARGE_BACKGROUND = 100


@dataclass(frozen=True, eq=False)
class Part:
    """Some trees, and what one row costs in one call of their kernel."""

    kernel: Kernel
    chosen: Ints
    cost: float


def tabulated(trees: Lowered, large: bool) -> Ints:
    """Which trees get tables: the narrowest, as far as the budget for a large or small background goes."""
    sizes, (each, together) = _sizes(trees), MANY_PATTERNS if large else FEW_PATTERNS
    order = np.argsort(sizes, kind="stable")
    order = order[(trees.widths[order] > 0) & (trees.widths[order] <= tables.WIDEST) & (sizes[order] <= each)]
    return np.sort(order[np.cumsum(sizes[order]) <= together])


def _sizes(trees: Lowered) -> Ints:
    patterns_at = trees.is_leaf.astype(np.intp) << np.minimum(trees.nodes["width"], tables.WIDEST + 1)
    return np.add.reduceat(patterns_at, trees.starts[:-1])


def divide(trees: Lowered, background: int) -> dict[bool, list[Part]]:
    """The parts for Shapley values, at False, and for interactions. A background of 0 rows is cover."""
    narrow = tabulated(trees, background > LARGE_BACKGROUND)
    rest = np.setdiff1d(np.flatnonzero(trees.widths), narrow, assume_unique=True)
    leaves, widths = np.diff(trees.starts) / 2 * len(trees.value), trees.widths
    piece = min(background, PIECE)
    # The second term keeps a part's tables small, even those for pairs.
    looked_up = list(_cut("tables", narrow, 2 * leaves + _sizes(trees) * widths**2 / 128))
    walked = leaves * (20 + widths * 3.0) * (1 + piece // 64)
    if not background:
        return {
            False: looked_up + list(_cut("cover", rest, leaves * (2 + widths / 2))),
            True: looked_up + list(_cut("cover", rest, leaves * (2 + widths) ** 2 / 8)),
        }
    fits = widths[rest] <= patterns.WIDEST
    joinable, long, joined = rest[fits], rest[~fits], leaves * (4 + piece / 8)
    return {
        False: [*looked_up, *_cut("joins", joinable, joined), *_cut("hybrids", long, walked)],
        True: [
            *looked_up,
            *_cut("joined pairs", joinable, 5 * joined),
            *_cut("hybrids", long, walked * widths / 4),
        ],
    }


def _cut(kernel: Kernel, chosen: Ints, costs: Floats) -> Iterator[Part]:
    number = (np.cumsum(costs[chosen]) - costs[chosen]) // PART_COST
    for some in np.split(chosen, np.flatnonzero(np.diff(number)) + 1) if len(chosen) else ():
        yield Part(kernel, some, float(costs[some].sum()))
