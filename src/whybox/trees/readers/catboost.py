"""Read CatBoost's models."""

from typing import Any

from whybox.trees.readers.base import Trees, Unreadable


def read(model: Any) -> Trees:
    """Read a model."""
    raise Unreadable("CatBoost's trees are not read yet.")
