"""How strongly features interact."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from whybox.arrays import Floats
from whybox.results.importance import Importance


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InteractionStrength(Importance):
    """An :class:`Importance` that keeps Friedman's statistic in both forms, since either alone misleads.

    Attributes
    ----------
    h_squared : ndarray of shape (features, outputs)
        The share of variance that is interaction.
    strength : ndarray of shape (features, outputs)
        The standard deviation of the interaction, in the units of the prediction.

    Examples
    --------
    >>> import numpy as np
    >>> import whybox as wb
    >>> X = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    >>> found = wb.h_statistic(lambda X: 3 * X[:, 0] * X[:, 1], X, "all")
    >>> found.h_squared, found.strength
    (array([[1.]]), array([[3.]]))
    """

    h_squared: Floats
    strength: Floats

    def _columns(self) -> dict[str, Any]:
        order = self._ranking(self._outputs(None))
        both = {"h_squared": self.h_squared[order].ravel(), "strength": self.strength[order].ravel()}
        return super()._columns() | both
