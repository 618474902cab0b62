"""Pool the folds, and put an interval on the difference between two models."""

from typing import NamedTuple

import numpy as np
from scipy import special

from .._typing import Array
from ..data.sample import Sample
from .folds import Split


class Pooling(NamedTuple):
    """How the folds of one cross-validation combine."""

    #: Each fold's share of the held-out weight.
    shares: Array
    #: The variance of the pooled mean, over what it would be if the folds were independent.
    inflation: float

    @classmethod
    def of(cls, sample: Sample, splits: list[Split]) -> "Pooling":
        """Describe some splits."""
        totals = np.array([sample.weights[test].sum() for _, test in splits])
        trained, tested = (np.concatenate(part) for part in zip(*splits))
        # Nadeau and Bengio's correction is 1 + splits * test size / training size. Its first term
        # is here the number of times that a row is tested, since repeats bring no new rows.
        repeats = len(tested) / len(np.unique(tested))
        return cls(totals / totals.sum(), repeats + len(splits) * len(tested) / len(trained))

    def mean(self, values: Array) -> float:
        """Return the mean over all held-out rows, from the mean of each fold."""
        return float(self.shares @ values)

    def difference(self, values: Array, baseline: Array, confidence: float) -> Array:
        """Return the mean difference and the ends of its interval; NaN if either is not finite."""
        if not np.isfinite([values, baseline]).all():
            return np.full(3, np.nan)
        # Two routes to one fit differ by rounding, which must not count as evidence.
        gaps = np.where(np.isclose(values, baseline, rtol=1e-9, atol=0), 0, values - baseline)
        mean, count = self.mean(gaps), len(gaps)
        variance = np.sum((self.shares * (gaps - mean)) ** 2) * count / (count - 1)
        margin = special.stdtrit(count - 1, (1 + confidence) / 2) * np.sqrt(
            variance * self.inflation
        )
        return mean + margin * np.array([0, -1, 1])
