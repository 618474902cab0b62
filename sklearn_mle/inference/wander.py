"""Add the uncertainty of a process's states to the errors of derived quantities.

Given the coefficients, the states of a `Trend` or `Autoregressive` term are still uncertain, and
they are too many to have a coefficient each. So some draws of them become further columns, with
independent standard normal coefficients. That gives a standard error to within about 4%.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..fitting.winsorising import with_open_ends
from ..linalg import banded
from ..terms.piece import Piece
from .uncertainty import Uncertainty

#: The number of draws, unless they would have more values than this.
_DRAWS, _MOST_VALUES = 300, 40_000_000


def with_state_errors(uncertainty: Uncertainty) -> Uncertainty:
    """Return the uncertainty of a model whose paths have those further columns."""
    if not (model := uncertainty.model).has_paths:
        return uncertainty
    expander, terms = model.expander, list(model.predictor.terms)
    (wander,), members, priors = expander.processes, list(expander.members), list(expander.priors)
    count = min(_DRAWS, _MOST_VALUES // len(wander.factor) + 1)
    shocks = np.random.default_rng(0).standard_normal((count, len(wander.factor))).T
    draws = banded.solve_triangular(wander.factor, shocks, transposed=True) / np.sqrt(count)
    pieces, stop = list(expander.pieces), len(expander.names)
    for index in sorted(set(wander.parameters)):
        own = (piece for piece in expander.pieces_of(index) if piece.is_process)
        for piece, (path, places) in zip(own, wander.members(index)):
            drawn = replace(path, table=draws[places])
            members[index] += (len(pieces),)
            priors[index] += (piece.prior,)
            pieces.append(Piece.numbered(piece.label, drawn, piece.prior, f" draw {index}"))
            term, columns = terms[index], np.arange(stop, stop := stop + count)
            limits = term.winsor_limits
            terms[index] = replace(
                term,
                columns=np.append(term.columns, columns),
                origin=np.pad(term.origin, (0, count)),
                winsor_limits=None
                if limits is None
                else with_open_ends(limits, term.size - 1 + count),
            )
    predictor = replace(model.predictor, terms=tuple(terms))
    is_old = np.concatenate(
        [np.arange(b.size) < a.size for a, b in zip(model.predictor.terms, terms)]
    )
    spread = sparse.eye_array(len(is_old), format="csc")[:, np.flatnonzero(is_old)]
    moves = np.zeros((len(is_old), count))
    moves[~is_old] = np.tile(np.eye(count), (len(wander.paths), 1))
    status = np.full(len(is_old), "basis", model.status.dtype)
    status[is_old] = model.status
    model = replace(
        model,
        expander=replace(
            expander, pieces=tuple(pieces), members=tuple(members), priors=tuple(priors)
        ),
        predictor=predictor,
        mode=spread @ model.mode,
        status=status,
        covariance=model.covariance.mapped(spread),
    )
    fitted = uncertainty.fitted.mapped(spread).widened(moves)
    return replace(uncertainty, model=model, fitted=fitted)
