"""What every solver of a game looks like."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from whybox.arrays import Bools, Floats, Ints


class Solver(ABC):
    """A list of coalitions, and a way from their worths to the players' values.

    The first coalition is the empty one and the last is the full one. A solver never changes, so one
    serves any number of games and threads.
    """

    players: int
    count: int  # of coalitions
    exact = False

    @abstractmethod
    def coalitions(self, ids: Ints) -> Bools:
        """The members of some coalitions, (ids, players)."""

    @abstractmethod
    def solve(self, worths: Floats) -> tuple[Floats, Floats]:
        """Turn (games, coalitions, outputs) into values and standard errors, (games, players, outputs)."""


def small_sample_factor(freedom: float) -> float:
    """Widen a standard error from few draws, so that 1.96 of them still make a 95% interval."""
    from scipy.special import ndtri, stdtrit

    return float(stdtrit(freedom, 0.975) / ndtri(0.975))


def apply(matrix: Floats, numbers: Floats) -> Floats:
    """Multiply the middle axis of (games, coalitions, outputs) by a matrix, in one call of BLAS."""
    return np.tensordot(numbers, matrix, (1, 1)).transpose(0, 2, 1)
