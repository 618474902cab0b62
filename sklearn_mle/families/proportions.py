"""Families for y between 0 and 1."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from .base import Family
from .special import HALF_LOG_2PI, softplus, stirling
from .trials import BinomialCounts

#: The nodes and weights of Gauss-Hermite quadrature.
_HERMITE = special.roots_hermitenorm(5)
#: Log odds are held within these, where the odds are finite: alone, and times other factors.
_MOST_LOG_ODDS, _MOST_SCALED_LOG_ODDS = 700.0, 600.0
#: A number of successes this near to a whole one is whole.
_COUNT_ROUNDING = 1e-4


class Binomial(Family):
    """Successes as a share of trials. The trials are the row's ``sample_weight``.

    Predictive distributions describe one trial. With the estimator's ``trials``, y is a count.

    Examples
    --------
    >>> float(Binomial().variance([0.0]))
    0.25
    """

    name = "binomial"
    parameters = ("mean",)
    links = ("logit",)
    support = (0.0, 1.0)
    kind = "discrete"
    unconstrained = True
    closed = mean_is_first = counts_weights = fixed_dispersion = conjugate = quadratic = True

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        held = np.maximum(eta[0], -_MOST_LOG_ODDS)  # keeps the odds finite, and changes no digit
        odds_against = np.exp(-held)
        total = odds_against + 1
        yield y * eta[0] - held - np.log(total)
        mean = 1 / total
        yield [y - mean]
        yield {(0, 0): odds_against * mean * mean}

    def total_constant(self, y: Array, weight: Array | None, rates: bool = False) -> float:
        if weight is None:
            return 0.0
        # The binomial coefficients. Shares of trials are rounded to whole successes, as in R's glm.
        successes = weight * y
        counted = rates | (abs(successes - successes.round()) < _COUNT_ROUNDING)
        whole = (y > 0) & (y < 1) & (weight % 1 == 0) & counted
        trials, successes = weight[whole], successes[whole].round()
        return -float(
            np.sum(np.log1p(trials) + special.betaln(successes + 1, trials - successes + 1))
        )

    def information(self, y: Array, eta: Eta) -> list[Values]:
        return [self.variance(eta)]

    def initial_eta(self, y: Array, typical: float) -> Array:
        return 4 * y - 2  # the logit's tangent at one half, which is finite at 0 and 1

    def variance(self, eta: Eta) -> Values:
        return special.expit(eta[0]) * special.expit(-eta[0])

    def count_size(self, eta: Eta, trials: Values) -> Values:
        return trials - 1

    def out_of_trials(self) -> Family:
        return BinomialCounts()

    def widened(self, eta: Eta, variance: Values) -> tuple[Family, Eta]:
        # A toss of an uncertain coin is a toss with the average probability.
        held = np.clip(eta[0], -_MOST_SCALED_LOG_ODDS, _MOST_SCALED_LOG_ODDS)
        odds, deviation, yes, no = np.exp(held), np.sqrt(variance), 0.0, 0.0
        for node, weight in zip(*_HERMITE):
            moved = odds * np.exp(node * deviation) if node else odds
            against = weight / (1 + moved)
            yes += moved * against
            no += against
        return self, [np.log(yes / no) + (eta[0] - held)]

    def quantile(self, q: Values, eta: Eta) -> Values:
        return (special.logit(q) > -eta[0]) * 1.0

    def crps(self, y: Array, eta: Eta) -> Values:
        mean, inside = special.expit(eta[0]), y.clip(0, 1)
        return inside * (1 - mean) ** 2 + (1 - inside) * mean**2 + np.abs(y - inside)

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return -softplus(-eta[0] if upper else eta[0]) + np.zeros_like(y)


class Beta(Family):
    """Proportions strictly inside (0, 1), with variance ``mean * (1 - mean) / (1 + precision)``.

    Examples
    --------
    >>> float(Beta().variance([0.0, 0.0]))
    0.125
    """

    name = "beta"
    parameters = ("mean", "precision")
    links = ("logit", "log")
    support = (0.0, 1.0)
    mean_is_first = unconstrained = True
    spread = -1

    def _shapes(self, eta: Eta) -> tuple[Values, Values]:
        odds = np.exp(np.clip(eta[0], -_MOST_SCALED_LOG_ODDS, _MOST_SCALED_LOG_ODDS))
        against = np.exp(eta[1]) / (1 + odds)
        return odds * against, against

    def _expected(self, eta: Eta) -> tuple[Values, Values, Values]:
        (a, b), precision = self._shapes(eta), np.exp(eta[1])
        on_a, on_b, on_both = (0.5 + v * v * stirling(v, 2) for v in (a, b, precision))
        mean, rest = a / precision, b / precision
        first = a * rest + rest**2 * on_a + mean**2 * on_b
        return first, rest * on_a - mean * on_b, on_a + on_b - on_both

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        # Written with Stirling remainders, so that nothing cancels at a high precision.
        (a, b), precision = self._shapes(eta), np.exp(eta[1])
        ratio, other = y * (precision / a), (1 - y) * (precision / b)
        log_ratio, log_other, slope = np.log(ratio), np.log(other), a * b / precision
        deviance = a * (ratio - 1 - log_ratio) + b * (other - 1 - log_other)
        yield 0.5 * np.log(slope) - deviance - (stirling(a) + stirling(b) - stirling(precision))
        on_a, on_b, on_both = (0.5 - v * stirling(v, 1) for v in (a, b, precision))
        mean_score = slope * (log_ratio - log_other) + (b * on_a - a * on_b) / precision
        precision_score = on_a + on_b - on_both - deviance
        yield [mean_score, precision_score]
        first, mixed, second = self._expected(eta)
        yield {
            (0, 0): first - mean_score * (b - a) / precision,
            (0, 1): mixed - mean_score,
            (1, 1): second - precision_score,
        }

    def constant(self, y: Array) -> Values:
        return -np.log(y * (1 - y)) - HALF_LOG_2PI

    def information(self, y: Array, eta: Eta) -> list[Values]:
        first, _, second = self._expected(eta)
        return [first, np.abs(second)]

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [[np.log1p(1 / (noise**2 * Binomial().variance([centre])))]]

    def variance(self, eta: Eta) -> Values:
        return Binomial().variance(eta) * special.expit(-eta[1])

    def quantile(self, q: Values, eta: Eta) -> Values:
        return special.betaincinv(*self._shapes(eta), q)

    def crps(self, y: Array, eta: Eta) -> Values:
        (a, b), precision = self._shapes(eta), np.exp(eta[1])
        half_gap = (
            special.poch(a, 0.5)
            * special.poch(b, 0.5)
            / special.poch(precision, 0.5)
            / np.sqrt(np.pi)
        )
        return self._crps_by_parts(y, eta, y * (1 - y) / precision, half_gap / precision)

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        a, b = self._shapes(eta)
        return special.betainc(b, a, 1 - y) if upper else special.betainc(a, b, y)
