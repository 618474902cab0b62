"""What every fitted model holds, and how it predicts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._typing import Array, Eta, Limits, Matrix, Values
from ..data.response import Response
from ..data.rows import block_length, map_rows
from ..data.training import Training
from ..distributions import Distribution, Recorded
from ..distributions.followed import Followed
from ..distributions.recalibrated import Calibration, Recalibrated
from ..families import Family
from ..families.links import LINKS
from ..families.observed import OPEN
from .ceiling import Ceiling

#: Takes a block of rows, and returns values with the rows on the last axis.
Method = Callable[[Matrix], Array]


@dataclass(frozen=True, kw_only=True)
class Model:
    """A fitted model. Its methods take a block of validated rows, and return rows last."""

    response: Response
    training: Training
    log_likelihood: float
    converged: bool = True
    #: What the fit found; see `fitting.outcome.Outcome`.
    outcome: str = "maximum"
    n_iter: int = 1
    #: What a reader of the summary should know.
    notes: tuple[str, ...] = ()
    #: The guards against a wrong model that acted; see `fitting.method.Guard`.
    adjustments: tuple[str, ...] = ()
    #: The link-scale limits of each scale or shape parameter, in predictive distributions.
    limits: list[Limits] = field(default_factory=list)
    #: How X's columns are expanded, if it has categories or dates or the model has terms.
    expander: Any = None
    #: On a log scale: what predictions should not be far above.
    ceiling: Ceiling | None = None
    #: What moves the ranks of `distribution`, if left-out rows did not follow it.
    calibration: Calibration | None = None
    #: Each column of X in which predictions are monotone, with 1 or -1.
    monotone: tuple[tuple[int, int], ...] = ()

    @property
    def has_paths(self) -> bool:
        """Whether any of its terms is a process in time."""
        return self.expander is not None and any(p.is_process for p in self.expander.pieces)

    def expanding(self, method: Method) -> Method:
        """Return a method that takes coded rows, given one that takes expanded rows."""
        return method if self.expander is None else lambda X: method(self.expander.expand(X))

    def eta(self, X: Matrix) -> list[Values]:
        """Return each parameter on the link scale."""
        raise NotImplementedError

    def members(self, X: Matrix) -> Array:
        """Return link-scale values of shape (parameters, members, rows), for an ensemble of one."""
        return np.array([np.broadcast_to(values, (1, X.shape[0])) for values in self.eta(X)])

    def mean_given(self, X: Matrix, n_jobs: int | None = None) -> Array:
        """Return the mean of y for any number of coded rows, at their precisions and trials."""
        return self.response.family.prediction(self.given(X, n_jobs)).mean(axis=0)

    def given(self, X: Matrix, n_jobs: int | None = None) -> Eta:
        """Return `members` of any number of coded rows, at their precisions and trials."""
        return self.response.given(list(self.map(self.members, X, n_jobs)), X)

    def check_ceiling(
        self, coded: Callable[[], Matrix], n_jobs: int | None = None, means: Array | None = None
    ) -> None:
        """Warn of rows whose means, which may be at hand, are far above every training y."""
        if self.ceiling is None:
            return
        if means is None:
            with np.errstate(all="ignore"):
                means = self.response.family.prediction(self.given(coded(), n_jobs)).mean(axis=0)
        self.ceiling.check(means, coded)

    def check_predictive(self) -> None:
        """Say why there is no predictive distribution, if there is none."""

    def distribution(self, X: Matrix, n_jobs: int | None = None) -> Distribution:
        """Return the family's distribution of the underlying value, for any number of rows."""
        raise NotImplementedError

    def predictive(self, X: Matrix, n_jobs: int | None = None) -> Distribution:
        """Return `distribution` under any `calibration`."""
        distribution = self.distribution(X, n_jobs)
        if self.calibration is None:
            return distribution
        return Recalibrated(distribution, self.calibration, self.familiar_share(X, n_jobs))

    def familiar_share(self, X: Matrix, n_jobs: int | None, interpolates: bool = True) -> Values:
        """Return the share of each row's variance that is of a kind that left-out rows had.

        The rest comes from new levels and new dates, of whose shape those rows say nothing. But if
        each was left out alone, it ``interpolates`` between dates as a new row within them does.
        """
        if (expander := self.expander) is None:
            return 1.0
        novel = sum(each.variances for each in expander.novel_effects(X) if not each.parameter)
        for process in (each for each in expander.processes if 0 in each.parameters):
            (first, last), days = process.span, X[:, process.column]
            if (is_new := ~((first <= days) & (days <= last) & interpolates)).any():
                novel = novel + is_new * process.variances(X, 0)
        if not np.any(novel):
            return 1.0
        with np.errstate(all="ignore"):
            rows = np.flatnonzero(novel := novel + np.zeros(X.shape[0]))
            given = self.limited(list(self.given(X[rows], n_jobs)))
            family, eta = self.response.family.working(given)
            novel[rows] *= np.atleast_2d(family.typical_information(eta)).mean(axis=0)
            return np.nan_to_num(1 / (1 + novel), nan=1.0)

    def map(
        self, method: Method, X: Matrix, n_jobs: int | None = None, rows: Array | None = None
    ) -> Array:
        """Apply one of these methods to any number of rows, or to the given ones among them."""
        chosen = X if rows is None else X[rows]
        return map_rows(self.expanding(method), chosen, n_jobs, self.block_length)

    @property
    def block_length(self) -> int | None:
        """The rows in a block, if that is set by the number of expanded columns."""
        return self.expander and block_length(self.expander.parts[-1][-1] + 1)

    def predict(self, X: Matrix) -> Array:
        """Return the mean of y at the fitted parameters."""
        return self.response.family.prediction(self.eta(X)) + np.zeros(X.shape[0])

    def parameters(self, X: Matrix) -> Array:
        """Return each parameter, of shape (parameters, rows)."""
        links, zeros = self.response.family.links, np.zeros(X.shape[0])
        return np.array([LINKS[link].invert(eta) + zeros for link, eta in zip(links, self.eta(X))])

    def recorded(self, distribution: Distribution, X: Matrix = None) -> Distribution:
        """Return the distribution of what would be recorded, of coded rows if they enter late."""
        response, (low, high) = self.response, self.response.truncation
        if response.entry is not None and X is not None:
            entry = np.maximum(response.known("entry", X), low)
            return Followed(distribution, response.censoring, entry, high)
        if response.censoring == "right":
            return Followed(distribution, "right", low, high)
        if response.complete:
            return distribution
        return Recorded(distribution, response.censoring, response.truncation)

    def check_valid(self, eta: Eta) -> None:
        """Refuse parameters that became NaN on the way to the family's own links."""
        family = self.response.family
        for name, link, values in zip(family.parameters, family.links, eta):
            if np.isnan(values).any():
                raise ValueError(
                    f"{name} is not valid for {np.isnan(values).sum()} of these rows: the model, "
                    f"with its {link} link, takes it outside the range that the family allows."
                )

    def limited(self, eta: list[Values]) -> list[Values]:
        """Hold the scale and shape parameters within `limits`."""
        held = [np.clip(values, *limits) for values, limits in zip(eta[1:], self.limits)]
        return [eta[0], *held] if held else eta


def extrapolation_limits(family: Family, ranges: Array, factor: float | None) -> list[Limits]:
    """Widen the link-scale range of each positive scale or shape parameter by ``factor``."""
    if factor is None or not len(ranges):
        return [OPEN] * len(ranges)
    limits = []
    for name, own, fitted in zip(family.links[1:], family.plain.links[1:], ranges):
        if "log" not in (name, own):
            limits.append(OPEN)
        else:
            link = LINKS[name]
            with np.errstate(all="ignore"):
                widened = link.apply(np.sort(link.invert(fitted)) * (1 / factor, factor))
            limits.append((float(widened.min()), float(widened.max())))
    return limits
