"""One flat format for every tree library."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whybox.arrays import Bools, Floats

Int32s = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """A sum of trees with constant leaves, over a matrix of encoded features.

    The nodes of all trees share the per-node arrays; tree t has ``starts[t]:starts[t + 1]``, root
    first. Children are positions in those arrays, in any order, and nodes may be unreachable.

    A row with value x of a node's feature goes left

    - if x is NaN: when ``missing_left``;
    - else if ``category_set`` is -1: when ``x <= threshold`` (either may be infinite);
    - else: when x is a whole number from 0 to ``category_sets.shape[1] - 1`` and
      ``category_sets[category_set, int(x)]``.

    Tree t adds its leaf's ``value`` to the outputs from ``first_output[t]`` on.
    """

    starts: Int32s  # (trees + 1,)
    left: Int32s  # (nodes,), -1 at a leaf
    right: Int32s
    feature: Int32s
    threshold: Floats
    missing_left: Bools
    category_set: Int32s
    category_sets: Bools  # (sets, codes)
    value: Floats  # (nodes, values per leaf), with learning rate and averaging applied
    cover: Floats  # training weight that reached the node; may be zero
    first_output: Int32s  # (trees,)
    offset: Floats  # (outputs,)
    n_features: int
