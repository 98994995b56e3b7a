"""Deep trees against a background: at each leaf, match the rows' patterns with the background's.

A hybrid reaches the leaf only if the two patterns have no bit in common. The row's own bits are then
the barred players of :mod:`hybrids`, and the background row's bits the needed ones. Few pairs match,
and bit sets find those among 64 background rows at once. On a short path many rows share a pattern,
which is then matched only once.
"""

from __future__ import annotations

import functools

import numpy as np

from whybox.arrays import Array, Floats, Ints
from whybox.trees.hybrids import shapley_weights
from whybox.trees.jit import helper, lean_kernel
from whybox.trees.lanes import (
    CELLS,
    ROWS,
    add_to,
    cells_at,
    count_bits,
    lacking,
    like,
    lowest_bit,
    rows_at,
    store,
    where,
)
from whybox.trees.lowering import Lowered, aligned
from whybox.trees.patterns import WIDEST, leave, line_of, look_up, pattern_space, split

SHORT = 10  # players on a path whose patterns are worth sorting out
BLOCK = 2048  # rows that share the work on a leaf's background
THIRD = WIDEST // 3


@functools.cache
def _weights() -> Floats:
    """At [barred, needed], a needed player's gain. Times needed / barred, it is a barred one's loss."""
    weights = np.ascontiguousarray(shapley_weights(WIDEST)[1:-1, 2:].T)
    weights[:, 0] = 1.0  # nobody gains, and the barred players share the whole loss
    return weights


def add_by_joins(
    trees: Lowered,
    chosen: Ints,
    others: Floats,
    count: int,
    scale: float,
    columns: Floats,
    out: Floats,
    stop: Array,
) -> None:
    """Add ``scale`` times the sum over ``count`` background rows to (outputs, 1, players, rows)."""
    levels, rows = int(trees.depths[chosen].max()) + 1, min(BLOCK, out.shape[3])
    _joins(
        trees.nodes, trees.starts, trees.value, trees.first_output, trees.sets, chosen, others, count, scale,
        columns, _weights(), np.zeros(levels, np.intp), pattern_space(levels, rows),
        pattern_space(levels, count + ROWS), np.zeros((3, max(rows, count + ROWS, 1 << SHORT) + 1), np.uint32),
        np.zeros(1 << SHORT, np.uint32), np.zeros((3, 1 << THIRD), np.uint64), np.zeros(rows, np.uint64),
        np.empty((ROWS + 1, rows + 32), np.uint16), np.zeros((2, ROWS + 1), np.uintp), aligned((5 * ROWS * CELLS,)),
        aligned(((2 << SHORT) * CELLS,)), aligned((4 * rows * CELLS,)), out, stop,
    )  # fmt: skip


@lean_kernel
def _joins(
    nodes: Array, starts: Ints, value: Floats, first_output: Ints, sets: Array, chosen: Ints, others: Floats,
    background: int, scale: float, columns: Floats, weights: Floats, path: Ints, patterns: Array,
    other_patterns: Array, lists: Array, tally: Array, thirds: Array, matches: Array, queues: Array,
    sizes: Array, spread: Floats, table: Floats, cells: Floats, out: Floats, stop: Array,
) -> None:  # fmt: skip
    for tree in chosen:
        for k in range(len(value)):
            sink = out[first_output[tree] + k]
            for first in range(0, out.shape[3], BLOCK):
                count = min(BLOCK, out.shape[3] - first)
                for i in range(starts[tree], starts[tree + 1]):
                    node = nodes[i]
                    path[node.depth], width = i, node.width
                    if node.skip > i + 1:
                        split(node, nodes[i + 1], columns, first, count, sets, patterns)
                        split(node, nodes[i + 1], others, 0, background, sets, other_patterns)
                        continue
                    if stop[0]:
                        return
                    if value[k, i]:
                        mine, theirs = patterns[line_of(node)], other_patterns[line_of(node)]
                        n, m, short, target = count, background, width <= SHORT, cells
                        if short:
                            n = _distinct(mine, n, tally, lists[0], lists[2])
                            m = _distinct(theirs, m, tally, lists[1], lists[2])
                            mine, theirs, target = lists[0], lists[1], table
                            _clear(mine, n, width, table)
                        for block in range(0, m, ROWS):
                            some = min(ROWS, m - block)
                            _spread(theirs[block:], lists[2, block:], short, some, width, sizes[1], spread)
                            _match(mine, n, theirs[block:], some, width, thirds, matches, queues, sizes[0])
                            _credit(
                                mine, width, 1 << width if short else count, short, value[k, i] * scale,
                                weights, matches, queues, sizes, spread, target,
                            )  # fmt: skip
                        if short:
                            groups = (width + CELLS - 1) // CELLS
                            look_up(table, 0, groups, width, 1.0, patterns[line_of(node)], count, cells)
                    leave(nodes, path, node.depth, cells, sink, first, count)


@helper
def _distinct(patterns: Array, count: int, tally: Array, found: Array, repeats: Array) -> int:
    """List the distinct patterns, and how often each occurs. ``tally`` is zero before and after."""
    size = np.uintp(0)
    for r in range(count):
        pattern = patterns[r]
        before = tally[pattern]
        found[size], tally[pattern] = pattern, before + 1
        size += np.uintp(before == 0)
    for r in range(size):
        repeats[r], tally[found[r]] = tally[found[r]], 0
    return int(np.intp(size))


@helper
def _clear(patterns: Array, count: int, width: int, table: Floats) -> None:
    zeros = like(cells_at(table, (0,)), 0.0)
    for group in range((width + CELLS - 1) // CELLS):
        for r in range(count):
            store(table, (((group << width) + patterns[r]) * CELLS,), zeros)


@helper
def _spread(
    theirs: Array, repeats: Array, counted: bool, count: int, width: int, needed: Array, spread: Floats
) -> None:
    """Each background pattern as five vectors: its repeats in each needed slot, and in all together."""
    zeros = like(cells_at(spread, (0,)), 0.0)
    for b in range(count):
        pattern, weight = theirs[b], float(repeats[b]) if counted else 1.0
        needed[b] = size = count_bits(np.uint64(pattern))
        spread[np.uintp((5 * b + 4) * CELLS)] = weight * max(size, 1)
        for group in range(2 if width <= 2 * CELLS else 4):
            store(spread, ((5 * b + group) * CELLS,), where(pattern >> group * CELLS, weight, zeros))


@helper
def _match(
    mine: Array, count: int, theirs: Array, others: int, width: int, thirds: Array, matches: Array,
    queues: Array, lengths: Array,
) -> None:  # fmt: skip
    """Find each row's matches, and queue the rows by how many they have.

    The processor then foresees where each row's loop over its matches ends.
    """
    bits = (width + 2) // 3
    for third in range(3):  # the matches of each third of a pattern
        thirds[third, 0] = ~np.uint64(0) >> np.uint64(ROWS - others)
        for slot in range(bits):
            passing = lacking(rows_at(theirs, (0,)), 1 << third * bits + slot)
            for part in range(1 << slot):
                thirds[third, np.uintp(part + (1 << slot))] = thirds[third, part] & passing
    for size in range(ROWS + 1):
        lengths[size] = 0
    low, middle, high = thirds[0], thirds[1], thirds[2]
    shift, mask, matched, kept = np.uint64(bits), np.uint64((1 << bits) - 1), queues[0], np.uintp(0)
    for r in range(count):
        pattern = np.uint64(mine[r])
        found = low[pattern & mask] & middle[pattern >> shift & mask] & high[pattern >> shift + shift]
        matches[r], matched[kept] = found, r
        kept += np.uintp(found != 0)
    for place in range(kept):
        row = matched[place]
        queue = np.uintp(count_bits(matches[row]))
        length = lengths[queue]
        queues[queue, length], lengths[queue] = row, length + np.uintp(1)


@helper
def _credit(
    mine: Array, width: int, stride: int, by_pattern: bool, value: float, weights: Floats, matches: Array,
    queues: Array, sizes: Array, spread: Floats, target: Floats,
) -> None:  # fmt: skip
    """Add up the matches of each row, for two groups of cells at a time."""
    zeros, lengths, needed = like(cells_at(spread, (0,)), 0.0), sizes[0], sizes[1]
    for group in range(0, (width + CELLS - 1) // CELLS, 2):
        both = width > (group + 1) * CELLS
        for size in range(1, ROWS + 1):
            for place in range(lengths[size]):
                r = queues[size, place]
                pattern, left = np.uint64(mine[r]), matches[r]
                barred = np.uintp(count_bits(pattern))
                low, high, loss = zeros, zeros, 0.0
                while left:
                    b = np.uintp(lowest_bit(left))
                    left &= left - np.uint64(1)
                    weight, line = weights[barred, needed[b]], np.intp(b) * 5 * CELLS
                    low = low + cells_at(spread, (line + group * CELLS,)) * weight
                    high = high + cells_at(spread, (line + (group + 1) * CELLS,)) * weight
                    loss += spread[np.uintp(line + 4 * CELLS)] * weight
                loss *= -weights[0, barred]  # which is 1 / barred
                line, slots = (
                    group * stride + np.intp(pattern if by_pattern else r),
                    pattern >> np.uint64(group * CELLS),
                )
                add_to(target, (line * CELLS,), where(slots, loss, low) * value)
                if both:
                    add_to(
                        target,
                        ((line + stride) * CELLS,),
                        where(slots >> np.uint64(CELLS), loss, high) * value,
                    )
