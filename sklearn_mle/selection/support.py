"""Which groups of families suit the values of y."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..families import candidates
from ..families.candidates import Group
from ..fitting.problem import Data

#: Counts with no upper limit seldom have so many rows at their greatest value.
_FEWEST_AT_TOP = 5


class Support(NamedTuple):
    """What the records say of the values that y can take."""

    #: The least and the greatest value that some row is known to reach.
    low: float
    high: float
    #: Whether every exact value is whole, and whether any is zero.
    whole: bool
    zeros: bool

    @classmethod
    def of(cls, data: Data) -> "Support":
        response, family = data.response, data.response.recorded

        def extremes(block: Block) -> Array:
            lower, upper = family.bounds(block.y)
            exact = lower[lower == upper]
            return np.array([-upper.min(), lower.max(), (exact % 1).any(), (exact == 0).any()])

        minus_low, high, fractional, zeros = data.rows.without_X().sum(extremes, np.maximum)
        # Times to an event are often whole, but are not counts.
        whole = not (fractional or response.paired or response.entry is not None)
        return cls(-minus_low, high, whole, bool(zeros))

    def measurements(self) -> list[Group]:
        """Return the groups that have a density at every value of y."""
        if self.low <= 0:
            return [candidates.REAL]
        groups = [candidates.POSITIVE, candidates.REAL]
        return [*groups, candidates.SHARES] if self.high < 1 else groups

    def _in_two_parts(self, data: Data) -> list[Group]:
        """Return the group for counts with too many zeros or too few, if they come near zero."""
        if self.low > 1 or data.response.truncation[0] > 0:
            return []
        return [candidates.INFLATED_COUNTS if self.zeros else candidates.TWO_PART_COUNTS]

    def _with_a_top(self, data: Data) -> list[Group]:
        """Return the group for counts that cannot pass their greatest, if many rows reach that."""
        family = data.response.recorded
        at_top = data.rows.without_X().sum(
            lambda block: block.weighted(family.representative(block.y) == self.high).sum()
        )
        crowded = data.response.complete and at_top >= _FEWEST_AT_TOP
        return [candidates.up_to(int(self.high))] if crowded else []

    def groups(self, data: Data) -> list[Group]:
        """Return the groups for y, if any whole values are counts."""
        if data.response.trials is not None:
            return [candidates.OUT_OF_TRIALS]
        if self.low < 0 or self.low == self.high:
            return [candidates.REAL]
        if self.whole and self.high == 1 and data.response.complete:
            return [candidates.BINARY]
        if self.whole:
            return [candidates.COUNTS, *self._in_two_parts(data), *self._with_a_top(data)]
        if self.low > 0:
            lifetimes = data.response.censoring == "right"
            return [candidates.POSITIVE] if lifetimes else self.measurements()
        if not self.zeros:  # the values are censored there, and may lie below
            return [candidates.REAL]
        # The Tweedie reads such weights as precisions, so no other likelihood compares with its.
        if data.training.weighting == "relative":
            return [candidates.SUMS_OF_AMOUNTS]
        return [candidates.SUMS_OF_AMOUNTS, candidates.TWO_PART_AMOUNTS]
