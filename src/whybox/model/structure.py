"""Read from scikit-learn's transformers which input column is behind each feature."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from whybox.arrays import Ints
from whybox.model.unwrap import class_names

# What a feature's source is when it is not one column.
CONSTANT, MIXED, UNKNOWN = -1, -2, -3

_ONE_TO_ONE = {
    "Binarizer",
    "MaxAbsScaler",
    "MinMaxScaler",
    "OrdinalEncoder",
    "PowerTransformer",
    "QuantileTransformer",
    "RobustScaler",
    "StandardScaler",
}
# The imputers mix columns only on rows with gaps, which probing might never meet.
_MIXING = {"IterativeImputer", "KNNImputer", "Normalizer", "TruncatedSVD", "_BasePCA"}


class Structure:
    """The sources of the features that fitted transformers make, as far as their classes tell.

    Attributes
    ----------
    source : one entry per feature, or a scalar that holds for all if their number is not known.
    strangers : names of the transformers whose workings are not known.
    mixers : names of those that combine columns.
    """

    def __init__(self, steps: Iterable[Any], source: Ints) -> None:
        self.strangers: list[str] = []
        self.mixers: list[str] = []
        self.source = self._chain(steps, source)

    def _chain(self, steps: Iterable[Any], source: Ints) -> Ints:
        for step in steps:
            if step is None or isinstance(step, str):  # "passthrough"
                continue
            try:
                made = self._known(step, source) if _stock(step) else None
            except (AttributeError, IndexError, KeyError, ValueError):  # laid out otherwise in this version
                made = None
            if made is None:
                self.strangers.append(_name(step))
                made = _joint(source, UNKNOWN)
            source = made
        return source

    def _known(self, step: Any, source: Ints) -> Ints | None:
        names = class_names(step)
        if "Pipeline" in names:
            return self._chain([part for _, part in step.steps], source)
        if "FrozenEstimator" in names:
            return self._chain([step.estimator], source)
        if "FunctionTransformer" in names:
            cellwise = isinstance(step.func, np.ufunc) and step.func.nin == 1
            return source if step.func is None or cellwise else None
        if "FeatureUnion" in names:
            return self._union(step, source)
        source = np.broadcast_to(source, step.n_features_in_)
        if "ColumnTransformer" in names:
            return self._by_columns(step, source)
        if "PolynomialFeatures" in names:
            return self._mix(step, np.array([_joint(source[powers > 0], MIXED) for powers in step.powers_]))
        if names & _MIXING:
            return self._mix(step, _joint(source, MIXED))
        picks = _picks(step, names)
        return None if picks is None else source[picks]

    def _mix(self, step: Any, source: Ints) -> Ints:
        if (source == MIXED).any():
            self.mixers.append(_name(step))
        return source

    def _by_columns(self, step: Any, source: Ints) -> Ints:
        made = np.full(max(span.stop for span in step.output_indices_.values()), UNKNOWN)
        for name, part, _ in step.transformers_:
            span = step.output_indices_[name]
            if span.stop > span.start:
                made[span] = self._chain([part], source[step._transformer_to_input_indices[name]])
        return made

    def _union(self, step: Any, source: Ints) -> Ints:
        parts = [self._chain([part], source) for _, part in step.transformer_list if part != "drop"]
        if all(part.ndim for part in parts):
            return np.concatenate(parts)
        if not self.strangers:  # its own layout is what is not known
            self.strangers.append(_name(step))
        return _joint(np.concatenate([part.ravel() for part in parts]), UNKNOWN)


def _picks(step: Any, names: set[str]) -> Ints | None:
    """The input behind each output of a transformer that treats each column alone."""
    each = np.arange(step.n_features_in_)
    if names & _ONE_TO_ONE:
        return each
    if "SelectorMixin" in names:
        return np.flatnonzero(step.get_support())
    if "MissingIndicator" in names:
        return np.asarray(step.features_, np.intp)
    if "SimpleImputer" in names:
        kept = each if step.keep_empty_features else each[step.statistics_ == step.statistics_]
        return np.concatenate([kept, each[step.indicator_.features_]]) if step.add_indicator else kept
    if "OneHotEncoder" in names:
        return each.repeat(step._n_features_outs)
    if "KBinsDiscretizer" in names:
        return each if step.encode == "ordinal" else each.repeat(step.n_bins_)
    if "TargetEncoder" in names:
        return each.repeat(len(step.encodings_) // len(each))
    if "SplineTransformer" in names:
        return each.repeat(step.n_features_out_ // len(each))
    return None


def _joint(source: Ints, otherwise: int) -> Ints:
    """The source of anything that is made from these features."""
    distinct = np.unique(source[source != CONSTANT])
    if len(distinct) > 1 or (len(distinct) and distinct[0] < 0):
        return np.array(otherwise)
    return np.array(distinct[0] if len(distinct) else CONSTANT)


def _stock(step: Any) -> bool:
    """Whether this is scikit-learn's own class. A subclass may do anything."""
    return type(step).__module__.startswith("sklearn.") and "transform" not in vars(step)


def _name(step: Any) -> str:
    function = getattr(getattr(step, "func", None), "__name__", None)
    return f"{type(step).__name__}({function})" if function else type(step).__name__
