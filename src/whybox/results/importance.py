"""One number per feature."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from whybox.arrays import Floats, Ints
from whybox.errors import check_choice, check_count
from whybox.model import Output
from whybox.model.predictor import find_outputs
from whybox.results.base import Result
from whybox.table import make_frame
from whybox.table.column import objects

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Importance(Result):
    """One number for each feature, pair of features or player.

    Attributes
    ----------
    values, std_error : ndarray of shape (features, outputs)
        The numbers in the order of ``features``. The error is zero where they are exact.
    features : tuple
        Names, or pairs of names.
    outputs : tuple
        The classes or targets that the numbers are about.
    method, scale, units, notes
        How the numbers were made, what they measure, and what to know when reading them.

    Examples
    --------
    >>> import whybox as wb
    >>> game = wb.Game.from_table({("a",): 1, ("b",): 3, ("a", "b"): 6})
    >>> game.shapley().to_frame()["feature"].tolist()
    ['b', 'a']
    """

    values: Floats
    std_error: Floats
    features: tuple[Any, ...]
    outputs: tuple[Any, ...]
    _title: str = "What drives the model"
    _detail: str = ""  # a line under the title that says how to read the numbers

    def _ranking(self, outputs: list[int]) -> Ints:
        return np.argsort(-self.values[:, outputs].sum(axis=1), kind="stable")

    def _outputs(self, output: Output) -> list[int]:
        return list(range(len(self.outputs))) if output is None else find_outputs(output, self.outputs)

    def _labels(self, order: Ints) -> list[str]:
        names = (self.features[j] for j in order)
        return [" × ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in names]

    def _columns(self) -> dict[str, Any]:
        order, width = self._ranking(self._outputs(None)), len(self.outputs)
        return {
            "feature": np.repeat(objects(self._labels(order)), width),
            "output": list(self.outputs) * len(order),
            "value": self.values[order].ravel(),
            "std_error": self.std_error[order].ravel(),
        }

    def _summary(self) -> tuple[str, dict[str, Any]]:
        return f"Importance ({self.method}): {self.units}", self._columns()

    def to_frame(self) -> Any:
        """A frame of ``feature``, ``output``, ``value`` and ``std_error``, largest first."""
        return make_frame(self._columns(), self._library)

    def plot(
        self, kind: str | None = None, *, ax: Axes | None = None, top: int = 15, output: Output = None
    ) -> Axes:
        """Draw the largest values as bars, with 95% intervals where they are estimates.

        Parameters
        ----------
        kind : "bar", optional
        ax : Axes, optional
            Where to draw.
        top : int
            How many features to show.
        output : label or list, optional
            The outputs to show, side by side. All by default.
        """
        from whybox.plots.bars import bars

        check_choice("kind", kind, (None, "bar"))
        outputs = self._outputs(output)
        sizes = np.abs(self.values[:, outputs]).sum(axis=1)
        shown = np.argsort(-sizes, kind="stable")[: check_count("top", top)]
        order = self._ranking(outputs)
        order = order[np.isin(order, shown)]
        names = [str(self.outputs[k]) for k in outputs]
        detail = [self._detail]
        if len(names) == 1 and names[0] not in ("prediction", "worth") and names[0] not in self.units:
            detail.append(f"Output: {names[0]}.")
        if len(order) < len(sizes):
            detail.append(f"The largest {len(order)} of {len(sizes):,}.")
        picked = np.ix_(order, np.array(outputs))
        labels, words = self._labels(order), " ".join(filter(None, detail))
        return bars(
            ax, labels, self.values[picked], self.std_error[picked], names, self.units, self._title, words
        )
