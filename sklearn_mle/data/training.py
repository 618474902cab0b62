"""A pass over y and the weights: refuse bad values, and settle what the weights mean."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..families import Family
from .rows import Block, Rows

AMBIGUOUS_WEIGHTS = (
    "Standard errors and tests are withheld, because whole weights above 1 can mean two things. "
    "Refit with weighting='frequency' if each counts repeated rows, or with weighting='relative' "
    "if they only say how much each row matters."
)
#: The relative rounding within which two totals of weights, or two fingerprints, are the same.
_TOTAL_ROUNDING, _FINGERPRINT_ROUNDING = 1e-10, 1e-11


@dataclass(frozen=True)
class Training:
    """What is known of the training rows without keeping them."""

    #: The rows of positive weight, and their total weight after any rescaling.
    n_rows: int
    total: float
    #: "frequency", "relative", or "given" for exposures and trials.
    weighting: str
    #: Whether "auto" had to guess what whole weights mean.
    ambiguous: bool
    #: The means of |y|, y and y**2, by which the same data is recognised.
    fingerprint: Array
    #: The part of the log-likelihood that no parameter affects.
    constant: float = 0.0
    #: What the weights were divided by.
    weight_unit: float = 1.0
    #: Whether a row is one observation whatever its weight, as a count with its exposure is.
    aggregated: bool = False
    #: Whether y is counts divided by the weights, and not itself the counts.
    rates: bool = False

    @property
    def n_observations(self) -> float:
        """The sample size of the BIC."""
        return self.n_rows if self.aggregated else self.total

    @property
    def typical(self) -> float:
        """The mean size of y, or 1 if that is zero."""
        return float(self.fingerprint[0]) or 1.0

    def merged(self, batch: "Training", forgetting: float) -> tuple["Training", float, float]:
        """Return the description of these rows and a batch, and the factor on each one's weights.

        The earlier rows lose a share ``forgetting`` of their weight with each row of the batch.
        """
        decay = max((1 - forgetting) ** batch.n_rows, np.finfo(float).eps)
        both, kept = (self, batch), np.array([decay, 1.0])
        totals, units = kept * [t.total for t in both], np.array([t.weight_unit for t in both])
        relative = "relative" in (self.weighting, batch.weighting)
        unit = float(totals @ units / totals.sum())
        constant = kept @ [each.constant for each in both] + totals @ np.log(units / unit) / 2
        merged = replace(
            batch,
            n_rows=self.n_rows + batch.n_rows,
            total=float(totals.sum()),
            weighting="relative" if relative else batch.weighting,
            ambiguous=self.ambiguous or batch.ambiguous,
            fingerprint=np.average([t.fingerprint for t in both], 0, totals * units),
            constant=float(constant),
            weight_unit=unit,
            rates=self.rates or batch.rates,
        )
        return merged, decay * self.weight_unit / unit, batch.weight_unit / unit

    def matches(self, other: "Training") -> bool:
        """Return whether both describe the same targets and weights."""
        size = np.array([self.typical, self.typical, self.fingerprint[2]])
        return bool(
            np.isclose(self.total, other.total, rtol=_TOTAL_ROUNDING, atol=0)
            and (np.abs(self.fingerprint - other.fingerprint) <= _FINGERPRINT_ROUNDING * size).all()
        )


def _checked_targets(family: Family, y: Array) -> Array:
    """Return one finite number for each value of y."""
    incomplete, finite = family.censored or family.truncated, family.representative(y)
    if incomplete and np.isnan(y).any():
        raise ValueError("Input y contains NaN. Drop those rows; an open bound is infinite.")
    if not abs(np.vdot(finite, finite)) < np.inf:
        raise ValueError("Input y contains NaN, infinity or values too large to square. Drop them.")
    if (incomplete or not family.location) and (bad := family.outside(y)).any():
        low, high = family.support
        allowed = f"[{low:g}, {high:g}]" if family.closed else f"({low:g}, {high:g})"
        allowed += ", as counts" * bool(family.kind == "discrete" and finite[bad][0] % 1 > 0)
        allowed = str(list(family.levels) or allowed)
        raise ValueError(
            f"y must be in {allowed}{', and within the truncation limits,' * family.truncated} for "
            f"the {family.name} family, but it holds {y[bad][0]}. Drop such rows, or choose a "
            "family that allows them."
        )
    return finite


class _Sums(NamedTuple):
    """Sums over the rows of positive weight."""

    n_rows: float
    total: float
    log_weights: float = 0.0
    #: The numbers of weights that are 1, and that are not whole.
    ones: float = 0.0
    fractional: float = 0.0
    #: Where weights may be exposures or trials: how many of y, and of weight * y, are not whole.
    fractional_y: float = 0.0
    fractional_counts: float = 0.0

    @property
    def rates(self) -> bool:
        """Whether y is counts divided by the weights, and not itself the counts."""
        return bool(self.fractional_y or (self.fractional and not self.fractional_counts))


def _n_fractional(values: Array) -> int:
    return int(np.count_nonzero(values != np.floor(values)))


def _sums(family: Family, block: Block) -> tuple[Array, Array]:
    """Return the fields of `_Sums`, and the sums behind the fingerprint."""
    y, weight = _checked_targets(family, block.y), block.weight
    y = y if y.ndim == 1 else y[:, 0]
    if weight is None:
        sums = _Sums(len(y), len(y), ones=len(y))
        return np.array(sums), np.array([np.abs(y).sum(), y.sum(), y @ y])
    if not (weight.min() >= 0 and weight.max() < np.inf):
        raise ValueError(
            "sample_weight must be finite and not negative. Negative values, NaN and infinity have "
            "no meaning as weights: use 0 to leave a row out."
        )
    ones, fractional = int(np.count_nonzero(weight == 1)), _n_fractional(weight)
    sums = _Sums(len(y), weight.sum(), np.log(weight).sum(), ones, fractional)
    if family.counts_weights:
        counts = (weight * y).astype(np.float32)  # which absorbs the rounding of the division
        sums = sums._replace(fractional_y=_n_fractional(y), fractional_counts=_n_fractional(counts))
    return np.array(sums), np.array([weight @ np.abs(y), weight @ y, (weight * y) @ y])


def rescaled(factor: float, block: Block) -> Block:
    """Return a block with its weights multiplied."""
    return block._replace(weight=block.weighted(factor))


def _meaning(family: Family, sums: _Sums, has_zero: bool) -> tuple[str, bool]:
    """Return how "auto" reads the weights, and whether that is a guess.

    Survey weights that are read as repeats make intervals far too narrow. So whole weights are
    repeats only if they include 0 and 1, as the counts of a resample do.
    """
    if family.counts_weights:
        return "given", False
    if sums.fractional:
        return "relative", False
    if sums.ones == sums.n_rows:
        return "frequency", False
    return "frequency" if has_zero and sums.ones else "relative", True


def describe(rows: Rows, family: Family, weighting: str) -> tuple[Rows, Training]:
    """Return the rows with their weights as they will be used, and a description of them."""

    def constant_of(block: Block, rates: bool = False) -> float:
        return family.total_constant(block.y, block.weight, rates)

    found = rows.without_X().sum(lambda block: (*_sums(family, block), constant_of(block)))
    if found is None:
        raise ValueError("There are no rows to fit: every sample_weight is zero, or X is empty.")
    sums, constant = _Sums(*found[0].tolist()), found[2]
    n_rows, total, unit, ambiguous = int(sums.n_rows), sums.total, 1.0, False
    if weighting == "auto":
        weighting, ambiguous = _meaning(family, sums, n_rows < rows.n_rows)
    if rates := weighting == "given" and sums.rates:
        constant = rows.without_X().sum(partial(constant_of, rates=True))
    if weighting == "relative" and total != n_rows:
        unit, total = total / n_rows, float(n_rows)
        rows, constant = rows.map(partial(rescaled, 1 / unit)), constant / unit
        if family.counts_weights:  # numbers of trials do not enter it in proportion
            constant = rows.without_X().sum(constant_of)
    if weighting == "relative" and family.plain.kind == "continuous":
        # Weighted least squares divides a row's variance by its weight, which adds this term, as in
        # R's lm. Every density gets it, so that their likelihoods stay comparable.
        constant += float(sums.log_weights - n_rows * np.log(unit)) / 2
    fingerprint, aggregated = found[1] / sums.total, weighting == "given"
    return rows, Training(
        n_rows, total, weighting, ambiguous, fingerprint, constant, unit, aggregated, rates
    )
