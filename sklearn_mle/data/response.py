"""How y comes about, and the records of it whose likelihood is maximised."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._typing import Array, Eta, Limits, Matrix
from ..families import Family, Ordinal
from ..families.held import Held
from ..families.known import WithEntry, WithPrecision, WithTrials
from ..families.observed import OPEN, Censoring, Observed, as_intervals, check_events
from ..families.ordinal import MOST_LEVELS
from ..linalg.design import dense
from .labels import is_text, labels_of
from .rows import Block, Rows
from .training import Training, describe

#: The arguments that name a column of X which is no feature, with what its values must be.
KNOWN: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "entry": ("finite", np.isfinite),
    "trials": ("whole and not negative", lambda v: (v >= 0) & (v % 1 == 0)),
    "precision": ("positive and finite", lambda v: (v > 0) & (v < np.inf)),
}


@dataclass(frozen=True)
class Response:
    """A family under the user's links, and what is recorded of its values."""

    family: Family
    censoring: Censoring = OPEN
    truncation: Limits = OPEN
    #: The positions in X of the `KNOWN` columns. Their values follow y in each row's record.
    entry: int | None = None
    trials: int | None = None
    precision: int | None = None
    #: Whether any training row entered late, and the geometric mean of their precisions.
    delayed: bool = False
    typical_precision: float = 1.0
    #: Whether the weights were precisions, and so are the last column of the records.
    weighted: bool = False
    #: The position of each parameter that is known, with its value on its link.
    fixed: tuple[tuple[int, float], ...] = ()

    @property
    def complete(self) -> bool:
        """Whether every value is recorded as it is."""
        return self.censoring == OPEN and self.truncation == OPEN and not self.delayed

    @property
    def paired(self) -> bool:
        """Whether y has two columns."""
        return isinstance(self.censoring, str)

    @property
    def columns(self) -> dict[str, int]:
        """The `KNOWN` columns that are in use."""
        return {name: column for name in KNOWN if (column := getattr(self, name)) is not None}

    @property
    def labels(self) -> tuple[Any, ...]:
        """The values of y that the family has as 0, 1, ..., unless it takes y as it is."""
        return self.family.plain.labels

    @property
    def varies(self) -> bool:
        """Whether a known column affects the distribution of the underlying value."""
        return self.trials is not None or self.precision is not None

    @property
    def recorded(self) -> Family:
        """The family of the records, whose likelihood is maximised."""
        family = self.family
        if not self.complete:
            family = Observed(
                family, "interval" if self.paired else self.censoring, self.truncation
            )
            family = WithEntry(family) if self.delayed else family
        if self.trials is not None:
            family = WithTrials(family)
        if self.precision is not None:
            family = WithPrecision(family, self.typical_precision)
        if self.weighted:
            family = WithPrecision(family, 1.0)
        return Held(family, dict(self.fixed)) if self.fixed else family

    def _column(self, name: str, X: Matrix) -> Array:
        return dense(X[:, [self.columns[name]]])[:, 0].astype(np.float64)

    def known(self, name: str, X: Matrix) -> Array:
        """Return the values of one of the `KNOWN` columns, from coded rows."""
        values, (rule, holds) = self._column(name, X), KNOWN[name]
        with np.errstate(invalid="ignore"):
            if (bad := ~holds(values)).any():
                raise ValueError(
                    f"{name} must be {rule}, but its column of X holds {values[bad][0]:g}."
                )
        return values

    def given(self, eta: Eta, X: Matrix) -> Eta:
        """Return the parameters at the precisions of these coded rows, followed by their trials."""
        if self.precision is not None:
            eta = self.family.plain.noisier(eta, -np.log(self.known("precision", X)))
        if self.trials is not None:
            trials = self.known("trials", X)
            eta = [*eta, trials.reshape(*[1] * (np.ndim(eta[0]) - 1), -1)]
        return eta

    def records(self, block: Block) -> Block:
        """Return coded rows with their records in the place of y."""
        y = as_intervals(block.y, self.family.kind) if self.censoring == "right" else block.y
        names = [name for name in self.columns if name != "entry" or self.delayed]
        known = [self._column(name, block.X) for name in names]
        return block._replace(y=np.column_stack([y, *known]) if known else y)

    def _check(self, block: Block) -> Array:
        """Refuse a y that its row rules out. Return the sums that `read` needs."""
        known = {name: self.known(name, block.X) for name in self.columns}
        y = as_intervals(block.y, self.family.kind) if self.censoring == "right" else block.y
        least = y if y.ndim == 1 else y[:, 0]
        if self.censoring == "right":
            check_events(block.y)
        if self.paired and (least > y[:, 1]).any():
            raise ValueError(
                "y has a lower bound above its upper bound. Its columns are lower, upper."
            )
        if "trials" in known and (shares := np.isfinite(least) & (least != least.round())).any():
            raise ValueError(
                "With trials, y is the whole number of successes, but it holds "
                f"{least[shares][0]:g}. Multiply shares by their trials, and round them."
            )
        if (over := least > known.get("trials", np.inf)).any():
            raise ValueError(
                f"y counts the successes, so it cannot exceed trials, but a row has "
                f"{least[over][0]:g} out of {known['trials'][over][0]:g}."
            )
        latest = y[:, 1] if self.censoring == "interval" else least
        if (early := latest < known.get("entry", -np.inf)).any():
            raise ValueError(
                f"A row's y cannot come before its entry, but one has {latest[early][0]:g} and "
                f"enters at {known['entry'][early][0]:g}. Measure both from the same origin."
            )
        late = np.sum(known.get("entry", -np.inf) > self.family.support[0])
        log_precision = block.weighted(np.log(known.get("precision", 1.0))).sum()
        return np.array([late, log_precision, block.weighted(1.0).sum()])

    def labelled(self, y: Any) -> "Response":
        """Return this response with the labels of y, if it is an ordinal that lacks them."""
        if not isinstance(family := self.family, Ordinal) or family.levels or family.labels:
            return self
        if not (labels := labels_of(y)) and is_text(y):
            raise ValueError(
                "y holds text, whose order is not known. Give it as numbers, or as an ordered "
                "category: pandas.Categorical(y, categories, ordered=True), or a polars Enum."
            )
        return replace(self, family=family.with_labels(labels))

    def read(self, rows: Rows) -> tuple[Rows, "Response"]:
        """Return the rows as `records`, and this response with what they have shown."""
        response = replace(self, weighted=False) if self.weighted else self
        if not (self.columns or self.paired):
            return rows, response
        if (sums := (rows if self.columns else rows.without_X()).sum(self._check)) is not None:
            typical = float(np.exp(sums[1] / sums[2]))
            response = replace(response, delayed=bool(sums[0]), typical_precision=typical)
        return rows.map(response.records, reads_X=bool(self.columns)), response

    def weigh(self, rows: Rows, weighting: str) -> tuple[Rows, Training, "Response"]:
        """Return records with their weights as they will be used, and a description of them."""
        rows, training = describe(rows, self.recorded, weighting)
        if isinstance(family := self.family, Ordinal) and not family.levels:
            return rows, training, replace(self, family=family.with_levels(*count_levels(rows)))
        relative = training.weighting == "relative" and rows.without_X().sum(_is_weighted)
        if not (relative and self.family.plain.weights_are_precisions and self.takes_precision):
            return rows, training, self
        return rows.map(_weights_recorded), training, replace(self, weighted=True)

    @property
    def takes_precision(self) -> bool:
        """Whether the family has a noise, on the link along which a precision shifts it."""
        family, plain = self.family, self.family.plain
        return plain.has_noise and family.links[plain.noise] == plain.links[plain.noise]


def count_levels(rows: Rows) -> tuple[Array, Array]:
    """Return the values of y and the weight of each. Past `MOST_LEVELS`, only one more is kept."""

    def tally(y: Array, weight: Array | None) -> tuple[Array, Array]:
        levels = np.unique(y)[: MOST_LEVELS + 1]
        return levels, np.bincount(levels.searchsorted(y), weight)[: len(levels)]

    return rows.without_X().sum(
        lambda block: tally(block.y, block.weight), lambda a, b: tally(*map(np.append, a, b))
    )


def _is_weighted(block: Block) -> int:
    return int(block.weight is not None and (block.weight != 1).any())


def _weights_recorded(block: Block) -> Block:
    weight = block.weighted(1.0)
    return block._replace(y=np.column_stack([block.y, weight]), weight=np.sign(weight))
