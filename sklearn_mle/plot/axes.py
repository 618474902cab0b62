"""Ticks, limits and legends that stay readable on real data, with the user's text as typed."""

from collections.abc import Sequence
from importlib import import_module
from math import ceil
from typing import Any

import numpy as np

from .._typing import Array
from .data import short

#: The most levels that are named along an axis, and the most letters of a name and a level.
MOST_NAMES, _LONGEST_NAME, LONGEST_LEVEL = 30, 36, 22
#: The letters of tick labels that fit side by side in an inch.
_LETTERS_AN_INCH = 11
#: The share of intervals' ends that a view may leave out, if they would double its height.
_TRIMMED = 0.02
#: Points of one level are scattered this far to each side.
_JITTER = 0.3


def clipped(names: Any, longest: int = _LONGEST_NAME) -> list[str]:
    """Return names with the middle of any long one left out, as far as they still differ."""
    texts, head = list(map(str, names)), longest // 2
    cut = [t if len(t) <= longest else f"{t[:head]}…{t[head + 1 - longest :]}" for t in texts]
    return cut if len(set(cut)) == len(set(texts)) else clipped(texts, 2 * longest)


def _inches(ax: Any) -> float:
    return float(ax.get_position().width * ax.figure.get_figwidth())


def name_levels(ax: Any, levels: Sequence[str]) -> None:
    """Name the whole positions of the horizontal axis, slanted if they would collide."""
    positions = range(0, len(levels), ceil(len(levels) / MOST_NAMES))
    names = clipped([levels[position] for position in positions], LONGEST_LEVEL)
    crowded = (max(map(len, names)) + 1) * len(names) > _LETTERS_AN_INCH * _inches(ax)
    style = {"rotation": 90 if len(names) > 3 * _inches(ax) else 35, "fontsize": "small"}
    style |= {"ha": "right", "va": "center", "rotation_mode": "anchor"}
    ax.set_xticks(positions, names, parse_math=False, **(style if crowded else {}))
    ax.set_xlim(-0.6, len(levels) - 0.4)


def name_weekdays(ax: Any) -> None:
    """Name the days along a horizontal axis of dates."""
    dates = import_module("matplotlib.dates")
    ax.xaxis.set_major_locator(dates.DayLocator())
    ax.xaxis.set_major_formatter(dates.DateFormatter("%a"))


def room_for(levels: Sequence[str]) -> float:
    """Return the further inches of height that the names of some levels may need."""
    return min(max(map(len, levels), default=0), LONGEST_LEVEL) / _LETTERS_AN_INCH * 0.8


def jittered(codes: Array) -> Array:
    """Return the positions of levels, spread out so that their points can be seen."""
    return codes + np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(codes))


def shorten_numbers(axis: Any) -> None:
    """Write large numbers as 250k or 1.5M, unless their differences would then be lost."""
    low, high = axis.get_view_interval()
    if 1e4 <= max(abs(low), abs(high)) < min(20 * abs(high - low), 1e12):
        axis.set_major_formatter(
            lambda value, _: short(value, 4, least=1e3).replace("-", "\N{MINUS SIGN}")
        )


def tidy_ticks(ax: Any) -> None:
    """Keep the default labels of numbers and dates from colliding."""
    ticker, dates = import_module("matplotlib.ticker"), import_module("matplotlib.dates")
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(formatter := axis.get_major_formatter(), dates.AutoDateFormatter):
            axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif type(formatter) is ticker.ScalarFormatter:
            if axis is ax.xaxis:
                axis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5]))
            formatter.set_powerlimits((-3, 4))
            shorten_numbers(axis)


def log_axis(ax: Any, side: str = "x") -> None:
    """Make the "x" or the "y" axis logarithmic, with plain numbers."""
    ticker, axis = import_module("matplotlib.ticker"), getattr(ax, f"{side}axis")
    ax.set(**{f"{side}scale": "log"})
    if (decades := np.ptp(np.log10(getattr(ax, f"get_{side}lim")()))) < 3:
        even = ticker.MaxNLocator(5, steps=[1, 2, 5])
        steps = (1, 2, 5) if decades < 2 else (1, 3)
        axis.set_major_locator(even if decades < 1 else ticker.LogLocator(subs=steps))
    axis.set_major_formatter(lambda value, _: short(value))
    axis.set_minor_locator(ticker.NullLocator())


def limit_height(ax: Any, needed: Array, ends: Array) -> None:
    """Keep some values in view, but not the few ends of intervals that would flatten the rest."""
    needed, ends = (values[np.isfinite(values)] for values in (needed, ends))
    if len(ends) and len(needed):
        low = min(needed.min(), np.quantile(ends, _TRIMMED, method="higher"))
        high = max(needed.max(), np.quantile(ends, 1 - _TRIMMED, method="lower"))
        if 0 < 2 * (high - low) < max(ends.max(), high) - min(ends.min(), low):
            ax.set_ylim(low - 0.08 * (high - low), high + 0.08 * (high - low))


def legend(ax: Any, handles: Sequence[Any], names: Sequence[str], title: str | None = None) -> None:
    """Draw a legend of the user's names."""
    box = ax.legend(
        handles,
        clipped(names),
        title=title,
        fontsize="x-small",
        title_fontsize="x-small",
        edgecolor="white",
    )
    for text in (*box.get_texts(), box.get_title()):
        text.set_parse_math(False)
