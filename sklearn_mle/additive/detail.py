"""Notice a `Smooth` whose basis is too small for the data, and give it a larger one.

A curve's effective degrees of freedom cannot tell: a basis that is far too coarse fits nothing. So
the rows are put in bins, several for each knot, and the scores are tested for a pattern among them.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._typing import Array
from ..data.columns import labels
from ..data.rows import Block
from ..fitting.problem import Fit, Problem
from ..posterior.coefficients import Posterior
from ..terms.functions import Curves, Levels, factors, width
from ..terms.smooth import Smooth

#: The test has so many bins for each coefficient, and a basis grows by the same factor.
_FINER = 3.0
#: A pattern counts if it is significant at this level, and is this share of the noise's variance.
_LEVEL, _MATERIAL = 1e-3, 2e-3
#: Growth stops short of so many knots in one smooth, and of so many coefficients in the model.
_MOST_KNOTS, _MOST_COEFFICIENTS = 200, 1000

Terms = Sequence[Sequence[Any]]


class _Fitted(NamedTuple):
    """One parameter's smooth, with the bins that test it."""

    parameter: int
    term: Smooth
    label: str
    size: int
    #: For each column that it follows, the upper edges of all but the last bin.
    edges: dict[int, Array]

    def sums(self, X: Array, score: Array, *variances: Array) -> Array:
        """Return each bin's sum of the rows' scores, and of each estimate of their variance."""
        term, shape = self.term, [len(edges) + 1 for edges in self.edges.values()]
        values = (
            X[:, c] % term.period if term.period and c != term.by else X[:, c] for c in self.edges
        )
        bins = np.ravel_multi_index(tuple(map(np.searchsorted, self.edges.values(), values)), shape)
        factor = 1.0 if term.slope is None else np.nan_to_num(X[:, term.slope])
        factor = factor * np.isfinite(X[:, term.columns]).all(axis=1)
        each = score * factor, *(variance * factor**2 for variance in variances)
        return np.array([np.bincount(bins, weights, prod(shape)) for weights in each])


def _finer(term: Smooth) -> int:
    """Return the number of knots in a smooth's next basis."""
    return round(term.n_knots * _FINER ** (1 / len(term.columns)))


def _smooths(problem: Problem, terms: Terms, model: Posterior) -> Iterator[_Fitted]:
    """Yield the smooths that a larger basis could change. What a monotone one misses, it must."""
    names = labels(problem.data.names, range(problem.data.rows.n_columns))
    for index, own in enumerate(terms):
        for term in own:
            if not isinstance(term, Smooth) or {*term.columns, term.slope} & {
                *problem.monotone.signs
            }:
                continue
            label = term.label(names)
            functions = [p.functions for p in model.expander.pieces_of(index) if p.label == label]
            parts = [part for each in functions for part in factors(each)]
            if edges := _edges(term, parts):
                yield _Fitted(index, term, label, sum(map(width, functions)), edges)


def _edges(term: Smooth, parts: list[Any]) -> dict[int, Array]:
    """Return a smooth's bins, or none if it has a knot to spare at every value."""
    curves = [part for part in parts if isinstance(part, Curves) and len(part.grid) > 2]
    if all(curve.shape[1] < term.n_knots - 2 for curve in curves):
        return {}
    shares = np.linspace(0, 1, _finer(term) + 1)[1:-1]
    edges = {curve.column: np.quantile(curve.grid, shares) for curve in curves}
    if levels := [part.values for part in parts if isinstance(part, Levels)]:
        edges[term.by] = np.unique(np.concatenate(levels))[:-1]
    return edges


def _too_coarse(problem: Problem, terms: Terms, model: Any) -> Iterator[_Fitted]:
    """Yield the smooths along which the scores still have a pattern.

    A bin's variance is the larger of the family's and its own rows', so that neither a wrong noise
    nor a bin with no events passes for a pattern.
    """
    is_testable = isinstance(model, Posterior) and model.converged and model.expander
    if not (is_testable and (smooths := list(_smooths(problem, terms, model)))):
        return
    family, training = model.response.recorded, model.training

    def sums(block: Block) -> tuple[Array, ...]:
        X, weight = block.X.astype(np.float64, copy=False), block.weighted(1.0)
        eta = model.eta(model.expander.expand(X))
        scores = [weight * score for score in family.derivatives(block.y, eta, 1).score]
        repeats = 1.0 if training.weighting == "relative" else np.where(weight > 0, weight, 1)
        pairs = zip(scores, family.information(block.y, eta))
        rows = [(score, score**2 / repeats, weight * information) for score, information in pairs]
        return tuple(smooth.sums(X, *rows[smooth.parameter]) for smooth in smooths)

    for smooth, (scores, *estimates) in zip(smooths, problem.data.rows.sum(sums)):
        is_seen = (variances := np.maximum(*estimates)) > 0
        statistic, df = np.sum(scores[is_seen] ** 2 / variances[is_seen]), is_seen.sum()
        if special.chdtrc(df, statistic) < _LEVEL and statistic - df > _MATERIAL * training.total:
            yield smooth


def _may_grow(problem: Problem, term: Any) -> bool:
    """Return whether a term's basis was left open.

    A trend in a date keeps its own: it would follow every swing, and then forecast the last.
    """
    if not isinstance(term, Smooth) or term.n_basis is not None:
        return False
    schema = problem.data.schema
    return bool(term.period or not schema or all(schema.kinds[c] != "date" for c in term.columns))


def _grow(coarse: list[_Fitted], size: float) -> bool:
    """Give more knots to those smooths that a model of some size has room for, if any."""
    has_grown = False
    for smooth in coarse:
        larger = size + (_FINER - 1) * smooth.size
        if larger <= _MOST_COEFFICIENTS and _finer(smooth.term) <= _MOST_KNOTS:
            smooth.term.n_basis, size, has_grown = _finer(smooth.term), larger, True
    return has_grown


def fit_in_detail(problem: Problem, terms: Terms, fit: Callable[[Terms], Fit]) -> Fit:
    """Fit some terms, with as many knots as each smooth needs, or a note that it needs more."""
    terms = [list(map(copy, own)) for own in terms]
    growing = {id(term) for own in terms for term in own if _may_grow(problem, term)}
    while coarse := list(_too_coarse(problem, terms, (result := fit(terms)).model)):
        pieces = result.model.expander.pieces
        size = sum(width(piece.functions) for piece in pieces if not piece.is_factor)
        if not _grow([smooth for smooth in coarse if id(smooth.term) in growing], size):
            break
    parameters = problem.data.response.family.parameters
    notes = [
        f"{smooth.label} in {parameters[smooth.parameter]!r} misses detail that its "
        f"{smooth.term.n_knots} knots cannot follow. Raise n_basis, unless neighbouring rows "
        "depend on each other."
        for smooth in coarse
    ]
    return replace(result, model=replace(result.model, notes=(*result.model.notes, *notes)))
