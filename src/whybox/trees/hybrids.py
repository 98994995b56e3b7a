"""Shapley values and interactions against a background, for trees of any depth.

A hybrid of a row and a background row reaches a leaf if each player on the path is passed by the
side that it is taken from. With n players that only the row passes (they are *needed*) and b that
only the background row passes (*barred*), the leaf's game has a closed form in W(n, b) = n! b! /
(n + b + 1)!. Each row walks the tree once for 64 background rows, and stops where none is left.
"""

from __future__ import annotations

import functools

import numpy as np

from whybox.arrays import Array, Floats, Ints, check_size
from whybox.trees.jit import helper, lean_kernel
from whybox.trees.lanes import ROWS, lowest_bit
from whybox.trees.lowering import Lowered, passes, passing
from whybox.trees.patterns import Background


@functools.lru_cache(maxsize=4)
def shapley_weights(width: int) -> Floats:
    """W(n, b) at [n + 2, b + 2], and zero for n or b of -1 and -2."""
    check_size("The weights of the longest path", (width, width), "explain a model with shallower trees")
    weights, counts = np.zeros((width + 3, width + 3)), np.arange(width + 1)
    weights[2, 2:] = 1 / (counts + 1)
    for n in range(1, width + 1):
        weights[n + 2, 2:] = weights[n + 1, 2:] * n / (n + counts + 1)
    return weights


def add_by_hybrids(
    trees: Lowered, chosen: Ints, others: Background, columns: Floats, out: Floats, stop: Array
) -> None:
    """Add the chosen trees' part to ``out``, which is as for ``add_by_cover``."""
    levels, longest = int(trees.depths[chosen].max()) + 1, int(np.diff(trees.starts)[chosen].max())
    _hybrids(
        trees.nodes, trees.starts, trees.value, trees.first_output, trees.sets, chosen, *others,
        columns, shapley_weights(int(trees.widths.max())), np.zeros(longest, np.uint64),
        np.zeros((3, levels), np.uint64), np.zeros((5, levels), np.intp), np.zeros(ROWS, np.intp), out, stop,
    )  # fmt: skip


@lean_kernel
def _hybrids(
    nodes: Array, starts: Ints, value: Floats, first_output: Ints, sets: Array, chosen: Ints, others: Floats,
    count: int, weight: float, columns: Floats, weights: Floats, taken: Array, masks: Array, marks: Ints,
    sizes: Ints, out: Floats, stop: Array,
) -> None:  # fmt: skip
    alive, theirs = masks[0], masks[1]  # by depth: background rows that are left, and that pass the player
    path, mine = marks[0], marks[1]
    theirs[0], mine[0] = ~np.uint64(0), 1
    for tree in chosen:
        root, end = starts[tree], starts[tree + 1]
        for block in range(0, count, ROWS):
            alive[0] = ~np.uint64(0) >> np.uint64(max(0, block + ROWS - count))
            for i in range(root + 1, end):
                taken[i - root] = passing(nodes[i], others, block, sets)
            for row in range(out.shape[3]):
                if stop[0]:
                    return
                i = root + 1
                while i < end:
                    node = nodes[i]
                    d = node.depth
                    path[d] = i
                    theirs[d] = theirs[node.earlier] & taken[i - root]
                    mine[d] = mine[node.earlier] & passes(node, columns[node.column, row], sets)
                    alive[d] = alive[d - 1] if mine[d] else alive[d - 1] & theirs[d]
                    if alive[d] and node.skip == i + 1:
                        for k in range(len(value)):
                            if value[k, i]:
                                sink = out[first_output[tree] + k]
                                _leaf(nodes, d, value[k, i] * weight, weights, masks, marks, sizes, sink, row)
                    i = i + 1 if alive[d] else node.skip


@helper
def _leaf(
    nodes: Array, depth: int, value: float, weights: Floats, masks: Array, marks: Ints, sizes: Ints,
    sink: Floats, row: int,
) -> None:  # fmt: skip
    alive, theirs, needing = masks[0, depth], masks[1], masks[2]
    path, mine, last, players, is_barred = marks[0], marks[1], marks[2], marks[3], marks[4]
    for level in range(1, depth + 1):
        last[nodes[path[level]].slot] = level
    count = barred = 0
    for slot in range(nodes[path[depth]].width):  # keep the players that matter to some hybrid
        level = last[slot]
        needing[count] = alive & ~theirs[level] if mine[level] else alive
        players[count], is_barred[count] = nodes[path[level]].player, 1 - mine[level]
        barred += is_barred[count]
        count += needing[count] != 0
    for b in range(ROWS):
        sizes[b] = 2
    for a in range(count):
        left = np.uint64(0) if is_barred[a] else needing[a]
        while left:
            sizes[lowest_bit(left)] += 1
            left &= left - np.uint64(1)
    for a in range(count):
        amount = _total(needing[a], sizes, weights[barred + 2 - is_barred[a]], 1 - is_barred[a])
        sink[len(sink) - 1, players[a], row] += (-value if is_barred[a] else value) * amount
        for c in range(a if len(sink) > 1 else 0):
            bars = is_barred[a] + is_barred[c]
            amount = _total(needing[a] & needing[c], sizes, weights[barred + 2 - bars], 2 - bars)
            sink[players[c], players[a], row] += (-value if bars == 1 else value) * amount


@helper
def _total(rows: np.uint64, sizes: Ints, weights: Floats, fewer: int) -> float:
    total = 0.0
    while rows:
        total += weights[sizes[lowest_bit(rows)] - fewer]
        rows &= rows - np.uint64(1)
    return total
