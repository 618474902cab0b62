"""Notice predictions that a log link has carried far above anything that was seen."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._typing import Array, Matrix
from ..data.response import Response
from ..data.rows import Block, Rows
from ..exceptions import DataWarning
from ..terms.columns import Offset

#: A prediction is far if it is more than so many times the largest y.
_FAR = 10.0


def _exposures(offsets: Sequence[Offset], X: Matrix) -> Array | float:
    return np.exp(sum(offset.values(X) for offset in offsets))


@dataclass(frozen=True)
class Ceiling:
    """The largest y of the training rows, and the largest for each unit of exposure."""

    largest: float
    largest_rate: float
    offsets: tuple[Offset, ...]

    @classmethod
    def of(cls, rows: Rows, response: Response, offsets: tuple[Offset, ...]) -> "Ceiling | None":
        """Return that of a model on a log scale. Censoring hides how large y becomes."""
        family = response.family
        if not (response.complete and (family.links[0] == "log" or family.log_scale)):
            return None

        def largest(block: Block) -> Array:
            y = block.y.reshape(len(block.y), -1)[:, 0]
            return np.array([y.max(), (y / _exposures(offsets, block.X)).max()])

        y, rate = (rows if offsets else rows.without_X()).sum(largest, np.maximum).tolist()
        return cls(y, rate, offsets)

    def raised_to(self, other: "Ceiling") -> "Ceiling":
        """Return the ceiling of these rows and some more."""
        rate = max(self.largest_rate, other.largest_rate)
        return Ceiling(max(self.largest, other.largest), rate, self.offsets)

    def check(self, predictions: Array, coded: Callable[[], Matrix]) -> None:
        """Warn of far predictions, unless their rows' exposures explain them."""
        far = predictions > _FAR * self.largest
        if not np.count_nonzero(far):
            return
        if self.offsets:
            far &= predictions > _FAR * self.largest_rate * _exposures(self.offsets, coded())
        if self.largest > 0 and far.any():
            warnings.warn(
                f"{far.sum():,} of these predictions are far above any training y: up to "
                f"{predictions[far].max() / self.largest:.3g} times the largest. Under a log link "
                "the mean grows exponentially with each column, beyond the data too. Take the log "
                "of a long-tailed column, or use terms='auto', whose curves level off.",
                DataWarning,
                stacklevel=4,
            )
