"""What a fit is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._typing import Array
from ..data.columns import select_columns
from ..data.moments import Moments
from ..data.response import Response
from ..data.rows import Rows
from ..data.schema import Schema
from ..data.training import Training
from ..posterior.model import Model
from ..terms.columns import Offset
from ..terms.monotone import Monotone
from ..terms.priors import Role
from ..terms.slopes import Slope
from .method import Method


@dataclass(frozen=True)
class Data:
    """The validated arguments of one ``fit``."""

    rows: Rows
    training: Training
    response: Response
    names: Array | None
    #: X as the user passed it, for column selectors.
    given: Any
    #: Whether both X and y were float32.
    single: bool
    #: What the columns were, if the rows hold codes for some of them.
    schema: Schema | None = None
    #: Whether X had no columns, so that the rows hold one of zeros in their place.
    blank: bool = False

    @property
    def n_features(self) -> int:
        """The number of the rows' columns that X gave."""
        return 0 if self.blank else self.rows.n_columns

    def columns(self, selection: Any, argument: str) -> Array:
        """Return the positions of the columns that an argument selects."""
        return select_columns(selection, self.given, self.names, self.n_features, argument)


@dataclass(frozen=True)
class Fit:
    """A fitted model, with the attributes that its estimator adds, and any warning."""

    model: Model
    attributes: dict[str, Any]
    warning: Warning | None = None
    #: Of a linear fit: each raw coefficient's effective df, and its prior deviation.
    coefficients: tuple[Array, Array] | None = None
    #: Of networks: the linear fit of all the rows, if there is one.
    start: "Fit | None" = None
    #: What was fitted, before its terms were expanded.
    problem: "Problem | None" = None
    #: The moments of the plain columns, if the fit measured them.
    moments: Moments | None = None


class Group(NamedTuple):
    """Columns of a term that share a ridge."""

    columns: Array
    #: The smoothing parameter: a number or "auto". Zero stands for a negligible one.
    smoothing: Any
    #: Whether intervals allow for the error in the smoothing parameter.
    uncertain: bool
    #: The prior deviation from an earlier fit: a start value, or kept if ``smoothing`` is zero.
    deviation: float | None = None
    #: What kind of coefficients these are; see `Prior`.
    role: Role = "plain"


@dataclass(frozen=True)
class Problem:
    """A model to be fitted, with its columns resolved to positions."""

    data: Data
    #: For each of the family's parameters.
    columns: list[Array]
    offsets: tuple[Offset, ...]
    fit_intercept: bool
    method: Method
    #: For each parameter, the penalty (alpha) of its ridge: a number or "auto".
    smoothings: list[Any]
    extrapolation_limit: float | None
    max_iter: int | None
    tol: float | None
    progress: Callable[[], bool]
    #: For each parameter, the groups of its terms' columns. Those come after the plain ones in X.
    groups: Sequence[Sequence[Group]] = ()
    #: For each parameter, the plain columns that its network sees, if those are not ``columns``.
    inputs: Sequence[Array] = ()
    #: The lasso's share of the location's penalty, and the columns of each factor, selected whole.
    l1_ratio: float = 0.0
    factors: Sequence[Array] = ()
    #: The columns of each category that leaves out its first level, for any parameter.
    contrasts: Sequence[Array] = ()
    #: The columns in which predictions are monotone, and the slopes that this bounds.
    monotone: Monotone = field(default_factory=Monotone)
    slopes: Sequence[Slope] = ()
    #: Under automatic terms: takes this model's `Scoring`, and returns an `Estimate` to start from.
    #: That comes from the guide, the quick fit that chose the terms.
    start: Callable[[Any], Any] | None = None
    #: That guide's `Scales`, which no wild y has inflated.
    scales: Any = None

    @property
    def n_plain(self) -> int:
        """The number of columns before the terms', or 1 if there is none."""
        grouped = [group.columns.min() for groups in self.groups for group in groups]
        return max(min(grouped, default=self.data.rows.n_columns), 1)
