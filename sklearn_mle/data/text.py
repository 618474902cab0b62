"""What labels mean: ISO dates, missing values, and the same level in another type or spelling."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

import numpy as np

#: Eight digits with no time may be any number. A month needs a likely year, unlike "1000-01".
_ISO = re.compile(
    r"(?P<month>(1[6-9]|2[01])\d\d-\d\d)|\d{4}-(\d\d-\d\d|W\d\d(-\d)?)([T ]\d\d.*)?|\d{8}T\d{4}.*"
)
_TWO_YEARS = re.compile(r"\s*(\d{4})[-/](\d\d)\s*")
_PLACEHOLDER = re.compile(r"\W*(n[/.]?a|nan|nat|null|none|missing|unknown)?\W*", re.IGNORECASE)
_WHOLE = re.compile(r"0*(-?\d+)(\.0*)?")


def is_blank(value: Any) -> bool:
    """Return whether a value is None, or text with nothing in it."""
    return value is None or (isinstance(value, str) and not value.strip())


def is_placeholder(value: Any) -> bool:
    """Return whether a value is missing, or is text that stands for that, such as "?" or "n/a"."""
    return value is None or bool(_PLACEHOLDER.fullmatch(str(value)))


def is_season(text: str) -> bool:
    """Return whether some text may name two years in a row, as "2011-12" does."""
    found = _TWO_YEARS.fullmatch(text)
    return found is not None and (int(found[1]) + 1) % 100 == int(found[2])


def iso_date(value: Any) -> datetime | None:
    """Return the date that a value spells as in ISO 8601, if it does."""
    if not (isinstance(value, str) and (found := _ISO.fullmatch(value.strip()))):
        return None
    try:
        return datetime.fromisoformat(found[0] + "-01" * bool(found["month"]))
    except ValueError:
        return None


def iso_dates(values: Collection[Any]) -> list[datetime | None] | None:
    """Return the dates that some texts spell, or None unless all do, and are not seasons."""
    dates = []
    for value in values:
        if (found := iso_date(value)) is None and not is_blank(value):
            return None
        dates.append(found)
    return None if all(is_blank(value) or is_season(value) for value in values) else dates


def canonical(level: Any) -> Any:
    """Return a level in a form that does not depend on how a library holds it."""
    if isinstance(level, str):
        level = iso_date(level) or unicodedata.normalize("NFC", level)
    if isinstance(level, date):
        instant = level if isinstance(level, datetime) else datetime.combine(level, time())
        return instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)
    if isinstance(level, float | Decimal) and not (number := float(level)).is_integer():
        with np.errstate(over="ignore"):
            single = np.float32(number)
        return float(str(single)) if float(single) == number else number  # 0.699999988 was 0.7
    return level


def folded(level: Any) -> str:
    """Return a level without what is typed unevenly: its case, spaces, leading zeros and type."""
    text = " ".join(str(canonical(level)).casefold().split())
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def lookalikes(levels: Iterable[Any]) -> list[Any]:
    """Return the levels that another is the same as, once both are `folded`."""
    alike: dict[str, list[Any]] = {}
    for level in levels:
        if level is not None:
            alike.setdefault(folded(level), []).append(level)
    return [level for group in alike.values() if len(group) > 1 for level in group]
