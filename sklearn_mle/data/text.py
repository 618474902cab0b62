"""What text really holds: ISO dates, other dates, numbers, or labels that were typed unevenly."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from .columns import listed

_ISO = re.compile(r"\s*\d{4}-\d\d(-\d\d([T ]\d\d.*)?)?\s*")

_AMOUNT = r"[-+−–(<>~]?\s*[$€£¥₹]?\s*[-+−]?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?"
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s"
_DAY, _GAP = r"\d{1,4}(st|nd|rd|th)?", r"[-/.,\s']*"
_CLOCK = r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?(\s?[ap]m)?"
_DATES = (
    r"\d{1,4}(?P<mark>[-/.])\d{1,2}(?P=mark)\d{2,4}([ T].*)?",
    r"(19|20)\d\d[-/](0?[1-9]|1[0-2])|(0?[1-9]|1[0-2])[-/](19|20)\d\d",
    r"(19|20)\d\d[-\s:]?[qmw]\d{1,2}|q[1-4][-/\s]?(19|20)\d\d",
    rf"(?=.*\d)({_WEEKDAY})?({_DAY}{_GAP})?{_MONTH}({_GAP}{_DAY}){{0,2}}(,?\s{_CLOCK}.*)?",
)
#: A number with a unit after it, or with a currency before it and a fraction.
_MEASURES = (
    rf"({_AMOUNT}(?!(st|nd|rd|th)\b)(?P<unit>[^\W\d_]|[°%'\"])[^\d\s]{{0,9}}\s*)+",
    r"[^\W\d_]{1,3}[.$]?\s?\d+([.,]\d+)+",
    _CLOCK,
)
_TO_NUMBERS = "pandas.to_numeric, after removing any symbols and units"

#: The share of its levels that must look so, since a few may be "n/a" and the like.
_MOSTLY = 0.8
#: About so many of a column's levels are looked at.
_MOST_READ = 500
#: Up to so many measures, such as doses, lose little by being labels. Two lose nothing.
_FEW_MEASURES = 10
#: Measures come in no more units than this.
_MOST_UNITS = 3


def iso_dates(texts: Sequence[Any]) -> list[datetime | None] | None:
    """Return the dates that some texts spell as in ISO 8601, or None unless all of them do."""
    dates: list[datetime | None] = []
    for text in texts:
        if text is None or text == "":
            dates.append(None)
        elif isinstance(text, str) and (found := _ISO.fullmatch(text)):
            try:
                dates.append(datetime.fromisoformat(text.strip() + "-01" * (not found[1])))
            except ValueError:
                return None
        else:
            return None
    return dates if any(dates) else None


class Disguise(NamedTuple):
    """What some text holds that is not labels."""

    message: str
    #: Whether its levels are so few that they can serve as they are.
    is_harmless: bool


def _pattern(*choices: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{choice})" for choice in choices), re.IGNORECASE)


_KINDS = (
    ("dates", _pattern(*_DATES), "pandas.to_datetime, giving the format"),
    ("numbers", _pattern(rf"{_AMOUNT}[%$€£)]?"), _TO_NUMBERS),
    ("measures", _pattern(*_MEASURES), _TO_NUMBERS),
)


def disguise(levels: Iterable[Any], name: str) -> Disguise | None:
    """Say whether the levels of a text column are really numbers or dates."""
    every = [text for level in levels if level is not None and (text := str(level).strip())]
    texts = every[:: len(every) // _MOST_READ + 1]
    for what, pattern, cure in _KINDS:
        matches = {text: found for text in texts if (found := pattern.fullmatch(text[:40]))}
        count = len(matches)
        if what == "measures":
            units = Counter(text.rstrip()[-1] * bool(m["unit"]) for text, m in matches.items())
            repeated = (times for _, times in units.most_common(_MOST_UNITS) if times > 2)
            count = sum(repeated)
        if count and count >= _MOSTLY * len(texts):
            others = [text for text in every if not pattern.fullmatch(text[:40])]
            beside = f", beside {listed(others)}" * bool(others)
            message = (
                f"The column {name!r} holds {what} as text, such as {next(iter(matches))!r}"
                f"{beside}. Convert it with {cure}. If they are labels, give it a category type."
            )
            return Disguise(message, what == "measures" and len(every) <= _FEW_MEASURES)
    return None


def folded(level: Any) -> str:
    """Return a level without what people type unevenly: its case, its spaces and its type."""
    whole = isinstance(level, float) and level.is_integer()
    return " ".join(str(int(level) if whole else level).casefold().split())


def lookalikes(levels: Iterable[Any]) -> list[Any]:
    """Return the levels that another is the same as, once both are `folded`."""
    alike: dict[str, list[Any]] = {}
    for level in levels:
        if level is not None:
            alike.setdefault(folded(level), []).append(level)
    return [level for group in alike.values() if len(group) > 1 for level in group]
