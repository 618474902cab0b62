"""Each term's effect, with its band."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array
from ..data.columns import listed
from ..distributions.base import check_level
from ..families.names import parameter_index
from ..features import Feature, read_rows
from ..inference.fitted import predictor_scale
from ..inference.grouping import group_terms
from ..inference.uncertainty import Options, Uncertainty
from ..inference.wander import with_state_errors
from .axes import (
    LONGEST_LEVEL,
    clipped,
    legend,
    limit_height,
    name_levels,
    name_weekdays,
    shorten_numbers,
)
from .base import REFERENCE, PanelDisplay, draw_intervals, label
from .data import check_count, some_rows
from .scales import is_near
from .term_effects import Effect, TermEffects

#: Effects are averaged over at most so many rows, and so many of those are marked.
_ROWS, _MARKS = 5000, 400
#: A term whose effect varies by under this share of the strongest one's has been shrunk away.
_VANISHED = 1e-3
#: More levels than this are sorted by their effects.
_FEW_LEVELS = 7
#: The cells that are drawn along each side of a surface.
_CELLS = 59
#: The days of a cycle whose axis names the weekdays.
_WEEK = 7
#: The letters in a line of a title.
_TITLE = 34
#: The strip for a missing value: its left, bottom, width and height, as shares of its panel.
_STRIP = (1.03, 0, 0.12, 1)


def _marked(rows: list[Array]) -> list[Array]:
    """Return the values of the few rows that are marked, with each column's extremes."""
    ends = [pick(values) for values in rows for pick in (np.nanargmin, np.nanargmax)]
    places = np.union1d(np.arange(0, len(rows[0]), len(rows[0]) // _MARKS + 1), ends)
    return [values[places] for values in rows]


def _cells(effect: Effect) -> tuple[list[Array], Array]:
    """Return the centres of the cells of a term in two columns, and their values or else NaN."""
    if effect.features[1].kind == "levels":
        first, second = map(np.equal.outer, effect.grids, effect.rows)
        return effect.grids, np.where(first @ second.T, effect.values, np.nan)
    # A grid of whole numbers has no points within a gap, so even cells take their nearest.
    centres, nearest = [], []
    for scale, grid in zip(effect.scales, effect.grids):
        centres.append(scale.spaced(grid[0], grid[-1], _CELLS))
        nearest.append(scale.edges(grid)[1:-1].searchsorted(centres[-1]))
    points = [values.ravel() for values in np.meshgrid(*centres, indexing="ij")]
    has_rows = is_near(points, effect.rows, effect.scales).reshape(_CELLS, _CELLS)
    return centres, np.where(has_rows, effect.values[np.ix_(*nearest)], np.nan)


def _draw_stretch(ax: Any, x: Array, curve: list[Array], color: str) -> None:
    """Draw a part of a curve with its band, which for a lone value are a dot and a bar."""
    ax.plot(x, curve[0], "-" if len(x) > 1 else "o", color=color, linewidth=2, markersize=4)
    ax.fill_between(x, *curve[1:], color=color, alpha=0.2, linewidth=0 if len(x) > 1 else 5)


def _draw_missing(ax: Any, missing: Array) -> None:
    """Draw each curve's effect of a missing value, in a strip that shares the panel's y axis."""
    strip, (values, lower, upper) = ax.inset_axes(_STRIP, sharey=ax), missing
    positions = np.arange(len(values))
    colours = [f"C{place}" for place in positions]
    strip.axhline(0, **REFERENCE)
    strip.vlines(positions, lower, upper, colours, linewidth=2)
    strip.scatter(positions, values, c=colours)
    strip.set_xlim(-1, len(values))
    strip.set_xticks([positions.mean()], ["missing"], rotation=90, fontsize="small")
    strip.tick_params(left=False, labelleft=False)
    strip.yaxis.get_offset_text().set_visible(False)


def _level_names(effect: Effect, axis: int) -> list[str]:
    return [effect.features[axis].levels[code] for code in effect.grids[axis]]


def _title(effect: Effect) -> str:
    """Return a term's label, and what part of it is drawn if that is not all."""
    title, axes = textwrap.fill(effect.title, _TITLE), list(zip(effect.features, effect.grids))
    for feature, codes in axes:
        if len(codes) < len(feature.levels):
            return f"{title}\nthe {len(codes)} commonest of {len(feature.levels)} levels"
    for feature, values in axes:
        if feature.kind != "levels" and values[-1] < np.nanmax(feature.values):
            return f"{title}\nits first cycle"
    return title


@dataclass(eq=False, repr=False, kw_only=True)
class EffectDisplay(PanelDisplay):
    """What each term adds to one parameter, strongest first. Make one with `from_estimator`.

    Effects are on the link scale, and relative to their average over the rows of X. They are left
    blank far from any row, and a skewed column gets a log or a compressed axis. The effect of a
    missing value is drawn beside its column's curve.

    Attributes
    ----------
    effects : list of named tuples
        Each has ``label``, ``strength`` (its standard deviation over the rows), the ``features``
        and ``grids`` of its one or two columns, and ``values``, ``lower`` and ``upper`` on them.
        ``missing`` holds those three for a missing value, with a column for each curve, or is None.
    y_label : str
    ax_, figure_

    Examples
    --------
    >>> from sklearn_mle import HeteroscedasticMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> model = HeteroscedasticMLERegressor(terms="auto").fit(X, y)
    >>> EffectDisplay.from_estimator(model, X, parameter="scale").ax_.get_ylabel()
    'Effect on log scale'
    """

    effects: list[Effect]
    y_label: str
    _panel_size = (4.5, 3.3)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | None = None,
        *,
        parameter: str | None = None,
        terms: str | Sequence[str] | None = None,
        max_terms: int = 9,
        confidence: float = 0.95,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Plot a fitted model's terms: curves, levels and surfaces.

        Parameters
        ----------
        estimator : fitted estimator
            Anything that `sklearn_mle.summary` takes, other than a network or a curve.
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
            The rows whose values are shown, such as the training rows.
        y : array-like of shape (n_samples,), optional
            Only for a robust covariance, which needs the training data.
        parameter : str, optional
            By default, the location parameter.
        terms : str or list of str, optional
            Terms as `sklearn_mle.inference.anova` names them, or columns, for all their terms.
        max_terms : int, default=9
            The most panels.
        confidence : float, default=0.95
            Of each point's interval.
        ax : matplotlib Axes, or one for each panel, optional
        **options
            ``covariance``, ``groups``, ``lags`` and ``sample_weight``, as for `summary`.

        Returns
        -------
        EffectDisplay
        """
        check_level(confidence, "confidence")
        check_count(max_terms, "max_terms")
        uncertainty = with_state_errors(Uncertainty.of(estimator, Options(X, y, **options)))
        family = uncertainty.model.response.family
        name = family.parameters[index := parameter_index(family, parameter)]
        every = group_terms(uncertainty.inner, uncertainty.model)
        if not (own := [term for term in every if term.parameter == name and term.columns]):
            raise ValueError(
                f"{name!r} has no terms in X's columns to plot. For a curve, use "
                "PredictionBandDisplay, or estimate for its band."
            )
        sample = read_rows(X, None)
        found = TermEffects(uncertainty, sample.take(some_rows(len(sample.y), _ROWS, 0)).X, index)
        strengths = {term.label: found.strength(term) for term in own}
        if terms is None:
            own = [t for t in own if strengths[t.label] >= _VANISHED * max(strengths.values())]
        else:
            wanted = {terms} if isinstance(terms, str) else set(terms)
            names = {term.label: {term.label, *found.names(term)} for term in own}
            if not wanted or wanted - set().union(*names.values()):
                raise ValueError(f"terms must be among {listed(list(names))}; got {terms!r}.")
            own = [term for term in own if names[term.label] & wanted]
        own.sort(key=lambda term: -strengths[term.label])
        effects = [found.effect(term, confidence) for term in own[:max_terms]]
        return cls(effects=effects, y_label=f"Effect on {predictor_scale(family, index)}").plot(ax)

    def _count(self) -> int:
        return len(self.effects)

    def _draw(self, axes: list[Any]) -> None:
        for effect, ax in zip(self.effects, axes):
            has_levels = [feature.kind == "levels" for feature in effect.features]
            if has_levels == [True]:
                self._draw_levels(ax, effect)
            elif has_levels in ([False], [False, True]):
                self._draw_curves(ax, effect)
            else:
                self._draw_surface(ax, effect)
            label(ax, title=_title(effect))

    def _draw_levels(self, ax: Any, effect: Effect) -> None:
        names = np.array(clipped(_level_names(effect, 0), LONGEST_LEVEL))
        order = np.argsort(-effect.values) if len(names) > _FEW_LEVELS else slice(None)
        columns = names, effect.values, effect.lower, effect.upper
        draw_intervals(ax, *(column[order] for column in columns))
        label(ax, self.y_label)

    def _draw_curves(self, ax: Any, effect: Effect) -> None:
        (along, *by), grid, scale = effect.features, effect.grids[0], effect.scales[0]
        curves = np.array([effect.values, effect.lower, effect.upper]).reshape(3, len(grid), -1)
        lines, shown = [], []
        for place, curve in enumerate(np.moveaxis(curves, -1, 0)):
            seen = (
                effect.rows[0][effect.rows[1] == effect.grids[1][place]] if by else effect.rows[0]
            )
            colour = f"C{place}"
            lines += ax.plot(along.shown(grid[:0]), [], color=colour, linewidth=2)  # for the legend
            for low, high in scale.stretches(seen, grid):
                x = np.union1d([low, high], grid[(low < grid) & (grid < high)])
                own = [np.interp(scale.forward(x), scale.forward(grid), each) for each in curve]
                _draw_stretch(ax, along.shown(x), own, colour)
                shown.append(own)
        if effect.missing is not None:
            _draw_missing(ax, effect.missing)
            shown.append(list(effect.missing))
        limit_height(ax, *np.split(np.hstack(shown), [1]))
        marks = along.shown(_marked(effect.rows[:1])[0])
        style = {"color": "0.3", "alpha": 0.3, "transform": ax.get_xaxis_transform()}
        ax.plot(marks, np.full(len(marks), 0.015), "|", **style)
        ax.axhline(0, **REFERENCE)
        span = np.nanmax(along.values) - np.nanmin(along.values)
        if along.kind == "date" and grid[-1] - grid[0] == _WEEK < span:
            name_weekdays(ax)
        if by:
            bottom, top = ax.get_ylim()
            ax.set_ylim(top=top + 0.08 * len(lines) * (top - bottom))  # room for the legend
            legend(ax, lines, _level_names(effect, 1), by[0].name)
        label(ax, along.name + scale.apply(ax, "x", grid), self.y_label)

    def _draw_surface(self, ax: Any, effect: Effect) -> None:
        centres, values = _cells(effect)
        size = np.nanmax(np.abs(values), initial=0) or 1
        style = {"cmap": "coolwarm", "vmin": -size, "vmax": size}  # no effect is grey, not blank
        if effect.features[1].kind == "levels":
            image = ax.imshow(values.T, aspect="auto", **style)
            name_levels(ax, _level_names(effect, 0))
            levels = clipped(_level_names(effect, 1), LONGEST_LEVEL)
            ax.set_yticks(range(len(levels)), levels, parse_math=False, fontsize="small")
            names = [feature.name for feature in effect.features]
        else:
            axes = list(zip("xy", effect.features, effect.scales, centres))
            edges = [feature.shown(scale.edges(grid)) for _, feature, scale, grid in axes]
            image = ax.pcolormesh(*edges, values.T, **style)
            marks = map(Feature.shown, effect.features, _marked(effect.rows))
            ax.plot(*marks, ".", color="0.2", alpha=0.4, markersize=2)
            names = [own.name + scale.apply(ax, side, grid) for side, own, scale, grid in axes]
            ax.set(xlim=edges[0][[0, -1]], ylim=edges[1][[0, -1]])
        bar = ax.figure.colorbar(image, ax=ax)
        label(bar.ax, y=self.y_label)
        shorten_numbers(bar.ax.yaxis)
        label(ax, *names)
