"""What every predictive distribution offers."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from .._typing import Array, Values
from ..data.inputs import at_limits, read_floats, refuse_masked
from ..data.threads import even_slices, ordered_map
from ..families import Family
from .integration import infinite_tails, integrate

#: A block has about this many values, so that it stays in cache, but at least this many rows.
_BLOCK_VALUES, _LEAST_ROWS = 24_000, 256
#: Up to this share of a block, starting a thread would cost more than it saves.
_UNTHREADED_SHARE = 0.5
#: The share of each tail that the integral of a moment leaves out.
_MOMENT_TAIL = 1e-12


def check_level(level: float, name: str = "coverage") -> None:
    """Refuse a coverage or confidence that is not a share."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"{name} must be between 0 and 1, such as 0.9 for 90%; got {level!r}.")


def central_levels(coverage: float) -> list[float]:
    """Return the levels of the two quantiles that bound a central interval."""
    check_level(coverage)
    return [(1 - coverage) / 2, (1 + coverage) / 2]


class Distribution:
    """One distribution of y per row. It has a length, slices and pickles.

    Methods that take y accept one number, or one value per row, and give NaN where it is missing.
    `pdf`, `logpdf`, `cdf`, `sf` and the hazards also take a grid of m values for every row, as
    ``[grid]``, or each row's own in shape (n, m). They then return that shape.

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor
    >>> model = GaussianMLERegressor().fit([[0], [1], [2], [3]], [0.1, 0.9, 2.1, 2.9])
    >>> distribution = model.predict_dist([[1], [2]])
    >>> distribution.interval(0.9).round(2)
    array([[0.6 , 1.44],
           [1.56, 2.4 ]])
    >>> distribution[1].cdf(1.98).round(2)
    array([0.5])
    >>> distribution.sf([[0, 1.02, 3]]).round(2)
    array([[0.99, 0.5 , 0.  ],
           [1.  , 0.99, 0.01]])
    """

    #: "continuous", "discrete", or "mixed" for a density with point masses.
    kind: str
    #: Threads for many rows; by default, the BLAS thread limit in force.
    n_jobs: int | None = None

    @property
    def levels(self) -> tuple[float, ...]:
        """The only values that an ordinal y can take. Other distributions have none."""
        return ()

    # Subclasses write these. Their arrays have the rows on the last axis.

    def __len__(self) -> int:
        raise NotImplementedError

    def _take(self, rows: Any) -> "Distribution":
        raise NotImplementedError

    def _logpdf(self, y: Array) -> Array:
        raise NotImplementedError

    def _tail(self, y: Values, upper: bool = False, log: bool = False) -> Array:
        raise NotImplementedError

    def _ppf(self, q: Values) -> Array:
        raise NotImplementedError

    def _has_mass(self, y: Array) -> Values:
        """Mark the values at which `logpdf` is a log probability."""
        return self.kind == "discrete"

    def _limits(self) -> tuple[float, ...]:
        """Return the values at which y is censored or truncated."""
        return ()

    def _as_recorded(self, y: Array) -> Array:
        """Move values that are past a censoring limit to that limit."""
        return y

    @property
    def _trimmed(self) -> float:
        """The share of each tail that the CRPS's integral leaves out."""
        return Family.trimmed

    def _crps(self, y: Array) -> Array:
        def integrand(x: Array, cdf: Array, above: Array) -> Array:
            return cdf**2 + above * (1 - 2 * cdf)  # cdf² below y, and (1 - cdf)² above it

        total, nearest = integrate(self, integrand, y, self._trimmed)
        return total + np.abs(y - nearest)

    def _moment(self, order: int, centre: Array) -> Array:
        """Return E (Y - centre)**order by integration."""

        def integrand(x: Array, cdf: Array, above: Array) -> Array:
            return order * x ** (order - 1) * (above - cdf)

        if self._trimmed > Family.trimmed:  # the family trims its own moments too
            return integrate(self, integrand, centre, self._trimmed)[0]
        lower, upper = np.where(infinite_tails(self, order), np.inf, 0)
        return integrate(self, integrand, centre, _MOMENT_TAIL)[0] + upper + (-1) ** order * lower

    # The public methods

    def __getitem__(self, rows: Any) -> "Distribution":
        if not isinstance(rows, slice):
            refuse_masked(rows, "The index")
            rows = np.atleast_1d(np.arange(len(self))[rows])
        return self._take(rows)._on_threads(self.n_jobs)

    def _on_threads(self, n_jobs: int | None) -> "Distribution":
        self.n_jobs = n_jobs
        return self

    def __repr__(self) -> str:
        return f"<{self.kind} predictive distribution of {len(self)} rows>"

    def _map(self, function: Callable[["Distribution", Array], Array], values: Array) -> Array:
        """Apply a method to blocks of rows: on threads, if they are many."""

        def of_block(rows: slice) -> Array:
            block = self._take(rows)
            with np.errstate(all="ignore"):
                result = function(block, values[..., rows] if values.shape[-1] > 1 else values)
            return result + np.zeros(len(block))

        length = max(_BLOCK_VALUES * values.shape[-1] // max(values.size, 1), _LEAST_ROWS)
        if len(self) <= _UNTHREADED_SHARE * length:
            return of_block(slice(None)).T
        blocks = ordered_map(of_block, even_slices(0, len(self), length), self.n_jobs)
        return np.concatenate(list(blocks), axis=-1).T

    def _read(self, y: ArrayLike) -> Array:
        values = at_limits(read_floats(y, "y"), self._limits())
        if values.ndim > 2 or (values.ndim and len(values) not in (1, len(self))):
            raise ValueError(
                f"y must be one number or one value for each of the {len(self)} rows, "
                f"got shape {values.shape}. For a grid of values in every row, pass [grid]."
            )
        values = values[:, 0] if values.shape[1:] == (1,) else values.T
        return np.broadcast_to(values, (*values.shape[:-1], len(self)))

    def _read_exact(self, y: ArrayLike, purpose: str) -> Array:
        if (values := self._read(y)).ndim > 1:
            raise ValueError(f"{purpose} needs one exact value per row. Use log_likelihood_scorer.")
        return values

    def _where_known(self, function: Callable[["Distribution", Array], Array], y: Array) -> Array:
        """`_map`, with NaN for each missing y. The function sees a median in its place."""
        if not (missing := np.isnan(y)).any():
            return self._map(function, y)
        rows, y = np.flatnonzero(np.atleast_2d(missing).any(axis=0)), y.copy()
        y[..., rows] = np.where(missing[..., rows], self[rows].median(), y[..., rows])
        result = self._map(function, y)
        return np.where(missing.T if result.ndim == y.ndim else missing.any(axis=0), np.nan, result)

    def mean(self) -> Array:
        """Return the means, of shape (n,)."""
        median = self.median()
        return median + self._map(lambda block, centre: block._moment(1, centre), median)

    def var(self) -> Array:
        """Return the variances, of shape (n,); infinite where there is none."""
        median = self.median()
        second = self._map(lambda block, centre: block._moment(2, centre), median)
        offset = np.where(second < np.inf, self.mean() - median, 0)
        return np.maximum(second - offset**2, 0)

    def std(self) -> Array:
        """Return the standard deviations, of shape (n,); infinite where there is none."""
        return np.sqrt(self.var())

    def median(self) -> Array:
        """Return the medians, of shape (n,)."""
        return self.ppf(0.5)

    def logpdf(self, y: ArrayLike) -> Array:
        """Return the log density at y, or the log probability where y has one."""
        return self._where_known(lambda block, y: block._logpdf(y), self._read(y))

    def pdf(self, y: ArrayLike) -> Array:
        """Return the density at y, or the probability where y has one."""
        return np.exp(self.logpdf(y))

    def hazard(self, y: ArrayLike) -> Array:
        """Return `pdf` over P(Y >= y): the rate of failing at y, having lasted until then."""

        def hazard(block: Distribution, y: Array) -> Array:
            density, beyond = block._logpdf(y), block._tail(y, upper=True, log=True)
            at_risk = np.where(block._has_mass(y), np.logaddexp(density, beyond), beyond)
            return np.exp(density - at_risk)

        return self._where_known(hazard, self._read(y))

    def cumulative_hazard(self, y: ArrayLike) -> Array:
        """Return ``-log P(Y > y)``."""

        def log_sf(block: Distribution, y: Array) -> Array:
            return block._tail(y, upper=True, log=True)

        return 0 - self._where_known(log_sf, self._read(y))  # a bare minus would give -0.0

    def cdf(self, y: ArrayLike) -> Array:
        """Return P(Y <= y)."""
        return self._where_known(lambda block, y: block._tail(y), self._read(y))

    def sf(self, y: ArrayLike) -> Array:
        """Return P(Y > y), which keeps its digits in the upper tail."""
        return self._where_known(lambda block, y: block._tail(y, upper=True), self._read(y))

    def ppf(self, q: ArrayLike) -> Array:
        """Return quantiles: of shape (n,) for one level, and (n, m) for a list of m levels.

        To give each row its own levels, pass an array of shape (n, m).
        """
        refuse_masked(q, "q")
        levels = np.asarray(q, dtype=float)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"q must be between 0 and 1, such as 0.9 for 90%; got {q!r}.")
        if levels.ndim > 2 or (levels.ndim == 2 and len(levels) != len(self)):
            raise ValueError(f"q must be a number, a list, or of shape ({len(self)}, m).")
        levels = levels.T if levels.ndim == 2 else levels[..., None]
        return self._map(lambda block, q: block._ppf(q), levels)

    def interval(self, coverage: float = 0.9) -> Array:
        """Return central intervals, of shape (n, 2). Discrete ones cover at least ``coverage``."""
        return self.ppf(central_levels(coverage))

    def covers(self, y: ArrayLike, coverage: float = 0.9) -> Array:
        """Return whether each y lies within its central interval: as floats, if any is missing."""
        missing = np.isnan(given := self._read_exact(y, "Coverage"))
        values, (lower, upper) = self._as_recorded(given), self.interval(coverage).T
        inside = (lower <= values) & (values <= upper)
        return np.where(missing, np.nan, inside) if missing.any() else inside

    def crps(self, y: ArrayLike, *, censor: bool = True) -> Array:
        """Return the continuous ranked probability score, in y's units. Lower is better.

        A y past a censoring limit counts as recorded at that limit, unless ``censor`` is False.
        """
        values = self._read_exact(y, "CRPS")
        values = np.where(np.isnan(values), np.nan, self._as_recorded(values)) if censor else values
        scores = self._where_known(lambda block, y: block._crps(y), values)
        return np.where(np.isinf(values), np.inf, scores)

    def rvs(self, size: int | None = None, random_state: Any = None) -> Array:
        """Return independent draws: of shape (n,), or (n, size) if ``size`` is given."""
        if not isinstance(random_state, np.random.Generator):
            random_state = check_random_state(random_state)
        draws = self.ppf(random_state.random((len(self), 1 if size is None else size)))
        return draws[:, 0] if size is None else draws
