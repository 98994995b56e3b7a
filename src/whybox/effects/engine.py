"""Choose between the tree kernel and brute force."""

from __future__ import annotations

from typing import Literal

from whybox.effects.brute import BruteForce
from whybox.errors import check_choice
from whybox.model.predictor import Predictor
from whybox.table import Table

Method = Literal["auto", "tree", "brute"]
Engine = BruteForce


def choose_engine(predictor: Predictor, table: Table, method: Method, n_jobs: int | None) -> Engine:
    """The engine that ``method`` names."""
    check_choice("method", method, ("auto", "brute"))
    return BruteForce(predictor)
