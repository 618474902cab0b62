"""What the numerical routines need of a distribution. Arrays have the rows on the last axis."""

from typing import Any, Protocol

from .._typing import Array, Values
from ..families import Family


class Univariate(Protocol):
    """One distribution per row: its density, tails and quantiles."""

    kind: str

    def _take(self, rows: Any) -> "Univariate": ...

    def _logpdf(self, y: Array) -> Array: ...

    def _tail(self, y: Values, upper: bool = False, log: bool = False) -> Array: ...

    def _ppf(self, q: Values) -> Array: ...


class Members(Protocol):
    """One mixture per row: its members' family, parameters and weights."""

    kind: str
    family: Family
    eta: list[Any]
    weights: Array

    def __len__(self) -> int: ...

    def _take(self, rows: Any) -> "Members": ...

    def _average(self, values: Array) -> Array: ...

    def mean(self) -> Array: ...

    def std(self) -> Array: ...
