"""Scorers that judge the whole predictive distribution, for searches and cross-validation.

Like scikit-learn's ``get_scorer``, each import of a ready-made scorer gives a new one, so that a
request set on it reaches no other code.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRequest

from ._typing import Array
from .compose import predict_dist, unwrap
from .data.inputs import read_scored
from .distributions import Distribution
from .distributions.base import check_level

__all__ = ["log_likelihood_scorer", "make_coverage_scorer", "neg_crps_scorer"]


def row_log_likelihood(distribution: Distribution, y: Array) -> Array:
    """Return each row's log density."""
    return distribution.logpdf(y)


def row_neg_crps(distribution: Distribution, y: Array) -> Array:
    """Return minus each row's CRPS."""
    return -distribution.crps(y)


def row_coverage(distribution: Distribution, y: Array, coverage: float) -> Array:
    """Return whether each row lies in its central interval."""
    return distribution.covers(y, coverage)


# scikit-learn 1.9's ScoringMonitor takes a lone scorer only if it is of this class, which has no
# public name. The underscored members of `Scorer` are those that scikit-learn asks of it.
_ScikitLearnScorer: Any = type(get_scorer("r2"))


@dataclass(repr=False, unsafe_hash=True)
class Scorer(_ScikitLearnScorer):
    """The weighted mean of a per-row score. It asks for ``sample_weight`` when routing is on.

    Call it as ``scorer(estimator, X, y, sample_weight=None)``, or pass it as ``scoring``.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> from sklearn_mle.metrics import log_likelihood_scorer
    >>> X, y = datasets.load_engel(return_X_y=True)
    >>> scores = cross_val_score(GaussianMLERegressor(), X, y, scoring=log_likelihood_scorer)
    >>> bool(-7 < scores.mean() < -6)
    True
    """

    name: str
    of_rows: Callable[[Distribution, Array], Array]
    request: bool | str | None = field(default=True, hash=False)
    _response_method = "predict"

    def __repr__(self) -> str:
        return self.name

    def __call__(
        self, estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        distribution = predict_dist(estimator, X, observed=True)
        targets, weight = read_scored(
            unwrap(estimator).numbers(y), sample_weight, len(distribution)
        )
        if np.isnan(targets).any():
            raise ValueError("y contains NaN. Drop those rows.")
        scores = self.of_rows(distribution, targets)
        if scores.ndim > 1:
            raise ValueError(f"y must have one value per row, got shape {targets.shape}.")
        if weight is None:
            return float(scores.mean())
        return float(np.average(scores[weight > 0], weights=weight[weight > 0]))

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Ask for weights under another name, or not at all (False), and return this scorer."""
        replace(self, request=sample_weight).get_metadata_routing()  # refuses a bad request
        self.request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the request for weights."""
        request = MetadataRequest(owner=self.name)
        request.score.add_request(param="sample_weight", alias=self.request)
        return request

    def _accept_sample_weight(self) -> bool:
        return True

    def _score(self, cached_call: Any, *arguments: Any, **metadata: Any) -> float:
        return self(*arguments, **metadata)


#: The mean log density of the held-out rows. Tune anything that affects the noise by this.
log_likelihood_scorer: Scorer
#: Minus the mean continuous ranked probability score, in the units of y.
neg_crps_scorer: Scorer

_READY_MADE = {"log_likelihood_scorer": row_log_likelihood, "neg_crps_scorer": row_neg_crps}


def __getattr__(name: str) -> Scorer:
    if name not in _READY_MADE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return Scorer(name, _READY_MADE[name])


def __dir__() -> list[str]:
    return [*globals(), *_READY_MADE]


def make_coverage_scorer(coverage: float = 0.9) -> Scorer:
    """Return a scorer of the share of rows inside their central prediction interval.

    The best score is ``coverage`` itself, not the highest, so report it but do not search by it.

    Parameters
    ----------
    coverage : float, default=0.9

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True)
    >>> round(make_coverage_scorer(0.9)(GaussianMLERegressor().fit(X, y), X, y), 2)
    0.94
    """
    check_level(coverage)
    return Scorer(f"make_coverage_scorer({coverage})", partial(row_coverage, coverage=coverage))
