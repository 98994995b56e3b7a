"""Shapley values of deep trees against a background, from the matches at each leaf.

Few pairs of a row and a background row match, and only those cost anything much. On a short path many
rows share a pattern, which is then matched only once.
"""

from __future__ import annotations

import functools

import numpy as np

from whybox.arrays import Array, Floats, Ints
from whybox.trees.hybrids import shapley_weights
from whybox.trees.jit import helper, lean_kernel
from whybox.trees.lanes import CELLS, ROWS, add_to, cells_at, count_bits, like, lowest_bit, store, where
from whybox.trees.lowering import Lowered, aligned
from whybox.trees.matching import ALL_SLOTS, SPREAD, Matches, match, spread_out
from whybox.trees.patterns import WIDEST, Background, leave, line_of, look_up, pattern_space, split

SHORT = 10  # players on a path whose patterns are worth sorting out


@functools.cache
def _weights() -> Floats:
    """At [barred, needed], a needed player's gain. Times needed / barred, it is a barred one's loss."""
    weights = np.ascontiguousarray(shapley_weights(WIDEST)[1:-1, 2:].T)
    weights[:, 0] = 1.0  # nobody gains, and the barred players share the whole loss
    return weights


def add_by_joins(
    trees: Lowered, chosen: Ints, others: Background, columns: Floats, out: Floats, stop: Array
) -> None:
    """Add the chosen trees' part to (outputs, 1, players, rows), for a few thousand rows at most."""
    levels, rows = int(trees.depths[chosen].max()) + 1, out.shape[3]
    lists = np.zeros((4, max(rows, others.rows, 1 << SHORT) + ROWS), np.uint32)
    _joins(
        trees.nodes, trees.starts, trees.value, trees.first_output, trees.sets, chosen, *others, columns,
        _weights(), np.zeros(levels, np.intp), pattern_space(levels, rows),
        pattern_space(levels, others.rows + ROWS), lists, Matches.of(rows), aligned(((2 << SHORT) * CELLS,)),
        aligned((ALL_SLOTS * rows,)), out, stop,
    )  # fmt: skip


@lean_kernel
def _joins(
    nodes: Array, starts: Ints, value: Floats, first_output: Ints, sets: Array, chosen: Ints, others: Floats,
    background: int, weight: float, columns: Floats, weights: Floats, path: Ints, patterns: Array,
    other_patterns: Array, lists: Array, matches: Matches, table: Floats, cells: Floats, out: Floats,
    stop: Array,
) -> None:  # fmt: skip
    rows, repeats, tally = out.shape[3], lists[2], lists[3]
    for tree in chosen:
        for k in range(len(value)):
            for i in range(starts[tree], starts[tree + 1]):
                node = nodes[i]
                path[node.depth], width, leaf = i, node.width, value[k, i] * weight
                if node.skip > i + 1:
                    split(node, nodes[i + 1], columns, 0, rows, sets, patterns)
                    split(node, nodes[i + 1], others, 0, background, sets, other_patterns)
                    continue
                if stop[0]:
                    return
                if leaf:
                    mine, theirs = patterns[line_of(node)], other_patterns[line_of(node)]
                    n, m, short, target, stride = rows, background, width <= SHORT, cells, rows
                    groups = (width + CELLS - 1) // CELLS
                    if short:
                        n = _distinct(mine, n, tally, lists[0], repeats)
                        m = _distinct(theirs, m, tally, lists[1], repeats)
                        mine, theirs, target, stride = lists[0], lists[1], table, 1 << width
                        _clear(mine, n, groups, stride, table)
                    for block in range(0, m, ROWS):
                        for b in range(block, min(m, block + ROWS)):
                            spread_out(b - block, theirs[b], repeats[b] if short else 1.0, width, matches)
                        match(mine, n, theirs[block:], min(ROWS, m - block), width, matches)
                        _credit(mine, groups, stride, short, leaf, weights, matches, target)
                    if short:
                        look_up(table, 0, groups, width, 1.0, patterns[line_of(node)], rows, cells)
                leave(nodes, path, node.depth, cells, out[first_output[tree] + k], 0, rows)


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
def _clear(patterns: Array, count: int, groups: int, stride: int, table: Floats) -> None:
    zeros = like(cells_at(table, (0,)), 0.0)
    for group in range(groups):
        for r in range(count):
            store(table, ((group * stride + patterns[r]) * CELLS,), zeros)


@helper
def _credit(
    mine: Array, groups: int, stride: int, by_pattern: bool, value: float, weights: Floats, matches: Matches,
    target: Floats,
) -> None:  # fmt: skip
    """Add up the matches of each row, for two groups of cells at a time."""
    spread = matches.spread
    zeros = like(cells_at(spread, (0,)), 0.0)
    for group in range(0, groups, 2):
        for size in range(1, ROWS + 1):
            for place in range(matches.lengths[size]):
                r = matches.queues[size, place]
                pattern, left = np.uint64(mine[r]), matches.found[r]
                barred = np.uintp(count_bits(pattern))
                low, high, loss = zeros, zeros, 0.0
                while left:
                    b = np.uintp(lowest_bit(left))
                    left &= left - np.uint64(1)
                    gain, line = weights[barred, matches.needed[b]], np.intp(b) * SPREAD
                    low = low + cells_at(spread, (line + group * CELLS,)) * gain
                    high = high + cells_at(spread, (line + (group + 1) * CELLS,)) * gain
                    loss += spread[np.uintp(line + ALL_SLOTS)] * gain
                loss *= -weights[0, barred]  # which is 1 / barred
                line = (group * stride + np.intp(pattern if by_pattern else r)) * CELLS
                slots = pattern >> np.uint64(group * CELLS)
                add_to(target, (line,), where(slots, loss, low) * value)
                if groups > group + 1:
                    add_to(
                        target, (line + stride * CELLS,), where(slots >> np.uint64(CELLS), loss, high) * value
                    )
