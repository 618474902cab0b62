"""What the displays share: finding axes, and drawing the user's text as typed."""

from collections.abc import Sequence
from math import ceil
from typing import Any, Self

import numpy as np

from .._extras import require
from .._typing import Array
from .axes import clipped, tidy_ticks

#: The style of a line that shows what a right model would give.
REFERENCE = {"color": "0.35", "linestyle": "--", "linewidth": 1, "zorder": 1.5}
#: The style of an area that shows how far chance alone would stray from that line.
SHADE = {"color": "0.88", "linewidth": 0}
#: The inches of a figure with one panel.
WIDTH, HEIGHT = 6.4, 4.4
#: The most levels that get a panel each.
MOST_PANELS = 12


class Display:
    """Holds the numbers of a plot. After `plot`, it has ``ax_`` and ``figure_``."""

    #: Whether the panels of a new figure have the same limits.
    _shares_axes = False

    def _count(self) -> int:
        """Return the number of panels, which may leave the end of the last row empty."""
        rows, columns, *_ = self._size()
        return rows * columns

    def _size(self) -> tuple[int, int, float, float]:
        """Return the rows and columns of panels, and the width and height of each in inches."""
        return 1, 1, WIDTH, HEIGHT

    def _draw(self, axes: list[Any]) -> None:
        raise NotImplementedError

    def plot(self, ax: Any = None) -> Self:
        """Draw the plot.

        Parameters
        ----------
        ax : matplotlib Axes, or one for each panel, optional
            One Axes is divided among the panels. By default, a new figure.

        Returns
        -------
        self
            Its ``ax_`` is the Axes, or an array of them if there are several panels.
        """
        (rows, columns, width, height), count = self._size(), self._count()
        if ax is None:
            pyplot = require("matplotlib.pyplot", "'sklearn-mle[plot]'")
            size = (columns * width, rows * height)
            figure, ax = pyplot.figure(figsize=size, layout="constrained"), []
            for index in range(count):
                shared = ax[0] if ax and self._shares_axes else None
                panel = figure.add_subplot(rows, columns, index + 1, sharex=shared, sharey=shared)
                ax.append(panel)
        axes = list(np.ravel(ax))
        if len(axes) == 1 < count and axes[0].get_subplotspec() is not None:
            axes[0].set_axis_off()
            grid = axes[0].get_subplotspec().subgridspec(rows, columns)
            axes = [axes[0].figure.add_subplot(grid[index]) for index in range(count)]
        if len(axes) != count:
            raise ValueError(f"This plot has {count} panels, but ax holds {len(axes)} Axes.")
        self._draw(axes)
        for each in axes:
            tidy_ticks(each)
        self.ax_ = axes[0] if count == 1 else np.array(axes)
        self.figure_ = axes[0].figure
        return self


class PanelDisplay(Display):
    """A display with as many panels as its data ask for."""

    #: The width and height of each panel in inches, if there are several.
    _panel_size: tuple[float, float]

    def _count(self) -> int:
        raise NotImplementedError

    def _size(self) -> tuple[int, int, float, float]:
        if (count := self._count()) == 1:
            return super()._size()
        columns = 2 if count == 4 else min(count, 3)
        return ceil(count / columns), columns, *self._panel_size


def label(ax: Any, x: str = "", y: str = "", title: str = "") -> None:
    """Label a panel. Dollar signs are not read as mathematics."""
    for setter, text in ((ax.set_xlabel, x), (ax.set_ylabel, y), (ax.set_title, title)):
        if text:
            setter(text, parse_math=False, fontsize="medium")


def percent(share: float) -> str:
    """Return a share as a percentage."""
    return f"{100 * share:g}%"


def choose_panels(kind: str | Sequence[str], known: Sequence[str]) -> list[str]:
    """Return the panels that ``kind`` asks for."""
    if kind == "all":
        return list(known)
    kinds = [kind] if isinstance(kind, str) else list(kind)
    if not kinds or not set(kinds) <= set(known):
        raise ValueError(f"kind must be 'all', or one or more of {list(known)}; got {kind!r}.")
    return kinds


def draw_intervals(
    ax: Any, names: Array, estimate: Array, lower: Array, upper: Array, *, null: float = 0
) -> None:
    """Draw named estimates from the top down, hollow where they have no interval."""
    positions, known = np.arange(len(names)), ~np.isnan(lower + upper)
    ax.axvline(null, **REFERENCE)
    ax.hlines(positions[known], lower[known], upper[known], color="C0", linewidth=2)
    ax.plot(estimate[known], positions[known], "o", color="C0")
    ax.plot(estimate[~known], positions[~known], "o", color="C0", markerfacecolor="white")
    ax.set_yticks(positions, clipped(names), parse_math=False, fontsize="small")
    ax.set_ylim(len(names) - 0.5, -0.5)
