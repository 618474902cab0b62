"""Ordered levels, as intervals of an unseen variable: cumulative links (McCullagh, 1980).

``P(Y <= level) = F((threshold - loc) / scale)``. The threshold that divides the training rows most
evenly is the origin, so that ``loc`` has an intercept like any other location. The other thresholds
follow from the widths of the inner levels, whose log links keep them in order.
"""

from collections.abc import Iterator
from copy import copy
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from .._typing import Array, Eta, Values
from .base import Family
from .latent import LATENTS, Latent

#: Each pair of levels has a curvature in each row, so there may be no more levels than this.
MOST_LEVELS = 30
#: Stands for an open end. It has no density, but its square is finite.
_OPEN_END = 1e100


class Ordinal(Family):
    """Ordered levels, such as ratings. The levels are the values that y has at ``fit``.

    A positive slope of ``loc`` moves y to higher levels, as in R's ``clm``. The family has a
    ``scale`` if the estimator gives it features.

    Parameters
    ----------
    link : {"logit", "probit"}, default="logit"

    Attributes
    ----------
    levels : tuple of float
        In a fitted model's ``family_``, the values of y in increasing order.
    labels : tuple
        If y was an ordered category of text, its categories. Each stands for its position.

    Examples
    --------
    >>> from sklearn_mle import DistributionalMLERegressor
    >>> model = DistributionalMLERegressor(Ordinal("probit")).fit(None, [1, 2, 2, 5])
    >>> model.family_.levels, model.thresholds_.round(3)
    ((1.0, 2.0, 5.0), array([-0.674,  0.674]))
    """

    name = "ordinal"
    parameters: tuple[str, ...] = ("loc",)
    kind = "discrete"
    closed = unconstrained = conjugate = True
    #: The parameters at which each level has its share of the training rows.
    marginal: tuple[float, ...] = ()
    #: The position of the threshold that is the origin.
    origin = 0

    def __init__(self, link: str = "logit") -> None:
        if not (isinstance(link, str) and link in LATENTS):
            raise ValueError(
                f"The ordinal family's link must be 'logit' or 'probit', got {link!r}."
            )
        self.link, self.links = link, (f"cumulative_{link}",)

    def _with_parameters(self, *names: str) -> Self:
        family = copy(self)
        family.parameters = (*self.parameters, *names)
        family.links = (*self.links, *["log"] * len(names))
        return family

    def with_scale(self) -> Self:
        """Return the family with a scale, which comes before any levels."""
        return self._with_parameters("scale")

    def with_levels(self, levels: Array, counts: Array) -> Self:
        """Return the family on some increasing levels, which so many training rows have."""
        if len(levels) < 2:
            only = self.label(levels[0])
            raise ValueError(f"The ordinal family needs two or more levels. y is always {only}.")
        if len(levels) > MOST_LEVELS:
            raise ValueError(
                f"The ordinal family takes at most {MOST_LEVELS} levels, but y has more values. "
                "Merge some, or use a family of counts or measurements."
            )
        family = self._with_parameters(*(f"width_{self.label(level)}" for level in levels[1:-1]))
        shares = np.cumsum(counts)[:-1] / np.sum(counts)
        family.levels = tuple(levels.tolist())
        family.support = family.levels[0], family.levels[-1]
        family.origin = int(np.abs(shares - 0.5).round(12).argmin())
        family.marginal = tuple(map(float, family._from_cuts(self._latent.quantile(shares))))
        return family

    def label(self, level: float) -> str:
        """Return the name of a level."""
        return str(self.labels[int(level)]) if self.labels else f"{level:.15g}"

    @property
    def has_scale(self) -> bool:
        """Whether the second parameter is the scale."""
        return "scale" in self.parameters

    @property
    def _latent(self) -> Latent:
        return LATENTS[self.link]

    def _widths(self, eta: Eta) -> list[Values]:
        return [np.exp(values) for values in eta[1 + self.has_scale :]]

    def thresholds(self, eta: Eta) -> list[Values]:
        """Return the thresholds, measured from the one that is the origin."""
        sums = list(accumulate(self._widths(eta), initial=np.float64(0)))
        return [total - sums[self.origin] for total in sums]

    def _standardised(self, threshold: Values, eta: Eta) -> Values:
        return (threshold - eta[0]) * np.exp(-eta[1]) if self.has_scale else threshold - eta[0]

    def _cuts(self, eta: Eta) -> list[Values]:
        """Return the thresholds on the standard latent scale."""
        return [self._standardised(threshold, eta) for threshold in self.thresholds(eta)]

    def _from_cuts(self, cuts: Eta, log_scale: Values = 0.0) -> list[Values]:
        """Return the parameters that have those `_cuts`, at that scale."""
        cuts = [cut * np.exp(log_scale) for cut in cuts]
        widths = (np.log(np.maximum(b - a, np.finfo(float).tiny)) for a, b in pairwise(cuts))
        return [-cuts[self.origin], *[log_scale] * self.has_scale, *widths]

    def _place(self, y: Array) -> Array:
        """Return the position of the last level that is at most y."""
        return np.searchsorted(self.levels[1:], y, "right")

    def _ends(self, place: Array, eta: Eta) -> tuple[Values, Values]:
        """Return the standardised ends of the intervals of the levels at those positions."""
        ends = [-_OPEN_END, *self.thresholds(eta), _OPEN_END]
        is_shared = not any(map(np.ndim, eta[1 + self.has_scale :]))  # then a table is quicker
        low, high = (
            np.array(side)[place] if is_shared else np.choose(place, side)
            for side in (ends[:-1], ends[1:])
        )
        return self._standardised(low, eta), self._standardised(high, eta)

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        low, high = self._ends(place := self._place(y), eta)
        terms = self._latent.between(low, high)
        yield next(terms)

        # A wider level pushes out every threshold beyond it from the origin. So it moves both ends
        # of a row in a level beyond it, and the outer end of a row in that level itself.
        rate = np.exp(-eta[1]) if self.has_scale else 1.0
        first, widths = 1 + self.has_scale, self._widths(eta)
        is_above = place > self.origin
        sides = [1 if level > self.origin else -1 for level in range(1, len(widths) + 1)]
        speeds = [side * width * rate for side, width in zip(sides, widths)]
        within = [place == level for level, _ in enumerate(sides, 1)]
        beyond = [
            place > level if side > 0 else place < level for level, side in enumerate(sides, 1)
        ]

        def along_widths(of_low: Values, of_high: Values) -> list[Values]:
            """Carry a derivative from the two ends to each width."""
            both, outer = of_low + of_high, np.where(is_above, of_high, of_low)
            return [s * (b * both + w * outer) for s, b, w in zip(speeds, beyond, within)]

        def along_all(of_low: Values, of_high: Values) -> list[Values]:
            of_scale = [-(of_low * low + of_high * high)] if self.has_scale else []
            return [-rate * (of_low + of_high), *of_scale, *along_widths(of_low, of_high)]

        yield (scores := along_all(*next(terms)))

        on_low, on_both, on_high = next(terms)
        with_loc = along_all(-rate * (on_low + on_both), -rate * (on_both + on_high))
        curvature = {(0, j): values for j, values in enumerate(with_loc)}
        if self.has_scale:  # which divides every other parameter's effect, and its own
            mixed = along_all(-(on_low * low + on_both * high), -(on_both * low + on_high * high))
            curvature |= {tuple(sorted((1, j))): m + scores[j] for j, m in enumerate(mixed)}  # type: ignore[misc]
        whole, outer = on_low + 2 * on_both + on_high, np.where(is_above, on_high, on_low)
        neither = np.zeros(np.shape(whole))
        for j, speed in enumerate(speeds):
            own = speed * speed * (beyond[j] * whole + within[j] * outer)
            curvature[first + j, first + j] = own - scores[first + j]
            for i in range(j):
                # Wherever the outer of two widths matters, the inner shifts the row as loc does.
                inner, far = (i, j) if sides[i] > 0 else (j, i)
                curvature[first + i, first + j] = (
                    -sides[i] * widths[inner] * with_loc[first + far]
                    if sides[i] == sides[j]
                    else neither
                )
        yield curvature

    def information(self, y: Array, eta: Eta) -> list[Values]:
        totals: list[Values] = [0.0] * len(eta)
        for level in self.levels:
            log_mass, scores, _ = self.derivatives(np.asarray(level), eta, 1)
            mass = np.exp(log_mass)
            totals = [total + mass * score**2 for total, score in zip(totals, scores)]
        return totals

    def first_information(self, y: Array, eta: Eta) -> Values:
        total: Values = 0.0
        for place in range(len(self.levels)):
            terms = self._latent.between(*self._ends(np.asarray(place), eta))
            total = total + np.exp(next(terms)) * sum(next(terms)) ** 2
        return total * np.exp(-2 * eta[1]) if self.has_scale else total

    def outside(self, y: Array) -> Array:
        return ~np.isin(y, self.levels) if self.levels else np.zeros(np.shape(y), bool)

    def initial_eta(self, y: Array, typical: float) -> Array:
        # The working response of Fisher scoring, from the fit without features.
        terms = self._latent.between(*self._ends(np.arange(len(self.levels)), self.marginal))
        masses, scores = np.exp(next(terms)), -sum(next(terms))
        return (self.marginal[0] + scores / (masses @ scores**2))[self._place(y)]

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [list(self.marginal[1:])]

    def widened(self, eta: Eta, variance: Values) -> tuple[Family, Eta]:
        # Any distribution on the levels is a member of the family, so any mixture is one too.
        log_scale = eta[1] if self.has_scale else 0.0
        variance = variance * np.exp(-2 * log_scale)
        cuts = [self._latent.blurred(cut, variance) for cut in self._cuts(eta)]
        return self, self._from_cuts(cuts, log_scale)

    def _steps(self, eta: Eta) -> Iterator[tuple[float, float, Values, Values]]:
        """Yield each pair of neighbouring levels, and the probability on each side of the step."""
        for (low, high), cut in zip(pairwise(self.levels), self._cuts(eta)):
            yield low, high, self._latent.cdf(cut), self._latent.cdf(-cut)

    def mean(self, eta: Eta) -> Values:
        rise = sum((high - low) * above for low, high, _, above in self._steps(eta))
        return np.minimum(self.levels[0] + rise, self.levels[-1])

    def variance(self, eta: Eta) -> Values:
        # y is a sum of steps, and two of them covary by P(below the first) P(above the second).
        total = earlier = 0.0
        for low, high, below, above in self._steps(eta):
            total = total + (high - low) * above * (2 * earlier + (high - low) * below)
            earlier = earlier + (high - low) * below
        return total

    def crps(self, y: Array, eta: Eta) -> Values:
        total = np.abs(y - y.clip(*self.support))
        for low, high, below, above in self._steps(eta):
            split = y.clip(low, high)
            total = total + (split - low) * below**2 + (high - split) * above**2
        return total

    def mean_distance(self, eta: Eta, other: Eta) -> Values:
        return sum(
            (high - low) * (below * second[3] + above * second[2])
            for (low, high, below, above), second in zip(self._steps(eta), self._steps(other))
        )

    def tail(self, y: Values, eta: Eta, upper: bool = False, log: bool = False) -> Values:
        cut = self._ends(self._place(y), eta)[1]
        cut = np.where(y < self.levels[0], -np.inf, np.where(y >= self.levels[-1], np.inf, cut))
        return (self._latent.log_cdf if log else self._latent.cdf)(-cut if upper else cut)
