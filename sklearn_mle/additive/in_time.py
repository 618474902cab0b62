"""Give an automatic fit processes in time, where its residuals call for them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..families import Family, LogNormal, Normal
from ..fitting.method import Guard
from ..fitting.problem import Fit, Problem
from ..linear.fit import fit_linear
from ..posterior.coefficients import Posterior
from ..posterior.novelty import has_normal_errors
from ..selection.sample import for_family
from ..terms.builder import Builder
from ..terms.drift import Drift
from ..terms.expander import MOST_DENSE_LEVELS
from ..terms.functions import width
from ..terms.piece import Piece
from ..terms.time import Trend
from .backfitting import backfit, fit_residuals
from .dated import Dated, Residuals, residuals_of
from .fit import fit_pieces
from .volatility import with_volatility

#: The variances are found to about this squared distance, in standard errors.
_TOLERANCE = 0.1
#: Fewer times than this can show no process.
_FEWEST_TIMES = 8
#: Pieces are fitted beside the processes if the rows times their columns squared are at most this.
_MOST_WORK = 2e8
#: Counts that are all above this are as good as measurements.
_LARGE_COUNT = 30
_CHOSEN = (
    "Rows are like their neighbours in time, which that ranking ignores. So the family is {}, by "
    "the errors from one time to the next."
)
#: The beginnings of the notes that still hold after a refit.
_LASTING = "The family was chosen", "Left out"
_BACKFITTED = (
    "The model is too large to fit at once with its time terms. They were fitted afterwards, so "
    "the other terms' errors take the rows as independent."
)


def _is_affordable(pieces: Sequence[Piece], n_rows: int) -> bool:
    count = sum(width(piece.functions) for piece in pieces)
    return count <= MOST_DENSE_LEVELS and n_rows * count**2 <= _MOST_WORK


def _best_family(dated: Dated, problem: Problem) -> Family:
    """Return the normal family of y or of its log, unless y is of a kind that needs its own."""
    family, low = dated.model.response.family, dated.residuals.y.min()
    is_measured = family.kind == "continuous" or low > _LARGE_COUNT
    if not is_measured or family.support[1] < np.inf or family.has_trials or problem.offsets:
        return family
    return LogNormal() if low > 0 and dated.prefers_log else Normal()


def _refit(problem: Problem, dated: Dated, family: Family, pieces: list[Piece]) -> Fit:
    """Fit the location's pieces. The others stay, but for those that followed the date's curve."""
    expander, before = dated.model.expander, dated.model.response.family
    sources = range(1, len(family.parameters)) if family == before else [before.noise]
    later = [
        [piece for piece in expander.pieces_of(index) if not dated.is_automatic_in(piece)]
        if index < len(before.parameters)
        else []
        for index in sources
    ]
    smoothings = [problem.smoothings[0], *[problem.smoothings[-1]] * len(later)]
    problem = replace(problem, data=for_family(problem.data, family), smoothings=smoothings)
    return fit_pieces(problem, dated.builder, [pieces, *later], fit_linear)


def _adapts(model: Any, problem: Problem) -> bool:
    """Return whether the method may adjust a model's widths, and its errors can all be seen."""
    response = model.response
    is_plain = has_normal_errors(response.family) and response.complete and not response.columns
    return is_plain and not response.fixed and Guard.RECALIBRATION in problem.method.guards


def _with_processes(fit: Fit, problem: Problem, dated: Dated, any_family: bool) -> Fit:
    before, n_rows = dated.model, problem.data.training.n_rows
    staying = [piece for piece in before.expander.pieces_of(0) if not dated.gives_way(piece)]
    added = [*dated.special_days, *dated.processes()]
    family = _best_family(dated, problem) if any_family else before.response.family
    if _is_affordable(staying, n_rows) and not (family.kinked or problem.monotone.signs):
        result = _refit(problem, dated, family, staying + added)
        ranking = [note for note in before.notes if note.startswith(_LASTING)]
        chosen = [_CHOSEN.format(family.name)] * (family != before.response.family)
        notes = (*ranking, *chosen, *result.model.notes)
    else:
        free = [piece for piece in staying if dated.owns(piece) and piece.prior.has_variance]
        free = free if _is_affordable(free, n_rows) else []
        kept = [piece for piece in staying if piece.key not in {each.key for each in free}]
        result = backfit(fit, problem, dated, kept, free + added)
        notes = (*before.notes, _BACKFITTED)
    model: Any = replace(result.model, notes=notes, ceiling=before.ceiling)
    if model.converged and _adapts(model, problem):
        model = with_volatility(model, problem.data.rows, dated.column)
    result = replace(result, model=model, attributes=fit.attributes | result.attributes)
    return result if model.converged else fit


def _with_drift(fit: Fit, problem: Problem, dated: Dated) -> Fit:
    """Leave a model as it is, but widen its forecasts by a random walk through its residuals."""
    staying = [piece for piece in dated.model.expander.pieces_of(0) if not dated.gives_way(piece)]
    level = dated.paths([Trend(dated.column, dated.by, order=1)])
    (path,) = fit_residuals(problem, dated, staying, level).model.expander.processes[0].paths
    first, last = dated.builder.values(dated.column)[[0, -1]].tolist()
    drift = Drift((0,), dated.column, (first, last), float(path.dynamics.values[0] ** 2), dated.by)
    expander = replace(fit.model.expander, processes=(drift,))
    return replace(fit, model=replace(fit.model, expander=expander))


def in_time(fit: Fit, any_family: bool) -> Fit:
    """Return an automatic fit, or one with processes in the first date that calls for them."""
    problem, model = fit.problem, replace((fit.start or fit).model, expander=fit.model.expander)
    assert problem is not None
    data, columns = problem.data, problem.columns[0].tolist()
    dates = [column for column in columns if data.schema and data.schema.kinds[column] == "date"]
    if not (dates and isinstance(model, Posterior) and model.converged) or model.has_paths:
        return fit
    builder = Builder(data.rows, data.names, data.schema, data.response.columns.values())
    builder.complete |= set(range(data.rows.n_columns)) - set(model.expander.may_be_missing)
    blocks = data.rows.sum(partial(residuals_of, model))
    residuals = Residuals(*map(np.concatenate, zip(*blocks)))
    problem = replace(problem, tol=problem.tol or _TOLERANCE)
    for column in filter(lambda column: len(builder.values(column)) >= _FEWEST_TIMES, dates):
        dated = Dated(builder, model, residuals, column, columns)
        if fit.start or column in problem.monotone.signs:
            if dated.persists:
                return _with_drift(fit, problem, dated)
        # A series with no other column is there to be forecast, however little a test can tell.
        elif len(columns) == 1 or dated.persists or dated.special_days:
            return _with_processes(fit, problem, dated, any_family)
    return fit
