"""Add processes to a fit that is too large to repeat, by one step of backfitting.

The processes, and some pieces beside them, are fitted to the location's partial working residuals
(Hastie and Tibshirani, 1990). The other coefficients keep their estimates and their errors.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array
from ..data.response import Response
from ..data.rows import Rows
from ..families import Normal
from ..fitting.likelihood import Likelihood
from ..fitting.problem import Fit, Problem
from ..linalg.affine import Affine
from ..linear.fit import fit_linear
from ..posterior.coefficients import Posterior
from ..terms.columns import Columns
from ..terms.expander import Expander
from ..terms.monotone import Monotone
from ..terms.piece import Piece
from .dated import Dated
from .fit import fit_pieces, with_expander


def _joined(first: Expander, second: Expander, kept: Sequence[Piece]) -> Expander:
    """Return the first's columns and then the second's. The location has those and ``kept``."""
    known = {piece.key for piece in first.pieces}
    pieces = (*first.pieces, *(piece for piece in second.pieces if piece.key not in known))
    levels = tuple({**a, **b} for a, b in zip(first.schema.levels, second.schema.levels))
    kinds = tuple(b if a == "other" else a for a, b in zip(first.schema.kinds, second.schema.kinds))
    schema = replace(first.schema, kinds=kinds, levels=levels)
    joined = replace(first, schema=schema, pieces=pieces, processes=second.processes)
    own = sorted([*kept, *second.pieces_of(0)], key=joined.place)
    return replace(
        joined,
        members=(tuple(map(joined.place, own)), *first.members[1:]),
        priors=(tuple(piece.prior for piece in own), *first.priors[1:]),
    )


def _places(model: Posterior, pieces: Sequence[Piece]) -> Array:
    """Return the raw places of the location's intercept, and then of each piece's coefficients."""
    columns = model.predictor.terms[0].columns
    slopes = (1 + columns.searchsorted(model.expander.columns([piece])) for piece in pieces)
    return np.concatenate([[0], *slopes])


def _moving(sources: Array, targets: Array, shape: tuple[int, int]) -> Any:
    return sparse.csr_array((np.ones(len(sources)), (targets, sources)), shape)


def _sum(first: Fit, second: Fit, kept: Sequence[Piece]) -> Fit:
    """Return the first fit with only some of its location's pieces, plus the second's location."""
    old, new = first.model, second.model
    assert isinstance(old, Posterior) and isinstance(new, Posterior)
    assert first.coefficients is not None and second.coefficients is not None
    expander, added = _joined(old.expander, new.expander, kept), new.expander.pieces_of(0)
    before, *others = old.predictor.terms
    origin, columns = np.zeros(len(expander.names)), expander.columns(expander.pieces_of(0))
    origin[before.columns] = before.origin
    predictor = replace(old.predictor, terms=(Columns(0, columns, origin[columns]), *others))
    model, size = replace(old, expander=expander, predictor=predictor), predictor.parts[-1].stop

    sources = np.append(_places(old, kept), np.arange(before.size, len(old.mode)))
    targets = np.append(_places(model, kept), np.arange(1 + len(columns), size))
    of_old = _moving(sources, targets, (size, len(old.mode)))
    of_new = _moving(_places(new, added), _places(model, added), (size, len(new.mode)))
    dropped = np.setdiff1d(np.arange(len(old.mode)), sources).tolist()
    covariance = replace(old.covariance, noise_root=None, noise_errors=None)
    covariance = covariance.given(dropped).mapped(of_old)
    if not covariance.blend:  # no one curvature covers both fits
        covariance = replace(covariance, curvature_root=None)
    df, deviations = (
        of_old @ a + of_new @ b for a, b in zip(first.coefficients, second.coefficients)
    )
    df[0], status = first.coefficients[0][0], np.full(size, "shrunk", old.status.dtype)
    status[targets] = old.status[sources]
    model = replace(
        model,
        mode=of_old @ old.mode + of_new @ new.mode,
        covariance=covariance.widened(of_new @ new.covariance.root),
        status=status,
        bounds=None,
        effective_df=float(df.sum()),
        marginal_log_likelihood=np.nan,
    )
    return replace(first, model=model, coefficients=(df, deviations))


def fit_residuals(problem: Problem, dated: Dated, kept: list[Piece], free: list[Piece]) -> Fit:
    """Fit some ``free`` pieces to what the location's ``kept`` ones leave."""
    held, (X, _, _, information, working) = {piece.key for piece in kept}, dated.residuals
    others = [piece for piece in dated.model.expander.pieces_of(0) if piece.key not in held]
    rows = Rows(X, working + dated.effects(others), information, np.finfo(float).eps, 1)
    rows, training, response = Response(Normal()).weigh(rows, "relative")
    data = replace(problem.data, rows=rows, training=training, response=response)
    plain = replace(problem, offsets=(), smoothings=[0.0, 0.0], monotone=Monotone())
    plain = replace(plain, data=data, fit_intercept=True)
    return fit_pieces(plain, dated.builder, [free, []], fit_linear)


def backfit(fit: Fit, problem: Problem, dated: Dated, kept: list[Piece], free: list[Piece]) -> Fit:
    """Return a fit whose location has its ``kept`` pieces as they were, and the ``free`` ones."""
    before, data, (X, _, _, information, working) = dated.model, problem.data, dated.residuals
    if not (second := fit_residuals(problem, dated, kept, free)).model.converged:
        return second
    result = _sum(fit, second, kept)
    model, family = result.model, before.response.family
    assert isinstance(model, Posterior) and isinstance(second.model, Posterior)
    if family.sensitivity:  # the noise keeps the share of its variance that the paths have left
        whole = np.average(working**2, weights=information) / (1 - before.effective_df / len(X))
        change = (np.log(whole) - 2 * second.model.mode[-1]) / family.sensitivity
        model.mode[model.predictor.parts[family.noise].start] += change
    rows = model.expander.expanded(data.rows)
    to_raw = Affine(np.zeros((len(model.mode), 1)), model.mode)
    point = Likelihood(model.response.recorded, model.predictor, rows, to_raw).evaluate(
        np.zeros(1), 0
    )
    model = replace(model, log_likelihood=model.training.constant - point.value)
    return with_expander(replace(result, model=model), model.expander, rows)
