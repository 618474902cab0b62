"""Where each y falls in its predictive distribution: the probability integral transform (PIT)."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats
from sklearn.utils import check_random_state

from .._typing import Array
from ..compose import predict_dist, unwrap
from ..data.inputs import at_limits, finite_limits
from ..data.sample import Sample
from ..distributions import Distribution, Recorded, Transformed
from ..distributions.followed import Followed
from ..families import Family
from ..families.observed import OPEN, as_intervals, check_events, record_bounds
from ..families.tails import just_below
from .fitted import coded_rows

#: An upper tail below this is computed itself, since one minus the lower would lose its digits.
_FAR = 1e-3


class Ranks(NamedTuple):
    """The range of levels that each record covers: a point, unless it is discrete or censored.

    Under the right model, a level drawn evenly from each range is uniform.
    """

    #: P(Y < y) and P(Y <= y), of shape (2, n).
    below: Array
    #: One minus those, with their own digits.
    above: Array

    def share_below(self, level: float) -> Array:
        """Return the share of each row's range that is below a level."""
        low, high = self.below
        point = high <= low
        share = np.clip(level - low, 0, high - low) / np.where(point, 1, high - low)
        return np.where(point, high <= level, share)

    def covered(self, coverage: float) -> Array:
        """Return the share of each row's range that is in the central interval."""
        return self.share_below((1 + coverage) / 2) - self.share_below((1 - coverage) / 2)

    def residuals(self, draws: Array) -> Array:
        """Return the normal quantile of a level in each range, given uniform draws."""
        below, above = ((1 - draws) * ends[0] + draws * ends[1] for ends in self)
        size = -special.ndtri(np.maximum(np.minimum(below, above), np.finfo(float).tiny))
        return np.where(below < above, -size, size)


def weights_are_trials(estimator: Any, sample: Sample) -> bool:
    """Return whether the weights are a binomial's trials or a Poisson's exposures."""
    model = unwrap(estimator).estimator.model_
    counted = model.response.family.counts_weights and model.training.weighting == "given"
    return counted and model.response.complete and sample.weight is not None


def _of_totals(family: Family, mean: Array, sample: Sample) -> Ranks:
    """Rank the counts behind shares of trials, or behind rates."""
    size = sample.weights
    has_trials = family.support[1] < np.inf
    law = stats.binom(size.round(), mean) if has_trials else stats.poisson(size * mean)
    ends = (sample.y * size).round() - np.array([[1], [0]])
    return Ranks(law.cdf(ends), law.sf(ends))


def _tails(distribution: Distribution, y: Array) -> Array:
    """Return P(Y <= y) and P(Y > y)."""
    above = 1 - (below := distribution.cdf(y))
    if (far := np.flatnonzero(above < _FAR)).size:
        above[far] = distribution[far].sf(y[far])
    return np.array([below, above])


def rank(estimator: Any, sample: Sample) -> Ranks:
    """Return the ranks of some rows under a fitted model."""
    distribution, inner, sign = predict_dist(estimator, sample.X), unwrap(estimator), 1
    while isinstance(distribution, Transformed):
        sign, distribution = sign * distribution.sign, distribution.underlying
    response = inner.estimator.model_.response
    y = at_limits(inner.targets(sample.y), finite_limits(response.censoring, response.truncation))
    if (y.ndim == 2) != response.paired:
        raise ValueError(
            "y must have two columns with censoring='interval' or 'right', and else one; got shape "
            f"{y.shape}."
        )
    if response.censoring == "right":
        check_events(y)
        y = as_intervals(y, distribution.kind)
    if weights_are_trials(estimator, sample):
        return _of_totals(response.family, distribution.mean(), sample)
    are_counts = distribution.kind == "discrete" and y.ndim == 1 and not distribution.levels
    if are_counts and not np.allclose(y, y.round()):
        raise ValueError(
            "y is not whole, so it has no place in a distribution of counts. If it holds shares "
            "or rates, pass their trials or exposures as sample_weight."
        )
    y = y.round() if are_counts else y
    lower, upper = record_bounds(y, response.censoring, response.truncation)
    exact = distribution.kind == "continuous" and (lower == upper).all()
    kind = "mixed" if distribution.levels else distribution.kind  # levels need not be whole
    ends = [upper] if exact else [just_below(lower, kind), upper]
    low, high = response.truncation
    if response.entry is not None:
        entry = response.known("entry", coded_rows(inner, inner.features(sample.X)))
        distribution = Followed(distribution, OPEN, np.maximum(entry, low), high)
    elif response.truncation != OPEN:
        distribution = Recorded(distribution, OPEN, response.truncation)
    tails = [_tails(distribution, end) for end in ends]
    below, above = np.stack([tails[0], tails[-1]], axis=1)
    return Ranks(below, above) if sign > 0 else Ranks(above[::-1], below[::-1])


def quantile_residuals(estimator: Any, sample: Sample, random_state: Any) -> Array:
    """Return Dunn and Smyth's (1996) randomised quantile residuals."""
    # A stream of its own: the user's X may have been drawn from this very seed.
    random = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
    return rank(estimator, sample).residuals(random.random(len(sample.y)))
