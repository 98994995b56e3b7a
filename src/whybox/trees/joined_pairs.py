"""Interactions of deep trees against a background, from the matches at each leaf.

With n needed and b barred players, a match gives two needed players W(n - 2, b), two barred ones
W(n, b - 2), and one of each -W(n - 1, b - 1). Each row gathers these in a square of slots by slots,
in which a pair's interaction is the sum of its two cells.
"""

from __future__ import annotations

import numpy as np

from whybox.arrays import Array, Floats, Ints
from whybox.trees.hybrids import shapley_weights
from whybox.trees.jit import helper, lean_kernel
from whybox.trees.joins import add_by_joins
from whybox.trees.lanes import FEW, ROWS, add_to, count_bits, few_at, like, lowest_bit, where
from whybox.trees.lowering import Lowered, aligned
from whybox.trees.matching import SPREAD, Matches, match, spread_out
from whybox.trees.patterns import WIDEST, Background, line_of, pattern_space, split

BLOCK = 192  # rows whose squares stay in the cache


def add_pairs_by_joins(
    trees: Lowered, chosen: Ints, others: Background, columns: Floats, out: Floats, stop: Array
) -> None:
    """Add the chosen trees' part to ``out``, which is as for ``add_by_cover`` with interactions."""
    own = aligned(out[:, -1:].shape)
    add_by_joins(trees, chosen, others, columns, own, stop)
    out[:, -1:] += own
    levels, width = int(trees.depths[chosen].max()) + 1, int(trees.widths[chosen].max())
    rows = min(BLOCK, out.shape[3])
    # An odd number of lines spreads the rows over the cache.
    squares = aligned((-(-width // FEW), rows, width | 1, FEW))
    _pairs(
        trees.nodes, trees.starts, trees.value, trees.first_output, trees.sets, chosen, *others, columns,
        shapley_weights(WIDEST), np.zeros((2, levels), np.intp), pattern_space(levels, rows),
        pattern_space(levels, others.rows + ROWS), Matches.of(rows), squares, out, stop,
    )  # fmt: skip


@lean_kernel
def _pairs(
    nodes: Array, starts: Ints, value: Floats, first_output: Ints, sets: Array, chosen: Ints, others: Floats,
    background: int, weight: float, columns: Floats, weights: Floats, marks: Ints, patterns: Array,
    other_patterns: Array, matches: Matches, squares: Floats, out: Floats, stop: Array,
) -> None:  # fmt: skip
    path, players = marks[0], marks[1]  # by depth, and by slot
    for tree in chosen:
        for k in range(len(value)):
            for first in range(0, out.shape[3], BLOCK):
                count = min(BLOCK, out.shape[3] - first)
                for i in range(starts[tree], starts[tree + 1]):
                    node = nodes[i]
                    path[node.depth], width, leaf = i, node.width, value[k, i] * weight
                    if node.skip > i + 1:
                        left = nodes[i + 1]
                        players[left.slot] = left.player
                        split(node, left, columns, first, count, sets, patterns)
                        split(node, left, others, 0, background, sets, other_patterns)
                        continue
                    if stop[0]:
                        return
                    mine = patterns[line_of(node)]
                    for block in range(0, background if leaf else 0, ROWS):
                        theirs, some = other_patterns[line_of(node), block:], min(ROWS, background - block)
                        for b in range(some):
                            spread_out(b, theirs[b], leaf, width, matches)
                        match(mine, count, theirs, some, width, matches)
                        for half in range((width + FEW - 1) // FEW):
                            _credit(mine, theirs, half * FEW, leaf, weights, matches, squares[half])
                    _leave(
                        nodes, path, node.depth, players, squares, out[first_output[tree] + k], first, count
                    )


@helper
def _credit(
    mine: Array, theirs: Array, slot: int, value: float, weights: Floats, matches: Matches, squares: Floats
) -> None:
    """Add each row's matches to the columns of its square from ``slot`` on."""
    zeros, one, two = like(few_at(matches.spread, (0,)), 0.0), np.uintp(1), np.uintp(2)
    for size in range(1, ROWS + 1):
        for place in range(matches.lengths[size]):
            r = matches.queues[size, place]
            pattern, left = np.uint64(mine[r]), matches.found[r]
            barred, mixed, both = np.uintp(count_bits(pattern)), zeros, 0.0
            while left:
                b = np.uintp(lowest_bit(left))
                left &= left - np.uint64(1)
                needed, slots = matches.needed[b], few_at(matches.spread, (np.intp(b) * SPREAD + slot,))
                mixed = mixed - slots * weights[barred + one, needed + one]
                both += weights[barred, needed + two]
                _add_lines(squares, r, np.uint64(theirs[b]), slots * (weights[barred + two, needed] / 2))
            _add_lines(squares, r, pattern, where(pattern >> np.uint64(slot), both * value / 2, mixed))


@helper
def _add_lines(squares: Floats, r: int, lines: np.uint64, amounts: Floats) -> None:
    while lines:
        add_to(squares, (r, lowest_bit(lines), 0), amounts)
        lines &= lines - np.uint64(1)


@helper
def _leave(
    nodes: Array, path: Ints, depth: int, players: Ints, squares: Floats, sink: Floats, first: int, count: int
) -> None:
    """After a leaf, move the pairs of the slots that end with it to (partners, players, rows)."""
    while depth and not nodes[path[depth]].is_left:
        node = nodes[path[depth]]
        depth -= 1
        for other in range(0 if node.earlier else node.slot):
            target = sink[players[other], node.player, first:]
            one, two = (
                squares[other // FEW, :, node.slot, other % FEW],
                squares[node.slot // FEW, :, other, node.slot % FEW],
            )
            for r in range(count):
                target[r] += one[r] + two[r]
                one[r] = two[r] = 0.0
