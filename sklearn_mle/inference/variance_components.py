"""The deviations and correlations of a model's random effects, with intervals.

In a balanced design, the variance between groups plus the sampling variance of one group's effect
is estimated as a scaled chi-squared. So each interval is that sum's, less the sampling variance.
Unlike Wald's, it is lopsided and can start at zero. Its degrees of freedom match the estimate's own
error (Satterthwaite, 1946).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from ..boosting.model import Boosted
from ..distributions.base import check_level
from ..report import Report
from ..terms.components import Component
from ..terms.expander import Expander
from .fitted import BOOSTED, find_model

_HEADINGS = ("parameter", "term", "kind", "estimate", "lower", "upper")
_NO_INTERVAL = "A term without an interval was fitted as a ridge, whose penalty is taken as known."
_UNKNOWN = "With one row in each group, a term's variance cannot be told from the noise's."


def _rows(
    expander: Expander, component: Component, tail: float, inflation: float
) -> Iterator[tuple[Any, ...]]:
    """Yield the term, kind, estimate and limits of each deviation, and then each correlation.

    Overdispersion multiplies the variance of an effect's estimate by ``inflation``. The fit took
    that excess for variance between groups, so the lower limit gives it back.
    """
    to_user = expander.to_user_units(component)
    covariance, sampling = (
        to_user @ m @ to_user.T for m in (component.covariance, component.sampling)
    )
    errors = np.einsum("ai,ijm,bj->abm", to_user, component.errors, to_user)
    labels, variances = [expander.pieces[p].label for p in component.places], covariance.diagonal()
    for a, label in enumerate(labels):
        whole = variances[a] + sampling[a, a]
        df = np.clip(2 * whole**2 / (errors[a, a] @ errors[a, a]), 1, component.df)
        limits = whole * df / special.chdtri(df, [tail, 1 - tail])
        limits -= sampling[a, a] * np.array([inflation, 1])
        yield label, "std", np.sqrt(variances[a]), *np.sqrt(np.maximum(limits, 0))
    for b, a in zip(*np.nonzero(component.correlated)):
        scale = np.sqrt(variances[a] * variances[b])
        correlation = covariance[a, b] / scale
        relative = errors[a, a] / variances[a] + errors[b, b] / variances[b]
        error = np.linalg.norm(errors[a, b] / scale - correlation * relative / 2)
        margin = special.stdtrit(component.df, 1 - tail) * error / (1 - correlation**2)
        limits = np.tanh(np.arctanh(correlation) + np.array([-margin, margin]))  # Fisher's z
        yield f"{labels[a]} with {labels[b]}", "correlation", correlation, *limits


def _of_paths(expander: Expander, tail: float) -> Iterator[tuple[Any, ...]]:
    """Yield each parameter of each process, with Wald's interval for its log."""
    for parameter in range(len(expander.members)):
        for piece in filter(lambda piece: piece.is_process, expander.pieces_of(parameter)):
            path: Any = piece.functions
            for name, value, error in zip(path.dynamics.names, path.dynamics.values, path.errors):
                limits = value * np.exp(error * special.ndtri([tail, 1 - tail]))
                yield parameter, piece.label, name, value, *limits


def variance_components(estimator: Any, confidence: float = 0.95) -> Report:
    """Return each deviation and correlation of the random and time terms, with an interval.

    Deviations are on the link scale. A slope's is for its column as it was given, and an
    intercept's is where those columns are zero, as in lme4. Time is in days for dates, and
    otherwise in the column's units.

    Parameters
    ----------
    estimator : fitted estimator
        It may be inside a pipeline or a search.
    confidence : float, default=0.95

    Returns
    -------
    Report
        With the columns parameter, term, kind, estimate, lower and upper. The kind is "std" or
        "correlation", or for a time term also "range", "level std", "slope std", "slope range" or
        "start std".

    Examples
    --------
    >>> from sklearn_mle import DistributionalMLERegressor
    >>> from sklearn_mle.terms import Random
    >>> batches, y = [[0], [0], [1], [1], [2], [2], [3], [3]], [1, 2, 6, 7, 3, 4, 9, 8]
    >>> model = DistributionalMLERegressor(features={"loc": [Random(0)]}).fit(batches, y)
    >>> variance_components(model).to_frame().round(2)
      parameter        term kind  estimate  lower  upper
    0       loc  Random(x0)  std      3.07   1.69  11.58
    """
    check_level(confidence, "confidence")
    if isinstance(model := find_model(estimator)[1], Boosted):
        raise ValueError(BOOSTED)
    expander, names, rows = model.expander, model.response.family.parameters, []
    overdispersion, tail = getattr(model, "overdispersion", None), (1 - confidence) / 2
    inflation = max(overdispersion.design_effect, 1) if overdispersion else 1
    with np.errstate(all="ignore"):
        for each in expander.components if expander else ():
            rows += [(names[each.parameter], *r) for r in _rows(expander, each, tail, inflation)]
        for index, *row in _of_paths(expander, tail) if expander else ():
            rows.append((names[index], *row))
    fitted = expander.fitted_terms if expander else []
    unknown = {term[:2] for term in fitted if np.isnan(term.std or 0)}
    rows = [(*row[:3], *[np.nan] * 3) if row[:2] in unknown else row for row in rows]
    listed = {row[:2] for row in rows}
    ridges = [
        (term.parameter, term.label, "std", term.std, np.nan, np.nan)
        for term in fitted
        if term.std is not None and term[:2] not in listed
    ]
    if not rows + ridges:
        raise ValueError(
            "This model has no Random term or time term, and so no variance components."
        )
    columns = dict(zip(_HEADINGS, zip(*rows, *ridges)))
    header = [f"intervals: {100 * confidence:g}%"]
    notes = [_NO_INTERVAL] * bool(ridges) + [_UNKNOWN] * bool(unknown)
    return Report("Variance components", header, columns, notes)
