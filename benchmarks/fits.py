"""Time fits beside the peers. Name sections to run only those; the last line lists them.

A peer is timed at the loosest tolerance that brings it within 0.01 of our log-likelihood.
"""

import glum
import lmfit
import numpy as np
import statsmodels.api as sm
from common import design, duration, heading, peak_bytes, ratio, row, run, seconds, shape, timed_fit
from ondil import distributions
from ondil.estimators import OnlineDistributionalRegression
from scipy import special
from sklearn import linear_model
from statsmodels.base.model import GenericLikelihoodModel

from sklearn_mle import (
    CurveMLERegressor,
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
)
from sklearn_mle.families import CustomFamily

SHAPES = [(200, 5), (5000, 20), (100_000, 10), (1_000_000, 20), (200_000, 100), (20_000, 500)]


def gaussian():
    heading(
        "Shape",
        "Fit",
        "LinearRegression",
        "Ridge (Cholesky)",
        "statsmodels",
        "predict, all rows",
        "one row",
    )
    for size in SHAPES:
        X, mean, _, generator = design(*size)
        y = generator.normal(mean)
        ours, plain = GaussianMLERegressor(), linear_model.LinearRegression()
        time = timed_fit(ours, X, y)
        peers = [
            timed_fit(plain, X, y),
            timed_fit(linear_model.Ridge(1e-10, solver="cholesky"), X, y),
            seconds(lambda: sm.OLS(y, sm.add_constant(X)).fit()),
        ]
        predictions = [
            ratio(*(seconds(lambda: model.predict(rows), 0.5) for model in (plain, ours)))
            for rows in (X, X[:1])
        ]
        row(shape(*size), duration(time), *(ratio(peer, time) for peer in peers), *predictions)
    X, mean, spread, generator = design(1_000_000, 20)
    y = generator.normal(mean, np.exp(0.4 * spread))
    heading("Fit of 1,000,000 x 20", "Peak memory beyond the input, as a share of X")
    for model in (
        GaussianMLERegressor(),
        HeteroscedasticMLERegressor(),
        linear_model.LinearRegression(),
    ):
        row(model, f"{peak_bytes(lambda: model.fit(X, y)) / X.nbytes:.1%}")


def beside_ondil(family, second, distribution, sample, shapes):
    for size in shapes:
        X, first, spread, generator = design(*size)
        y = sample(generator, first, 0.4 * spread)
        textbook, default = (
            DistributionalMLERegressor(family, features={second: "all"}, method=method)
            for method in ("ml", "marginal")
        )
        peer = OnlineDistributionalRegression(distribution, {0: "all", 1: "all"})
        peer.fit(X[:3000], y[:3000])  # compiles it
        ml, marginal, theirs = (timed_fit(model, X, y) for model in (textbook, default, peer))
        gain = (
            textbook.log_likelihood_
            - distribution.logpdf(y, peer.predict_distribution_parameters(X)).sum()
        )
        cells = (
            duration(ml),
            ratio(theirs, ml),
            f"{gain:+.1e}",
            ratio(theirs, marginal),
            ratio(marginal, ml),
        )
        row(family, shape(*size), *cells)


ONDIL = (
    "Family",
    "Shape",
    "Fit (ml)",
    "ondil",
    "Log-likelihood gained",
    "ondil / default",
    "default / ml",
)


def heteroscedastic():
    heading(*ONDIL)
    beside_ondil(
        "normal", "scale", distributions.Normal(), lambda g, a, b: g.normal(a, np.exp(b)), SHAPES
    )


def dispersion():
    heading(*ONDIL)

    def sample(generator, first, spread):
        return generator.gamma(np.exp(1 - spread), np.exp(0.5 * first + spread - 1))

    beside_ondil("gamma", "dispersion", distributions.Gamma(), sample, SHAPES[:-1])


def short():
    heading("Signal", "130 x 500, alpha='auto'", "BayesianRidge")
    for signal in (0, 1, 3):
        X, mean, _, generator = design(130, 500)
        y = generator.normal(signal * mean)
        ours = timed_fit(HeteroscedasticMLERegressor(alpha="auto"), X, y)
        row(signal, duration(ours), duration(timed_fit(linear_model.BayesianRidge(), X, y)))


def glm_peers(family, tol):
    options = {"tol": tol, "max_iter": 2000}
    kinds = {"poisson": linear_model.PoissonRegressor, "gamma": linear_model.GammaRegressor}
    for solver in ("lbfgs", "newton-cholesky"):
        if family == "binomial":
            yield solver, linear_model.LogisticRegression(C=np.inf, solver=solver, **options)
        else:
            yield solver, kinds[family](alpha=0, solver=solver, **options)
    yield "glum", glum.GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=tol)


def loosest_times(family, X, y, likelihood, least, names):
    """Time each named peer at the loosest tolerance that reaches a log-likelihood."""
    times = {}
    for tol in (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10):
        for name, peer in glm_peers(family, tol):
            if name in names and name not in times and likelihood(peer.fit(X, y)) > least:
                times[name] = timed_fit(peer, X, y, budget=0.8)
    return [times.get(name, np.inf) for name in names]


def glm():
    names = "lbfgs", "newton-cholesky", "glum"
    heading("Family", "Shape", "Fit", *names, "Fastest, within 1e-7")
    for family, sample, density in [
        ("poisson", lambda g, a: g.poisson(np.exp(a)), lambda y, a: y * a - np.exp(a)),
        ("gamma", lambda g, a: g.gamma(2, np.exp(a) / 2), lambda y, a: -2 * (a + y * np.exp(-a))),
        (
            "binomial",
            lambda g, a: g.binomial(1, special.expit(a)),
            lambda y, a: y * a - np.logaddexp(0, a),
        ),
    ]:
        for size in sorted([(15_000, 16), *SHAPES[:-1]], key=np.prod):
            X, signal, _, generator = design(*size)
            y = sample(generator, 0.3 + 0.6 * signal).astype(float)

            def likelihood(model):
                return density(y, X @ model.coef_.ravel() + model.intercept_).sum()

            ours = DistributionalMLERegressor(family)
            time, best = timed_fit(ours, X, y), likelihood(ours)
            loose = loosest_times(family, X, y, likelihood, best - 0.01, names)
            exact = min(loosest_times(family, X, y, likelihood, best - 1e-7, names[1:]))
            ratios = (ratio(peer, time) for peer in (*loose, exact))
            row(family, shape(*size), duration(time), *ratios)


def logistic_logpdf(y, loc, scale):
    z = (y - loc) / scale
    return -z - 2 * np.logaddexp(0, -z) - np.log(scale)


class Generic(GenericLikelihoodModel):
    def loglikeobs(self, values):
        return logistic_logpdf(self.endog, self.exog @ values[:-1], np.exp(values[-1]))


def others():
    heading(
        "Family",
        "Shape",
        "Fit (ml)",
        "statsmodels",
        "Log-likelihood gained",
        "statsmodels / default",
    )

    def report(label, family, peer):
        models = [
            DistributionalMLERegressor(family, method=method) for method in ("ml", "marginal")
        ]
        ml, default = (timed_fit(model, X, y) for model in models)
        fits = []
        theirs = seconds(lambda: fits.append(peer()))
        gain = models[0].log_likelihood_ - fits[0].llf
        row(
            label,
            shape(*size),
            duration(ml),
            ratio(theirs, ml),
            f"{gain:+.1e}",
            ratio(theirs, default),
        )

    for size in SHAPES[:-1]:
        X, signal, _, generator = design(*size)
        y = generator.poisson(generator.gamma(2, np.exp(1 + 0.6 * signal) / 2))
        peer = sm.NegativeBinomial(y, sm.add_constant(X))
        report("negative_binomial", "negative_binomial", lambda: peer.fit(disp=0, maxiter=500))
    for size in [(10_000, 5), (100_000, 10), (10_000, 50)]:
        X, signal, _, generator = design(*size)
        y = generator.logistic(signal)
        peer, start = (
            Generic(y, sm.add_constant(X), extra_params_names=["scale"]),
            np.zeros(size[1] + 2),
        )
        family = CustomFamily(logistic_logpdf, {"loc": "identity", "scale": "log"})
        report("CustomFamily", family, lambda: peer.fit(start, "bfgs", disp=0, maxiter=500))


def decay(X, size, rate, floor):
    return size * np.exp(-rate * X[:, 0]) + floor


def peaks(X, a, b, c, d, e, f):
    return a * np.exp(-(((X[:, 0] - b) / c) ** 2)) + d * np.exp(-(((X[:, 0] - e) / f) ** 2))


def curves():
    heading("Curve", "Rows", "Fit", "lmfit", "Log-likelihood gained")
    for function, truth in [(decay, [5, 0.8, 1]), (peaks, [6, 1.5, 0.4, 4, 3, 0.6])]:
        for rows in (50, 1000, 20_000, 1_000_000):
            X = np.linspace(0, 5, rows)[:, None]
            y = np.random.default_rng(0).normal(function(X, *truth), 0.1)
            ours, peer = (
                CurveMLERegressor(function, p0=1.2 * np.array(truth)),
                lmfit.Model(function),
            )
            start = peer.make_params(**dict(zip(peer.param_names, ours.p0)))
            time, theirs = timed_fit(ours, X, y), seconds(lambda: peer.fit(y, start, X=X))
            gain = (
                rows
                / 2
                * np.log(peer.fit(y, start, X=X).chisqr / np.sum((y - ours.predict(X)) ** 2))
            )
            row(function.__name__, f"{rows:,}", duration(time), ratio(theirs, time), f"{gain:+.1e}")


def robust():
    heading("Fit and errors, 1,000,000 x 20", "Time", "statsmodels")
    X, mean, spread, generator = design(1_000_000, 20)
    y, labels = generator.normal(mean, np.exp(0.4 * spread)), generator.integers(0, 1000, len(X))
    for kind in ("HC1", "HC3", "cluster"):
        groups = {"groups": labels} if kind == "cluster" else {}
        time = seconds(
            lambda: GaussianMLERegressor().fit(X, y).summary(X, y, covariance=kind, **groups)
        )
        peer = seconds(
            lambda: sm.OLS(y, sm.add_constant(X)).fit(cov_type=kind, cov_kwds=groups).bse
        )
        row(kind, duration(time), ratio(peer, time))


if __name__ == "__main__":
    run(gaussian, heteroscedastic, dispersion, short, glm, others, curves, robust)
