"""Look through wrappers to the estimator that predicts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from whybox.model.named import Model

_LIBRARIES = ("xgboost", "lightgbm", "catboost", "torch", "sklearn", "imblearn")
_PREDICTING = ("predict", "predict_proba", "decision_function", "_raw_predict")
# Wrappers whose probabilities and predictions are those of the estimator in this attribute.
_THIN = {
    "BaseSearchCV": "best_estimator_",
    "FrozenEstimator": "estimator",
    "FixedThresholdClassifier": "estimator_",
    "TunedThresholdClassifierCV": "estimator_",
    "RANSACRegressor": "estimator_",
    "SelfTrainingClassifier": "estimator_",
}


def library_of(model: Any) -> str | None:
    """Which of the known libraries a model's class comes from, without importing any."""
    roots = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    return next((library for library in _LIBRARIES if library in roots), None)


def class_names(model: Any) -> set[str]:
    """The names of a model's classes and base classes that a known library defines."""
    return {cls.__name__ for cls in type(model).__mro__ if cls.__module__.partition(".")[0] in _LIBRARIES}


def overridden(model: Any) -> bool:
    """Whether code from outside the libraries has a hand in this model's predictions."""
    own = [cls for cls in type(model).__mro__ if cls.__module__.partition(".")[0] not in _LIBRARIES]
    spaces = [getattr(model, "__dict__", {}), *map(vars, own)]
    return any(name in space for space in spaces for name in _PREDICTING)


@dataclass(frozen=True, eq=False)
class Unwrapped:
    """A model as fitted transformers, in order, and a final estimator."""

    steps: tuple[Any, ...]
    estimator: Any

    def transform(self, rows: Any) -> Any:
        """What the estimator is given for these rows."""
        for step in self.steps:
            rows = step.transform(rows)
        return rows


def own_threshold(model: Any) -> tuple[Any, float] | None:
    """The class that a threshold classifier chooses from some probability up, and that probability."""
    while "Pipeline" in (names := class_names(model)) or names & {"BaseSearchCV", "FrozenEstimator"}:
        inside = "best_estimator_" if "BaseSearchCV" in names else "estimator"
        model = model.steps[-1][1] if "Pipeline" in names else getattr(model, inside)
    if "BaseThresholdClassifier" not in names or model.response_method == "decision_function":
        return None
    threshold = getattr(model, "best_threshold_", getattr(model, "threshold", "auto"))
    if threshold == "auto" or not hasattr(model, "predict_proba"):
        return None
    scorer = getattr(model, "_curve_scorer", None)  # where a tuned one keeps its class
    label = scorer._get_pos_label() if scorer else getattr(model, "pos_label", None)
    return model.classes_[1] if label is None else label, float(threshold)


def unwrap(model: Any) -> Unwrapped:
    """Open pipelines, searches and other thin wrappers, however they are nested."""
    steps: list[Any] = []
    while True:
        names = class_names(model)
        inside = next((attribute for name, attribute in _THIN.items() if name in names), "")
        if isinstance(model, Model):
            model = model.predict
        elif overridden(model):
            break
        elif inside and hasattr(model, inside):
            model = getattr(model, inside)
        elif "Pipeline" in names:
            parts = [step for _, step in model.steps]
            # Samplers have no transform, and are left out when predicting.
            steps += [step for step in parts[:-1] if hasattr(step, "transform")]
            model = parts[-1]
        elif "RFE" in names and hasattr(model, "estimator_"):
            steps.append(model)
            model = model.estimator_
        else:
            break
    return Unwrapped(tuple(steps), model)
