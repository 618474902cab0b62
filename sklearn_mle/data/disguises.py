"""Tell labels from the numbers, dates and durations that were left as text.

A unit can be any word, so none is listed. Instead, measures are known by their template, which is
the text with its numbers masked: "3.2 sq ft" and "41 sq ft" share one, and labels seldom do.
Codes such as "store 17" do too, but there the word comes first.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from .columns import listed
from .text import is_blank, is_placeholder, is_season

#: The share of its levels that must have a form, since a few may be mistyped.
_MOSTLY = 0.8
#: About so many of a column's levels are looked at, and so many characters of each.
_MOST_READ, _LONGEST = 500, 60
#: Up to so many values, such as doses, lose little by being labels.
_FEW_LEVELS = 10
#: Two values are one contrast, however they are read.
_CONTRAST = 2
#: Measures come in no more units than this.
_MOST_UNITS = 3

_CURRENCY = "[$¢-¥฿₠-₿]"
_DIGITS = r"\d+(?:[.,'\s]\d+)*+"
_AMOUNT = rf"[-+−–(<>≤≥~≈=]*\s*{_CURRENCY}?\s*[-+−]?[.,]?{_DIGITS}\.?(e[-+]?\d+)?\s*"
_UNIT = r"(?!(st|nd|rd|th|to)\b)([^\W\d_]|[°%'\"/])\D*+((?<=[mt])[23])?+"
_YEAR, _DAY, _GAP = r"(19|20)\d\d", r"\d{1,4}(st|nd|rd|th)?", r"[-/.,\s']*"
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s"
_CLOCK = r"\d{1,2}:[0-5]\d"


def _pattern(*choices: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{choice})" for choice in choices), re.IGNORECASE)


_FULL_DATE = r"\d{1,4}(?P<mark>[-/.])\d{1,2}(?P=mark)\d{2,4}([ T/].*)?"
_DATE = _pattern(
    _FULL_DATE,
    rf"{_YEAR}[-/](0?[1-9]|1[0-2])|(0?[1-9]|1[0-2])[-/]{_YEAR}",
    rf"{_YEAR}[-\s:]?[qmw]\d{{1,2}}|q[1-4][-/\s]?{_YEAR}",
    rf"(?=.*\d)({_WEEKDAY})?({_DAY}{_GAP})?{_MONTH}({_GAP}{_DAY}){{0,2}}",
    rf"(?=.*\b{_YEAR}\b).*{_CLOCK}.*",
    rf"\d{{1,2}}\.?\s[^\W\d]+\.?\s{_YEAR}|{_YEAR}[年년].*",
)
_DURATION = _pattern(r"(-?\d+ days?,? \+?)?\d+(:[0-5]\d){2}(\.\d+)?", r"P(\d+D)?T([\d.]+[HMS])+")
_NUMBER = _pattern(rf"{_AMOUNT}(%|\)|{_CURRENCY})?")
_MEASURE = _pattern(
    rf"({_AMOUNT}{_UNIT})+(?<!/)",
    rf"{_AMOUNT}(±.*|['′]\s?\d+)",
    rf"(?-i:[A-Z]{{3}})\s?\d+([.,]\d+)+|[a-z]{{1,3}}{_CURRENCY}\s?{_DIGITS}",
)
#: These may be measures, but also classes, rooms, addresses or terms: "1A", "2019 Spring".
_CODE = re.compile(rf"\d+([a-z]|[A-Z]+|\s[A-Z]([a-z]{{2}}.*)?)|{_YEAR}\s\D*")
#: Whatever else may be a quantity: "32m", "USD 320", "about 3.2", "7/10" and "9:30".
_DOUBTFUL = _pattern(
    rf"(?!0\d){_AMOUNT}{_UNIT}",
    rf"(?-i:[A-Z]{{3}}|[A-Z]?[a-z]{{1,2}}\.)\s?(?<=\s)(?!0\d){_DIGITS}",
    r"(\D*[\s:=]|(kr|rs|rp)\.?)-?\d+([.,]\d+)+(\s\D*)?",
    rf"\d+/10+|{_CLOCK}(:\d\d)?(\.\d+)?(\s?[ap]m)?",
)
#: However few there are, these are not labels.
_UNMISTAKABLE = _pattern(_FULL_DATE, rf"(?=.*\d[.,]\d){_NUMBER.pattern}")
_BOUND = re.compile("[<>≤≥]")

_TO_NUMBERS = "pandas.to_numeric, after removing any symbols and units"


class Disguise(NamedTuple):
    """What some text holds that is not labels."""

    message: str
    #: Whether its levels can serve as they are, since they are few or may be labels after all.
    is_harmless: bool


def _sharing_templates(texts: Iterable[str], most: int) -> list[str]:
    """Return the texts that have one of the few commonest templates."""
    templates = {text: re.sub(rf"[-+−]?{_DIGITS}", "#", text) for text in texts}
    counts = Counter(templates.values()).most_common(most)
    shared = {template for template, count in counts if count > _CONTRAST}
    return [text for text, template in templates.items() if template in shared]


def _matching(pattern: re.Pattern[str], texts: Iterable[str]) -> list[str]:
    return [text for text in texts if pattern.fullmatch(text[:_LONGEST])]


class _Form(NamedTuple):
    what: str
    pattern: re.Pattern[str]
    cure: str

    def among(self, texts: list[str]) -> list[str]:
        """Return the texts that have this form."""
        found = _matching(self.pattern, texts)
        if self is _DATES and all(map(is_season, found)):
            return []
        if self is _MEASURES:
            found = _sharing_templates(found, _MOST_UNITS)
            return [] if found == _matching(_CODE, found) else found
        return _sharing_templates(found, 1) if self is _QUANTITIES else found


_DATES = _Form("dates", _DATE, "pandas.to_datetime, giving the format")
_DURATIONS = _Form("durations", _DURATION, "pandas.to_timedelta")
_NUMBERS = _Form("numbers", _NUMBER, _TO_NUMBERS)
_MEASURES = _Form("measures", _MEASURE, _TO_NUMBERS)
_QUANTITIES = _Form("what may be quantities", _DOUBTFUL, f"{_TO_NUMBERS}, or to_timedelta")


def disguise(levels: Iterable[Any], name: str) -> Disguise | None:
    """Say whether the levels of a text column are really numbers, dates or durations."""
    every = [str(level).strip() for level in levels if not is_blank(level)]
    known = [text for text in every if not is_placeholder(text)]
    if len(known) <= _CONTRAST:
        return None
    texts = known[:: len(known) // _MOST_READ + 1]
    for form in (_DATES, _DURATIONS, _NUMBERS, _MEASURES, _QUANTITIES):
        if len(found := form.among(texts)) >= _MOSTLY * len(texts):
            break
    else:
        return None
    others = [text for text in every if not form.pattern.fullmatch(text[:_LONGEST])]
    if len(known) > _FEW_LEVELS:
        # Whole numbers beside "3bis" or "136A" may be codes.
        has_codes = any(re.search(r"\d", text) for text in others)
        is_harmless = form is _QUANTITIES or (has_codes and all(map(str.isdigit, found)))
    elif form is _QUANTITIES or len(found) < len(known) or any(map(_BOUND.match, found)):
        return None  # ordered labels, such as grades beside "other", "10+" or "<38"
    else:
        is_harmless = not ((form is _NUMBERS and others) or _matching(_UNMISTAKABLE, found))
    beside = f", beside {listed(others)}" * bool(others)
    return Disguise(
        f"The column {name!r} holds {form.what} as text, such as {found[0]!r}{beside}. Convert "
        f"it with {form.cure}. If they are labels, give it a category type.",
        is_harmless,
    )
