"""Questions about a fit: agreement and speed against statsmodels, coverage, and the size of tests.

python benchmarks/questions.py [speed] [intervals] [totals] [sizes]
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from common import design, duration, heading, ratio, row, run, seconds, shape
from scipy import special, stats

from sklearn_mle import (
    CurveMLERegressor,
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
    predict_total,
)
from sklearn_mle.inference import anova, diagnostics, estimate, marginal_effects
from sklearn_mle.terms import Random, Smooth

ROWS, LAGS = (50, 200), 10


def questions(X, y):
    """Return each question as statsmodels asks it of a fit, and as this package does."""
    Z = sm.add_constant(X)

    def columns(table, *names):
        return [table.columns[name] for name in names]

    def influence(fit):
        found = fit.get_influence()
        return found.hat_matrix_diag, found.cooks_distance[0]

    def tests(fit):
        return [[fit.wald_test(c, scalar=True).statistic for c in np.eye(Z.shape[1])[1:]]]

    def margins(fit):
        found = fit.get_margeff()
        return found.margeff, found.margeff_se

    def newey_west(fit):
        return [
            np.sqrt(
                sm.stats.sandwich_covariance.cov_hac(fit, LAGS, use_correction=False).diagonal()
            )
        ]

    return {
        "intervals of the mean": (
            lambda fit: fit.get_prediction(Z).conf_int().T,
            lambda model: columns(estimate(model, X), "lower", "upper"),
        ),
        "tests of terms": (tests, lambda model: columns(anova(model), "statistic")),
        "marginal effects": (
            margins,
            lambda model: columns(marginal_effects(model, X), "estimate", "std_error"),
        ),
        "leverage and Cook's distance": (
            influence,
            lambda model: columns(diagnostics(model, X, y), "leverage", "cooks_distance"),
        ),
        "HAC errors": (
            newey_west,
            lambda model: columns(model.summary(X, y, covariance="HAC", lags=LAGS), "std_error"),
        ),
    }


def speed():
    heading("Model", "Data", "Question", "Difference", "Time", "Alone", "With the fit")
    for rows, width in ((10_000, 10), (100_000, 20)):
        X, signal, _, random = design(rows, width)
        Z = sm.add_constant(X)
        cases = {
            "normal": (random.normal(signal), None),
            "poisson": (random.poisson(np.exp(signal / 2)), sm.families.Poisson()),
            "binomial": (random.binomial(1, special.expit(signal)), sm.families.Binomial()),
        }
        for name, (y, family) in cases.items():
            ours = (
                DistributionalMLERegressor(name, method="ml") if family else GaussianMLERegressor()
            )

            def fit_peer(**options):
                return (sm.GLM(y, Z, family) if family else sm.OLS(y, Z)).fit(**options)

            fits = [seconds(call, 0.3, 0) for call in (fit_peer, lambda: ours.fit(X, y))]
            # Its covariance is from before its last step, so it is compared after a tighter fit.
            peer = fit_peer(tol=1e-13, atol=0, rtol=1e-14) if family else fit_peer()
            for question, (theirs, mine) in questions(X, y).items():
                if question == "marginal effects" and not family:
                    continue  # statsmodels has none for least squares
                pairs = zip(mine(ours), theirs(peer))
                gap = max(np.abs(a - b).max() / np.abs(b).max() for a, b in pairs)
                alone = seconds(lambda: theirs(peer), 0.2, 0), seconds(lambda: mine(ours), 0.2, 0)
                times = duration(alone[1]), ratio(*alone), ratio(*np.add(alone, fits))
                row(name, shape(rows, width), question, f"{gap:.0e}", *times)


def hill(X, top, ec50, slope):
    return top / (1 + (ec50 / X[:, 0]) ** slope)


def quantities(random, rows):
    """Yield a name, a model, its data, the arguments of ``estimate``, and the true value."""
    X, new = random.normal(size=(rows, 2)), np.array([[0.0, 0.0], [1.0, 0.0]])
    eta, z = 1 + 0.5 * X[:, 0], stats.norm.ppf(0.97)
    centile, median = (new[1:], lambda d: d.ppf(0.97)), (new[1:], lambda d: d.median())
    quotient = new, lambda d: d.mean()[1] / d.mean()[0]
    y = random.normal(eta)
    yield "97th centile, least squares", GaussianMLERegressor(), X, y, centile, 1.5 + z
    yield "ratio of means, least squares", GaussianMLERegressor(), X, y, quotient, 1.5
    y, truth = random.normal(eta, np.exp(0.3 * X[:, 0])), 1.5 + z * np.exp(0.3)
    yield "97th centile, varying sigma", HeteroscedasticMLERegressor(), X, y, centile, truth
    y, truth = random.binomial(1, special.expit(eta - 1)), 2 * special.expit(0.5)
    yield "risk ratio, binomial", DistributionalMLERegressor("binomial"), X, y, quotient, truth
    y, truth = random.lognormal(eta, 0.8), np.exp(1.5 + 0.32)
    yield "mean, lognormal", DistributionalMLERegressor("lognormal"), X, y, (new[1:],), truth
    y, truth = (
        np.minimum(np.exp(eta) * random.weibull(1.5, rows), 5),
        np.exp(1.5) * np.log(2) ** (1 / 1.5),
    )
    model = DistributionalMLERegressor("weibull", censoring=(None, 5))
    yield "median, censored Weibull", model, X, y, median, truth
    level, truth = (new[1:], lambda d: d.ppf(0.99)), stats.gumbel_r.ppf(0.99, 1.5)
    model = DistributionalMLERegressor("gumbel")
    yield "100-year level, Gumbel", model, X, random.gumbel(eta), level, truth
    dose = np.geomspace(0.1, 100, rows)[:, None]
    model, ec90 = CurveMLERegressor(hill, p0=[8, 2, 1]), lambda c: c["ec50"] * 9 ** (1 / c["slope"])
    y = random.normal(hill(dose, 10, 3, 1.2), 0.7)
    yield "EC90, Hill curve", model, dose, y, (None, ec90), 3 * 9 ** (1 / 1.2)


def shares(title, trial, repeats):
    """Print how often each of a trial's named outcomes is true, at each number of rows."""
    heading(f"{title}, of {repeats:,}", *(f"{rows} rows" for rows in ROWS))
    found = [
        pd.DataFrame(
            [dict(trial(np.random.default_rng([rows, seed]), rows)) for seed in range(repeats)]
        )
        for rows in ROWS
    ]
    for name in found[0]:
        row(name, *(f"{outcomes[name].mean():.1%}" for outcomes in found))


def intervals():
    def trial(random, rows):
        for name, model, X, y, arguments, truth in quantities(random, rows):
            found = estimate(model.fit(X, y), *arguments).columns
            yield name, found["lower"][0] <= truth <= found["upper"][0]

    shares("Coverage of 95% intervals", trial, 1500)


def totals():
    draws = {
        "normal": lambda random, eta: random.normal(eta),
        "poisson": lambda random, eta: random.poisson(np.exp(eta)),
        "negative_binomial": lambda random, eta: random.negative_binomial(2, 2 / (2 + np.exp(eta))),
        "gamma": lambda random, eta: random.gamma(2, np.exp(eta) / 2),
        "lognormal": lambda random, eta: random.lognormal(eta),
        "binomial": lambda random, eta: random.binomial(1, special.expit(eta - 1)),
    }

    def trial(random, rows):
        X = random.normal(size=(rows + 100, 2))
        eta = 1 + 0.5 * X[:, 0]
        for name, draw in draws.items():
            model = DistributionalMLERegressor(name).fit(X[:rows], draw(random, eta[:rows]))
            total = predict_total(model, X[rows:], n_draws=500, random_state=random.integers(2**31))
            # The share of many new totals has less noise than one has.
            sums = draw(random, np.tile(eta[rows:], (50, 1))).sum(axis=1)
            lower, upper = total.interval(0.9)[0]
            # An interval of counts holds its ends, of which half is more than it promised.
            yield name, np.mean((np.sign(sums - lower) + np.sign(upper - sums)) / 2)

    shares("Coverage of 90% intervals of a total of 100 new rows", trial, 1000)


def sizes():
    def trial(random, rows):
        X = pd.DataFrame({"x": random.uniform(size=rows), "z": random.uniform(size=rows)})
        X = X.assign(g=pd.Categorical(np.arange(rows) % 4), shop=np.arange(rows) // 5)
        X = X.assign(w=random.uniform(size=rows), half=np.arange(rows) % 2)
        eta = np.sin(3 * X.x.to_numpy())
        draws = {
            "normal": random.normal(eta),
            "poisson": random.poisson(np.exp(eta + 0.5)),
            "gamma": random.gamma(3, np.exp(eta) / 3),
            "binomial": random.binomial(1, special.expit(eta - 0.6)),
        }
        nulls = {"factor": "g", "smooth": Smooth("z"), "random effect": Random("shop")}
        for family, y in draws.items():
            for name, term in nulls.items():
                first = "loc" if family == "normal" else "mean"
                model = DistributionalMLERegressor(family, features={first: [Smooth("x"), term]})
                table = anova(model.fit(X, y)).to_frame()
                yield f"{name}, {family}", table.p_value[table.term != "Smooth(x)"].item() < 0.05
        for name, loc, terms in (
            ("smooth by a factor", ["x", Smooth("z", by="half")], "linear"),
            ("surface", ["x", Smooth("z", "w")], "linear"),
            ("automatic smooth", ["x", "z"], "auto"),
        ):
            model = HeteroscedasticMLERegressor(loc_features=loc, scale_features=[], terms=terms)
            table = anova(model.fit(X, random.normal(2 * X.x))).to_frame()
            yield (
                f"{name}, normal",
                table.p_value[table.term.str.startswith("Smooth(z")].item() < 0.05,
            )
        model = HeteroscedasticMLERegressor(
            loc_features=[Smooth("x")], scale_features=[Smooth("z")]
        )
        yield "smooth of sigma", anova(model.fit(X, draws["normal"])).columns["p_value"][-1] < 0.05

    shares("Rejections of a null term at 5%", trial, 1000)


if __name__ == "__main__":
    run(speed, intervals, totals, sizes)
