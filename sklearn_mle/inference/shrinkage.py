"""Undo the shrinkage of automatic effects and of the noise's slopes, so that intervals cover.

At the penalty that the data choose, a slope that they barely support is zero with no error at all.
That serves predictions, but an interval for sigma or a centile would then miss far too often. If
the slopes keep some share of their size, they keep the same share of their variance. That share is
taken to be common to all, as it is for uncorrelated columns.
"""

import numpy as np
from scipy import linalg

from .._typing import Array
from .grouping import group_terms
from .uncertainty import Uncertainty


def with_effects_unshrunk(uncertainty: Uncertainty) -> Uncertainty:
    """Return the uncertainty as it would be if ``terms="auto"`` had not shrunk the effects."""
    return uncertainty.under_weaker_prior(uncertainty.covariance.unshrinking)


def with_noise_unshrunk(uncertainty: Uncertainty) -> Uncertainty:
    """Return the uncertainty as it would be without ``scale_alpha="auto"`` on plain columns."""
    return uncertainty.under_weaker_prior(_without_noise_prior(uncertainty))


def _without_noise_prior(uncertainty: Uncertainty) -> Array | None:
    inner, model, root = uncertainty.inner, uncertainty.model, uncertainty.model.covariance.root
    if getattr(inner.estimator, "scale_alpha", 0) != "auto" or "shrunk" not in model.status:
        return None
    plain = [term for term in group_terms(inner, model) if term.penalised is None]
    places = np.array([p for term in plain for p in term.places if model.status[p] == "shrunk"])
    owners = {term.parameter for term in plain if "shrunk" in model.status[term.places]}
    if model.response.family.parameters[0] in owners or not 0 < len(places) <= root.shape[1]:
        return None
    if model.expander is None:
        df = model.effective_df - (root.shape[1] - len(places))
    else:
        labels = {piece.label for piece in model.expander.pieces if piece.is_plain}
        fitted = model.expander.fitted_terms
        df = sum(t.effective_df for t in fitted if t.parameter in owners and t.label in labels)
    triangle = np.linalg.qr(root[places].T).R
    if not (0 < df < len(places) and triangle.diagonal().all()):
        return None
    gain = linalg.solve_triangular(triangle, np.sqrt(len(places) / df - 1) * np.eye(len(places)))
    moves = model.covariance.weaker_prior(model.mode, places, gain)
    # The bias is also an error of the estimate, and undoing it in one step falls short.
    return np.column_stack([moves, moves[:, 0]])
