"""Pool the folds, and put an interval on the difference between two models."""

from typing import NamedTuple

import numpy as np
from scipy import special

from .._typing import Array
from ..data.sample import Sample
from .folds import Split

#: A row's difference is winsorised at this many standard deviations above the mean. That lowers
#: both of those, so it is repeated so many times.
_CAP, _CAPPINGS = 4.0, 20
#: Two routes to one fit differ by up to this share of a score, which must not count as evidence.
_ROUNDING = 1e-9


class Pooling(NamedTuple):
    """How the folds of one cross-validation combine."""

    #: Each fold's share of the held-out weight.
    shares: Array
    #: The variance of the pooled mean, over what it would be if the folds were independent.
    inflation: float
    #: The fold of each held-out row, and its share of the weight.
    folds: Array
    weights: Array

    @classmethod
    def of(cls, sample: Sample, splits: list[Split]) -> "Pooling":
        """Describe some splits."""
        totals = np.array([sample.weights[test].sum() for _, test in splits])
        trained, tested = (np.concatenate(part) for part in zip(*splits))
        # Nadeau and Bengio's (2003) correction is 1 + splits * test size / training size. Its first
        # term is here the number of times that a row is tested, since repeats bring no new rows.
        repeats = len(tested) / len(np.unique(tested))
        inflation = repeats + len(splits) * len(tested) / len(trained)
        folds = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
        return cls(totals / totals.sum(), inflation, folds, sample.weights[tested] / totals.sum())

    def mean(self, values: Array) -> float:
        """Return the mean over all held-out rows, from the mean of each fold."""
        return float(self.shares @ values)

    def _interval(self, differences: Array, confidence: float) -> Array:
        """Return the mean of the rows' differences, and the ends of its corrected t interval."""
        means = np.bincount(self.folds, self.weights * differences) / self.shares
        mean, count = self.mean(means), len(means)
        variance = np.sum((self.shares * (means - mean)) ** 2) * count / (count - 1)
        critical = special.stdtrit(count - 1, (1 + confidence) / 2)
        return mean + critical * np.sqrt(variance * self.inflation) * np.array([0, -1, 1])

    def _winsorised(self, differences: Array) -> Array:
        """Return the differences, with any that are far above the rest brought down to a cap."""
        for _ in range(_CAPPINGS):
            mean = self.weights @ differences
            differences = np.minimum(
                differences, mean + _CAP * np.sqrt(self.weights @ (differences - mean) ** 2)
            )
        return differences

    def difference(self, values: Array, baseline: Array, confidence: float) -> Array:
        """Return the mean difference of two rows of scores, and its interval; NaN if not finite.

        One extreme row adds more to the variance than to the mean, so it would hide a difference
        that it only strengthens. Capping such rows can only lower the mean, so a lower limit for
        the capped mean is one for the mean itself. The upper limit is found in the same way.
        """
        if not (np.isfinite(values).all() and np.isfinite(baseline).all()):
            return np.full(3, np.nan)
        rounding = _ROUNDING * (self.weights @ np.abs(baseline))
        differences = values - baseline
        if self.weights @ np.abs(differences) <= rounding:
            return np.zeros(3)
        mean, lower, upper = self._interval(differences, confidence)
        lower = max(lower, self._interval(self._winsorised(differences), confidence)[1])
        upper = min(upper, self._interval(-self._winsorised(-differences), confidence)[2])
        return np.array([mean, lower, upper])
