"""The likelihood of censored and truncated records of any family with a distribution function."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from .._typing import Array, Eta, Limits, Values
from . import differences
from .base import Family
from .links import UNITLESS
from .tails import just_below, log_between
from .wrapper import Wrapper

OPEN: Limits = (-np.inf, np.inf)
Censoring = Limits | Literal["interval", "right"]


def as_intervals(y: Array, kind: str) -> Array:
    """Return the inclusive bounds of times and events. With no event, y is past the time."""
    time, event = y[..., 0], y[..., 1] == 1
    past = np.floor(time) + 1 if kind == "discrete" else time
    return np.stack([np.where(event, time, past), np.where(event, time, np.inf)], axis=-1)


def check_events(y: Array) -> None:
    """Refuse a y that is not times and events."""
    flags = (y == 0) | (y == 1)
    if not flags[..., 1].all():
        hint = f"Its second column holds {y[..., 1][~flags[..., 1]][0]:g}."
        if flags[..., 0].all():
            hint = "Its columns seem to be the other way round."
        elif np.isin(y[..., 1], (1, 2)).all():
            hint = "Its events seem to be coded 1 and 2, as R allows: subtract 1."
        raise ValueError(
            "With censoring='right', y has two columns: the time, and then 1 for an event or 0 for "
            f"none. {hint}"
        )
    if not np.isfinite(y).all():
        raise ValueError("Input y contains NaN or infinity among its times. Drop those rows.")


def record_bounds(y: Array, censoring: Censoring, truncation: Limits) -> tuple[Array, Array]:
    """Return the inclusive bounds that each record, or interval, puts on the underlying value."""
    if isinstance(censoring, str):
        lower, upper = y[..., 0], y[..., 1]
    else:
        low, high = censoring
        lower = np.where(y <= low, -np.inf, np.minimum(y, high))
        upper = np.where(y >= high, np.inf, np.maximum(y, low))
    return np.maximum(lower, truncation[0]), np.minimum(upper, truncation[1])


class Observed(Wrapper):
    """What is recorded of a family's values, after truncation and then censoring."""

    def __init__(self, family: Family, censoring: Censoring, truncation: Limits) -> None:
        super().__init__(family)
        self.censoring = censoring
        self.truncation: tuple[Values, Values] = truncation
        self.censored, self.truncated = censoring != OPEN, truncation != OPEN

    def _log_mass(self, lower: Values, upper: Values, eta: Eta) -> Values:
        family, eta = self.family.working(eta)
        return log_between(
            lambda y, side: family.tail(y, eta, side, log=True), just_below(lower, self.kind), upper
        )

    def _expand_mass(self, lower: Values, upper: Values, y: Array, eta: Eta) -> Iterator[Any]:
        def steps() -> list[Values]:
            deviations = [1 / np.sqrt(value) for value in self.family.information(y, eta)]
            # A log or logit has its own unit, however little one row says about it.
            return [
                differences.STEP * (np.minimum(value, 1) if link in UNITLESS else value)
                for value, link in zip(deviations, self.links)
            ]

        return differences.expand(partial(self._log_mass, lower, upper), eta, steps)

    def _expand_records(self, lower: Array, upper: Array, eta: Eta) -> Iterator[Any]:
        shape = np.broadcast_shapes(lower.shape, *(np.shape(values) for values in eta))
        lower, upper = np.broadcast_to(lower, shape), np.broadcast_to(upper, shape)
        exact, inside = lower == upper, self._inside(lower, upper)

        def eta_at(rows: Array) -> list[Values]:
            return [np.broadcast_to(v, shape)[rows] if np.ndim(v) else v for v in eta]

        def join(of_exact: Values, of_censored: Values) -> Array:
            result = np.empty(shape)
            result[exact], result[~exact] = of_exact, of_censored
            return result

        first = self.family._expand(lower[exact], eta_at(exact))
        second = self._expand_mass(lower[~exact], upper[~exact], inside[~exact], eta_at(~exact))
        yield join(next(first) + self.family.constant(lower[exact]), next(second))
        yield list(map(join, next(first), next(second)))
        of_exact, of_censored = next(first), next(second)
        yield {key: join(value, of_censored[key]) for key, value in of_exact.items()}

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        lower, upper = self.bounds(y)
        records = self._expand_records(lower, upper, eta)
        if not self.truncated:
            yield from records
            return
        kept = self._expand_mass(*self.truncation, self._inside(lower, upper), eta)
        yield next(records) - next(kept)
        yield list(map(np.subtract, next(records), next(kept)))
        of_records, of_kept = next(records), next(kept)
        yield {key: value - of_kept[key] for key, value in of_records.items()}

    def _inside(self, lower: Array, upper: Array) -> Array:
        """Return a value that each record could stand for."""
        low, high = self.support
        has_lower, has_upper = lower > low, upper < high
        anywhere = np.clip(0.5, low + 0.5, high - 0.5)
        result = np.where(has_lower, lower, np.where(has_upper, upper, anywhere))
        result = np.where(has_lower & has_upper, result / 2 + upper / 2, result)
        return np.where(lower == upper, lower, result)

    def representative(self, y: Array) -> Array:
        return self._inside(*self.bounds(y))

    def bounds(self, y: Array) -> tuple[Array, Array]:
        return record_bounds(y, self.censoring, self.truncation)

    def constant(self, y: Array) -> Values:
        return 0.0

    def total_constant(self, y: Array, weight: Array | None, rates: bool = False) -> float:
        return 0.0

    def information(self, y: Array, eta: Eta) -> list[Values]:
        return self.family.information(self.representative(y), eta)

    def smoothed(self) -> list[Family]:
        # The two coarsest forms would not match the exact share that truncation keeps.
        return super().smoothed()[2 if self.truncated and self.kinked else 0 :]

    def outside(self, y: Array) -> Array:
        lower, upper = self.bounds(y)
        low, high = self.support
        empty = (upper < low) | (lower > high) if self.closed else (upper <= low) | (lower >= high)
        return empty | (lower > upper) | ((lower == upper) & self.family.outside(lower))

    def initial_eta(self, y: Array, typical: float) -> Array:
        return self.family.initial_eta(self.representative(y), typical)

    def shifted(self, origin: float) -> Self:
        result = super().shifted(origin)
        result.truncation = (self.truncation[0] - origin, self.truncation[1] - origin)
        if not isinstance(self.censoring, str):
            result.censoring = (self.censoring[0] - origin, self.censoring[1] - origin)
        return result
