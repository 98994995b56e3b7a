"""Put computed numbers into results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from whybox.arrays import Floats
from whybox.effects.grids import Axis, count_rows
from whybox.model.predictor import Predictor
from whybox.results.effects import Effect, Effects
from whybox.table import Table


class Assembler:
    """What all the effects of one call have in common."""

    def __init__(
        self, predictor: Predictor, table: Table, weights: Floats | None, method: str, notes: Iterable[str]
    ) -> None:
        self._table, self._weights, self._notes = table, weights, tuple(notes)
        self._shared: dict[str, Any] = {
            "method": method,
            "scale": predictor.scale,
            "units": predictor.units,
            "outputs": predictor.outputs,
            "_library": table.library,
        }
        self._effects: list[Effect] = []

    def add(self, axes: Sequence[Axis], notes: Iterable[str], **fields: Any) -> None:
        """Add the effect of one feature or a pair."""
        blank = axes[0].data.missing
        blanks = int(blank.sum()) if self._weights is None else float(self._weights[blank].sum())
        self._effects.append(
            Effect(
                features=tuple(axis.data.name for axis in axes),
                grid=tuple(axis.points.values() for axis in axes),
                counts=count_rows(axes, self._weights),
                missing_count=blanks if len(axes) == 1 else 0,
                notes=(*self._notes, *(note for axis in axes for note in axis.notes), *notes),
                _total=len(self._table) if self._weights is None else float(self._weights.sum()),
                _kinds=tuple(axis.data.kind for axis in axes),
                _stretches=tuple(axis.stretch for axis in axes),
                **self._shared,
                **fields,
            )
        )

    def finish(self, rows: Table | None = None) -> Effects:
        """All of them, with each note once. ``rows`` are those of the individual curves."""
        notes = dict.fromkeys(note for effect in self._effects for note in effect.notes)
        return Effects(
            _effects=tuple(self._effects),
            _names=self._table.names,
            _rows=rows,
            notes=tuple(notes),
            **self._shared,
        )
