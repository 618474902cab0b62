"""Families for counts. They accept any y >= 0, so rates can be fitted with weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from .base import Family
from .special import HALF_LOG_2PI, softplus, stirling

#: The midpoint rule in w, for an even function of t = sinh(sinh(w)): each t² and its weight.
_STEP = 0.17
_POINTS = _STEP * (np.arange(20) + 0.5)
_SQUARES = np.sinh(np.sinh(_POINTS)) ** 2
_WEIGHTS = _STEP * np.cosh(np.sinh(_POINTS)) * np.cosh(_POINTS)
#: Past this count, the terms in y log y of a log mass cancel to rounding.
_HUGE_COUNT = 1e6
#: Past these log odds a failure's chance loses digits, and past this tail so does its complement.
_LONG_ODDS, _NEARLY_ALL = 5.0, 0.9999
#: A dispersion that leaves the Poisson as it is, and has a log.
_LEAST_DISPERSION = 1e-30


def _log_ratio(ratio: Values, less_one: Values) -> Values:
    return np.where(ratio < 0.5, np.log(ratio), np.log1p(np.maximum(less_one, -0.5)))


class _Counts(Family):
    support = (0.0, np.inf)
    closed = unconstrained = True
    kind = "discrete"

    def constant(self, y: Array) -> Values:
        return -special.gammaln(y + 1)

    def total_constant(self, y: Array, weight: Array | None, rates: bool = False) -> float:
        if rates and weight is not None:  # the weights are Poisson exposures
            return float((weight * y) @ np.log(weight) + self.constant(weight * y).sum())
        if y.max() < len(y) / 4 and ((whole := y.astype(np.intp)) == y).all():  # counts recur
            weight = np.bincount(whole, weight)
            y = np.arange(len(weight))
        return super().total_constant(y, weight)

    def initial_eta(self, y: Array, typical: float) -> Array:
        return np.log(y + 0.5 * min(typical, 1.0))


class Poisson(_Counts):
    """The Poisson distribution, whose variance equals its mean.

    Examples
    --------
    >>> round(float(Poisson().tail(0, [0.0])), 4)
    0.3679
    """

    name = "poisson"
    parameters = ("mean",)
    links = ("log",)
    mean_is_first = counts_weights = fixed_dispersion = conjugate = quadratic = True

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        mean = np.exp(eta[0])
        yield y * eta[0] - mean
        yield [y - mean]
        yield {(0, 0): mean}

    def information(self, y: Array, eta: Eta) -> list[Values]:
        return [np.exp(eta[0])]

    def variance(self, eta: Eta) -> Values:
        return np.exp(eta[0])

    def widened(self, eta: Eta, variance: Values) -> tuple[Family, Eta]:
        return self.overdispersed([eta[0] + variance / 2], np.expm1(variance) + _LEAST_DISPERSION)

    def count_size(self, eta: Eta, trials: Values) -> Values:
        return trials * np.exp(eta[0])

    def overdispersed(self, eta: Eta, dispersion: Values) -> tuple[Family, Eta]:
        return NegativeBinomial(), [eta[0], np.log(dispersion)]

    def crps(self, y: Array, eta: Eta) -> Values:
        mean = np.exp(eta[0])
        half_gap = mean * (special.i0e(2 * mean) + special.i1e(2 * mean))
        return self._crps_by_parts(y, eta, mean, half_gap)

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return (special.pdtrc if upper else special.pdtr)(y, np.exp(eta[0]))


class NegativeBinomial(_Counts):
    """Overdispersed counts, with variance ``mean + dispersion * mean**2``.

    Examples
    --------
    >>> float(NegativeBinomial().variance([0.0, 0.0]))
    2.0
    """

    name = "negative_binomial"
    log_scale = True
    parameters = ("mean", "dispersion")
    links = ("log", "log")
    mean_is_first = True
    widens = True
    boundaries = {"dispersion": (-1, "poisson")}

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        # Written with Stirling remainders, so that nothing cancels on the way to the Poisson.
        mean, size = np.exp(eta[0]), np.exp(-eta[1])
        total, log_count = size + y, np.log1p(y / size)
        log_ratio = log_count - np.log1p(mean / size)
        remainder = stirling(total) - stirling(size)
        yield y * (eta[0] - 1) + total * log_ratio - 0.5 * log_count + remainder

        share = size / (size + mean)
        mean_score, fraction = (y - mean) * share, y / total
        remainder = stirling(total, 1) - stirling(size, 1)
        dispersion_score = mean_score - size * (log_ratio + remainder) - 0.5 * fraction
        yield [mean_score, dispersion_score]

        remainder = size**2 * (stirling(total, 2) - stirling(size, 2))
        second = mean_score**2 / total - fraction * (1 - 0.5 * fraction) + remainder
        rest = mean / (size + mean)
        yield {
            (0, 0): total * share * rest,
            (0, 1): mean_score * rest,
            (1, 1): dispersion_score - second,
        }

    def log_density(self, y: Array, eta: Eta) -> Values:
        density = super().log_density(y, eta)
        if not np.any(huge := y > _HUGE_COUNT):
            return density
        # In this slower form nothing cancels (Loader, 2000).
        mean, size, count = np.exp(eta[0]), np.exp(-eta[1]), np.maximum(y, _HUGE_COUNT)
        change, total = (count - mean) / (size + mean), size + count
        kernel = size * _log_ratio(total / (size + mean), change)
        kernel += count * _log_ratio(mean * total / (count * (size + mean)), -change * size / count)
        remainder = stirling(total) - stirling(size) - stirling(count) - HALF_LOG_2PI
        return np.where(huge, kernel + remainder - 0.5 * np.log(count * total / size), density)

    def information(self, y: Array, eta: Eta) -> list[Values]:
        # The second has no closed form. This is its limit for little dispersion, damped for much.
        rest = special.expit(eta[0] + eta[1])
        return [rest * np.exp(-eta[1]), 0.5 * rest**2 / (1 + np.exp(eta[1]) * (1 - rest))]

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        # The variance of the log count, less about the Poisson's part, and away from the boundary.
        return [[np.log(np.clip(noise**2 - np.exp(-centre) / 2, 0.2 * noise**2 + 1e-3, 3))]]

    def variance(self, eta: Eta) -> Values:
        return np.exp(eta[0]) + np.exp(2 * eta[0] + eta[1])

    def noisier(self, eta: Eta, growth: Values) -> Eta:
        return [eta[0], eta[1] + growth]

    def widened(self, eta: Eta, variance: Values) -> tuple[Family, Eta]:
        return self, [eta[0], np.log(np.exp(eta[1]) * (1 + variance) + variance)]

    def overdispersed(self, eta: Eta, dispersion: Values) -> tuple[Family, Eta]:
        return self.widened(eta, dispersion)

    def crps(self, y: Array, eta: Eta) -> Values:
        mean, dispersion, variance = np.exp(eta[0]), np.exp(eta[1]), self.variance(eta)
        # The gap between two draws is a hypergeometric function, which SciPy cannot evaluate near
        # the Poisson limit. This is Euler's integral for it, over the tangent t of an angle.
        unit, total = 1 / (1 + variance * (1 + dispersion)), 0.0
        rate, power = 4 * variance * dispersion, -1 - 1 / dispersion
        for square, weight in zip(_SQUARES, _WEIGHTS):
            secant = 1 + (tangent := unit * square)  # both squared
            total += weight * np.exp(power * np.log1p(rate * tangent / secant)) / secant**2
        half_gap = 4 / np.pi * variance * np.sqrt(unit) * total
        return self._crps_by_parts(y, eta, mean * (1 + dispersion * np.floor(y)), half_gap)

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        # Near the Poisson limit the chance of a success would round to 1, so this uses a failure's.
        # For a huge mean it is the other way round.
        count, size, odds = np.broadcast_arrays(y + 1, np.exp(-eta[1]), eta[0] + eta[1])
        a, b = np.where(huge := odds > _LONG_ODDS, (size, count), (count, size))
        chance = special.expit(np.where(huge, -odds, odds))
        result, other = np.array(special.betainc(a, b, chance)), huge == upper
        small = other & (result > _NEARLY_ALL)  # only there is the far slower direct form needed
        result = np.where(other, 1 - result, result)
        result[small] = special.betaincc(a[small], b[small], chance[small])
        return result


class _ZeroInflated(_Counts):
    """Zero with the probability that the last parameter gives, and otherwise a count."""

    log_scale = True
    #: The family of the other parameters.
    counts: Any

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        *own, log_odds = eta
        terms, zero, last = self.counts._expand(y, own), y == 0, len(own)
        log_mass = next(terms)
        yield np.where(zero, np.logaddexp(log_odds, log_mass), log_mass) - softplus(log_odds)
        prior, posterior = special.expit(log_odds), zero * special.expit(log_odds - log_mass)
        counted, scores = 1 - posterior, next(terms)
        yield [*(counted * score for score in scores), posterior - prior]
        variance = posterior * counted  # of whether the row is an extra zero
        curvature = {(i, last): variance * score for i, score in enumerate(scores)}
        for (i, j), value in next(terms).items():
            curvature[i, j] = counted * value - curvature[i, last] * scores[j]
        yield curvature | {(last, last): prior * (1 - prior) - variance}

    def information(self, y: Array, eta: Eta) -> list[Values]:
        *own, log_odds = eta
        log_zero, scores, _ = self.counts.derivatives(np.zeros(()), own, 1)
        rest, posterior = special.expit(-log_odds), special.expit(log_odds - log_zero)
        hidden = posterior * np.exp(log_zero)
        kept = (
            rest * np.abs(value - hidden * score**2)
            for value, score in zip(self.counts.information(y, own), scores)
        )
        return [*kept, -special.expit(log_odds) * rest * posterior * np.expm1(log_zero)]

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [[*start, -1.0] for start in self.counts.starts(centre, noise)]

    def counted_share(self, eta: Eta) -> Values:
        return special.expit(-eta[-1])

    def overdispersed(self, eta: Eta, dispersion: Values) -> tuple[Family, Eta]:
        own = self.counts.overdispersed(eta[:-1], dispersion)[1]
        return ZeroInflatedNegativeBinomial(), [*own, eta[-1]]

    def mean(self, eta: Eta) -> Values:
        return np.exp(eta[0]) * self.counted_share(eta)

    def variance(self, eta: Eta) -> Values:
        within = self.counted_share(eta) * self.counts.variance(eta[:-1])
        return within + self.mean(eta) * np.exp(eta[0]) * special.expit(eta[-1])

    def crps(self, y: Array, eta: Eta) -> Values:
        zero = special.expit(eta[-1])
        at_y, at_zero = (self.counts.crps(values, eta[:-1]) for values in (y, 0 * y))
        return zero * np.abs(y) + (1 - zero) * (at_y - zero * at_zero)

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        counted = self.counted_share(eta) * self.counts._tail(y, eta[:-1], upper)
        return counted if upper else counted + special.expit(eta[-1])


class ZeroInflatedPoisson(_ZeroInflated):
    """Zero with probability ``zero_prob``, and otherwise Poisson with the given ``mean``.

    Examples
    --------
    >>> float(ZeroInflatedPoisson().mean([0.0, 0.0]))
    0.5
    """

    name = "zero_inflated_poisson"
    parameters = ("mean", "zero_prob")
    links = ("log", "logit")
    boundaries = {"zero_prob": (-1, "poisson")}
    fixed_dispersion = True
    counts = Poisson()

    def count_size(self, eta: Eta, trials: Values) -> Values:
        return np.exp(eta[0])


class ZeroInflatedNegativeBinomial(_ZeroInflated):
    """Zero with probability ``zero_prob``, and otherwise negative binomial.

    Examples
    --------
    >>> float(ZeroInflatedNegativeBinomial().tail(0, [0.0, 0.0, 0.0]))
    0.75
    """

    name = "zero_inflated_negative_binomial"
    parameters = ("mean", "dispersion", "zero_prob")
    links = ("log", "log", "logit")
    widens = True
    boundaries = {
        "dispersion": (-1, "zero_inflated_poisson"),
        "zero_prob": (-1, "negative_binomial"),
    }
    counts = NegativeBinomial()

    def noisier(self, eta: Eta, growth: Values) -> Eta:
        return [*self.counts.noisier(eta[:-1], growth), eta[-1]]

    def widened(self, eta: Eta, variance: Values) -> tuple[Family, Eta]:
        return self.overdispersed(eta, variance)
