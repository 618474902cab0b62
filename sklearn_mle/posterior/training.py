"""A pass over y and the weights: refuse bad values, and settle what the weights mean."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._typing import Array
from ..data.rows import Block, Rows
from ..families import Family
from ..families.observed import Observed

AMBIGUOUS_WEIGHTS = (
    "Standard errors and tests are withheld, because whole weights above 1 can mean two things. "
    "Refit with weighting='frequency' if each counts repeated rows, or with weighting='relative' "
    "if they only say how much each row matters."
)


@dataclass(frozen=True)
class Training:
    """What is known of the training rows without keeping them."""

    #: The rows of positive weight, and their total weight after any rescaling.
    n_rows: int
    total: float
    #: "frequency", "relative", or "given" for exposures and trials.
    weighting: str
    #: Whether "auto" had to guess that weights count rows.
    ambiguous: bool
    #: The means of |y|, y and y**2, by which the same data is recognised.
    fingerprint: Array
    #: The part of the log-likelihood that no parameter affects.
    constant: float = 0.0

    @property
    def typical(self) -> float:
        """The mean size of y, or 1 if that is zero."""
        return float(self.fingerprint[0]) or 1.0

    def matches(self, other: "Training") -> bool:
        """Return whether both describe the same targets and weights."""
        size = np.array([self.typical, self.typical, self.fingerprint[2]])
        return bool(
            np.isclose(self.total, other.total, rtol=1e-10, atol=0)
            and (np.abs(self.fingerprint - other.fingerprint) <= 1e-11 * size).all()
        )


def _checked_targets(family: Family, y: Array) -> Array:
    """Return one finite number for each value of y."""
    if isinstance(family, Observed):
        if np.isnan(y).any():
            raise ValueError("Input y contains NaN. Drop those rows; an open bound is infinite.")
        if y.ndim == 2 and (y[:, 0] > y[:, 1]).any():
            raise ValueError(
                "y has a lower bound above its upper bound. Its columns are lower, upper."
            )
    finite = family.representative(y) if isinstance(family, Observed) and y.ndim == 2 else y
    if not abs(np.vdot(finite, finite)) < np.inf:
        raise ValueError("Input y contains NaN, infinity or values too large to square. Drop them.")
    if (isinstance(family, Observed) or not family.location) and (bad := family.outside(y)).any():
        low, high = family.support
        allowed = f"[{low:g}, {high:g}]" if family.closed else f"({low:g}, {high:g})"
        if isinstance(family, Observed):
            allowed += f", and within the truncation limits {family.truncation}"
        raise ValueError(
            f"y must be in {allowed} for the {family.name} family, but it holds {y[bad][0]}. "
            "Drop such rows, or choose a family that allows them."
        )
    return finite


def _sums(family: Family, block: Block) -> Array:
    y, weight = _checked_targets(family, block.y), block.weight
    y = y if y.ndim == 1 else y[:, 0]
    if weight is None:
        return np.array([len(y), len(y), 0, 0, np.abs(y).sum(), y.sum(), y @ y])
    if not (weight.min() >= 0 and weight.max() < np.inf):
        raise ValueError(
            "sample_weight must be finite and not negative. Negative values, NaN and infinity have "
            "no meaning as weights: use 0 to leave a row out."
        )
    counts: Any = len(y), weight.sum(), (weight != np.floor(weight)).any(), weight.max() > 1
    return np.array([*counts, weight @ np.abs(y), weight @ y, (weight * y) @ y])


def _rescaled(factor: float, block: Block) -> Block:
    return block._replace(weight=block.weighted(factor))


def describe(rows: Rows, family: Family, weighting: str) -> tuple[Rows, Training]:
    """Return the rows with their weights as they will be used, and a description of them."""

    def constant_of(block: Block) -> float:
        return family.total_constant(block.y, block.weight)

    both = rows.without_X().sum(lambda block: (_sums(family, block), constant_of(block)))
    sums, constant = both or (None, 0.0)
    if sums is None:
        raise ValueError("There are no rows to fit: every sample_weight is zero, or X is empty.")
    n_rows, total, fractional, above_one = sums[:4].tolist()
    fingerprint, ambiguous = sums[4:] / total, False
    if weighting == "auto":
        weighting = "given" if family.counts_weights else "relative" if fractional else "frequency"
        ambiguous = weighting == "frequency" and bool(above_one)
    if weighting == "relative" and total != n_rows:
        rows, constant = rows.map(partial(_rescaled, n_rows / total)), constant * n_rows / total
        total = n_rows
        if family.counts_weights:  # numbers of trials do not enter it in proportion
            constant = rows.without_X().sum(constant_of)
    return rows, Training(int(n_rows), float(total), weighting, ambiguous, fingerprint, constant)
