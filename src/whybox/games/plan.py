"""Choose a solver for a method and a budget."""

from __future__ import annotations

from dataclasses import dataclass

from whybox.errors import WhyboxError
from whybox.games.exact import MAX_EXACT_PLAYERS, Enumeration
from whybox.games.solver import Solver


@dataclass
class Plan:
    """How to solve games of up to ``players`` players."""

    method: str
    players: int
    budget: int | None
    random_state: int

    def __post_init__(self) -> None:
        if self.players > MAX_EXACT_PLAYERS:
            raise WhyboxError("There are too many features to enumerate; join some with groups=.")
        self.name, self.additive = "exact", True
        self.notes: tuple[str, ...] = ()

    def size_for(self, active: int) -> int:
        """The number of players of the solver for a game in which only some can matter."""
        return active

    def solver(self, players: int) -> Solver:
        """The solver for this many players."""
        return Enumeration(players)
