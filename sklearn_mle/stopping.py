"""When a solver stops, and why it did."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum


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
        return cls(
            1e-9 * max(total / 100, min(total, 1)) if tol is None else tol, max_iter, progress
        )
