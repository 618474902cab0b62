"""Each family beside an independent version of it. A new family adds one row to ZOO."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from sklearn_mle import DistributionalMLERegressor
from sklearn_mle.families import FAMILIES
from sklearn_mle.families.links import LINKS


class SinhArcsinh(stats.rv_continuous):
    def _argcheck(self, skew, tail):
        return tail > 0

    def _cdf(self, z, skew, tail):
        return stats.norm.cdf(np.sinh(tail * np.arcsinh(z) - skew))

    def _pdf(self, z, skew, tail):
        inner = tail * np.arcsinh(z) - skew
        return stats.norm.pdf(np.sinh(inner)) * np.cosh(inner) * tail / np.hypot(1, z)

    def _ppf(self, q, skew, tail):
        return np.sinh((np.arcsinh(stats.norm.ppf(q)) + skew) / tail)


class ZeroInflated(stats.rv_discrete):
    def _pmf(self, k, mean, zero):
        return zero * (k == 0) + (1 - zero) * stats.poisson.pmf(k, mean)

    def _rvs(self, mean, zero, size=None, random_state=None):
        return random_state.poisson(mean, size) * (random_state.random(size) > zero)


class CompoundPoisson:
    """Tweedie with power 1.5, by its definition."""

    def __init__(self, mean, dispersion):
        self.rate, self.scale = 2 * mean**0.5 / dispersion, dispersion * mean**0.5 / 2

    def _sum(self, function, y):
        counts = np.arange(1, 300).reshape(-1, *[1] * np.ndim(y))
        return (stats.poisson.pmf(counts, self.rate) * function(y, counts, 0, self.scale)).sum(0)

    def logpdf(self, y):
        return np.where(y == 0, -self.rate, np.log(self._sum(stats.gamma.pdf, y)))

    def cdf(self, y):
        return np.exp(-self.rate) * (y >= 0) + self._sum(stats.gamma.cdf, y)

    def mean(self):
        return self.rate * self.scale

    def var(self):
        return 2 * self.rate * self.scale**2

    def rvs(self, size, random_state):
        return random_state.gamma(random_state.poisson(self.rate, size), self.scale)


class Entry(NamedTuple):
    oracle: object
    #: Typical parameters, on the link scale.
    eta: tuple


ZOO = {
    "normal": Entry(stats.norm, (1.0, -0.3)),
    "laplace": Entry(stats.laplace, (1.0, -0.3)),
    "logistic": Entry(stats.logistic, (1.0, -0.3)),
    "gumbel": Entry(stats.gumbel_r, (1.0, -0.3)),
    "student_t": Entry(lambda loc, scale, df: stats.t(df, loc, scale), (1.0, -0.3, 1.6)),
    "sinh_arcsinh": Entry(
        lambda loc, scale, skew, tail: SinhArcsinh()(skew, tail, loc, scale), (1.0, -0.3, 0.4, -0.2)
    ),
    "lognormal": Entry(lambda loc, scale: stats.lognorm(scale, 0, np.exp(loc)), (1.0, -0.7)),
    "gamma": Entry(lambda mean, phi: stats.gamma(1 / phi, 0, mean * phi), (1.0, -1.0)),
    "inverse_gaussian": Entry(lambda m, phi: stats.invgauss(m * phi, 0, 1 / phi), (0.5, -2.0)),
    "weibull": Entry(lambda scale, shape: stats.weibull_min(shape, 0, scale), (1.0, 0.6)),
    "tweedie": Entry(CompoundPoisson, (0.7, 0.2)),
    "poisson": Entry(stats.poisson, (1.2,)),
    "negative_binomial": Entry(
        lambda m, phi: stats.nbinom(1 / phi, 1 / (1 + phi * m)), (1.6, -0.7)
    ),
    "zero_inflated_poisson": Entry(ZeroInflated(), (1.4, -0.8)),
    "binomial": Entry(stats.bernoulli, (0.3,)),
    "beta": Entry(lambda mean, phi: stats.beta(mean * phi, (1 - mean) * phi), (-0.3, 2.2)),
}
CONTINUOUS = [name for name in ZOO if FAMILIES[name].kind == "continuous"]


def oracle(name, eta):
    links = FAMILIES[name].links
    return ZOO[name].oracle(*(LINKS[link].invert(value) for link, value in zip(links, eta)))


def simulate(name, rows, columns=2, seed=0, second=0.3):
    """Return X, y and the true link-scale parameters; the first two parameters follow X."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns))
    eta = [value + np.zeros(rows) for value in ZOO[name].eta]
    eta[0] += 0.4 * X[:, 0] - 0.2 * X[:, -1]
    if len(eta) > 1:
        eta[1] += second * X[:, -1]
    y = oracle(name, eta).rvs(size=rows, random_state=generator).astype(float)
    return X, np.clip(y, 1e-12, 1 - 1e-12) if name == "beta" else y, eta


def estimator(name, **options):
    """Return an estimator in which the first two parameters follow all columns."""
    features = dict.fromkeys(FAMILIES[name].parameters[:2], "all")
    return DistributionalMLERegressor(name, features=features, **options)


def line(X, a, b):
    return a + b * X[:, 0]


def normal_logpdf(y, mean, sigma):
    return -0.5 * ((y - mean) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))


def normal_cdf(y, mean, sigma):
    return special.ndtr((y - mean) / sigma)
