"""One raw table, and pairs of the same model of it here and in statsmodels."""

from functools import cache

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit

from sklearn_mle import DistributionalMLERegressor, GaussianMLERegressor

PEERS = {
    "poisson": sm.families.Poisson(),
    "binomial": sm.families.Binomial(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
#: The models whose covariance is defined as in statsmodels, which takes a gamma's from moments.
MODELS = ["normal", "poisson", "binomial"]


def table(name="normal", rows=240, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "kind": random.choice(list("abcd"), rows),
            "age": random.uniform(20, 70, rows),
            "dose": random.normal(size=rows),
        }
    )
    eta = (0.4 * (X.kind == "b") + 0.02 * (X.age - 45) - 0.3 * X.dose).to_numpy()
    draw = {
        "normal": lambda: random.normal(3 + eta),
        "poisson": lambda: random.poisson(np.exp(eta)),
        "binomial": lambda: random.binomial(1, expit(eta)),
        "gamma": lambda: random.gamma(4, np.exp(eta) / 4),
    }
    return X, draw[name]().astype(float)


@cache
def pair(name):
    """Return X, y, our fit, and statsmodels' ``fit`` method."""
    X, y = table(name)
    formula, data = "y ~ kind + age + dose", X.assign(y=y)
    if name == "normal":
        return X, y, GaussianMLERegressor().fit(X, y), smf.ols(formula, data).fit
    peer = smf.glm(formula, data, family=PEERS[name])
    ours = DistributionalMLERegressor(name, method="ml").fit(X, y)
    return X, y, ours, lambda **options: peer.fit(tol=1e-13, method="newton", **options)
