"""Axes whose height follows from how their labels wrap, which is known only once they have a width."""

from __future__ import annotations

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from whybox.plots import canvas

UNSET = 4.321  # a height that no page asks for
TITLE = 0.85


def stretching_axes(ax: Axes | None, width: float) -> tuple[Axes, Figure | None]:
    """The axes, and their figure if its height is still ours to choose."""
    made = canvas.axes(ax, width, UNSET)
    figure = made.figure
    return made, figure if ax is None and isinstance(
        figure, Figure
    ) and figure.get_figheight() == UNSET else None


def stretch(figure: Figure, inches: float) -> None:
    """Set the height. A figure for a page, which pyplot does not manage, needs no room for a title."""
    figure.set_figheight(inches + (TITLE if figure.canvas.manager else 0))
