"""The samples around a row of a table, and their weights.

Every cell of a sample is a real cell of its column, drawn from the background independently of the
others. That draw does not depend on the row, so one sample, predicted once, serves every row under
that row's own weights. A row redraws only what this serves badly: the rare side of a condition, or
everything if few samples are near it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from whybox.arrays import Bools, Floats, Ints, generator
from whybox.surrogates.local_fit import effective_samples
from whybox.surrogates.quartiles import cut_column, step_in_words
from whybox.table import Table

_RARE = 0.05  # each side of a condition gets about this share of the samples, or more
_NEVER = 1e-6  # stands for the chance of a cell that the background lacks


@dataclass(frozen=True)
class Neighbours:
    """One row's samples."""

    design: Floats  # (features, samples): whether a condition holds, or a number in standard deviations
    weights: Floats
    redrawn: Ints  # which samples are not the shared ones
    source: Ints  # (features, redrawn): the row of the pool that gives each of their cells


class Sampler:
    """Draws from ``pool``: its first ``typical`` rows are the background, and the rest are explained.

    Attributes
    ----------
    shared : (features, samples) rows of the pool that give the cells of the shared sample.
    cells : (features, pool rows), numbered through all columns.
    share : of the background in each cell.
    conditions, sloped : (explained rows, features): what a weight is for, and whether it is a slope.
    """

    def __init__(
        self, pool: Table, typical: int, discretize: bool, width: float, budget: int, random_state: int
    ) -> None:
        self.typical, self._seed = typical, random_state
        self._steepness = 1 / (2 * width**2)
        self.cells = np.empty((pool.width, len(pool)), np.int32)
        self.conditions = np.empty((len(pool) - typical, pool.width), object)
        self.sloped = np.zeros(self.conditions.shape, bool)
        # In standard deviations from the background's mean, and NaN where there is no slope to measure.
        self._scores = np.full(self.cells.shape if not discretize else (pool.width, 0), np.nan)
        used = 0
        for j in range(pool.width):
            column = pool.column(j)
            cells, self.conditions[:, j] = cut_column(column, typical)
            self.cells[j], used = cells + used, used + int(cells.max()) + 1
            if not discretize and not column.discrete and (step := self._standardize(j, column.numbers)):
                self.sloped[:, j] = ~np.isnan(self._scores[j, typical:])
                self.conditions[self.sloped[:, j], j] = step_in_words(column, step)
        self.share = np.bincount(self.cells[:, :typical].ravel(), minlength=used) / typical
        self.shared = generator(random_state).integers(typical, size=(pool.width, budget))
        self._shared_cells = np.take_along_axis(self.cells, self.shared, 1)
        self._shared_scores = self._scores if discretize else np.take_along_axis(self._scores, self.shared, 1)

    def _standardize(self, j: int, numbers: Floats) -> float:
        """Fill in the scores of a column that varies, and return its standard deviation."""
        finite = np.isfinite(numbers)
        known = numbers[: self.typical][finite[: self.typical]]
        if not len(known) or known.min() == known.max():
            return 0.0
        size = np.abs(known).max()  # so that squares neither overflow nor vanish
        mean, spread = (known / size).mean(), (known / size).std()
        self._scores[j, finite] = (numbers[finite] / size - mean) / spread
        return float(spread * size)

    def chances(self, row: int) -> Floats:
        """The share of the background that meets each of a row's conditions."""
        return np.asarray(self.share[self.cells[:, self.typical + row]])

    def unseen(self) -> Bools:
        """Which conditions (explained rows, features) no background row meets."""
        return np.asarray((self.share[self.cells[:, self.typical :]].T == 0) & ~self.sloped)

    def around(self, row: int) -> Neighbours:
        """The samples of one explained row."""
        at, sloped, chance = self.typical + row, self.sloped[row], self.chances(row)
        rng = generator(self._seed, 1)  # the same for every row, so its neighbours in X do not matter
        varies = ~sloped & (chance > 0) & (chance < 1)
        holds = self._shared_cells == self.cells[:, at, None]
        scores = self._shared_scores[sloped]
        distance = self._distances(scores, at, sloped).sum(axis=0)
        far = math.exp(-min(self._steepness, 50))  # the kernel's factor for a condition that fails
        p = chance[varies]
        # The share of the shared sample that counts. For conditions it is known, however rare they are.
        useful = np.prod((p + (1 - p) * far) ** 2 / (p + (1 - p) * far**2))
        useful *= effective_samples(self._kernel(distance)) / len(distance)
        source, redrawn = self.shared, np.full(len(distance), useful < 0.5)
        if redrawn[0]:
            chance[varies] = np.minimum(p / (p + (1 - p) * far), 1 - _NEVER)
            source = np.stack([self._draw_near(j, row, chance[j], rng) for j in range(len(chance))])
            holds = np.take_along_axis(self.cells, source, 1) == self.cells[:, at, None]
            scores = np.take_along_axis(self._scores[sloped], source[sloped], 1)

        rare = np.flatnonzero(~sloped & (chance < 1) & (np.minimum(chance, 1 - chance) < _RARE))
        sides, rate = chance[rare] < 0.5, min(_RARE, 0.5 / max(1, len(rare)))
        own_sample = bool(redrawn[0])
        if len(rare):
            source, forced = source.copy(), (rng.random(len(distance)) / rate).astype(np.intp)
            for turn, (j, side) in enumerate(zip(rare, sides, strict=True)):
                samples = np.flatnonzero(forced == turn)
                source[j, samples], holds[j, samples] = self._draw(j, at, side, len(samples), rng), side
            redrawn |= forced < len(rare)
        # Importance weights: the kernel, over how much likelier than the background a sample was drawn.
        weights = np.ones(len(distance)) if own_sample else self._kernel(distance - holds[varies].sum(axis=0))
        odds = 1 / np.where(chance[rare] == 0, _NEVER, np.where(sides, chance[rare], 1 - chance[rare]))
        weights /= 1 - rate * len(rare) + rate * odds @ (holds[rare] == sides[:, None])

        design = holds.astype(np.float64)
        if len(scores):
            design[sloped] = _filled(scores, weights)
        return Neighbours(design, weights, np.flatnonzero(redrawn), source[:, redrawn])

    def _distances(self, scores: Floats, at: int, columns: Bools | list[int]) -> Floats:
        """Squared, from a row. A missing value is as far as a condition that fails."""
        if not len(scores):
            return np.zeros((1, self.shared.shape[1]))
        squares = np.square(np.clip(scores - self._scores[columns, at, None], -1e6, 1e6))
        squares[np.isnan(squares)] = 1
        return squares

    def _kernel(self, distance: Floats) -> Floats:
        return np.asarray(np.exp((distance.min() - distance) * self._steepness))

    def _draw(self, j: int, at: int, inside: bool, count: int, rng: np.random.Generator) -> Ints:
        """Rows that meet a row's condition, or that fail it. If none meets it, the row itself does."""
        donors = np.flatnonzero((self.cells[j, : self.typical] == self.cells[j, at]) == inside)
        return rng.choice(donors, count) if len(donors) else np.full(count, at)

    def _draw_near(self, j: int, row: int, chance: float, rng: np.random.Generator) -> Ints:
        """The kernel is a product over the columns, so each can be drawn with its factor folded in."""
        at, budget = self.typical + row, self.shared.shape[1]
        if self.sloped[row, j]:
            nearness = self._kernel(self._distances(self._scores[[j], : self.typical], at, [j])[0])
            return rng.choice(self.typical, budget, p=nearness / nearness.sum())
        inside = rng.random(budget) < chance
        return np.where(inside, self._draw(j, at, True, budget, rng), self._draw(j, at, False, budget, rng))


def _filled(scores: Floats, weights: Floats) -> Floats:
    """Put missing values at the weighted mean, where they say nothing about the slope."""
    blank = np.isnan(scores)
    for j in np.flatnonzero(blank.any(axis=1)):
        known = ~blank[j]
        total = weights[known].sum()
        scores[j, blank[j]] = scores[j, known] @ weights[known] / total if total else 0
    return scores
