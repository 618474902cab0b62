"""Turn the stages and iterations of a long fit into equal steps, for a progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

STEPS = 100
#: How many iterations a stage takes is not known, so each does this share of what is left of it.
_ITERATION = 0.04


class Meter:
    """A solver calls this after each iteration, and it calls ``step`` `STEPS` times in all.

    Both calls return True if the fit should stop.
    """

    def __init__(self, step: Callable[[], bool]) -> None:
        self._step, self._taken, self._stops = step, 0, False
        #: The share of the work that is done, and the share at which each open stage ends.
        self.done, self.ends = 0.0, [1.0]

    def after(self, share: float) -> float:
        """Return how much is done after this share of what is left of the innermost stage."""
        return self.done + share * (self.ends[-1] - self.done)

    def reach(self, done: float) -> None:
        self.done = done
        while self._taken < int(done * STEPS):
            self._taken += 1
            self._stops |= self._step()

    def __call__(self) -> bool:
        self.reach(self.after(_ITERATION))
        return self._stops


#: The meter of the fit that is running, which the models inside it share.
RUNNING: ContextVar[Meter | None] = ContextVar("meter", default=None)


@contextmanager
def metered(step: Callable[[], bool]) -> Iterator[Meter]:
    """Run a whole fit under a meter."""
    token = RUNNING.set(meter := Meter(step))
    try:
        yield meter
        meter.reach(1.0)
    finally:
        RUNNING.reset(token)


@contextmanager
def stage(share: float) -> Iterator[None]:
    """Mark some work as about this share of what is left of the stage around it."""
    if (meter := RUNNING.get()) is None:
        yield
        return
    meter.ends.append(meter.after(share))
    yield
    meter.reach(meter.ends.pop())
