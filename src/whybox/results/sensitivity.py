"""The results of sensitivity analysis."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from whybox.arrays import Array, Floats, Ints
from whybox.errors import check_choice, check_count
from whybox.model import Output
from whybox.results.base import SHOWN_ROWS, Result, one_output, quantity
from whybox.results.importance import Importance
from whybox.table import format_value, make_frame
from whybox.table.column import objects

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Indices(Result):
    """Several numbers for each feature."""

    features: tuple[str, ...]
    outputs: tuple[Any, ...]

    def _sizes(self) -> Floats:
        """What ranks the features, for each output."""
        raise NotImplementedError

    def _numbers(self) -> dict[str, Array]:
        """Columns of the frame, each of shape (features, outputs)."""
        raise NotImplementedError

    def _columns(self) -> dict[str, Any]:
        order = np.argsort(-self._sizes().sum(axis=1), kind="stable")
        return {
            "feature": np.repeat(objects(self.features)[order], len(self.outputs)),
            "output": list(self.outputs) * len(order),
            **{name: numbers[order].ravel() for name, numbers in self._numbers().items()},
        }

    def _about(self) -> str:
        return quantity(self.outputs[0], self.units) if len(self.outputs) == 1 else "outputs"

    def _estimates(self, *names: str) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        for name in names:
            index = getattr(self, name)
            columns |= {name: index.values, f"{name}_std_error": index.std_error}
        return columns

    def _shown(self, top: int, output: Output) -> tuple[Ints, int, str]:
        """The features to draw, the output, and words for any features left out."""
        k = one_output(output, self.outputs)
        order = np.argsort(-self._sizes()[:, k], kind="stable")[: check_count("top", top)]
        hidden = len(order) < len(self.features)
        return order, k, f" The largest {len(order)} of {len(self.features):,}." * hidden

    def _bars(self, ax: Axes | None, order: Ints, k: int, series: dict[str, Importance], *words: str) -> Axes:
        from whybox.plots.bars import bars

        values = np.stack([index.values[order, k] for index in series.values()], axis=1)
        errors = np.stack([index.std_error[order, k] for index in series.values()], axis=1)
        ax = bars(ax, [self.features[j] for j in order], values, errors, list(series), *words)
        if legend := ax.get_legend():
            legend.set_loc("lower right")  # beside the shortest bars
        return ax

    def to_frame(self) -> Any:
        """A frame with a row for each feature and output, the most influential first."""
        return make_frame(self._columns(), self._library)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SobolIndices(_Indices):
    """The share of the prediction's variance that each input accounts for.

    Attributes
    ----------
    first_order : Importance
        The share that an input explains alone. An estimate can fall a little below zero.
    total : Importance
        The share that involves the input, alone or in interactions.
    variance : ndarray of shape (outputs,)
        The variance that is shared out, in ``units`` squared.
    features, outputs, method, scale, units, notes

    Examples
    --------
    >>> import whybox as wb
    >>> indices = wb.sobol(lambda X: X["a"] + 2 * X["b"], bounds={"a": (0, 1), "b": (0, 1)})
    >>> indices.first_order.values[:, 0].round(2).tolist()
    [0.2, 0.8]
    """

    first_order: Importance
    total: Importance
    variance: Floats

    def _sizes(self) -> Floats:
        return self.total.values

    def _numbers(self) -> dict[str, Array]:
        return self._estimates("first_order", "total")

    def _summary(self) -> tuple[str, dict[str, Any]]:
        return f"Sobol indices: shares of the variance of the {self._about()}", self._columns()

    def plot(
        self, kind: str | None = None, *, ax: Axes | None = None, top: int = 15, output: Output = None
    ) -> Axes:
        """Draw both indices as bars, with 95% intervals.

        Parameters
        ----------
        kind : "bar", optional
        ax : Axes, optional
        top : int
            How many inputs to show.
        output : label, optional
            Needed if there are several.
        """
        check_choice("kind", kind, (None, "bar"))
        order, k, rest = self._shown(top, output)
        return self._bars(
            ax,
            order,
            k,
            {"alone (first order)": self.first_order, "in all (total)": self.total},
            f"share of the variance of the {quantity(self.outputs[k], self.units)}",
            "What the prediction's variance comes from",
            f"Sobol indices. The gap between an input's two bars is its part in interactions.{rest}",
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MorrisEffects(_Indices):
    """A summary of each input's elementary effects, in ``units`` over the input's whole range.

    Attributes
    ----------
    mu : Importance
        The mean effect, which gives the direction.
    mu_star : Importance
        The mean absolute effect, which ranks the inputs.
    sigma : Importance
        The standard deviation of the effects, which comes from curvature and interactions.
    features, outputs, method, scale, units, notes

    Examples
    --------
    >>> import whybox as wb
    >>> effects = wb.morris(lambda X: X["a"] - 5 * X["b"], bounds={"a": (0, 1), "b": (0, 1)})
    >>> effects.to_frame()["feature"].tolist()
    ['b', 'a']
    """

    mu: Importance
    mu_star: Importance
    sigma: Importance

    def _sizes(self) -> Floats:
        return self.mu_star.values

    def _numbers(self) -> dict[str, Array]:
        return self._estimates("mu", "mu_star", "sigma")

    def _summary(self) -> tuple[str, dict[str, Any]]:
        return f"Morris effects: {self.mu.units}", self._columns()

    def plot(
        self, kind: str | None = None, *, ax: Axes | None = None, top: int = 15, output: Output = None
    ) -> Axes:
        """Draw ``mu_star`` and ``sigma``, with 95% intervals.

        Parameters
        ----------
        kind : "bar" or "scatter", optional
            Side by side (the default), or one against the other.
        ax : Axes, optional
        top : int
            How many inputs to show.
        output : label, optional
            Needed if there are several.
        """
        from whybox.plots.sensitivity import effect_plane

        check_choice("kind", kind, (None, "bar", "scatter"))
        order, k, rest = self._shown(top, output)
        what, heading = quantity(self.outputs[k], self.units), "Which inputs matter, and how evenly"
        if kind == "scatter":
            points = np.stack([self.mu_star.values[order, k], self.sigma.values[order, k]], axis=1)
            errors = np.stack([self.mu_star.std_error[order, k], self.sigma.std_error[order, k]], axis=1)
            detail = f"Morris effects on the {what}, over each input's range. Higher up means more curvature "
            labels = [self.features[j] for j in order]
            return effect_plane(ax, labels, points, errors, heading, f"{detail}or interaction.{rest}")
        return self._bars(
            ax,
            order,
            k,
            {"mean size (μ*)": self.mu_star, "spread (σ)": self.sigma},
            f"change in {what} over the input's range",
            heading,
            f"Morris effects. A large spread means curvature or interactions.{rest}",
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OneAtATime(_Indices):
    """How one row's prediction moves when each input alone goes to a low and a high value.

    Attributes
    ----------
    low, high : Importance
        The change from ``baseline`` with the input at its low value, and at its high value.
    low_inputs, high_inputs : ndarray of shape (features, outputs)
        Those values. For a category they are the labels with the lowest and the highest prediction.
    base : tuple
        The base row's value of each feature, with None for missing.
    baseline : ndarray of shape (outputs,)
        The base row's prediction.
    features, outputs, method, scale, units, notes

    Examples
    --------
    >>> import whybox as wb
    >>> swings = wb.one_at_a_time(lambda X: 10 - X["a"], bounds={"a": (0, 4)})
    >>> swings.base, swings.low.values.tolist()
    ((2.0,), [[2.0]])
    """

    low: Importance
    high: Importance
    low_inputs: Array
    high_inputs: Array
    base: tuple[Any, ...]
    baseline: Floats

    def _sizes(self) -> Floats:
        low, high = self.low.values, self.high.values
        return np.maximum(np.maximum(low, high), 0) - np.minimum(np.minimum(low, high), 0)

    def _numbers(self) -> dict[str, Array]:
        return {
            "base": np.repeat(objects(self.base)[:, None], len(self.outputs), axis=1),
            "low_input": self.low_inputs,
            "high_input": self.high_inputs,
            "low": self.low.values,
            "high": self.high.values,
        }

    def _summary(self) -> tuple[str, dict[str, Any]]:
        start = format_value(self.baseline[0], 4) if len(self.outputs) == 1 else "their values"
        columns, inputs = self._columns(), ("base", "low_input", "high_input")
        words = map(_told_apart, *(columns[name][:SHOWN_ROWS] for name in inputs))
        columns |= dict(zip(inputs, zip(*words, strict=True), strict=True))
        return f"One at a time: change in the {self._about()} from {start} at the base row", columns

    def plot(
        self, kind: str | None = None, *, ax: Axes | None = None, top: int = 15, output: Output = None
    ) -> Axes:
        """Draw a tornado: bars from the base row's prediction, the widest on top.

        Parameters
        ----------
        kind : "tornado", optional
        ax : Axes, optional
        top : int
            How many inputs to show.
        output : label, optional
            Needed if there are several.
        """
        from whybox.plots.sensitivity import tornado

        check_choice("kind", kind, (None, "tornado"))
        order, k, rest = self._shown(top, output)
        words = [_told_apart(self.base[j], self.low_inputs[j, k], self.high_inputs[j, k]) for j in order]
        return tornado(
            ax,
            [f"{self.features[j]} = {base}" for j, (base, *_) in zip(order, words, strict=True)],
            np.stack([self.low.values[order, k], self.high.values[order, k]], axis=1),
            [ends for _, *ends in words],
            float(self.baseline[k]),
            quantity(self.outputs[k], self.units),
            rest,
        )


def _told_apart(*values: Any) -> list[str]:
    """Values in words, with four digits, or as many more as make different ones read differently."""
    choices = [[format_value(value, digits) for value in values] for digits in range(4, 16)]
    return max(choices, key=lambda words: len(set(words)))
