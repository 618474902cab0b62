"""Mixed models: their coverage in simulation, and their speed beside lme4 and glmmTMB.

The timings need Rscript on the path, with those two packages.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from common import duration, heading, peak_bytes, ratio, row, run, seconds
from r import in_r
from scipy import special

from sklearn_mle import DistributionalMLERegressor, predict_total
from sklearn_mle.families import FAMILIES
from sklearn_mle.inference import variance_components
from sklearn_mle.terms import Interaction, Random

INSTEVAL = Path(__file__).resolve().parents[2] / "shared/data/terms/insteval.parquet"
REPEATS = 400
#: The intercept, the slopes within and between the groups, and the groups' deviation.
TRUTHS = {
    "binomial": (-1.5, 1.0, 0.5, 1.5),
    "poisson": (-1.0, 0.5, 0.5, 1.0),
    "weibull": (0.0, 0.5, 0.25, 0.5),
}


def model_of(family, terms, **arguments):
    features = {FAMILIES[family].parameters[0]: terms}
    censoring = "right" if family == "weibull" else None
    return DistributionalMLERegressor(family, features=features, censoring=censoring, **arguments)


def outcome(family, eta, generator):
    """Return y. About seven times in ten are censored."""
    if family == "weibull":
        time = np.exp(eta) * generator.weibull(2, len(eta))
        return np.c_[np.minimum(time, 0.55), time < 0.55]
    if family == "binomial":
        return generator.binomial(1, special.expit(eta))
    return generator.poisson(np.exp(eta)) if family == "poisson" else generator.normal(eta)


def one_grouped_fit(seed, family, n_groups, size):
    generator, group = np.random.default_rng(seed), np.arange(n_groups * size) // size
    *truth, std = TRUTHS[family]
    X = pd.DataFrame({"x": generator.normal(size=len(group)), "treated": group % 2, "g": group})
    eta = truth[0] + X.to_numpy()[:, :2] @ truth[1:] + generator.normal(0, std, n_groups)[group]
    y = outcome(family, eta, generator)
    model = model_of(family, ["x", "treated", Random("g")]).fit(X, y)
    table, spread = model.summary().columns, variance_components(model).columns
    covered = (table["lower"][:3] <= truth) & (truth <= table["upper"][:3])
    total = predict_total(model, X, n_draws=200).mean()[0] / y.sum() if y.ndim == 1 else np.nan
    std_covered = spread["lower"][0] <= std <= spread["upper"][0]
    return *covered, std_covered, spread["estimate"][0] / std, total, bool(model.adjustments_)


def coverage():
    heading(
        *("Family", "Groups", "Intercept", "Slope within", "Slope between", "Deviation"),
        *("Deviation / truth", "Total / y", "Adjusted"),
    )
    for family in TRUTHS:
        for n_groups, size in ((300, 2), (150, 4), (30, 20)):
            fits = [one_grouped_fit(seed, family, n_groups, size) for seed in range(REPEATS)]
            shares = (f"{share:.1%}" for share in np.mean(fits, axis=0))
            row(family, f"{n_groups} of {size}", *shares)


def rejects_under_slopes(seed, family, n_groups):
    """Test a treatment's effect at time 0, and on the slope, where it has neither."""
    generator, group = np.random.default_rng(seed), np.arange(8 * n_groups) // 8
    X = pd.DataFrame({"t": np.tile(np.arange(8) / 7, n_groups), "treated": group % 2, "g": group})
    effects = generator.multivariate_normal([0, 0], [[0.5, -0.4], [-0.4, 2]], n_groups)[group]
    terms = ["t", "treated", Interaction("t", "treated"), Random("g"), Random("g", slope="t")]
    y = outcome(family, effects[:, 0] + effects[:, 1] * X.t, generator)
    return model_of(family, terms).fit(X, y).summary().columns["p_value"][2:4] < 0.05


def slopes():
    heading("Family", "Groups of 8", "At time 0", "On the slope")
    for case in (("normal", 10), ("normal", 40), ("poisson", 40), ("binomial", 40)):
        rates = np.mean([rejects_under_slopes(seed, *case) for seed in range(REPEATS)], axis=0)
        row(*case, *(f"{rate:.1%}" for rate in rates))


def covers_new_groups(seed, family, std):
    generator, group = np.random.default_rng(seed), np.r_[np.arange(50) // 10, 5:205]
    X = pd.DataFrame({"x": generator.normal(size=250), "g": group})
    eta = 1 + X.x / 2 + generator.normal(0, std, 205)[group]
    y = generator.gamma(5, np.exp(eta) / 5) if family == "gamma" else generator.normal(eta)
    model = model_of(family, ["x", Random("g")]).fit(X[:50], y[:50])
    return model.predict_dist(X[50:]).covers(y[50:]).mean()


def new_groups():
    stds = 0.25, 0.5, 1, 3
    heading("Family", *(f"Deviation {std}" for std in stds))
    for family in ("normal", "gamma"):
        shares = [[covers_new_groups(s, family, std) for s in range(REPEATS)] for std in stds]
        row(family, *(f"{share:.1%}" for share in np.mean(shares, axis=1)))


def simulated(family, rows, slope=0.0):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(rows, 2)), columns=["x", "z"])
    table["g"] = group = generator.integers(rows // 10, size=rows)
    u, v = generator.normal(size=(2, rows // 10))[:, group]
    eta = table.x / 2 - table.z / 4 + u + slope * (u + v) * table.x
    return table.assign(y=outcome(family, eta, generator))


def timed(table, family, terms, method="marginal"):
    model, X = model_of(family, terms, method=method), table.drop(columns="y")
    spent = seconds(lambda: model.fit(X, table.y))
    return spent, [term.std for term in model.terms_ if term.std is not None]


def gap(ours, theirs):
    return f"{np.abs(np.divide(ours, theirs) - 1).max():.2%}"


def normal():
    heading("Model", "Rows", "Fit", "lme4", "Largest gap in a deviation", "Memory")
    sloped = ["x", "z", Random("g"), Random("g", slope="x")], "x + z + (x | g)"
    cases = [("Correlated slopes", simulated("normal", 10**k, 0.4), *sloped) for k in (3, 4, 5)]
    plain = ["x", "z", Random("g")], "x + z + (1 | g)"
    cases.append(("Intercepts", simulated("normal", 10**6), *plain))
    ratings = pd.read_parquet(INSTEVAL)[["service", "s", "d", "y"]].astype(float)
    crossed = ["service", Random("s"), Random("d")], "service + (1 | s) + (1 | d)"
    for name, table, terms, formula in [*cases, ("InstEval", ratings, *crossed)]:
        spent, stds = timed(table, "normal", terms)
        report = "unlist(lapply(VarCorr(m), attr, 'stddev'))"
        peer, *theirs = in_r(table, f"lmer(y ~ {formula}, d)", report, "lme4")
        model, X = model_of("normal", terms), table.drop(columns="y")
        peak = peak_bytes(lambda: model.fit(X, table.y).predict_interval(X))
        figures = duration(spent), ratio(peer, spent), gap(stds, theirs), f"{peak / 1e6:.0f} MB"
        row(name, f"{len(table):,}", *figures)


def generalised():
    """R's timed fits are Laplace's. Ours use quadrature, as the fit that the gaps are from does."""
    heading("Family", "Rows", "Fit", "glmer", "glmmTMB", "Our gap to 25 nodes", "Theirs")
    for family in ("binomial", "poisson"):
        for rows in (1000, 10_000, 100_000):
            table, arguments = simulated(family, rows), f"y ~ x + z + (1 | g), d, {family}"
            spent, stds = timed(table, family, ["x", "z", Random("g")], "ml")
            of_lme4 = "sqrt(VarCorr(m)$g)", "lme4"
            glmer, laplace = in_r(table, f"glmer({arguments})", *of_lme4)
            tmb, _ = in_r(table, f"glmmTMB({arguments})", "0", "glmmTMB")
            _, exact = in_r(table, f"glmer({arguments}, nAGQ = 25)", *of_lme4)
            speeds = duration(spent), ratio(glmer, spent), ratio(tmb, spent)
            row(family, f"{rows:,}", *speeds, gap(stds, exact), gap(laplace, exact))


if __name__ == "__main__":
    run(coverage, slopes, new_groups, normal, generalised)
