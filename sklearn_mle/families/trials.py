"""Counts of successes out of a known number of trials.

Where rows differ in their trials, those follow the parameters as the last entry of ``eta``.
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from .base import Family
from .special import log_rising, softplus

#: A tail of up to so many counts is summed, and a longer one is integrated.
_MOST_SUMMED = 64
_NODES, _WEIGHTS = special.roots_hermitenorm(24)
#: The correlation between a row's trials is kept this far from 0 and from 1.
_LEAST_CORRELATION, _MOST_CORRELATION = 1e-30, 0.99
#: Near the binomial, the information on the precision falls far faster than a sample's curvature.
#: Damping needs the two to be alike, so one of its factors is held above this.
_LEAST_CHANGE = 1e-3


class _OutOfTrials(Family):
    support = (0.0, np.inf)
    kind = "discrete"
    closed = has_trials = unconstrained = True
    trials: int | None

    def __init__(self, trials: int | None = None) -> None:
        if trials is not None:
            if not isinstance(trials, Integral) or trials < 1:
                raise ValueError(
                    f"A family's trials must be a whole number above 0, got {trials!r}. To read "
                    "them from a column of X, give the estimator trials='column'."
                )
            self.support = (0.0, float(trials))
        self.trials = trials

    def _trials(self, eta: Eta) -> Values:
        return eta[-1] if self.trials is None else np.float64(self.trials)

    def _binomial(self, y: Array, eta: Eta) -> Values:
        """Return the binomial log mass."""
        trials = self._trials(eta)
        ways = special.gammaln(trials + 1) - special.gammaln(y + 1)
        ways = ways - special.gammaln(np.maximum(trials - y + 1, 0))
        return ways + y * eta[0] - trials * softplus(eta[0])

    def _correlation(self, eta: Eta) -> Values:
        """Return the correlation between two trials of one row."""
        raise NotImplementedError

    def out_of_trials(self) -> Family:
        return type(self)()

    def initial_eta(self, y: Array, typical: float) -> Array:
        return np.log((y + 0.5) / (self.support[1] - y + 0.5))

    def top(self, eta: Eta) -> Values:
        return self._trials(eta)

    def mean(self, eta: Eta) -> Values:
        return self._trials(eta) * special.expit(eta[0])

    def _inflation(self, eta: Eta) -> Values:
        return 1 + np.maximum(self._trials(eta) - 1, 0) * self._correlation(eta)

    def variance(self, eta: Eta) -> Values:
        return self.mean(eta) * special.expit(-eta[0]) * self._inflation(eta)

    def first_information(self, y: Array, eta: Eta) -> Values:
        return self.variance(eta) / self._inflation(eta) ** 2

    def count_size(self, eta: Eta, trials: Values) -> Values:
        return self._trials(eta) - 1

    def overdispersed(self, eta: Eta, dispersion: Values) -> tuple[Family, Eta]:
        correlation = self._correlation(eta) * (1 - dispersion) + dispersion
        log_precision = -special.logit(np.clip(correlation, _LEAST_CORRELATION, _MOST_CORRELATION))
        return BetaBinomial(self.trials), [eta[0], log_precision, *eta[len(self.parameters) :]]

    def widened(self, eta: Eta, variance: Values) -> tuple[Family, Eta]:
        # The beta distribution with the mean and variance of the uncertain probability.
        moves = np.multiply.outer(_NODES, np.sqrt(variance) + 0 * eta[0])
        yes, no = special.expit(eta[0] + moves), special.expit(-eta[0] - moves)
        mean, rest, both = (np.average(v, axis=0, weights=_WEIGHTS) for v in (yes, no, yes * no))
        correlation = np.nan_to_num(1 - both / (mean * rest))
        return self.overdispersed([np.log(mean / rest), *eta[1:]], correlation)


class BinomialCounts(_OutOfTrials):
    """What the binomial family becomes when it is given ``trials``.

    Examples
    --------
    >>> float(BinomialCounts(trials=10).mean([0.0]))
    5.0
    """

    name = "binomial"
    parameters = ("mean",)
    links = ("logit",)
    fixed_dispersion = conjugate = True

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        yield self._binomial(y, eta)
        mean = self.mean(eta)
        yield [y - mean]
        yield {(0, 0): mean * special.expit(-eta[0])}

    def _correlation(self, eta: Eta) -> Values:
        return 0.0

    def information(self, y: Array, eta: Eta) -> list[Values]:
        return [self.variance(eta)]

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        failures = self._trials(eta) - y
        shapes = (y + 1, failures) if upper else (failures, y + 1)
        inside = special.betainc(*shapes, special.expit(eta[0] if upper else -eta[0]))
        return np.where(failures > 0, inside, 1.0 - upper)


class BetaBinomial(_OutOfTrials):
    """Successes whose probability varies between rows, as a beta with that mean and precision.

    Parameters
    ----------
    trials : int, optional
        The number of trials, if all rows have the same. Otherwise give the estimator ``trials``.

    Examples
    --------
    >>> float(BetaBinomial(trials=10).variance([0.0, 0.0]))
    13.75
    """

    name = "beta_binomial"
    parameters = ("mean", "precision")
    links = ("logit", "log")
    widens = True
    boundaries = {"precision": (1, "binomial")}
    _least_log_tail = -14.0  # a long tail is one minus the other, or an integral

    def _shapes(self, eta: Eta) -> tuple[Values, Values]:
        return np.exp(eta[1] - softplus(-eta[0])), np.exp(eta[1] - softplus(eta[0]))

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        # The binomial's mass, times three factors that tend to 1 at a high precision.
        (a, b), trials = self._shapes(eta), self._trials(eta)
        failures = np.maximum(trials - y, 0)
        factors = zip(log_rising(a, y), log_rising(b, failures), log_rising(np.exp(eta[1]), trials))
        on_a, on_b, on_both = next(factors)
        yield self._binomial(y, eta) + on_a + on_b - on_both
        mean, rest = special.expit(eta[0]), special.expit(-eta[0])
        on_a, on_b, on_both = next(factors)
        yield [rest * (y + on_a) - mean * (failures + on_b), on_a + on_b - on_both]
        effective = trials + on_a + on_b
        on_a, on_b, on_both = next(factors)
        yield {
            (0, 0): mean * rest * effective - rest**2 * on_a - mean**2 * on_b,
            (0, 1): mean * on_b - rest * on_a,
            (1, 1): on_both - on_a - on_b,
        }

    def _correlation(self, eta: Eta) -> Values:
        return special.expit(-eta[1])

    def noisier(self, eta: Eta, growth: Values) -> Eta:
        return [eta[0], eta[1] - growth, *eta[2:]]

    def information(self, y: Array, eta: Eta) -> list[Values]:
        # Neither has a closed form. These are the quasi-likelihood's, exact at a high precision.
        trials, correlation = self._trials(eta), self._correlation(eta)
        change = correlation * (1 - correlation) / self._inflation(eta)
        held = np.maximum(change, _LEAST_CHANGE / (trials + 1))
        return [self.first_information(y, eta), 0.5 * trials * (trials - 1) * change * held]

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [[np.log1p(2 / (noise**2 * special.expit(centre) * special.expit(-centre)))]]

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        y, trials, a, b = np.broadcast_arrays(y, self._trials(eta), *self._shapes(eta))
        # The upper tail of the successes is the lower tail of the failures.
        this, other = (y, trials, a, b), (trials - y - 1, trials, b, a)
        this, other = (other, this) if upper else (this, other)
        result, short = np.empty(y.shape), this[0] < _MOST_SUMMED
        complement = ~short & (other[0] < _MOST_SUMMED)
        result[short] = _summed(*(values[short] for values in this))
        result[complement] = 1 - _summed(*(values[complement] for values in other))
        rest = ~(short | complement)
        result[rest] = _integrated(*(values[rest] for values in this))
        return result.clip(0, 1)


def _summed(y: Array, trials: Array, a: Array, b: Array) -> Array:
    """Return the beta-binomial's distribution function, from the ratios of successive masses."""
    log_first = next(log_rising(b, trials)) - next(log_rising(a + b, trials))
    mass, total = np.exp(log_first - trials * np.log1p(a / b)), np.zeros(len(y))
    for count in range(int(y.max(initial=-1)) + 1):
        total += np.where(count <= y, mass, 0)
        mass *= (trials - count) * (count + a) / ((count + 1) * (trials - count - 1 + b))
    return np.where(y >= trials, 1.0, total)


def _integrated(y: Array, trials: Array, a: Array, b: Array) -> Array:
    """Return the same function, as the chance that the probability is below an order statistic.

    Both are betas. The average is over the narrower, which is nearly normal in its log odds.
    """
    order, probability = np.array([y + 1, trials - y]), np.array([a, b])
    swapped = (1 / probability).sum(axis=0) < (1 / order).sum(axis=0)
    (c, d), wider = np.where(swapped, (probability[::-1], order[::-1]), (order, probability))
    moves, share = np.multiply.outer(_NODES, np.sqrt(1 / c + 1 / d)), c / (c + d)
    log_density = c * moves - (c + d) * np.log1p(share * np.expm1(moves))
    masses = _WEIGHTS[:, None] * np.exp(log_density + _NODES[:, None] ** 2 / 2)
    below = special.betainc(*wider, special.expit(np.log(c / d) + moves))
    return np.average(below, axis=0, weights=masses)
