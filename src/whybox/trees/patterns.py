"""A row matters to a leaf only through its *pattern*: the bit set of the path's slots that it fails.

A walk keeps patterns as (2 * depth + is_left, rows). What the leaves give a row is added up in
*cells*, as (groups * rows, CELLS): cell c of row r is at [c // CELLS * rows + r, c % CELLS]. Shapley
values have one cell per slot. With interactions, slot s has s + 1 cells: one for each slot before
it, and then its Shapley value. A slot keeps its player all through a subtree, so its cells move to
the result only once, when the walk leaves that subtree.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whybox.arrays import Array, Floats, Ints
from whybox.trees.jit import helper
from whybox.trees.lanes import CELLS, FEW, above, add_to, at_most, cells_at, few_at, store, where
from whybox.trees.lowering import Node, aligned, passes

WIDEST = 30  # players on a path


class Background(NamedTuple):
    """Some of the background's rows."""

    columns: Floats
    rows: int
    weight: float  # of each


def pattern_space(levels: int, rows: int) -> Array:
    """Room for the patterns of a walk. The root's are zero."""
    return aligned((2 * levels, -(-rows // FEW) * FEW + FEW), np.uint32)


@helper
def line_of(node: Node) -> int:
    """Where the rows' patterns at a node are, once :func:`split` has seen its parent."""
    return int(2 * node.depth + node.is_left)


@helper
def split(
    node: Node, left: Node, columns: Floats, first: int, count: int, sets: Array, patterns: Array
) -> None:
    """Work out the patterns at both children of a node, for ``count`` rows from ``first`` on."""
    before, lefts, rights = patterns[line_of(node)], patterns[2 * left.depth + 1], patterns[2 * left.depth]
    x, bit, threshold = columns[left.column], np.uint32(1 << left.slot), left.threshold
    if left.category_set >= 0:
        for r in range(count):
            turned = bit * np.uint32(passes(left, x[first + r], sets))
            lefts[r], rights[r] = before[r] | bit ^ turned, before[r] | turned
    elif left.missing_left:
        for r in range(0, count, FEW):
            passed, right = few_at(before, (r,)), above(few_at(x, (first + r,)), threshold)
            store(lefts, (r,), where(right, passed | bit, passed))
            store(rights, (r,), where(right, passed, passed | bit))
    else:
        for r in range(0, count, FEW):
            passed, go_left = few_at(before, (r,)), at_most(few_at(x, (first + r,)), threshold)
            store(lefts, (r,), where(go_left, passed, passed | bit))
            store(rights, (r,), where(go_left, passed | bit, passed))


@helper
def look_up(
    table: Floats, start: int, groups: int, width: int, value: float, mine: Array, count: int, cells: Floats
) -> None:
    """Add each row's line of a leaf's table, which is (groups * 2**width, CELLS) from ``start`` on."""
    for group in range(groups):
        lines, own = start + (group << width), group * count
        for r in range(count):
            add_to(cells, ((own + r) * CELLS,), cells_at(table, ((lines + mine[r]) * CELLS,)) * value)


@helper
def leave(nodes: Array, path: Ints, depth: int, cells: Floats, sink: Floats, first: int, count: int) -> None:
    """After a leaf, move the cells of the slots that end with it to (partners, players, rows)."""
    while depth and not nodes[path[depth]].is_left:
        node = nodes[path[depth]]
        depth -= 1
        if node.earlier:
            continue
        own = node.slot
        if len(sink) > 1:
            own = node.slot * (node.slot + 3) // 2
            for level in range(1, depth + 1):
                other = nodes[path[level]]
                if not other.earlier:
                    _move(cells, own - node.slot + other.slot, sink[other.player, node.player], first, count)
        _move(cells, own, sink[len(sink) - 1, node.player], first, count)


@helper
def _move(cells: Floats, cell: int, line: Floats, first: int, count: int) -> None:
    source, target = cells[cell // CELLS * count * CELLS + cell % CELLS :], line[first:]
    for r in range(count):
        target[r] += source[np.uintp(r * CELLS)]
        source[np.uintp(r * CELLS)] = 0.0
