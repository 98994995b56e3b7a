"""Shapley values and interactions by cover, as derivatives of one expected value.

Let each player be known with chance t. A split then sends a row left with chance ``share + p * lean``:

- ``share`` is the left child's part of the cover;
- ``lean`` is ``goes_left - share``, or 0 if the row has failed this player higher up;
- ``p = t / (t + z * (1 - t))`` is the chance that the player is known, given that the path has got
  this far; z is the product of the shares of the player's edges above.

A Shapley value is the integral over t of the expected leaf's derivative by the player's own t, and
an interaction that of a second derivative. One pass carries the chance to reach each node down the
tree, and the expected leaf up. Gauss-Legendre quadrature with half as many points as a path has
players is exact. All terms are chances, so nothing overflows at any depth or at a cover of zero.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from whybox.arrays import Array, Floats, Ints, check_size
from whybox.trees.jit import helper, lean_kernel
from whybox.trees.lanes import FEW, ROWS, above, add_to, at_most, few_at, like, store, where
from whybox.trees.lowering import Lowered, Node, aligned, passes

BLOCK = ROWS // FEW  # vectors of rows that share one walk of a tree


def expected_value(trees: Lowered) -> Floats:
    """The mean output, if each split divides the rows as it did in training."""
    chance, leaves = np.ones(len(trees.nodes)), np.flatnonzero(trees.is_leaf)
    _chances(trees.nodes, np.ones(trees.depths.max() + 1), chance)
    return trees.offset + trees.weigh(leaves, chance[leaves])


@lean_kernel
def _chances(nodes: Array, path: Floats, chance: Floats) -> None:
    for i in range(len(nodes)):
        node = nodes[i]
        if node.depth:
            chance[i] = path[node.depth - 1] * node.share
            path[node.depth] = chance[i]


def add_by_cover(trees: Lowered, chosen: Ints, columns: Floats, out: Floats, stop: Array) -> None:
    """Add the chosen trees' part to (outputs, partners, players, rows).

    With one partner, that is the Shapley values. With one more than there are players, the last gets
    those, and the interaction of i and j is the sum of the cells (i, j) and (j, i). Another
    thread can end the work by setting ``stop[0]``.
    """
    levels, most = int(trees.depths[chosen].max()) + 1, (int(trees.widths[chosen].max()) + 1) // 2
    shape = (levels, BLOCK, most, FEW)
    check_size("The walk of the deepest tree", (4, *shape), "pass background= a table of typical rows")
    _cover(
        trees.nodes, trees.starts, trees.value, trees.first_output, trees.sets, trees.widths, chosen,
        columns, _quadratures(most), np.zeros((2, levels), np.intp), np.ones(levels),
        np.zeros((3, levels, most)), aligned((3, levels, ROWS)), aligned(shape), aligned((2, *shape)),
        out, stop,
    )  # fmt: skip


@functools.lru_cache(maxsize=16)
def _quadratures(most: int) -> Floats:
    """At [:, n, :n], the points and weights of the n-point rule on [0, 1]."""
    from scipy.special import roots_legendre

    rules = np.zeros((2, most + 1, most))
    for count in range(1, most + 1):
        points, weights = roots_legendre(count)
        rules[:, count, :count] = (points + 1) / 2, weights / 2
    return rules


@lean_kernel
def _cover(
    nodes: Array, starts: Ints, value: Floats, first_output: Ints, sets: Array, widths: Ints, chosen: Ints,
    columns: Floats, rules: Floats, marks: Ints, z: Floats, by_point: Floats, by_row: Floats,
    reach: Floats, expected: Floats, out: Floats, stop: Array,
) -> None:  # fmt: skip
    """Everything is kept by depth. ``expected`` has the left child at 0 and the right at 1."""
    path, last = marks[0], marks[1]  # the open nodes, and the depth of the last edge of each slot
    known, slope, gain = by_point[0], by_point[1], by_point[2]  # p, weight * dp/dt, d(log reach)/dt
    inside, lean, lefts = by_row[0], by_row[1], by_row[2]  # inside is 1 if the row passes the edge's player
    for r in range(ROWS):
        inside[0, r] = 1.0
    for tree in chosen:
        points = (widths[tree] + 1) // 2
        t, weight = rules[0, points], rules[1, points]
        for k in range(len(value)):
            sink = out[first_output[tree] + k]
            for first in range(0, out.shape[3], ROWS):
                if stop[0]:
                    return
                vectors = min(BLOCK, (out.shape[3] - first + FEW - 1) // FEW)
                for i in range(starts[tree], starts[tree + 1]):
                    node = nodes[i]
                    d = node.depth
                    path[d] = i
                    if node.skip > i + 1:
                        left = nodes[i + 1]
                        z[d] = z[node.earlier] * node.share if d else 1.0
                        for q in range(points):
                            scale = 1 / (t[q] + z[left.earlier] * (1 - t[q]))
                            known[d, q] = t[q] * scale
                            slope[d, q] = weight[q] * z[left.earlier] * scale * scale
                            if len(sink) > 1:
                                gain[d, q] = (1 - z[d]) / (t[q] + z[d] * (1 - t[q]))
                        for v in range(vectors):
                            _descend(node, v, points, known, inside, lean, lefts, reach)
                            _split(left, v, columns, first, sets, inside, lean, lefts)
                        continue
                    while d and not nodes[path[d]].is_left:  # both children are done
                        d -= 1
                        for v in range(vectors):
                            if len(sink) > 1:
                                _pair(
                                    nodes, path, last, d, v, t[:points], value[k], slope, gain, inside, lean,
                                    reach, expected, sink, first,
                                )  # fmt: skip
                            total = _ascend(
                                nodes, path, d, v, points, value[k], known, slope, lean, reach, expected
                            )
                            _credit(
                                sink, len(sink) - 1, nodes[path[d] + 1].player, first + v * FEW, total, lefts
                            )


@helper
def _descend(
    node: Node, v: int, points: int, known: Floats, inside: Floats, lean: Floats, lefts: Floats, reach: Floats
) -> None:
    d, r = node.depth, v * FEW
    if d == 0:
        for q in range(points):
            store(reach, (0, v, q, 0), few_at(inside, (0, 0)))
        return
    passing = few_at(lefts, (d - 1, r))
    store(inside, (d, r), passing if node.is_left else few_at(inside, (node.earlier, r)) - passing)
    toward, share = few_at(lean, (d - 1, r)) * (1.0 if node.is_left else -1.0), node.share
    for q in range(points):
        store(reach, (d, v, q, 0), few_at(reach, (d - 1, v, q, 0)) * (toward * known[d - 1, q] + share))


@helper
def _split(
    left: Node, v: int, columns: Floats, first: int, sets: Array, inside: Floats, lean: Floats, lefts: Floats
) -> None:
    d, r = left.depth - 1, v * FEW
    x, before = few_at(columns, (left.column, first + r)), few_at(inside, (left.earlier, r))
    if left.category_set >= 0:
        for lane in range(r, r + FEW):
            lefts[d, lane] = passes(left, columns[left.column, first + lane], sets)
        passing = before * few_at(lefts, (d, r))
    elif left.missing_left:
        passing = where(above(x, left.threshold), 0.0, before)
    else:
        passing = where(at_most(x, left.threshold), before, 0.0)
    store(lefts, (d, r), passing)
    store(lean, (d, r), passing - before * left.share)


@helper
def _ascend(
    nodes: Array, path: Ints, d: int, v: int, points: int, value: Floats, known: Floats, slope: Floats,
    lean: Floats, reach: Floats, expected: Floats,
) -> Any:  # fmt: skip
    """Join the expected values of two children, and return what the split adds to its player."""
    i, j = path[d] + 1, path[d + 1]
    left_is_leaf, right_is_leaf, side = j == i + 1, nodes[j].skip == j + 1, 1 - nodes[i - 1].is_left
    toward, share, left_leaf, right_leaf = few_at(lean, (d, v * FEW)), nodes[i].share, value[i], value[j]
    total = like(toward, 0.0)
    for q in range(points):
        left = like(toward, left_leaf) if left_is_leaf else few_at(expected, (0, d + 1, v, q, 0))
        right = like(toward, right_leaf) if right_is_leaf else few_at(expected, (1, d + 1, v, q, 0))
        gap = left - right
        total = total + few_at(reach, (d, v, q, 0)) * gap * slope[d, q]
        store(expected, (side, d, v, q, 0), right + gap * (toward * known[d, q] + share))
    return total * toward


@helper
def _pair(
    nodes: Array, path: Ints, last: Ints, d: int, v: int, t: Floats, value: Floats, slope: Floats,
    gain: Floats, inside: Floats, lean: Floats, reach: Floats, expected: Floats, sink: Floats, first: int,
) -> None:  # fmt: skip
    """The split's term, derived once more by each other player above it."""
    i, j, r = path[d] + 1, path[d + 1], v * FEW
    toward = few_at(lean, (d, r))
    failed = like(toward, 0.0)
    for q in range(len(t)):  # the root's own place is free until the end, so it holds the terms
        left = like(toward, value[i]) if j == i + 1 else few_at(expected, (0, d + 1, v, q, 0))
        right = like(toward, value[j]) if nodes[j].skip == j + 1 else few_at(expected, (1, d + 1, v, q, 0))
        term = few_at(reach, (d, v, q, 0)) * (left - right) * toward * slope[d, q]
        store(expected, (0, 0, v, q, 0), term)
        failed = failed + term * (1 / (t[q] - 1))
    for level in range(1, d + 1):
        last[nodes[path[level]].slot] = level
    for slot in range(nodes[i - 1].width):
        if slot != nodes[i].slot:
            level, passed = last[slot], like(toward, 0.0)
            for q in range(len(t)):
                passed = passed + few_at(expected, (0, 0, v, q, 0)) * gain[level, q]
            both = where(above(few_at(inside, (level, r)), 0.0), passed, failed)
            _credit(sink, nodes[path[level]].player, nodes[i].player, first + r, both, lean)


@helper
def _credit(sink: Floats, partner: int, player: int, first: int, amounts: Any, spare: Floats) -> None:
    """``spare`` is kept by depth, and its last line, which no split uses, takes a short vector."""
    if first + FEW <= sink.shape[2]:
        add_to(sink, (partner, player, first), amounts)
    else:
        store(spare, (len(spare) - 1, 0), amounts)
        for r in range(sink.shape[2] - first):
            sink[partner, player, first + r] += spare[len(spare) - 1, r]
