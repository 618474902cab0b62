"""Estimated marginal means and their pairwise differences, as R's emmeans has them."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array
from ..data.columns import labels, listed, select_columns
from ..data.inputs import describe_columns
from ..distributions.base import check_level
from ..families import Ordinal
from ..families.links import LINKS
from ..families.names import parameter_index
from ..features import read_rows
from ..posterior.coefficients import Posterior
from ..report import Report, beside
from .fitted import TRANSFORMED_TARGET, predictor_scale
from .grouping import user_names
from .multiplicity import ADJUSTMENTS, adjusted
from .reference_grid import ReferenceGrid
from .uncertainty import NOT_ESTIMABLE, Options, Uncertainty
from .wander import with_state_errors

#: The most pairs, which are those of 100 means.
_MOST_PAIRS = 4950
_ORDINAL = (
    "An ordinal model has a probability for each level, and no one response scale. Use "
    "scale='link' for the latent score. For chosen rows, estimate(model, rows) gives the mean "
    "level, and estimate(model, rows, lambda d: d.pdf([d.levels])) each level's probability."
)
#: Under these links, a difference is the log of a ratio.
_RATIOS = {"log": "Ratios", "logit": "Odds ratios"}


def _on_response_scale(columns: dict[str, Array], link: str) -> dict[str, Array]:
    """Take estimates and their intervals through an inverse link, and errors by its slope."""
    inverse = LINKS[link]
    with np.errstate(all="ignore"):
        estimate = inverse.invert(columns["estimate"])
        slope = inverse.slopes(columns["estimate"], estimate)[0]
        lower, upper = np.sort([inverse.invert(columns[end]) for end in ("lower", "upper")], axis=0)
    error = columns["std_error"] * np.abs(slope)
    return columns | {"estimate": estimate, "std_error": error, "lower": lower, "upper": upper}


def _grid_notes(grid: ReferenceGrid) -> list[str]:
    """Say what was done with the columns that have no means of their own."""
    others = [axis for place, axis in grid.axes.items() if place not in grid.cells]
    averaged = [axis.feature.name for axis in others if len(axis.values) > 1]
    held = [f"{axis.feature.name} = {axis.names[0]}" for axis in others if len(axis.values) == 1]
    notes = {
        "Averaged equally over": averaged,
        "Held at": held,
        "For a typical group, with no effect of": grid.at_zero,
    }
    return [f"{text} {listed(names)}." for text, names in notes.items() if names]


class MarginalMeans(Report):
    """What `marginal_means` returns: a table like `Summary`, which also has `pairs`.

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor
    >>> plots = [{"soil": soil} for soil in ["clay", "loam", "sand"] * 2]
    >>> model = GaussianMLERegressor().fit(plots, [4, 8, 2, 5, 7, 3])
    >>> marginal_means(model, plots, "soil").pairs().to_frame()[["contrast", "p_value"]].round(3)
          contrast  p_value
    0  clay - loam    0.048
    1  clay - sand    0.129
    2  loam - sand    0.012
    """

    def __init__(
        self,
        uncertainty: Uncertainty,
        grid: ReferenceGrid,
        n_by: int,
        scale: str,
        confidence: float,
    ) -> None:
        self._uncertainty, self._confidence = uncertainty, confidence
        self._scale = predictor_scale(grid.model.response.family, grid.index)
        self._is_response = scale == "response"
        self._estimates, self._gradients = grid.averages()
        cells = [(grid.axes[place], points) for place, points in grid.cell_points().items()]
        shown = [(axis.feature.name, axis.shown[points]) for axis, points in cells]
        #: The values of ``by`` in each row, and the names of the means that share those values.
        self._by, count = dict(shown[:n_by]), prod(grid.shape[n_by:])
        names = [np.take(axis.names, points[:count]) for axis, points in reversed(cells[n_by:])]
        self._names = list(map(" ".join, zip(*names)))
        self._notes = _grid_notes(grid) + [TRANSFORMED_TARGET] * bool(grid.inner.target_steps)

        found = uncertainty.combinations(self._gradients, self._estimates)
        margin = found.std_error * uncertainty.critical(confidence, found.df)
        columns = {"estimate": found.estimate, "std_error": found.std_error, "df": found.df}
        columns |= {"lower": found.estimate - margin, "upper": found.estimate + margin}
        if self._is_response:
            columns = _on_response_scale(columns, self._scale.link)
        name = self._scale.name if self._is_response else str(self._scale)
        super().__init__(
            "Marginal means" + f", of the {name}" * (name != "mean"),
            [uncertainty.describe(confidence)],
            beside(dict(reversed(shown)), columns),
            self._notes + [NOT_ESTIMABLE] * (not found.estimable.all()),
        )

    def pairs(self, adjust: str = "tukey") -> Report:
        """Compare every two means, within each level of ``by``.

        Parameters
        ----------
        adjust : {"tukey", "holm", "bonferroni", "none"}, default="tukey"
            How the p-values and intervals allow for the number of pairs in each level of ``by``.

        Returns
        -------
        Report
            With the columns contrast, any of ``by``, estimate, std_error, df, statistic, p_value,
            lower and upper. On the response scale of a log or logit link, they are ratios.
        """
        if adjust not in ADJUSTMENTS:
            raise ValueError(f"adjust must be one of {list(ADJUSTMENTS)}, got {adjust!r}.")
        count = len(self._names)
        if not 0 < (n_pairs := len(self._estimates) * (count - 1) // 2) <= _MOST_PAIRS:
            raise ValueError(
                f"These means have {n_pairs:,} pairs, and there must be from 1 to {_MOST_PAIRS:,}. "
                "Choose the levels with at=."
            )
        starts = np.arange(0, len(self._estimates), count)[:, None]
        first, second = (np.ravel(starts + places) for places in np.triu_indices(count, 1))
        columns = self._differences(first, second, adjust)
        as_ratios = self._is_response and self._scale.link in _RATIOS
        title, sign = f"Differences in the {self._scale}", "-"
        if as_ratios:
            columns = _on_response_scale(columns, "log")
            is_odds = self._scale.link == "logit" and self._scale.event
            subject = self._scale.event if is_odds else f"the {self._scale.name}"
            title, sign = f"{_RATIOS[self._scale.link]} of {subject}", "/"
        pairs = zip(first % count, second % count)
        names = np.array([f"{self._names[a]} {sign} {self._names[b]}" for a, b in pairs], object)
        by = beside({name: values[first] for name, values in self._by.items()}, columns)
        notes = self._notes + [NOT_ESTIMABLE] * bool(np.isnan(columns["estimate"]).any())
        if count > 2 and adjust != "none":
            notes.append(
                f"P-values and intervals allow for the number of pairs, by {ADJUSTMENTS[adjust]}."
            )
        return Report(title, self.header, {"contrast": names} | by, notes)

    def _differences(self, first: Array, second: Array, adjust: str) -> dict[str, Array]:
        """Return the columns for some pairs of rows. Those of each level of ``by`` are a family."""
        estimate, error, df, estimable = self._uncertainty.combinations(
            self._gradients[:, first] - self._gradients[:, second],
            self._estimates[first] - self._estimates[second],
        )
        with np.errstate(all="ignore"):
            statistic = estimate / error
        p_value, critical = np.full((2, len(first)), np.nan)
        families, is_tested = first // len(self._names), estimable & np.isfinite(statistic)
        for family in np.unique(families[is_tested]):
            own = is_tested & (families == family)
            count = len(np.union1d(first[own], second[own]))
            tests = adjusted(adjust, statistic[own], df[own], count, self._confidence)
            p_value[own], critical[own] = tests
        return {
            "estimate": estimate,
            "std_error": error,
            "df": df,
            "statistic": statistic,
            "p_value": p_value,
            "lower": estimate - critical * error,
            "upper": estimate + critical * error,
        }


def _positions(X: Any, columns: Any, argument: str) -> list[int]:
    """Return the positions of one column or of several, in the order that they were given."""
    keys = columns if np.iterable(columns) and not isinstance(columns, str) else [columns]
    described = describe_columns(X)
    return [int(select_columns([key], X, *described, argument)[0]) for key in keys]


def marginal_means(
    estimator: Any,
    X: Any,
    features: str | int | Sequence[str | int],
    by: str | int | Sequence[str | int] | None = None,
    at: Mapping[Any, Any] | None = None,
    *,
    parameter: str | None = None,
    scale: str = "link",
    confidence: float = 0.95,
    y: ArrayLike | None = None,
    **options: Any,
) -> MarginalMeans:
    """Return the model's mean at each level of some columns, as if the design were balanced.

    Each is averaged equally over the levels of the other factors, on the link scale. Numbers are
    held at their means, and `Random` terms at zero. A mean that needs an empty cell is withheld.

    Parameters
    ----------
    estimator : fitted estimator
        Anything that `summary` takes, other than a network or a curve.
    X : array or data frame of shape (n_samples, n_features)
        The rows that give the levels and the numbers' means: usually the training rows.
    features : column, or list of columns
        Each combination of their levels gets a mean. A number of many values needs ``at``.
    by : column, or list of columns, optional
        Also get their own means, but `MarginalMeans.pairs` compares only within their levels.
    at : dict of column to value or list of values, optional
        The values of a column, in place of its levels or its mean.
    parameter : str, optional
        By default the location, which "loc" names in every family.
    scale : {"link", "response"}, default="link"
        "response" takes the averages back through the link, and makes the pairs ratios. An ordinal
        model's location has only the link scale.
    confidence : float, default=0.95
    y, **options
        The training y, ``covariance``, ``groups``, ``lags`` and ``sample_weight``, as for
        `summary`.

    Returns
    -------
    MarginalMeans
        With the levels of ``features`` and ``by``, then estimate, std_error, df, lower and upper.

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor
    >>> cells = ["aw", "aw", "aw", "ad", "bw", "bd", "bd"]
    >>> plots = [{"seed": seed, "soil": soil} for seed, soil in cells]
    >>> model = GaussianMLERegressor().fit(plots, [7, 8, 9, 4, 9, 4, 6])
    >>> marginal_means(model, plots, "seed").to_frame()[["seed", "estimate"]].round(2)
      seed  estimate
    0    a       6.0
    1    b       7.0
    """
    check_level(confidence, "confidence")
    if scale not in ("link", "response"):
        raise ValueError(f"scale must be 'link' or 'response', got {scale!r}.")
    if not isinstance(at := {} if at is None else at, Mapping):
        raise ValueError(f"at must be a dict of columns to their values, got {at!r}.")
    uncertainty = with_state_errors(Uncertainty.of(estimator, Options(X, y, **options)))
    inner, model = uncertainty.inner, uncertainty.model
    if type(model) is not Posterior:
        raise ValueError("A curve is not a sum of terms. Give estimate the rows to average over.")
    X = read_rows(X, None, names=(names := user_names(inner))).X
    given, count = describe_columns(X)
    if count != len(names) or (given is not None and labels(given, range(count)) != names):
        raise ValueError(f"X must have the columns of the fit, in their order: {listed(names)}.")
    own, groups = _positions(X, features, "features"), _positions(X, () if by is None else by, "by")
    if not own or len({*own, *groups}) < len(own) + len(groups):
        raise ValueError("features needs a column, and it and by can name each column only once.")
    values = dict(zip(_positions(X, at, "at"), at.values()))
    index = parameter_index(model.response.family, parameter)
    if scale == "response" and isinstance(model.response.family, Ordinal) and index == 0:
        raise ValueError(_ORDINAL)
    # As in emmeans, the first of the features varies fastest.
    grid = ReferenceGrid(inner, model, X, index, [*own, *groups][::-1], values)
    return MarginalMeans(uncertainty, grid, len(groups), scale, confidence)
