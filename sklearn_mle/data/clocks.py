"""What the clock and the calendar of a time zone read at some instants, in days since 1970."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from .._typing import Array

_DAY, _EPOCH = timedelta(days=1), datetime(1970, 1, 1, tzinfo=UTC)
#: Clocks change on the quarter of an hour.
_QUARTERS = 96
#: Half a millisecond, by which a whole hour is never rounded down to the one before.
_ROUNDING = 0.5e-3 / 86400
#: The days that Python's dates can hold, with room for any offset.
_KNOWN_DAYS = -719_000, 2_932_000
#: The first of January 1970 was a Thursday, and Monday is 0.
_FIRST_WEEKDAY = 3


@cache
def _zone(name: str) -> tzinfo:
    """Return the zone of an IANA name or of an offset. Any other counts as UTC."""
    try:
        if name[0] in "+-":
            return datetime.strptime(name, "%z").tzinfo or UTC
        return ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        return UTC


@lru_cache(maxsize=2**16)
def _offset(zone: str, day: float) -> float:
    return ((_EPOCH + day * _DAY).astimezone(_zone(zone)).utcoffset() or 0 * _DAY) / _DAY


def _offsets(zone: str, days: Array) -> Array:
    distinct, index = np.unique(days, return_inverse=True)
    return np.array([_offset(zone, day) for day in distinct.tolist()])[index]


def local(days: Array, zone: str | None) -> Array:
    """Return the days on a zone's clock."""
    if not zone:
        return days
    known = np.nan_to_num(days).clip(*_KNOWN_DAYS) + _ROUNDING
    offsets = _offsets(zone, np.floor(known))
    changes = offsets != _offsets(zone, np.floor(known) + 1)
    offsets[changes] = _offsets(zone, np.floor(known[changes] * _QUARTERS) / _QUARTERS)
    return days + offsets


class Reading:
    """The parts of some local times. All count from zero, and a missing time's are arbitrary."""

    def __init__(self, days: Array, zone: str | None) -> None:
        self._days = np.nan_to_num(local(days, zone)).clip(*_KNOWN_DAYS) + _ROUNDING
        self.date = np.floor(self._days).astype(np.int64)

    def _months(self) -> Array:
        return self.date.astype("M8[D]").astype("M8[M]")

    def hour(self) -> Array:
        return (self._days % 1 * 24).astype(np.int64)

    def weekday(self) -> Array:
        return (self.date + _FIRST_WEEKDAY) % 7

    def month(self) -> Array:
        return self._months().astype(np.int64) % 12

    def day(self) -> Array:
        return self.date - self._months().astype("M8[D]").astype(np.int64)

    def days_left(self) -> Array:
        next_month = self._months() + np.timedelta64(1, "M")
        return next_month.astype("M8[D]").astype(np.int64) - self.date - 1


#: Each gives a number to the times that the calendar treats alike.
UNITS: dict[str, Callable[[Reading], Array]] = {
    "hour": Reading.hour,
    "weekday": Reading.weekday,
    "weekend": lambda at: at.weekday() // 5,
    "month": Reading.month,
    "day of month": Reading.day,
    "days to month's end": Reading.days_left,
    "date": lambda at: 31 * at.month() + at.day(),
    "nth weekday": lambda at: 35 * at.month() + 7 * (at.day() // 7) + at.weekday(),
    "last weekday": lambda at: np.where(at.days_left() < 7, 7 * at.month() + at.weekday(), -1),
}
