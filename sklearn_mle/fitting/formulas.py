"""Fit a model whose columns are categories, dates or terms: expand them, fit, and describe them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from .._typing import Array
from ..data.rows import Rows
from ..data.threads import quiet_blas
from ..posterior.coefficients import Posterior
from ..terms.automatic import Automatic
from ..terms.builder import Builder
from ..terms.columns import Offset
from ..terms.formula import Formula, Piece, is_large
from .coordinates import INDICATOR_UNIT
from .effects import describe_terms
from .linear import fit_linear
from .pairs import promising_pairs
from .problem import Fit, Group, Problem

_MOST_PAIRS = 12
#: The additive fit only guides the choice of pairs, so it stops within this much log-likelihood.
_PILOT_TOLERANCE = 1.0


def fit_terms(
    problem: Problem,
    terms: Sequence[Sequence[Any]],
    automatic: bool,
    fit: Callable[[Problem], Fit],
    networks: bool = False,
) -> Fit:
    """Fit with ``fit``, once each parameter's plain columns and its terms have been expanded."""
    data, none = problem.data, np.empty(0, int)
    if not (automatic or any(terms) or data.schema is not None):
        return fit(problem)
    builder = Builder(data.rows, data.names, data.schema)
    for name in (builder.names[o.column] for o in problem.offsets if builder.has_levels(o.column)):
        raise ValueError(f"An offset or an exposure must be numbers, but {name!r} holds levels.")
    if not (problem.fit_intercept or automatic):
        builder.replace_intercept(problem.columns[0])
    chosen = [
        builder.pieces(none if automatic else columns, own)
        for columns, own in zip(problem.columns, terms)
    ]
    if not automatic:
        return _fit_pieces(problem, builder, chosen, fit, {})
    maker = Automatic(builder, np.unique(np.concatenate(problem.columns)), data.training.total)
    for index, columns in enumerate(problem.columns):
        chosen[index] += maker.pieces(columns, first=not index)
    rough = replace(problem, tol=_PILOT_TOLERANCE, method="ml")
    pilot = _fit_pieces(rough, builder, [chosen[0], *([] for _ in chosen[1:])], fit_linear, {})
    assert isinstance(pilot.model, Posterior)
    margins = maker.margins(problem.columns[0])
    pairs = (
        maker.pair(margins, *pair) for pair in promising_pairs(data.rows, pilot.model, margins)
    )
    chosen[0] += islice(filter(None, pairs), _MOST_PAIRS)
    return _fit_pieces(problem, builder, chosen, fit, _first_deviations(pilot))


def _first_deviations(fit: Fit) -> dict[str, float]:
    """Return the prior deviation under each of the first parameter's ridges."""
    model = fit.model
    assert isinstance(model, Posterior)
    formula, columns = model.formula, model.predictor.terms[0].columns
    deviations = _coefficients(fit)[1][1:]
    return {
        formula.pieces[place].prior: deviations[columns.searchsorted(formula.parts[place][0])]
        for place in formula.members[0]
        if formula.pieces[place].prior != "free"
    }


def _fit_pieces(
    problem: Problem,
    builder: Builder,
    chosen: list[list[Piece]],
    fit: Callable[[Problem], Fit],
    starts: dict[str, float],
) -> Fit:
    formula = builder.formula(chosen, [offset.column for offset in problem.offsets])
    columns, groups, large = [], [], is_large(formula.pieces)
    for members, pieces, alpha in zip(formula.members, chosen, problem.strengths):
        # Parameters share a piece's columns, but each has its own prior on them.
        priors = {(piece.label, piece.names): piece.prior for piece in pieces}
        by_prior: dict[str, list[Array]] = {"plain": [np.empty(0, int)]}
        for place in members:
            piece = formula.pieces[place]
            prior = priors[piece.label, piece.names]
            prior = "factors" if prior == "plain" and large and piece.is_factor else prior
            by_prior.setdefault(prior, []).append(formula.parts[place])
        columns.append(np.concatenate(by_prior.pop("plain")))
        # As in lme4, the errors of a mixed model take its variances as known.
        smooth = {piece.prior for piece in pieces if piece.random_unit is None} - {"free"}
        strengths = {"free": 0.0, "factors": _factor_strength(alpha, problem.method)}
        groups.append(
            [
                Group(np.concatenate(c), strengths.get(p, "auto"), p in smooth, starts.get(p))
                for p, c in by_prior.items()
            ]
        )
        starts = {}
    names, rows = list(formula.names), formula.expanded(problem.data.rows)
    offsets = tuple(Offset(names.index(builder.names[o.column]), o.log) for o in problem.offsets)
    data = replace(problem.data, rows=rows, names=formula.names)
    with quiet_blas(rows.n_rows * rows.n_columns):
        found = fit(replace(problem, data=data, columns=columns, offsets=offsets, groups=groups))
        return with_formula(found, formula, rows)


def _factor_strength(alpha: Any, method: str) -> Any:
    """Return the strength that a large plain factor's indicators would have as plain columns."""
    if alpha == "auto":
        return 0.0 if method == "ml" else alpha
    return alpha * INDICATOR_UNIT**2


def with_formula(fit: Fit, formula: Formula, rows: Rows) -> Fit:
    """Give a fit to the expanded rows its formula, with what the fit says of each term."""
    model = fit.model
    if isinstance(model, Posterior):
        model = describe_terms(model, formula, rows, *_coefficients(fit))
    return replace(fit, model=replace(model, formula=model.formula or formula))


def _coefficients(fit: Fit) -> tuple[Array, Array]:
    """Return each raw coefficient's effective df and prior deviation."""
    assert isinstance(fit.model, Posterior)
    status = fit.model.status
    return fit.coefficients or ((status != "aliased") * 1.0, np.zeros(len(status)))
