"""Kernels for moving players along grids.

Moving a player changes a row's leaf only where a grid point leaves the row's path at one of that player's
splits. So each row goes down its own path once, and takes a *detour* at each such split: into the other
child, with the points that go that way. In a detour the player's splits divide the points, and all other
splits divide the rows. At a leaf, those rows at those points gain its value and lose their own leaf's.

Player p owns the points ``bounds[p]:bounds[p + 1]``, which are none if it does not move. A split reads a
point's value from row ``grid_row[column]`` of ``grid``, at the point's place among its player's.
"""

from __future__ import annotations

import numpy as np

from whybox.arrays import Array, Floats, Ints
from whybox.trees.jit import helper, lean_kernel
from whybox.trees.lowering import Node, passes

U = np.uintp  # an unsigned index spares the test for a negative one


@helper
def _split(
    left: Node, x: Floats, sets: Array, lists: Array, source: int, count: int, yes: int, no: int
) -> int:
    """Divide a list in order, without branches, and count what goes left. ``yes`` may be ``source``."""
    taken, threshold = 0, left.threshold
    if left.category_set >= 0:
        for i in range(count):
            item = lists[U(source + i)]
            lists[U(yes + taken)] = lists[U(no + i - taken)] = item
            taken += passes(left, x[item], sets)
    elif left.missing_left:
        for i in range(count):
            item = lists[U(source + i)]
            lists[U(yes + taken)] = lists[U(no + i - taken)] = item
            taken += not x[item] > threshold
    else:
        for i in range(count):
            item = lists[U(source + i)]
            lists[U(yes + taken)] = lists[U(no + i - taken)] = item
            taken += x[item] <= threshold
    return taken


@helper
def _settle(
    nodes: Array, root: int, value: Floats, sets: Array, columns: Floats, first: int, lists: Array,
    spans: Ints, own: Floats,
) -> None:  # fmt: skip
    """Sort the rows by leaf. ``spans`` gets the start and length of each node's, and ``own`` their values."""
    count = own.shape[1]
    for row in range(count):
        lists[row] = row
    spans[0, 0], spans[0, 1] = 0, count
    i = root
    while i < nodes[root].skip:
        start, size = spans[i - root, 0], spans[i - root, 1]
        if size == 0:
            i = nodes[i].skip
            continue
        if nodes[i].skip == i + 1:
            for k in range(len(value)):
                for at in range(start, start + size):
                    own[k, lists[U(at)]] = value[k, i]
        else:
            left = nodes[i + 1]
            taken = _split(left, columns[left.column, first:], sets, lists, start, size, start, count)
            for at in range(size - taken):
                lists[U(start + taken + at)] = lists[U(count + at)]
            spans[i + 1 - root, 0], spans[i + 1 - root, 1] = start, taken
            spans[left.skip - root, 0], spans[left.skip - root, 1] = start + taken, size - taken
        i += 1


@helper
def _credit(
    gain: float, own: Floats, weights: Floats, lists: Array, rows: int, count: int, points: int, size: int,
    steps: Floats, column: int, base: int,
) -> None:  # fmt: skip
    """Add a leaf to ``steps``, where each run of consecutive points starts, and take it off where it ends."""
    total = 0.0
    if len(weights):
        for at in range(rows, rows + count):
            total += weights[lists[U(at)]] * (gain - own[lists[U(at)]])
    at, stop = points, points + size
    while at < stop:
        low = int(lists[U(at)])
        high = low + stop - at
        if lists[U(stop - 1)] != high - 1:  # more runs than one
            high = low + 1
            while lists[U(at + high - low)] == high:
                high += 1
        at += high - low
        if len(weights):
            steps[base + low, column] += total
            steps[base + high, column] -= total
        else:
            for place in range(rows, rows + count):
                row = lists[U(place)]
                steps[U(base + low), U(column + row)] += gain - own[row]
                steps[U(base + high), U(column + row)] -= gain - own[row]


@helper
def _detour(
    nodes: Array, node: int, value: Floats, output: int, sets: Array, columns: Floats, first: int,
    grid: Floats, grid_row: Ints, weights: Floats,
    lists: Array, rows: int, count: int, points: int, size: int, top: int,
    stack: Ints, own: Floats, steps: Floats, base: int,
) -> None:  # fmt: skip
    """Take ``count`` rows and ``size`` points through a subtree. ``lists`` is free from ``top`` on."""
    player, waiting = nodes[node].player, 0
    while True:
        if count and size and nodes[node].skip > node + 1:
            left, right = nodes[node + 1], stack[waiting]  # go left now, and right later
            if left.player == player:
                x = grid[grid_row[left.column]]
                taken = _split(left, x, sets, lists, points, size, top, top + size)
                right[0], right[1], right[2], right[3] = rows, count, top + size, size - taken
                points, top, size = top, top + 2 * size, taken
            else:
                taken = _split(left, columns[left.column, first:], sets, lists, rows, count, top, top + count)
                right[0], right[1], right[2], right[3] = top + count, count - taken, points, size
                rows, top, count = top, top + 2 * count, taken
            right[4], right[5] = left.skip, top
            waiting += right[1] > 0 and right[3] > 0
            node += 1
            continue
        for k in range(len(value) if count and size else 0):
            column = (output + k) * (1 if len(weights) else own.shape[1])
            _credit(value[k, node], own[k], weights, lists, rows, count, points, size, steps, column, base)
        if waiting == 0:
            return
        waiting -= 1
        right = stack[waiting]
        rows, count, points, size, node, top = right[0], right[1], right[2], right[3], right[4], right[5]


@lean_kernel
def sweep(
    nodes: Array, roots: Ints, value: Floats, first_output: Ints, sets: Array, columns: Floats, first: int,
    grid: Floats, grid_row: Ints, bounds: Ints, weights: Floats,
    lists: Array, spans: Ints, held: Ints, stack: Ints, own: Floats, unmoved: Floats, steps: Floats,
) -> None:  # fmt: skip
    """Add these trees to ``unmoved``, (outputs, rows), and what each point changes to ``steps``.

    ``steps`` is (points + players, outputs × rows), and holds differences from one point to the next:
    player p's start at ``bounds[p] + p``. Given ``weights``, it is (points + players, outputs) of sums.
    ``lists`` has room for the rows and the points, twice at each depth and thrice more.
    """
    count, most = own.shape[1], grid.shape[1]
    every = 2 * count  # where the list of all points is
    for point in range(most):
        lists[every + point] = point
    for tree in range(len(roots)):
        root = roots[tree]
        _settle(nodes, root, value, sets, columns, first, lists, spans, own)
        for k in range(len(value)):
            for row in range(count):
                unmoved[first_output[tree] + k, row] += own[k, row]
        i = root
        while i < nodes[root].skip:
            if spans[i - root, 1] == 0 or nodes[i].skip == i + 1:
                i = nodes[i].skip
                continue
            i += 1
            fork = nodes[i]
            player, depth = fork.player, fork.depth
            # held[depth] has the left child's points, the right child's, and where the right child starts.
            source, size = every, bounds[player + 1] - bounds[player]
            if size == 0:
                continue
            if fork.earlier:
                side = 2 * (i >= held[fork.earlier, 4])
                source, size = held[fork.earlier, side], held[fork.earlier, side + 1]
            free = every + most * (2 * depth - 1)
            taken = _split(fork, grid[grid_row[fork.column]], sets, lists, source, size, free, free + most)
            held[depth, 0], held[depth, 1], held[depth, 2] = free, taken, free + most
            held[depth, 3], held[depth, 4] = size - taken, fork.skip
            for side in range(2):
                node, other = (fork.skip, i) if side else (i, fork.skip)
                _detour(
                    nodes, node, value, first_output[tree], sets, columns, first, grid, grid_row, weights,
                    lists, spans[other - root, 0], spans[other - root, 1],
                    held[depth, 2 * side], held[depth, 2 * side + 1], free + 2 * most,
                    stack, own, steps, bounds[player] + player,
                )  # fmt: skip


@lean_kernel
def climb(steps: Floats, start: Floats) -> None:
    """Turn one player's steps into its curves, in place. NumPy's ``cumsum`` is slow along this axis."""
    below = start
    for point in range(len(steps)):
        line = steps[point]
        for column in range(len(line)):
            line[column] += below[column]
        below = line


@lean_kernel
def visit(
    nodes: Array, roots: Ints, value: Floats, first_output: Ints, sets: Array, columns: Floats, first: int,
    grid: Floats, grid_row: Ints, bounds: Ints, chosen: Ints, path: Ints, gone: Ints, unmoved: Floats,
    changes: Floats,
) -> None:  # fmt: skip
    """Move each row to a few points of its own, and add what that changes to (rows, picks, outputs).

    Player p owns ``chosen[:, bounds[p]:bounds[p + 1]]``, in which -1 is no point.
    """
    turn = 0
    for tree in range(len(roots)):
        for row in range(len(chosen)):
            turn += 1  # gone[pick] == turn once that pick has left this row's path in this tree
            leaf, depth = roots[tree], 0
            while nodes[leaf].skip > leaf + 1:
                left = nodes[leaf + 1]
                path[depth] = leaf + 1
                depth += 1
                leaf = leaf + 1 if passes(left, columns[left.column, first + row], sets) else left.skip
            for k in range(len(value)):
                unmoved[row, first_output[tree] + k] += value[k, leaf]
            for step in range(depth):
                fork = nodes[path[step]]
                went_left = leaf < fork.skip
                for pick in range(bounds[fork.player], bounds[fork.player + 1]):
                    point = chosen[row, pick]
                    if point < 0 or gone[pick] == turn:
                        continue
                    if passes(fork, grid[grid_row[fork.column], point], sets) == went_left:
                        continue
                    gone[pick] = turn
                    node = fork.skip if went_left else path[step]
                    while nodes[node].skip > node + 1:
                        left = nodes[node + 1]
                        moved = left.player == fork.player
                        x = grid[grid_row[left.column], point] if moved else columns[left.column, first + row]
                        node = node + 1 if passes(left, x, sets) else left.skip
                    for k in range(len(value)):
                        changes[row, pick, first_output[tree] + k] += value[k, node] - value[k, leaf]
