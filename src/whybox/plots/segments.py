"""The segments of an image that speak for and against an output."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize

from whybox.arrays import Array, Bools, Floats, Ints
from whybox.plots import canvas


def overlay(
    ax: Axes | None, picture: Array, segments: Ints, weights: Floats, about: str, detail: str
) -> Axes:
    """Tint and outline the weighted segments, over the picture (height, width, channels) in grey."""
    height, width = segments.shape
    ax = canvas.axes(ax, 6.4, 1.3 + 4.9 * min(max(height / width, 0.4), 1.2))
    limit = float(np.abs(weights).max()) or 1.0
    grey = picture[..., : 3 if picture.shape[2] >= 3 else 1].mean(axis=2)
    ax.imshow(grey, cmap="gray", alpha=0.75)
    tints = canvas.DIVERGING(np.where(weights > 0, 1.0, 0.0))
    tints[:, 3] = 0.7 * np.abs(weights) / limit
    ax.imshow(tints[segments], interpolation="nearest")
    for j in np.argsort(np.abs(weights))[len(weights) - np.count_nonzero(weights) :]:
        color, line = (canvas.UP if weights[j] > 0 else canvas.DOWN), 0.5 + 1.3 * abs(weights[j]) / limit
        ax.add_collection(
            LineCollection(list(_outline(segments == j)), colors=color, linewidths=line), autolim=False
        )
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    colors = ScalarMappable(Normalize(-limit, limit), canvas.DIVERGING)
    bar = ax.figure.colorbar(colors, cax=ax.inset_axes((1.03, 0, 0.035, 1)))
    bar.set_label("change when shown", fontsize=8.5)
    bar.ax.tick_params(labelsize=9)
    canvas.title(ax, f"For (orange) and against (blue): {about}", detail)
    canvas.finish(ax, bar.ax)
    return ax


def _outline(inside: Bools) -> Floats:
    """The pixels' edges that part the inside from the outside, as (lines, two ends, x and y)."""
    padded = np.pad(inside, 1)
    lines = []
    for changes, step in (
        (padded[1:, 1:-1] != padded[:-1, 1:-1], (1, 0)),
        (padded[1:-1, 1:] != padded[1:-1, :-1], (0, 1)),
    ):
        start = np.argwhere(changes)[:, ::-1] - 0.5
        lines.append(np.stack([start, start + step], axis=1))
    return np.concatenate(lines)
