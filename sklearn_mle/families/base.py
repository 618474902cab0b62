"""What a family is: a log density per row, and its derivatives. Families never see X.

To add one, subclass `Family`, name its parameters and their links, and write `_expand`,
`information`, `_tail` or `_log_tail`, and `starts` for any scale and shape parameters. The rest
have defaults. The first parameter is called the location, and is the `mean` unless you write
that. `positive.Gamma` is a short example.

Every method takes ``eta``, the parameters on the link scale. Each entry broadcasts against y, so a
constant parameter is a single number and costs nothing per row.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from .._typing import Array, Eta, Limits, Values
from .differences import moved
from .links import LINKS
from .settable import Settable
from .tails import far_log_tail


class Derivatives(NamedTuple):
    """The log density per row, less `Family.constant`, with its derivatives in ``eta``."""

    value: Values
    score: list[Values] = []
    #: Minus the second derivatives, keyed by (i, j) with i <= j.
    curvature: dict[tuple[int, int], Values] = {}


class Family(Settable):
    """A distribution of y whose parameters are given on the link scale.

    Examples
    --------
    >>> from sklearn_mle.families import Poisson
    >>> Poisson().parameters, Poisson().links
    (('mean',), ('log',))
    >>> float(Poisson().log_density(0.0, [0.0]))
    -1.0
    """

    name: str
    parameters: tuple[str, ...]
    links: tuple[str, ...]
    support: Limits = (-np.inf, np.inf)
    #: Whether y may equal an end of the support.
    closed = False
    #: "continuous", "discrete", or "mixed" for a density with point masses.
    kind = "continuous"
    #: The only values of a discrete y that is not a count.
    levels: tuple[float, ...] = ()
    #: The user's values for which 0, 1, ... stand, if y is not taken as it is.
    labels: tuple[Any, ...] = ()
    #: Whether the location parameter is in the units of y, and shifts with it.
    location = False
    #: Whether the location parameter, on its link, is the log of a scale of y.
    log_scale = False
    #: Whether the location parameter is the mean of y.
    mean_is_first = False
    #: The position of the parameter that sets the noise, if the family `has_noise`.
    noise = 1
    #: +1 if the noise grows with that parameter and can vanish, -1 if it shrinks, else 0.
    spread = 0
    #: The derivative of the location's log information in the noise parameter, if it is constant.
    sensitivity: float | None = None
    #: Whether the location's link stabilises the variance: the information is constant along it.
    stabilised = False
    #: Whether any values on the links are valid, so that the first of `starts` is safe.
    unconstrained = False
    #: Whether the location's curvature is always its information.
    quadratic = False
    #: Whether this is the normal distribution, which least squares fits and Student's t predicts.
    gaussian = False
    #: Whether the deviance, under one constant noise, is close to a function of an F statistic.
    f_tested = False
    #: Whether the fitted noise follows the residuals' variance, so that intervals cannot miss much.
    follows_variance = False
    #: Whether the log density has a kink, so that its curvature says nothing.
    kinked = False
    #: The parameters that a link can take to the edge of their range, at a finite likelihood.
    edged: tuple[int, ...] = ()
    #: Whether `widened` works even though the noise cannot vanish.
    widens = False
    #: Whether `widened` holds all of the location's uncertainty, with no mixture.
    conjugate = False
    #: The parameters that predictions take as known, since the others depend on them too steeply.
    plugged_in: tuple[int, ...] = ()
    #: Whether y is a count out of a known number of trials.
    has_trials = False
    #: Whether some values are censored, and whether some are never recorded.
    censored = truncated = False
    #: The variance of y, on the location's link scale, times the location's information.
    inefficiency = 1.0
    #: Whether weights are exposures or trials, so never rescaled unless the user asks.
    counts_weights = False
    #: Whether relative weights divide the dispersion, which no power of the density mimics.
    weights_are_precisions = False
    #: Whether the mean settles the variance, which real counts then often exceed.
    fixed_dispersion = False
    #: Shape parameters that few rows cannot pin down: name -> the deviation of a prior about zero.
    shape_priors: dict[str, float] = {}
    #: The positions of the parameters that are known; see `Held`.
    pinned: tuple[int, ...] = ()
    #: Limits past which a row is penalised; see `SoftBounded`.
    soft_bounds: Sequence[Any] = ()
    #: Parameters that may run off to a simpler family: name -> (direction, that family).
    boundaries: dict[str, tuple[int, str]] = {}
    #: The share of each tail that an integral for the CRPS leaves out.
    trimmed = 1e-8
    #: Below this, the log of `_tail` has lost its digits.
    _least_log_tail = -650.0

    def __repr__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in self.get_params(deep=False).items())
        return f"{type(self).__name__}({', '.join(arguments)})"

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def borders(self, other: "Family") -> bool:
        """Return whether this family becomes the other at one of its `boundaries`."""
        return any(simpler == other.name for _, simpler in self.boundaries.values())

    def with_labels(self, labels: Sequence[Any]) -> Self:
        """Return the family in which 0, 1, ... stand for these."""
        family = copy(self)
        family.labels = tuple(labels)
        return family

    # The likelihood

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        """Yield the three fields of `Derivatives` in turn; later ones run only if needed."""
        raise NotImplementedError

    def derivatives(self, y: Array, eta: Eta, order: int = 2) -> Derivatives:
        """Return the log density and its derivatives up to ``order``."""
        return Derivatives(*islice(self._expand(y, eta), order + 1))

    def constant(self, y: Array) -> Values:
        """Return the part of the log density that no parameter affects."""
        return 0.0

    def total_constant(self, y: Array, weight: Array | None, rates: bool = False) -> float:
        """Return the weighted sum of `constant`; for ``rates``, that of the counts weight * y."""
        constant = self.constant(y)
        if not isinstance(constant, np.ndarray):
            return float(constant * (len(y) if weight is None else weight.sum()))
        return float(constant.sum() if weight is None else weight @ constant)

    def log_density(self, y: Array, eta: Eta) -> Values:
        """Return the log density, or the log mass where y is discrete."""
        return self.derivatives(y, eta, 0).value + self.constant(y)

    def information(self, y: Array, eta: Eta) -> list[Values]:
        """Return a non-negative curvature per parameter: the expected one, where it is known."""
        raise NotImplementedError

    def first_information(self, y: Array, eta: Eta) -> Values:
        """Return the location's `information`. A family writes this if the others' is slow."""
        return self.information(y, eta)[0]

    def typical_information(self, eta: Eta) -> Values:
        """Return the location's information in a new row, whose y is not known."""
        return self.first_information(eta[0], eta)

    def outside(self, y: Array) -> Array:
        """Mark the values that the family cannot produce."""
        low, high = self.support
        return (y < low) | (y > high) if self.closed else (y <= low) | (y >= high)

    def representative(self, y: Array) -> Array:
        """Return one value that each record could stand for."""
        return y

    def bounds(self, y: Array) -> tuple[Array, Array]:
        """Return the inclusive bounds that each record puts on its value."""
        return y, y

    def shift(self, y: Array, origin: float) -> Array:
        """Return the records of y - origin."""
        return y - origin

    def shifted(self, origin: float) -> "Family":
        """Return the family of y - origin."""
        return self

    def smoothed(self) -> list["Family"]:
        """At a kink or an edge, return smooth forms, each ten times closer than the last."""
        return []

    # Start values

    def initial_eta(self, y: Array, typical: float) -> Array:
        """Guess the location of each row from its y alone, given the mean size of y."""
        return LINKS[self.links[0]].apply(y)

    def bias(self, noise: float) -> float:
        """Return how far `initial_eta` is too low on average, given its residual deviation."""
        return 0.0

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        """Propose the other parameters, from the mean and residual deviation of `initial_eta`."""
        return [[]]

    # The distribution

    @property
    def plain(self) -> "Family":
        """The family behind any wrappers."""
        return self

    def working(self, eta: Eta) -> tuple["Family", Eta]:
        """Return the plain family behind any wrappers, and ``eta`` on its links."""
        return self, eta

    def underlying(self, y: Array, eta: Eta) -> tuple["Family", Eta]:
        """`working`, with whatever is known from these records, such as their trials."""
        return self.working(eta)

    @property
    def has_noise(self) -> bool:
        """Whether one of the parameters sets the noise."""
        return bool(self.spread or self.widens)

    def noisier(self, eta: Eta, growth: Values) -> Eta:
        """Return the parameters that add ``growth`` to the log of the noise's variance."""
        return moved(eta, {self.noise: growth / -(self.sensitivity or -self.spread)})

    def widened(self, eta: Eta, variance: Values) -> tuple["Family", Eta]:
        """Return a distribution with the extra noise of that variance in the location."""
        share = variance * self.typical_information(eta) / self.inefficiency
        wider = list(self.noisier(eta, np.log1p(share)))
        if not self.mean_is_first and (self.location or self.links[0] == "log"):
            link = LINKS[self.links[0]].apply
            wider[0] = eta[0] + link(self.prediction(eta)) - link(self.prediction(wider))
        return self, wider

    def count_size(self, eta: Eta, trials: Values) -> Values:
        """Return what a dispersion multiplies, in the relative excess of a count's variance."""
        raise NotImplementedError

    def counted_share(self, eta: Eta) -> Values:
        """Return the probability that a row is a count, and not a zero of another kind."""
        return 1.0

    def out_of_trials(self) -> "Family":
        """Return the family of the successes in each row's own number of trials."""
        raise ValueError(
            f"trials is for the binomial and beta_binomial families, and not for {self.name}."
        )

    def overdispersed(self, eta: Eta, dispersion: Values) -> tuple["Family", Eta]:
        """Return the distribution if the mean is random, with that relative variance."""
        return self, eta

    @property
    def masses(self) -> tuple[float, ...]:
        """The values at which a mixed family has point masses, or the least of a discrete one."""
        return () if self.kind == "continuous" else self.support[:1]

    def top(self, eta: Eta) -> Values:
        """Return the upper end of the support, which a row's own trials may set."""
        return self.support[1]

    def mean(self, eta: Eta) -> Values:
        """Return the mean of y."""
        return LINKS[self.links[0]].invert(eta[0])

    def prediction(self, eta: Eta) -> Values:
        """Return what ``predict`` reports: the mean, or the median if the tail leaves none."""
        mean = self.mean(eta)
        if np.isfinite(mean).all() or (median := self.quantile(np.float64(0.5), eta)) is None:
            return mean
        return np.where(np.isfinite(mean), mean, median)

    def variance(self, eta: Eta) -> Values | None:
        """Return the variance of y; None has it found by integration."""
        return None

    def quantile(self, q: Values, eta: Eta) -> Values | None:
        """Return quantiles if they have a closed form; None has them found by search."""
        return None

    def crps(self, y: Array, eta: Eta) -> Values | None:
        """Return the CRPS if it has a closed form; None has it found by integration."""
        return None

    def mean_distance(self, eta: Eta, other: Eta) -> Values | None:
        """Return E|Y - Y'| for draws at two sets of parameters, if it has a quick closed form."""
        return None

    def _crps_by_parts(self, y: Array, eta: Eta, kernel: Values, half_gap: Values) -> Values:
        """Return the CRPS from half the mean distance of two draws, and from Stein's kernel.

        That is the factor by which the density at y gives the mean of ``(mean - Y) * (Y <= y)``.
        """
        at = np.floor(y) if self.kind == "discrete" else y
        log_shortfall = np.log(kernel) + self.log_density(at, eta)
        shortfall = np.where(self.outside(at), 0, np.exp(log_shortfall))
        return (y - self.mean(eta)) * (2 * self.tail(y, eta) - 1) + 2 * shortfall - half_gap

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        """`tail` inside the support. A family writes this, `_log_tail`, or both."""
        if type(self)._log_tail is Family._log_tail:
            raise NotImplementedError(
                f"Intervals, CRPS and censoring need a distribution function: give {self!r} a "
                "_tail or _log_tail method."
            )
        return np.exp(self._log_tail(y, eta, upper))

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        result = np.array(np.log(self._tail(y, eta, upper)))
        far = (result < self._least_log_tail) & np.isfinite(y) & ~self.outside(y)
        if far.any():
            y, *eta = (np.broadcast_to(values, far.shape)[far] for values in (y, *eta))
            result[far] = far_log_tail(self, y, eta, upper)
        return result

    def tail(self, y: Values, eta: Eta, upper: bool = False, log: bool = False) -> Values:
        """Return P(Y <= y), or P(Y > y) if ``upper``. The log stays accurate past underflow."""
        low, high = self.support
        y = np.floor(y) if self.kind == "discrete" else np.asarray(y, dtype=float)
        below, above = (y < low) if self.closed else (y <= low), y >= high
        with np.errstate(all="ignore"):
            result = (self._log_tail if log else self._tail)(y, eta, upper)
        if below.any() or above.any():
            none, everything = (-np.inf, 0.0) if log else (0.0, 1.0)
            result = np.where(below, everything if upper else none, result)
            result = np.where(above, none if upper else everything, result)
        return result
