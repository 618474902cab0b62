"""Each family beside an independent version of it. A new family adds one row to ZOO."""

from typing import NamedTuple

import numpy as np
from scipy import integrate, special, stats

from sklearn_mle import DistributionalMLERegressor
from sklearn_mle.families import FAMILIES, BetaBinomial, Hurdle, Tweedie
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


class WithZeros:
    """Extra zeros beside a distribution, or in place of its own if that is a hurdle."""

    def __init__(self, base, zero, hurdle=False):
        self.base, self.own = base, base.cdf(0) * hurdle
        self.factor = (1 - zero) / (1 - self.own)
        self.zero = zero

    def logpdf(self, y):
        density = self.base.pmf(y) if hasattr(self.base, "pmf") else self.base.pdf(y) * (y > 0)
        return np.log((1 - self.factor) * (y == 0) + self.factor * density)

    logpmf = logpdf

    def cdf(self, y):
        return (1 - self.factor) * (y >= 0) + self.factor * self.base.cdf(y)

    def mean(self):
        return self.factor * self.base.mean()

    def var(self):
        return self.factor * (self.base.var() + self.base.mean() ** 2) - self.mean() ** 2

    def rvs(self, size, random_state):
        kept = random_state.random(size) > self.zero
        if np.any(self.own):
            values = self.base.ppf(random_state.uniform(self.own, 1, size))
        else:
            values = self.base.rvs(size, random_state)
        return values * kept


class BoxCoxT:
    """By its definition, with the moments of all but 0.0001 of each tail."""

    def __init__(self, median, scale, skew, df):
        self.median, self.scale, self.skew, self.t = median, scale, skew, stats.t(df)
        self.kept = self.t.cdf(1 / (scale * np.abs(skew)))
        self.below = (1 - self.kept) * (skew > 0)

    def _z(self, y):
        return special.boxcox(np.maximum(y, 0) / self.median, self.skew) / self.scale

    def logpdf(self, y):
        slope = (y / self.median) ** self.skew / (y * self.scale)
        return self.t.logpdf(self._z(y)) + np.log(slope / self.kept)

    def cdf(self, y):
        return (self.t.cdf(self._z(y)) - self.below) / self.kept

    def ppf(self, q):
        z = self.t.ppf(self.below + q * self.kept)
        return self.median * special.inv_boxcox(self.scale * z, self.skew)

    def _moment(self, order):
        ends = self.ppf(np.array([1e-4, 1 - 1e-4]))
        return integrate.quad(lambda y: y**order * np.exp(self.logpdf(y)), *ends)[0] / (1 - 2e-4)

    def mean(self):
        return self._moment(1)

    def var(self):
        return self._moment(2) - self.mean() ** 2

    def rvs(self, size, random_state):
        return self.ppf(random_state.random(size))


class CompoundPoisson:
    """Tweedie, by its definition."""

    def __init__(self, mean, dispersion, power=1.5):
        self.rate, self.shape = mean ** (2 - power) / dispersion / (2 - power), 1 / (power - 1) - 1
        self.scale = mean / (self.rate * self.shape)

    def _sum(self, function, y):
        counts = np.arange(1, 300).reshape(-1, *[1] * np.ndim(y))
        amounts = function(y, counts * self.shape, 0, self.scale)
        return (stats.poisson.pmf(counts, self.rate) * amounts).sum(0)

    def logpdf(self, y):
        return np.where(y == 0, -self.rate, np.log(self._sum(stats.gamma.pdf, y + (y == 0))))

    def cdf(self, y):
        return np.exp(-self.rate) * (y >= 0) + self._sum(stats.gamma.cdf, y)

    def mean(self):
        return self.rate * self.shape * self.scale

    def var(self):
        return self.mean() * (1 + self.shape) * self.scale

    def rvs(self, size, random_state):
        return random_state.gamma(random_state.poisson(self.rate, size) * self.shape, self.scale)


def gamma(mean, dispersion):
    return stats.gamma(1 / dispersion, 0, mean * dispersion)


def negative_binomial(mean, dispersion):
    return stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean))


class Entry(NamedTuple):
    oracle: object
    #: Typical parameters, on the link scale.
    eta: tuple
    #: The family, if its name is not enough.
    family: object = None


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
    "gamma": Entry(gamma, (1.0, -1.0)),
    "inverse_gaussian": Entry(lambda m, phi: stats.invgauss(m * phi, 0, 1 / phi), (0.5, -2.0)),
    "weibull": Entry(lambda scale, shape: stats.weibull_min(shape, 0, scale), (1.0, 0.6)),
    "tweedie": Entry(CompoundPoisson, (0.7, 0.2)),
    "poisson": Entry(stats.poisson, (1.2,)),
    "negative_binomial": Entry(negative_binomial, (1.6, -0.7)),
    "zero_inflated_poisson": Entry(lambda m, zero: WithZeros(stats.poisson(m), zero), (1.4, -0.8)),
    "binomial": Entry(stats.bernoulli, (0.3,)),
    "beta": Entry(lambda mean, phi: stats.beta(mean * phi, (1 - mean) * phi), (-0.3, 2.2)),
    "loglogistic": Entry(lambda loc, scale: stats.fisk(1 / scale, 0, np.exp(loc)), (1.0, -1.3)),
    "box_cox_t": Entry(BoxCoxT, (1.0, -1.6, 0.5, 2.0)),
    "generalized_extreme_value": Entry(
        lambda loc, scale, shape: stats.genextreme(-shape, loc, scale), (1.0, -0.3, 0.15)
    ),
    "generalized_pareto": Entry(lambda scale, shape: stats.genpareto(shape, 0, scale), (0.5, 0.2)),
    "zero_inflated_negative_binomial": Entry(
        lambda m, phi, zero: WithZeros(negative_binomial(m, phi), zero), (1.8, -1.0, -0.8)
    ),
    "beta_binomial": Entry(
        lambda mean, phi: stats.betabinom(20, mean * phi, (1 - mean) * phi),
        (-0.3, 1.8),
        BetaBinomial(trials=20),
    ),
    "tweedie_auto": Entry(CompoundPoisson, (0.7, 0.2, -0.5), Tweedie("auto")),
    "hurdle_gamma": Entry(
        lambda m, phi, zero: WithZeros(gamma(m, phi), zero), (1.0, -1.0, -0.8), Hurdle("gamma")
    ),
    "hurdle_negative_binomial": Entry(
        lambda m, phi, zero: WithZeros(negative_binomial(m, phi), zero, hurdle=True),
        (2.0, -0.9, -0.8),
        Hurdle("negative_binomial"),
    ),
}


def family_of(name):
    return ZOO[name].family or FAMILIES[name]()


CONTINUOUS = [name for name in ZOO if family_of(name).kind == "continuous"]


def oracle(name, eta):
    links = family_of(name).links
    return ZOO[name].oracle(*(LINKS[link].invert(value) for link, value in zip(links, eta)))


def simulate(name, rows, columns=2, seed=0, second=0.3):
    """Return X, y and the true link-scale parameters; the first two parameters follow X."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns))
    eta = [value + np.zeros(rows) for value in ZOO[name].eta]
    eta[0] += 0.4 * X[:, 0] - 0.2 * X[:, -1]
    if len(eta) > 1:
        eta[1] += second * X[:, -1] / (3 if family_of(name).links[1] == "identity" else 1)
    y = oracle(name, eta).rvs(size=rows, random_state=generator).astype(float)
    return X, np.clip(y, 1e-12, 1 - 1e-12) if name == "beta" else y, eta


def estimator(name, **options):
    """Return an estimator in which the first two parameters follow all columns."""
    features = dict.fromkeys(family_of(name).parameters[:2], "all")
    return DistributionalMLERegressor(ZOO[name].family or name, features=features, **options)


def line(X, a, b):
    return a + b * X[:, 0]


def normal_logpdf(y, mean, sigma):
    return -0.5 * ((y - mean) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))


def normal_cdf(y, mean, sigma):
    return special.ndtr((y - mean) / sigma)
