"""Match the rows' patterns at a leaf with those of up to 64 background rows.

A hybrid reaches the leaf only if the two patterns have no bit in common. The row's own bits are then
the barred players of :mod:`hybrids`, and the background row's bits the needed ones.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whybox.arrays import Array, Floats
from whybox.trees.jit import helper
from whybox.trees.lanes import CELLS, ROWS, cells_at, count_bits, lacking, like, rows_at, store, where
from whybox.trees.lowering import aligned
from whybox.trees.patterns import WIDEST

SPREAD = 5 * CELLS  # numbers for each background row: four groups of slots, and their sum
ALL_SLOTS = 4 * CELLS  # where that sum is


class Matches(NamedTuple):
    """What :func:`match` and :func:`spread_out` fill in."""

    found: Array  # for each row, a bit for each background row that it matches
    queues: Array  # at [n, : lengths[n]], the rows with n matches, from 1 on
    lengths: Array
    thirds: Array  # the matches of each third of a pattern
    needed: Array  # for each background row, the number of its bits
    spread: Floats  # and its weight in the slot of each

    @classmethod
    def of(cls, rows: int) -> Matches:
        """Room for this many rows."""
        return cls(
            found=np.zeros(rows, np.uint64),
            queues=np.empty((ROWS + 1, rows + 32), np.uint16),
            lengths=np.zeros(ROWS + 1, np.uintp),
            thirds=np.zeros((3, 1 << (WIDEST + 2) // 3), np.uint64),
            needed=np.zeros(ROWS, np.uintp),
            spread=aligned((ROWS * SPREAD,)),
        )


@helper
def spread_out(b: int, pattern: int, weight: float, width: int, matches: Matches) -> None:
    """Write a background row's pattern as vectors."""
    spread = matches.spread
    matches.needed[b] = needed = count_bits(np.uint64(pattern))
    spread[np.uintp(b * SPREAD + ALL_SLOTS)] = weight * max(needed, 1)
    zeros = like(cells_at(spread, (0,)), 0.0)
    for slot in range(0, ALL_SLOTS if width > 2 * CELLS else 2 * CELLS, CELLS):
        store(spread, (b * SPREAD + slot,), where(pattern >> slot, weight, zeros))


@helper
def match(mine: Array, count: int, theirs: Array, others: int, width: int, matches: Matches) -> None:
    """Find each row's matches, and queue the rows by how many they have.

    The processor then foresees where each row's loop over its matches ends.
    """
    thirds, queues, lengths, bits = matches.thirds, matches.queues, matches.lengths, (width + 2) // 3
    for third in range(3):
        thirds[third, 0] = ~np.uint64(0) >> np.uint64(ROWS - others)
        for slot in range(bits):
            passing = lacking(rows_at(theirs, (0,)), 1 << third * bits + slot)
            for part in range(1 << slot):
                thirds[third, np.uintp(part + (1 << slot))] = thirds[third, part] & passing
    low, middle, high = thirds[0], thirds[1], thirds[2]
    shift, mask, matched, kept = np.uint64(bits), np.uint64((1 << bits) - 1), queues[0], np.uintp(0)
    for r in range(count):
        pattern = np.uint64(mine[r])
        found = low[pattern & mask] & middle[pattern >> shift & mask] & high[pattern >> shift + shift]
        matches.found[r], matched[kept] = found, r
        kept += np.uintp(found != 0)
    for size in range(ROWS + 1):
        lengths[size] = 0
    for place in range(kept):
        row = matched[place]
        queue = np.uintp(count_bits(matches.found[row]))
        length = lengths[queue]
        queues[queue, length], lengths[queue] = row, length + np.uintp(1)
