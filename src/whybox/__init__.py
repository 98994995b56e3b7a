"""Explain a trained model: what drives it, how each feature acts, and why it gave this prediction.

The names here, and ``whybox.distributed.shap_values``, are the public interface. Each is imported on
first use, so that ``import whybox`` is instant.
"""

import importlib as _importlib
import typing as _typing

from whybox.version import __version__ as __version__

if _typing.TYPE_CHECKING:
    from whybox.attribution.deeplift import deeplift as deeplift
    from whybox.attribution.interactions import shap_interactions as shap_interactions
    from whybox.attribution.qii import qii as qii
    from whybox.attribution.regression import shapley_regression as shapley_regression
    from whybox.attribution.shap import ShapExplainer as ShapExplainer
    from whybox.attribution.shap import shap_values as shap_values
    from whybox.decisions.reasons import reason_codes as reason_codes
    from whybox.decisions.screening import screening_rules as screening_rules
    from whybox.effects.accumulated import ale as ale
    from whybox.effects.dependence import ice as ice
    from whybox.effects.dependence import partial_dependence as partial_dependence
    from whybox.effects.interaction import h_statistic as h_statistic
    from whybox.errors import WhyboxError as WhyboxError
    from whybox.errors import WhyboxWarning as WhyboxWarning
    from whybox.files.models import load_model as load_model
    from whybox.files.tables import read_table as read_table
    from whybox.games.game import Game as Game
    from whybox.importance.gain import tree_importance as tree_importance
    from whybox.importance.influence import qii_importance as qii_importance
    from whybox.importance.permutation import permutation_importance as permutation_importance
    from whybox.importance.r2 import shapley_r2 as shapley_r2
    from whybox.model.named import Model as Model
    from whybox.reporting.report import Report as Report
    from whybox.reporting.report import report as report
    from whybox.results.attribution import Attribution as Attribution
    from whybox.results.effects import Effect as Effect
    from whybox.results.effects import Effects as Effects
    from whybox.results.importance import Importance as Importance
    from whybox.results.interactions import Interactions as Interactions
    from whybox.results.local_surrogate import LocalSurrogate as LocalSurrogate
    from whybox.results.rule import Rule as Rule
    from whybox.results.rules import Rules as Rules
    from whybox.results.sensitivity import MorrisEffects as MorrisEffects
    from whybox.results.sensitivity import OneAtATime as OneAtATime
    from whybox.results.sensitivity import SobolIndices as SobolIndices
    from whybox.results.store import load as load
    from whybox.results.strength import InteractionStrength as InteractionStrength
    from whybox.results.surrogate_tree import SurrogateTree as SurrogateTree
    from whybox.sensitivity.elementary import morris as morris
    from whybox.sensitivity.local import one_at_a_time as one_at_a_time
    from whybox.sensitivity.variance import sobol as sobol
    from whybox.surrogates.image import lime_image as lime_image
    from whybox.surrogates.tabular import lime as lime
    from whybox.surrogates.text import lime_text as lime_text
    from whybox.surrogates.tree import surrogate_tree as surrogate_tree

_HOMES = {
    "deeplift": "attribution.deeplift",
    "shap_interactions": "attribution.interactions",
    "qii": "attribution.qii",
    "shapley_regression": "attribution.regression",
    "ShapExplainer": "attribution.shap",
    "shap_values": "attribution.shap",
    "reason_codes": "decisions.reasons",
    "screening_rules": "decisions.screening",
    "ale": "effects.accumulated",
    "ice": "effects.dependence",
    "partial_dependence": "effects.dependence",
    "h_statistic": "effects.interaction",
    "WhyboxError": "errors",
    "WhyboxWarning": "errors",
    "load_model": "files.models",
    "read_table": "files.tables",
    "Game": "games.game",
    "tree_importance": "importance.gain",
    "qii_importance": "importance.influence",
    "permutation_importance": "importance.permutation",
    "shapley_r2": "importance.r2",
    "Model": "model.named",
    "Report": "reporting.report",
    "report": "reporting.report",
    "Attribution": "results.attribution",
    "Effect": "results.effects",
    "Effects": "results.effects",
    "Importance": "results.importance",
    "Interactions": "results.interactions",
    "LocalSurrogate": "results.local_surrogate",
    "Rule": "results.rule",
    "Rules": "results.rules",
    "MorrisEffects": "results.sensitivity",
    "OneAtATime": "results.sensitivity",
    "SobolIndices": "results.sensitivity",
    "load": "results.store",
    "InteractionStrength": "results.strength",
    "SurrogateTree": "results.surrogate_tree",
    "morris": "sensitivity.elementary",
    "one_at_a_time": "sensitivity.local",
    "sobol": "sensitivity.variance",
    "lime_image": "surrogates.image",
    "lime": "surrogates.tabular",
    "lime_text": "surrogates.text",
    "surrogate_tree": "surrogates.tree",
}

if not _typing.TYPE_CHECKING:  # type checkers read the imports above, and so catch a misspelt name
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name == "distributed":
            return _importlib.import_module("whybox.distributed")
        if name not in _HOMES:
            raise AttributeError(f"module 'whybox' has no attribute {name!r}")
        globals()[name] = getattr(_importlib.import_module(f"whybox.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__", "distributed"]
