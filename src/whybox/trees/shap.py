"""Exact Shapley values and interactions of a sum of trees."""

from __future__ import annotations

import numpy as np

from whybox.arrays import Floats, batches
from whybox.running import ordered_map, progress_bar
from whybox.table import Players, Table
from whybox.trees.cover import add_by_cover, expected_value
from whybox.trees.hybrids import add_by_hybrids
from whybox.trees.lowering import Lowered, aligned, lower
from whybox.trees.reading import Reading


def _lower(reading: Reading, players: Players) -> Lowered:
    return lower(reading.ensemble, np.where(reading.source < 0, -1, players.of_column[reading.source]))


def cheap_background(reading: Reading, players: Players) -> bool:
    """Whether a large background costs little more than a small one."""
    return False


class TreeShap:
    """Explains rows against a background, or by cover if there is none. Picklable and thread-safe."""

    def __init__(self, reading: Reading, players: Players, background: Table | None) -> None:
        self._reading, self._players, self._trees = reading, len(players), _lower(reading, players)
        self._count = 0 if background is None else len(background)
        if background is None:
            self.baseline = expected_value(self._trees)
        else:
            self._others = self._trees.columns(reading.encode(background))
            self.baseline = self._trees.predict(self._others, self._count).mean(axis=0)

    def values(self, table: Table, threads: int, progress: bool | None) -> tuple[Floats, Floats]:
        """Shapley values (rows, players, outputs), and the predictions."""
        return self._explain(table, threads, progress, False)

    def interactions(self, table: Table, threads: int, progress: bool | None) -> tuple[Floats, Floats]:
        """Interactions (rows, players, players, outputs), and the predictions."""
        return self._explain(table, threads, progress, True)

    def _explain(
        self, table: Table, threads: int, progress: bool | None, pairs: bool
    ) -> tuple[Floats, Floats]:
        trees, outputs = self._trees, len(self.baseline)
        values = np.zeros((len(table), *[self._players] * (1 + pairs), outputs))
        prediction = np.empty((len(table), outputs))
        chosen, real = np.flatnonzero(trees.widths), trees.players >= 0
        used = trees.players[real]

        def work(rows: slice) -> int:
            count = rows.stop - rows.start
            columns = trees.columns(self._reading.encode(table.take(rows)))
            prediction[rows] = trees.predict(columns, count)
            if not len(chosen):
                return count
            out = aligned((outputs, 1 + pairs * len(real), len(real), count))
            if self._count:
                add_by_hybrids(trees, chosen, self._others, self._count, columns, 0, out)
                out /= self._count
            else:
                add_by_cover(trees, chosen, columns, 0, out)
            if pairs:
                both = (out[:, :-1] + out[:, :-1].swapaxes(1, 2)) / 2
                diagonal = np.arange(len(real))
                both[:, diagonal, diagonal] = out[:, -1] - both.sum(axis=1)
                values[rows, used[:, None], used] = both[:, real][:, :, real].T
            else:
                values[rows, used] = out[:, 0, real].T
            return count

        with progress_bar(len(table), "Explaining", progress) as advance:
            for done in ordered_map(work, batches(len(table), 1, 1024), threads):
                advance(done)
        return values, prediction
