"""Marginal means beside R's emmeans, and contributions beside predict, in about a minute.

The first needs Rscript on the path, with emmeans and lme4.
"""

import numpy as np
import pandas as pd
from common import design, duration, heading, ratio, row, run, seconds, shape
from r import in_r

from sklearn_mle import DistributionalMLERegressor
from sklearn_mle.inference import contributions, marginal_means
from sklearn_mle.terms import Interaction, Random

BUDGET = 0.7


def trial(rows, levels):
    generator = np.random.default_rng(0)
    X = pd.DataFrame({name: generator.integers(0, n, rows) for name, n in levels.items()})
    X["x"] = generator.normal(size=rows)
    eta = sum(generator.normal(0, 0.3, n)[X[name]] for name, n in levels.items()) + X.x / 4
    return X, generator.poisson(np.exp(1 + eta))


def means():
    heading("Model", "Rows", "Pairs", "Ours", "emmeans", "Speed-up", "Largest gap in a p-value")
    crossed, many = ["a", "b", Interaction("a", "b"), "x"], list("abcdef")
    for family, terms, rows, levels, call in [
        ("normal", crossed, 100, {"a": 3, "b": 4}, "lm(y ~ a * b + x, d)"),
        ("normal", ["a", "b", "x"], 100_000, {"a": 20, "b": 4}, "lm(y ~ a + b + x, d)"),
        ("normal", many, 2000, dict.fromkeys(many, 4), "lm(y ~ a + b + c + d + e + f, d)"),
        ("poisson", crossed, 2000, {"a": 5, "b": 4}, "glm(y ~ a * b + x, poisson, d)"),
        (
            "normal",
            [*crossed, Random("g")],
            1000,
            {"a": 4, "b": 3, "g": 20},
            "lme4::lmer(y ~ a * b + x + (1 | g), d)",
        ),
    ]:
        X, y = trial(rows, levels)
        prepare = f"for (v in c{(*levels,)}) d[[v]] <- factor(d[[v]]); fit <- {call}"
        asked = 'summary(pairs(emmeans(fit, "a", lmer.df = "asymptotic")), infer = TRUE)'
        theirs, *p_values = in_r(X.assign(y=y), asked, "m$p.value", "emmeans", prepare)
        X = X.astype(dict.fromkeys(levels, "category"))
        model = DistributionalMLERegressor(family, features={"loc": terms}, method="reml").fit(X, y)
        ours = seconds(lambda model=model, X=X: marginal_means(model, X, "a").pairs(), BUDGET)
        gap = np.abs(marginal_means(model, X, "a").pairs().columns["p_value"] - p_values).max()
        times = duration(ours), duration(theirs), ratio(theirs, ours)
        row(f"`{call}`", f"{rows:,}", len(p_values), *times, f"{gap:.0e}")


def contributions_beside_predict():
    heading("Model", "X", "`predict`", "`contributions`", "Times as long")
    X, first, second, generator = design(100_000, 10)
    y = generator.normal(first + np.sin(2 * second) + X[:, 0] * X[:, 1] / 4)
    frame = pd.DataFrame(X).add_prefix("x").assign(g=pd.Categorical(np.arange(len(y)) % 30))
    for name, terms, table in [
        ("Automatic terms, a frame", "auto", frame),
        ("Plain columns, a frame with a category", "linear", frame),
        ("Plain columns, an array", "linear", X),
    ]:
        model = DistributionalMLERegressor(terms=terms).fit(table[:2000], y[:2000])
        for rows in (table[:1], table[:1000], table):
            calls = (
                lambda model=model, rows=rows: model.predict(rows),
                lambda model=model, rows=rows: contributions(model, rows),
            )
            base, ours = (seconds(call, BUDGET) for call in calls)
            row(name, shape(*rows.shape), duration(base), duration(ours), f"{ours / base:.1f}")


if __name__ == "__main__":
    run(means, contributions_beside_predict)
