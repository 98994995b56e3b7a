"""Shallow trees: a table for each leaf, with what it gives a row of each pattern.

The tables come from the background's share of each pattern, so the cost is rows plus background,
and not their product. Cover is the background that fails each player independently.

If each player is known with chance t, a row of pattern A reaches the leaf with chance
``F(A) = (1 - t)**|A| * Z(A)``, where Z sums ``share(B) * t**|B|`` over the patterns B that have no bit
of A. The derivative by player j is ``(F(A) - F(A | j) / (1 - t)) / t``. Its integral over t is the
Shapley value, and that of a second derivative is an interaction.
"""

from __future__ import annotations

import functools

import numpy as np

from whybox.arrays import Array, Floats, Ints
from whybox.trees.jit import helper, lean_kernel
from whybox.trees.lanes import (
    CELLS,
    FEW,
    add_to,
    cells_at,
    count_bits,
    few_at,
    lacking,
    lane_sum,
    like,
    store,
    where,
)
from whybox.trees.lowering import Lowered, aligned
from whybox.trees.patterns import leave, line_of, look_up, pattern_space, split

WIDEST = 14  # players on a path; the CELLS points of the quadrature are exact up to 16
BLOCK = 256  # rows whose cells stay in the fastest cache


def count_patterns(trees: Lowered, chosen: Ints, columns: Floats, count: int, counts: Array) -> None:
    """Count the patterns of some rows in ``counts``, a uint32 of zero for each pattern of each leaf."""
    patterns = pattern_space(int(trees.depths[chosen].max()) + 1, BLOCK)
    _count(trees.nodes, trees.starts, trees.sets, chosen, columns, count, patterns, counts)


@lean_kernel
def _count(
    nodes: Array, starts: Ints, sets: Array, chosen: Ints, columns: Floats, rows: int, patterns: Array,
    counts: Array,
) -> None:  # fmt: skip
    start = 0
    for tree in chosen:
        base = start
        for first in range(0, rows, BLOCK):
            start, count = base, min(BLOCK, rows - first)
            for i in range(starts[tree], starts[tree + 1]):
                node = nodes[i]
                if node.skip > i + 1:
                    split(node, nodes[i + 1], columns, first, count, sets, patterns)
                    continue
                theirs, own, size = patterns[line_of(node)], counts[start:], 1 << node.width
                if node.earlier or not _follows_its_sibling(nodes, i):
                    for r in range(count):
                        own[theirs[r]] += np.uint32(1)
                elif first + count == rows:  # a row fails the last player in just one of the two
                    for pattern in range(size):
                        own[pattern] = counts[start - size + (pattern ^ size >> 1)]
                start += size


@helper
def _follows_its_sibling(nodes: Array, i: int) -> bool:
    """Whether node i is a right child, and the left child is a leaf."""
    return bool(nodes[i - 1].depth == nodes[i].depth)


def cover_shares(trees: Lowered, chosen: Ints, shares: Floats) -> None:
    """Fill in the share of each pattern of each leaf, by cover."""
    levels = int(trees.depths[chosen].max()) + 1
    _cover_shares(trees.nodes, trees.starts, chosen, np.ones(levels), np.zeros((2, levels), np.intp), shares)


@lean_kernel
def _cover_shares(nodes: Array, starts: Ints, chosen: Ints, z: Floats, marks: Ints, shares: Floats) -> None:
    slots, last, start = marks[0], marks[1], 0
    for tree in chosen:
        for i in range(starts[tree] + 1, starts[tree + 1]):
            node = nodes[i]
            z[node.depth], slots[node.depth] = z[node.earlier] * node.share, node.slot
            if node.skip > i + 1:
                continue
            for level in range(1, node.depth + 1):
                last[slots[level]] = level
            shares[start] = 1.0
            for slot in range(node.width):
                for pattern in range(start, start + (1 << slot)):
                    shares[pattern + (1 << slot)] = shares[pattern] * (1 - z[last[slot]])
                    shares[pattern] *= z[last[slot]]
            start += 1 << node.width


def table_size(widths: Ints, pairs: bool) -> int:
    """The numbers in the tables of leaves of these widths."""
    return int((-(-(widths * (widths + 1) // 2 if pairs else widths) // CELLS) << widths).sum()) * CELLS


def tabulate(widths: Ints, shares: Floats, pairs: bool) -> Floats:
    """The tables of leaves of value 1, one after another, laid out as ``look_up`` reads them."""
    table, most = aligned((table_size(widths, pairs),)), 1 << int(widths.max())
    _tabulate(widths, shares, pairs, *_quadrature(), aligned((most, CELLS)), np.zeros((5, most)), table)
    return table


@functools.cache
def _quadrature() -> tuple[Floats, Floats]:
    """The points, and at [order - 1, e + 2] the weights for ``(1 - t)**e / t**order``."""
    points, weights = np.polynomial.legendre.leggauss(CELLS)
    t = (points + 1) / 2
    return t, weights / 2 * (1 - t) ** np.arange(-2, WIDEST + 1)[:, None] / np.array([[t], [t * t]])


@lean_kernel
def _tabulate(
    widths: Ints, shares: Floats, pairs: bool, points: Floats, rules: Floats, sums: Floats, integrals: Floats,
    table: Floats,
) -> None:  # fmt: skip
    source = target = 0
    for width in widths:
        size = 1 << width
        _disjoint_sums(shares[source:], width, points, sums)
        for a in range(size):
            z, power = cells_at(sums, (a, 0)), count_bits(a) + 2
            for kind in range(5 if pairs else 2):  # of order 1 with two powers, and of order 2 with three
                order = kind >= 2
                integrals[kind, a] = lane_sum(z * cells_at(rules, (int(order), power - kind + 2 * order, 0)))
        cell = 0
        for slot in range(width):
            j = 1 << slot
            for other in range(0 if pairs else slot, slot + 1):
                i, line = 1 << other, table[target + (cell // CELLS << width) * CELLS + cell % CELLS :]
                if i == j:
                    for a in range(size):
                        line[np.uintp(a * CELLS)] = integrals[0, a] - integrals[1, np.uintp(a | j)]
                else:
                    for a in range(size):
                        with_i = integrals[2, a] - integrals[3, np.uintp(a | i)]
                        with_j = integrals[3, np.uintp(a | j)] - integrals[4, np.uintp(a | i | j)]
                        line[np.uintp(a * CELLS)] = with_i - with_j
                cell += 1
        source += size
        target += ((cell + CELLS - 1) // CELLS << width) * CELLS


@helper
def _disjoint_sums(shares: Floats, width: int, points: Floats, sums: Floats) -> None:
    """Z at each point of the quadrature, from the background's patterns one bit at a time."""
    t = cells_at(points, (0,))
    for a in range(1 << width):
        store(sums, (a, 0), like(t, shares[a]))
    for slot in range(width):
        bit = 1 << slot
        for rest in range(1 << width - 1):
            a = rest + (rest & -bit)
            passed = cells_at(sums, (a, 0))
            store(sums, (a, 0), passed + cells_at(sums, (a + bit, 0)) * t)
            store(sums, (a + bit, 0), passed)


def add_by_tables(
    trees: Lowered, chosen: Ints, table: Floats, columns: Floats, out: Floats, total: Floats
) -> None:
    """Add the chosen trees' part to ``out``, which is as for ``add_by_cover``.

    Their prediction comes almost free, and goes to ``total``: (outputs, rows), padded as ``columns`` is.
    """
    levels, width = int(trees.depths[chosen].max()) + 1, int(trees.widths[chosen].max())
    rows = min(BLOCK, out.shape[3])
    cells = aligned(((width * (width + 1) // 2 if out.shape[1] > 1 else width) + CELLS, rows)).ravel()
    _look_up(
        trees.nodes, trees.starts, trees.value, trees.first_output, trees.sets, chosen, table, columns,
        np.zeros(levels, np.intp), pattern_space(levels, rows), cells, out, total,
    )  # fmt: skip


@lean_kernel
def _look_up(
    nodes: Array, starts: Ints, value: Floats, first_output: Ints, sets: Array, chosen: Ints, table: Floats,
    columns: Floats, path: Ints, patterns: Array, cells: Floats, out: Floats, total: Floats,
) -> None:  # fmt: skip
    start = 0
    for tree in chosen:
        base = start
        for k in range(len(value)):
            sink, sums = out[first_output[tree] + k], total[first_output[tree] + k]
            for first in range(0, out.shape[3], BLOCK):
                start, count = base, min(BLOCK, out.shape[3] - first)
                for i in range(starts[tree], starts[tree + 1]):
                    node = nodes[i]
                    path[node.depth], width = i, node.width
                    if node.skip > i + 1:
                        split(node, nodes[i + 1], columns, first, count, sets, patterns)
                        continue
                    groups = ((width * (width + 1) // 2 if len(sink) > 1 else width) + CELLS - 1) // CELLS
                    mine, leaf = patterns[line_of(node)], value[k, i]
                    if _follows_its_sibling(nodes, i):
                        both = (patterns[line_of(nodes[i - 1])], mine)
                        _look_up_two(table, start, groups, width, value[k, i - 1], leaf, both, count, cells)
                    elif leaf and not (node.is_left and nodes[i + 1].skip == i + 2):
                        look_up(table, start, groups, width, leaf, mine, count, cells)
                    if leaf:
                        for r in range(0, count, FEW):
                            reached, nothing = lacking(few_at(mine, (r,)), -1), like(few_at(sums, (0,)), 0.0)
                            add_to(sums, (first + r,), where(reached, leaf, nothing))
                    start += groups << width
                    leave(nodes, path, node.depth, cells, sink, first, count)


@helper
def _look_up_two(
    table: Floats, start: int, groups: int, width: int, left: float, right: float, both: tuple[Array, Array],
    count: int, cells: Floats,
) -> None:  # fmt: skip
    """As ``look_up`` for two sibling leaves, in one pass over the cells. ``start`` is the right one's."""
    for group in range(groups):
        lefts, rights = start + (group - groups << width), start + (group << width)
        for r in range(count):
            gained = cells_at(table, ((lefts + both[0][r]) * CELLS,)) * left
            gained = gained + cells_at(table, ((rights + both[1][r]) * CELLS,)) * right
            add_to(cells, ((group * count + r) * CELLS,), gained)
