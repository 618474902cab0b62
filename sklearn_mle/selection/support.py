"""Which groups of families suit the values of y."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..data.response import count_levels
from ..data.rows import Block
from ..families import candidates
from ..families.candidates import Group
from ..fitting.problem import Data

#: So many rows at one value may be a pile, and not chance.
_FEWEST_IN_PILE = 5
#: Counts are as good as continuous if all are above the first of these, or any above the second.
_LARGE_COUNT, _HUGE_COUNT = 100, 100_000
#: A scale of ratings has at most so many values, as from 0 to 10.
_MOST_LEVELS = 11


class Support(NamedTuple):
    """What the records say of the values that y can take."""

    #: The least and the greatest value that some row is known to reach.
    low: float
    high: float
    #: Whether every exact value is whole.
    whole: bool
    #: The numbers of exact values at zero, at ``low`` and at ``high``.
    at_zero: float
    at_low: float
    at_high: float

    @classmethod
    def of(cls, data: Data) -> "Support":
        response, family, rows = data.response, data.response.recorded, data.rows.without_X()

        def extremes(block: Block) -> Array:
            lower, upper = family.bounds(block.y)
            return np.array([-upper.min(), lower.max(), (lower[lower == upper] % 1).any()])

        def ties(block: Block) -> Array:
            lower, upper = family.bounds(block.y)
            values = np.where(lower == upper, lower, np.nan)
            counts = block.weighted(1.0) if data.training.weighting == "frequency" else None
            return np.array(
                [np.bincount(values == at, counts, 2)[1] for at in (0, -minus_low, high)]
            )

        minus_low, high, fractional = rows.sum(extremes, np.maximum).tolist()
        # Times to an event are often whole, but are not counts.
        whole = not (fractional or response.paired or response.entry is not None)
        return cls(0.0 - minus_low, high, whole, *rows.sum(ties).tolist())

    def groups(self, data: Data) -> list[Group]:
        """Return the groups for y. Those on a log scale come first."""
        response = data.response
        if response.trials is not None:
            return [candidates.OUT_OF_TRIALS]
        if self.low == self.high:
            return [candidates.REAL]
        if self.whole and (self.low, self.high) == (0, 1) and response.complete:
            return [candidates.BINARY]
        if self.low > 0 and response.censoring == "right":
            return [candidates.POSITIVE, candidates.FIRST_PASSAGES]
        # The Tweedie reads such weights as precisions, so no other likelihood compares with its.
        if self._has_amounts and not self.whole and data.training.weighting == "relative":
            return [candidates.SUMS_OF_AMOUNTS]
        piles = self._piles() if response.complete else []
        return [*self._measurements(), *self._counts(data), candidates.REAL, *piles]

    def groups_of_shares(self, data: Data) -> list[Group]:
        """Return the groups for fractions that often reach 0 or 1, and so can pass neither."""
        are_shares = (self.low, self.high) == (0, 1) and not self.whole and data.response.complete
        has_piles = self.at_low + self.at_high >= _FEWEST_IN_PILE
        return candidates.clipped(0.0, 1.0, False) if are_shares and has_piles else []

    def groups_on_levels(self, data: Data) -> list[Group]:
        """Return the groups for a y that keeps to a few values, or none if it might not.

        The chance of a new value is about the share of rows that have one alone (Good, 1953).
        """
        response, rows = data.response, data.rows
        if not response.complete or response.columns or self.groups(data) == [candidates.BINARY]:
            return []
        if data.training.weighting != "frequency":
            rows = rows.map(lambda block: block._replace(weight=None))
        levels, counts = count_levels(rows)
        if not (1 < len(levels) <= _MOST_LEVELS and counts.min() > 1):
            return []
        if len(levels) == 2:
            return [candidates.ORDERED]
        # Counts whose greatest value is rare have a tail, and not a top.
        has_tail = self._are_counts and self.at_high < _FEWEST_IN_PILE
        # If the least is not zero, a family of counts would put some mass below the scale.
        rivals = self._counts(data) if self.low == 0 else []
        return [] if has_tail else [*rivals, candidates.ORDERED]

    @property
    def _are_counts(self) -> bool:
        return self.whole and 0 <= self.low <= _LARGE_COUNT and self.high <= _HUGE_COUNT

    @property
    def _has_amounts(self) -> bool:
        """Whether y is zeros and positive amounts."""
        small_counts = self.whole and self.high <= _LARGE_COUNT
        return self.low == 0 and bool(self.at_zero) and not small_counts

    def _counts(self, data: Data) -> list[Group]:
        if not self._are_counts:
            return []
        groups = [candidates.COUNTS]
        if data.response.truncation[0] <= 0:
            groups += [candidates.TWO_PART_COUNTS] * (self.low == 1 or bool(self.at_zero))
            groups += [candidates.INFLATED_COUNTS] * bool(self.at_zero)
        if data.response.complete and self.at_high >= _FEWEST_IN_PILE:
            groups.append(candidates.up_to(int(self.high)))
        return groups

    def _measurements(self) -> list[Group]:
        """Return the groups for values that are never negative."""
        if self._has_amounts:
            return [
                candidates.TWO_PART_AMOUNTS,
                candidates.TWO_PART_PASSAGES,
                candidates.SUMS_OF_AMOUNTS,
            ]
        if self.low <= 0:
            return []
        return [
            candidates.POSITIVE,
            candidates.FIRST_PASSAGES,
            *[candidates.SHARES] * (self.high < 1),
        ]

    def _piles(self) -> list[Group]:
        """Return the groups with point masses where many values are."""
        if self.whole and self.high - self.low <= _LARGE_COUNT:  # in which every value is tied
            return []
        low = self.low if self.at_low >= _FEWEST_IN_PILE else None
        high = self.high if self.at_high >= _FEWEST_IN_PILE else None
        groups = [] if low is None and high is None else candidates.clipped(low, high, self.low > 0)
        is_signed = self.low < 0 and self.at_zero >= _FEWEST_IN_PILE
        return [*groups, *[candidates.SIGNED_WITH_ZEROS] * is_signed]
