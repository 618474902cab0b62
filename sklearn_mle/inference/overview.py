"""An automatic model column by column, for a reader who has never met its terms."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from .._typing import Array
from ..additive.shapley import averaged_design, columns_of, importances
from ..compose import Unwrapped
from ..data.columns import labels
from ..families import Ordinal
from ..families.links import LINKS
from ..posterior.coefficients import Posterior
from ..report import Report
from ..terms.functions import Curves, Levels
from ..terms.seasons import PERIODS
from .fitted import predictor_scale
from .grouping import Term, group_terms
from .missing import missing_indicators
from .term_tests import TermTests
from .uncertainty import Uncertainty, within_signs

#: A column with less importance than this has no effect to speak of, and nor has a term with fewer
#: effective degrees of freedom than this.
_LEAST_IMPORTANCE, _LEAST_DF = 0.001, 0.5
#: A curve turns if it goes back by this share of its height.
_TURN = 0.2
#: So many columns are named for each of the scale and shape parameters, and so many pairs.
_FEW = 3
_SHAPES = {
    (1,): "rises",
    (-1,): "falls",
    (1, -1): "rises, then falls",
    (-1, 1): "falls, then rises",
}
_ENDS = ("estimate", "lower", "upper")


def _shape(curve: Array) -> str:
    """Say which ways a curve goes, leaving out its small turns."""
    least, directions = _TURN * np.ptp(curve), [0]
    low = high = curve[0]
    for value in curve:
        low, high = min(low, value), max(high, value)
        for direction, move in ((1, value - low), (-1, high - value)):
            if direction != directions[-1] and move > least:
                directions.append(direction)
                low = high = value
                break
    if shape := _SHAPES.get(tuple(directions[1:])):
        return shape
    if abs(rise := curve[-1] - curve[0]) > np.ptp(curve) / 2:
        return "rises unevenly" if rise > 0 else "falls unevenly"
    return "goes up and down"


def _part_of_time(label: str) -> str:
    """Return a word for one of a date's terms."""
    cycles = (cycle for cycle in PERIODS if label.endswith(f", {cycle})"))
    return "special days" if label.startswith("Days(") else next(cycles, "trend")


class _Column:
    """One column's effect on the location, averaged over the other columns of any pair."""

    def __init__(self, model: Posterior, column: int, terms: list[Term]) -> None:
        self.model, self.column = model, column
        pieces = model.expander.pieces_of(0)
        paths = {piece.label for piece in pieces if piece.is_process}
        #: Its own terms. A path for each of several series counts as its time's.
        self.terms = [
            term
            for term in terms
            if term.columns[0] == column and (len(term.columns) == 1 or term.label in paths)
        ]
        self.is_date = model.expander.schema.kinds[column] == "date"
        own = [piece.functions for piece in pieces if columns_of(piece) == [column]]
        self.levels = next((each.values for each in own if isinstance(each, Levels)), None)
        grids = [each.grid for each in own if isinstance(each, Curves) and each.period is None]
        self.grid = max(grids, key=len, default=None)

    def gradients(self, values: Array) -> Array:
        """Return the raw gradient of its effect at each of some values, as columns."""
        term = self.model.predictor.terms[0]
        gradients = np.zeros((len(self.model.mode), len(values)))
        design = averaged_design(self.model, self.column, values)
        gradients[1 : term.size] = design[:, term.columns].T
        return gradients

    @property
    def two_values(self) -> Any:
        """Its values, if it has two beside any missing. A number with more also has a spline."""
        values = self.grid if self.levels is None else self.levels
        if self.levels is not None and len(self.levels) > 2:
            values = self.levels[
                self.levels != self.model.expander.schema.levels[self.column].get(None)
            ]
        return values if values is not None and len(values) == 2 and not self.is_date else None

    def contrast_name(self, sign: str) -> str:
        """Return the second of its two values, the sign, and the first."""
        levels = {code: own for own, code in self.model.expander.schema.levels[self.column].items()}
        shown = [levels.get(value, f"{value:g}") for value in self.two_values[::-1]]
        return f" {sign} ".join("missing" if level is None else str(level) for level in shown)

    def described(self, is_doubtful: bool, is_curve_doubtful: bool) -> str:
        """Return its effect in a few words. A shape that may be chance is not described."""
        if self.levels is not None:
            return f"{len(self.levels):,} levels"
        if is_doubtful:
            return "unclear"
        if is_curve_doubtful:
            return "missing or not"
        if self.is_date:
            fitted = filter(None, (term.penalised for term in self.terms))
            kept = [term.label for term in fitted if term.effective_df > _LEAST_DF]
            return ", ".join(dict.fromkeys(map(_part_of_time, kept)))
        if self.grid is None:
            return "missing or not" if self.terms else "with others"
        # The first and the last point of a spline's grid only level it off beyond the data.
        inner = self.grid[1:-1] if len(self.grid) > 2 else self.grid
        return _shape(self.model.mode @ self.gradients(inner))


def _contrasts(
    columns: list[_Column], uncertainty: Uncertainty | None, confidence: float
) -> dict[str, Array]:
    """Return the change from each column's first value to its second, within any known sign."""
    gradients = np.hstack([np.diff(each.gradients(each.two_values)) for each in columns])
    if uncertainty is None:
        return {"estimate": columns[0].model.mode @ gradients}
    found = uncertainty.combinations(gradients)
    table = uncertainty.columns(found.estimate, found.std_error, confidence, found.df)
    table["estimate"] = np.where(found.estimable, uncertainty.model.mode @ gradients, np.nan)
    signs = np.array([dict(uncertainty.model.monotone).get(each.column, 0) for each in columns])
    return within_signs(table, signs)


def _p_values(of_columns: list[list[Term]], uncertainty: Uncertainty) -> Array:
    """Test each column's terms. A date has several, for which Bonferroni's rule allows."""
    terms = [term for own in of_columns for term in own]
    by_term = TermTests(uncertainty).table(terms).columns["p_value"] if terms else np.empty(0)
    own = np.split(by_term, np.cumsum([len(own) for own in of_columns])[:-1])
    return np.minimum([each.min() * len(each) if len(each) else np.nan for each in own], 1)


def _without_indicator(term: Term, indicators: list[int]) -> Term:
    """Return a smooth less its effect of a missing value, taken to have one degree of freedom."""
    kept = ~np.isin(term.places, indicators)
    if term.penalised is None or kept.all() or not kept.any():
        return term
    penalised = term.penalised._replace(effective_df=term.penalised.effective_df - 1)
    return term._replace(places=term.places[kept], ridges=term.ridges[kept], penalised=penalised)


def _curve_p_values(columns: list[_Column], uncertainty: Uncertainty | None) -> Array:
    """Test the known values alone of each column that has missing ones. The others get NaN."""
    if uncertainty is None or not (indicators := missing_indicators(uncertainty.model)):
        return np.full(len(columns), np.nan)
    curves = [
        [_without_indicator(term, list(indicators)) for term in each.terms]
        if each.column in indicators.values()
        else []
        for each in columns
    ]
    return _p_values(curves, uncertainty)


def _other_parameters(model: Posterior, names: list[str]) -> Iterator[str]:
    """Say what each scale or shape parameter follows, or else its value."""
    family, constants = model.response.family, []
    for index, name in list(enumerate(family.parameters))[1:]:
        raw = model.mode[model.predictor.parts[index]]
        if (shares := np.asarray(importances(model, index))).any():
            order = np.argsort(-shares, kind="stable")[:_FEW]
            leading = [f"{names[at]} ({shares[at]:.0%})" for at in order if shares[at]]
            yield f"The {name} differs between rows, most of all with {', '.join(leading)}."
        elif not isinstance(family, Ordinal) and index not in dict(model.response.fixed):
            constants.append(f"{name} = {LINKS[family.links[index]].invert(raw[0]):.3g}")
    if constants:
        yield f"The same in every row: {', '.join(constants)}."


def _figures(
    columns: list[_Column], uncertainty: Uncertainty | None, confidence: float
) -> dict[str, Array]:
    """Return each column's p-value, with its contrast if it has two values."""
    table = {name: np.full(len(columns), np.nan) for name in (*_ENDS, "df", "p_value")}
    is_flag = np.array([column.two_values is not None for column in columns], bool)
    if uncertainty is not None and (others := list(compress(columns, ~is_flag))):
        table["p_value"][~is_flag] = _p_values([each.terms for each in others], uncertainty)
    if flags := list(compress(columns, is_flag)):
        contrasts = _contrasts(flags, uncertainty, confidence)
        for name in contrasts.keys() & table.keys():
            table[name][is_flag] = contrasts[name]
    return table


def _notes(model: Posterior, terms: list[Term], names: list[str]) -> Iterator[str]:
    scale = predictor_scale(model.response.family, 0)
    yield (
        f"Importance is a column's share in moving the {scale}. A small p_value means that chance "
        "alone would seldom give the column so clear an effect of its own. A curve's is cautious."
    )
    pairs = [term.penalised for term in terms if term.penalised and len(term.columns) > 1]
    pairs.sort(key=lambda pair: -pair.effective_df)
    if joined := [pair.label for pair in pairs if pair.effective_df > _LEAST_DF]:
        more = f" and {len(joined) - _FEW} more" * (len(joined) > _FEW)
        yield f"Some columns also act together: {', '.join(joined[:_FEW])}{more}."
    yield from _other_parameters(model, names)


def overview(
    inner: Unwrapped,
    model: Posterior,
    uncertainty: Uncertainty | None,
    confidence: float,
    exponentiate: bool,
) -> Report:
    """Return a row for each column behind the location, the most important first."""
    location, shares = model.response.family.parameters[0], np.asarray(importances(model))
    names = labels(inner.names(), range(len(shares)))
    terms = [term for term in group_terms(inner, model) if term.parameter == location]
    used = {column for term in terms for column in term.columns}
    order = [column for column in np.argsort(-shares, kind="stable").tolist() if column in used]
    columns = [_Column(model, column, terms) for column in order]
    figures, effects = _figures(columns, uncertainty, confidence), []
    p_values = np.column_stack([figures["p_value"], _curve_p_values(columns, uncertainty)])
    for column, share, doubts in zip(columns, shares[order], p_values > 1 - confidence):
        if column.two_values is not None:
            effects.append(column.contrast_name("/" if exponentiate else "-"))
        else:
            effects.append(column.described(*doubts) if share > _LEAST_IMPORTANCE else "none")
    if exponentiate:
        figures |= {name: np.exp(figures[name]) for name in _ENDS}
    table = {"column": np.array(names, object)[order], "importance": shares[order]}
    table |= {"effect": np.array(effects, object)} | figures
    return Report("Columns by importance", [], table, list(_notes(model, terms, names)))
