"""The library's error and warning, and checks of arguments that raise them."""

from __future__ import annotations

import difflib
import importlib
import numbers
import os
import re
import sys
import warnings
from collections.abc import Iterable, Sequence
from types import FrameType
from typing import Any


class WhyboxError(ValueError):
    """Input that cannot be explained. The message gives the cause and the cure.

    Examples
    --------
    >>> import whybox as wb
    >>> try:
    ...     wb.shap_values(sum, [])
    ... except wb.WhyboxError as error:
    ...     print(error)
    X has no rows; pass at least one.
    """

    __module__ = "whybox"


class WhyboxWarning(UserWarning):
    """Something that changes how a result should be read. The result's ``notes`` repeat it.

    Examples
    --------
    >>> import warnings
    >>> import whybox as wb
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", wb.WhyboxWarning)
    """

    __module__ = "whybox"


def warn(message: str) -> None:
    """Warn at the first line of the stack that is the user's."""
    package = os.path.dirname(__file__)
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, WhyboxWarning, stacklevel=level)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    shown = [repr(item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def suggestion(wrong: object, known: Sequence[object]) -> str:
    """The end of a sentence about an unknown name: the nearest known one, or the choices."""
    folded = {str(name).casefold(): name for name in known}
    near = difflib.get_close_matches(str(wrong).casefold(), folded, n=1)
    return f"did you mean {folded[near[0]]!r}?" if near else f"choose from {listing(known)}."


def first_line(error: BaseException) -> str:
    """Another library's message, short enough to quote inside a sentence."""
    # XGBoost starts with the time and a line of its source.
    lines = re.sub(r"\[[\d:]{8}\] \S+:\d+: ", "", str(error)).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:200].rstrip('.: ')}" if lines else type(error).__name__


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Refuse an argument that is not one of the choices."""
    if not isinstance(value, str | None) or value not in choices:
        raise WhyboxError(f"{name}={value!r} is not known; choose from {listing(choices, 20)}.")


def check_count(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    """Refuse an argument that is not a whole number in range."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        count = int(value)
        if least <= count and (most is None or count <= most):
            return count
    span = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
    raise WhyboxError(f"{name}={value!r} cannot be used; pass a whole number {span}.")


def require(module: str, extra: str, purpose: str) -> Any:
    """Import an optional library, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise WhyboxError(
            f"{purpose} needs {module.partition('.')[0]}, which is not installed; "
            f"install whybox with its [{extra}] extra."
        ) from error
