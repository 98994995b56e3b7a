"""Predictions shared out among features and pairs of features."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from whybox.errors import WhyboxError, check_choice, check_count
from whybox.model import Output
from whybox.results.attribution import Attribution, RowResult
from whybox.results.base import SHOWN_ROWS, one_output, quantity
from whybox.results.importance import Importance
from whybox.table import Feature, make_frame
from whybox.table.column import objects

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Interactions(RowResult):
    """Shapley interaction values. Indexing selects rows by position.

    Attributes
    ----------
    values : ndarray of shape (rows, features, features, outputs)
        Half of each pair's interaction stands on either side of the diagonal, and each feature's
        own effect on it. Summing over the third axis gives the SHAP values.
    baseline, prediction, features, outputs, index, data, background, method, scale, units, notes
        As in :class:`Attribution`.

    Examples
    --------
    >>> import numpy as np
    >>> import whybox as wb
    >>> pairs = wb.shap_interactions(lambda X: X[:, 0] * X[:, 1], [[2.0, 3.0]], background=np.zeros((1, 2)))
    >>> pairs.importance().features, pairs.importance().values.round(6).tolist()
    ((('x0', 'x1'),), [[6.0]])
    """

    def attribution(self) -> Attribution:
        """The SHAP values that these interactions add up to."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        values = self.values.sum(axis=2)
        fields.update(values=values, std_error=np.zeros(values.shape))
        return Attribution(**fields)

    def importance(self) -> Importance:
        """The mean absolute interaction of each pair, both halves together."""
        return self._pairs()

    def _pairs(self, most: int | None = None) -> Importance:
        """All pairs, or only the strongest: thousands of features have too many to name them all."""
        first, second = np.triu_indices(len(self.features), 1)
        sizes = 2 * self._mean_size(self.values)[first, second]
        if most is not None:
            kept = np.argsort(-sizes.sum(axis=1), kind="stable")[:most]
            first, second, sizes = first[kept], second[kept], sizes[kept]
        about = self._subject()
        return Importance(
            values=sizes,
            std_error=np.zeros(sizes.shape),
            features=tuple((self.features[i], self.features[j]) for i, j in zip(first, second, strict=True)),
            outputs=self.outputs,
            method=self.method,
            scale=self.scale,
            units=f"mean size of interaction, in {about}",
            notes=self.notes,
            _library=self._library,
            _title="Which features act together",
            _detail=f"Compared with {self.background}.",
        )

    def _summary(self) -> tuple[str, dict[str, Any]]:
        pairs = self._pairs(max(1, SHOWN_ROWS // len(self.outputs)))
        columns = pairs._columns()
        del columns["std_error"]
        rows = "1 row" if len(self) == 1 else f"{len(self):,} rows"
        headline = f"Interactions ({self.method}) of {rows}: {pairs.units}"
        if (count := math.comb(len(self.features), 2)) > len(pairs.features):
            headline += f", for the strongest {len(pairs.features)} of {count:,} pairs"
        return f"{headline}, compared with {self.background}", columns

    def to_frame(self) -> Any:
        """A frame of ``row``, ``feature``, ``partner``, ``output`` and ``contribution``."""
        row, first, second, output = np.indices(self.values.shape).reshape(4, -1)
        names = objects(self.features)
        columns = {
            "row": self.index[row],
            "feature": names[first],
            "partner": names[second],
            "output": objects(self.outputs)[output].tolist(),
            "contribution": self.values.ravel(),
        }
        return make_frame(columns, self._library)

    def plot(
        self,
        kind: str | None = None,
        *,
        ax: Axes | None = None,
        top: int = 12,
        output: Output = None,
        feature: Feature | None = None,
    ) -> Axes:
        """Draw the interactions.

        Parameters
        ----------
        kind : {"heatmap", "bar", "scatter"}, optional
            A heat map of the pairs' strengths (the default), the strongest pairs as bars, or one
            feature's SHAP values coloured by its strongest partner (the default with ``feature``).
        ax : Axes, optional
            Where to draw.
        top : int
            How many features, or pairs for bars, to show.
        output : label, optional
            Which output, if there are several.
        feature : name, optional
            The feature of a scatter plot; by default the column that interacts most.
        """
        from whybox.plots.maps import pair_map

        check_choice("kind", kind, (None, "heatmap", "bar", "scatter"))
        if feature is not None and kind not in (None, "scatter"):
            raise WhyboxError(f'feature belongs to kind="scatter", not to {kind!r}; leave it out.')
        if kind == "bar":
            return self.importance().plot(ax=ax, top=top, output=output)
        k = one_output(output, self.outputs)
        sizes = 2 * self._mean_size(self.values[..., k])
        np.fill_diagonal(sizes, 0)
        ranking = np.argsort(-sizes.sum(axis=1), kind="stable")
        order = ranking[: check_count("top", top)]
        if kind == "scatter" or feature is not None:
            plain = (int(i) for i in ranking if self._column(i))  # a group has no value to plot
            j = next(plain, 0) if feature is None else self._position(feature)
            partners = (i for i in np.argsort(-sizes[j]) if sizes[j, i] > 0 and self._column(i))
            color = next((self.features[i] for i in partners), None)
            return self.attribution().plot(ax=ax, output=output, feature=self.features[j], color=color)
        names, about = [self.features[j] for j in order], quantity(self.outputs[k], self.units)
        detail = f"Compared with {self.background}."
        if len(names) < len(self.features):
            detail += f" The top {len(names)} of {len(self.features):,} features."
        return pair_map(ax, names, sizes[np.ix_(order, order)], about, detail)
