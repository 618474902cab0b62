"""Fit a plain category of many levels by elimination, as the same model that few levels get.

Its contrasts become a group with a ridge of their own, which is negligible unless the parameter has
a penalty. A penalty must treat the first level like the others, as `with_exchangeable_levels` does.
So the contrasts also share one coefficient under that ridge, which is added to them after the fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array, Values
from ..fitting.outcome import Outcome
from ..fitting.problem import Fit, Problem
from ..posterior.coefficients import Posterior
from ..streaming.remembering import MOST_REMEMBERED
from ..terms.expander import is_large
from ..terms.functions import Entries, Levels, width
from ..terms.piece import Piece
from ..terms.priors import FACTORS


def is_plain_factor(piece: Piece) -> bool:
    """Return whether a piece is plain, with enough levels to be eliminated."""
    return piece.is_plain and piece.is_factor


def is_contrast(piece: Piece) -> bool:
    """Return whether a piece is a category without its first level."""
    return isinstance(piece.functions, Levels) and piece.functions.skipped == 1


def is_large_category(piece: Piece) -> bool:
    """Return whether a piece is a large factor's contrasts, whose ridge needs a `shared_part`."""
    return is_plain_factor(piece) and is_contrast(piece)


def repays_elimination(problem: Problem, chosen: Sequence[Sequence[Piece]]) -> bool:
    """Return whether plain levels are most of a model that has no need of a dense curvature.

    A lasso needs one, and so does a model that is small enough for ``partial_fit`` to remember.
    At a kink, the curvature is too rough to tell the levels' negligible ridge from no maximum.
    A category costs its levels again in each parameter that it enters.
    """
    pieces = list(chain(*chosen))
    count = len(chosen) + sum(width(piece.functions) for piece in pieces)
    levels = sum(width(piece.functions) for piece in filter(is_plain_factor, pieces))
    needs_dense = problem.l1_ratio or problem.data.response.family.kinked
    return not needs_dense and MOST_REMEMBERED < count < 2 * levels


@dataclass(frozen=True)
class _AfterFirst:
    """The sum of a category's contrasts: whether a row has any level but the first."""

    levels: Levels
    shape = 1, 1

    def at(self, X: Array) -> Entries:
        return Entries(self.levels.at(X).values)

    def novel(self, X: Array) -> Values:
        return 0.0


def shared_part(piece: Piece) -> Piece:
    """Return the column of the coefficient that a category's contrasts share."""
    assert isinstance(piece.functions, Levels)
    return Piece(piece.label, _AfterFirst(piece.functions), (piece.label,), FACTORS)


def with_shared_added(fit: Fit, shared: dict[int, Array]) -> Fit:
    """Add shared coefficients to their contrasts. ``shared`` maps each one's column to theirs."""
    model = fit.model
    assert isinstance(model, Posterior) and fit.coefficients is not None
    matrix = sparse.eye_array(len(model.mode), format="lil")
    is_kept = np.ones(len(model.mode), bool)
    terms: list[Any] = list(model.predictor.terms)
    df, deviations = fit.coefficients[0].copy(), fit.coefficients[1]
    for index in range(len(model.response.family.parameters)):
        term, first_slope = terms[index], model.predictor.parts[index].start + 1
        is_shared = np.isin(term.columns, list(shared))
        for place in np.flatnonzero(is_shared):
            contrasts = first_slope + term.columns.searchsorted(shared[term.columns[place]])
            matrix[contrasts, first_slope + place], is_kept[first_slope + place] = 1, False
            df[contrasts] += df[first_slope + place] / len(contrasts)
        terms[index] = replace(
            term,
            columns=term.columns[~is_shared],
            origin=term.origin[~is_shared],
            winsor_limits=None if term.winsor_limits is None else term.winsor_limits[:, ~is_shared],
        )
    add = matrix.tocsr()[np.flatnonzero(is_kept)]
    model = replace(
        model,
        predictor=replace(model.predictor, terms=tuple(terms)),
        mode=add @ model.mode,
        status=model.status[is_kept],
        bounds=None if model.bounds is None else model.bounds[:, is_kept],
        covariance=model.covariance.mapped(add),
    )
    return replace(fit, model=model, coefficients=(df[is_kept], deviations[is_kept]))


def as_unpenalised(fit: Fit, pieces: Sequence[Piece]) -> Fit:
    """Call a fit plain maximum likelihood if its only ridge was the factors' negligible one.

    Profiles need the whole covariance, so this holds only while `Posterior.dense` can form that.
    """
    model = fit.model
    if not isinstance(model, Posterior) or model.method != "penalised" or is_large(pieces):
        return fit
    if model.is_penalised or model.outcome == Outcome.CEILING.value:
        return fit
    return replace(fit, model=replace(model, method="ml"))
