"""What is lost when one player leaves and all others stay."""

from __future__ import annotations

import numpy as np

from whybox.arrays import Bools, Floats, Ints
from whybox.games.solver import Solver


class LeaveOneOut(Solver):
    """Between the empty and the full coalition come those that lack one player each."""

    exact = True

    def __init__(self, players: int) -> None:
        self.players, self.count = players, players + 2

    def coalitions(self, ids: Ints) -> Bools:
        return np.asarray((ids[:, None] != np.arange(1, self.players + 1)) & (ids[:, None] > 0))

    def solve(self, worths: Floats) -> tuple[Floats, Floats]:
        values = worths[:, -1:] - worths[:, 1:-1]
        return values, np.zeros_like(values)
