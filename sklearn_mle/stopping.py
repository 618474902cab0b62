"""When a solver stops, and why it did."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

#: The default tolerance. It grows with the total weight past so many rows, as rounding does, and
#: shrinks with it below one row.
_TOLERANCE, _TOLERANCE_ROWS = 1e-9, 100


class Stop(Enum):
    """The reason for which a solver stopped. Each value completes a sentence for the user."""

    CONVERGED = "it reached a maximum"
    ITERATIONS = "it ran out of iterations. Raise max_iter"
    NO_PROGRESS = "no step from there improves the likelihood"
    NOT_FINITE = "the likelihood or its derivatives are not finite there"
    CALLBACK = "a callback asked it to stop"


def never_stop() -> bool:
    """Report progress to nobody."""
    return False


@dataclass(frozen=True)
class Stopping:
    """When to stop. ``progress`` is called after each iteration, and stops by returning True."""

    tol: float
    max_iter: int
    progress: Callable[[], bool] = never_stop

    @classmethod
    def of(
        cls, total: float, tol: float | None, max_iter: int, progress: Callable[[], bool]
    ) -> "Stopping":
        """Choose a tolerance, if none is given, that stays above the rounding of ``total`` rows."""
        if tol is None:
            tol = _TOLERANCE * max(total / _TOLERANCE_ROWS, min(total, 1))
        return cls(tol, max_iter, progress)
