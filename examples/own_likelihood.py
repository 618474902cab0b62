"""Predict a sixth sensor from five with a likelihood written by hand (simulated readings)."""

import numpy as np
from scipy import special
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

from sklearn_mle import DistributionalMLERegressor
from sklearn_mle.families import CustomFamily
from sklearn_mle.metrics import log_likelihood_scorer


def gaussian(y, mean, sigma):
    z = (y - mean) / sigma
    return -0.5 * z**2 - np.log(sigma * np.sqrt(2 * np.pi))


def heavy_tailed(y, mean, sigma, df):
    z = (y - mean) / sigma
    return (
        -(df + 1) / 2 * np.log1p(z**2 / df) - np.log(sigma * df**0.5) - special.betaln(0.5, df / 2)
    )


generator = np.random.default_rng(0)
X = generator.normal(20, 3, (1000, 1)) + generator.normal(size=(1000, 5))
truth = np.array([0.4, 0.3, 0.2, 0.1, 0.0])
glitches = generator.normal(0, 15, len(X)) * (generator.random(len(X)) < 0.03)
y = X @ truth + generator.normal(0, 0.3, len(X)) + glitches

links = {"mean": "identity", "sigma": "log"}
plain = DistributionalMLERegressor(CustomFamily(gaussian, links)).fit(X, y)
np.testing.assert_allclose(plain.coef_, LinearRegression().fit(X, y).coef_, atol=1e-6)
print("The hand-written Gaussian has the coefficients of LinearRegression.")

robust = DistributionalMLERegressor(CustomFamily(heavy_tailed, links | {"df": "log"})).fit(X, y)
for name, model in (("Gaussian", plain), ("Heavy-tailed", robust)):
    score = cross_val_score(model, X, y, scoring=log_likelihood_scorer).mean()
    error = np.abs(model.coef_ - truth).max()
    print(f"{name:13} worst slope error {error:.3f}, held-out log-likelihood {score:.2f}")
print("", robust.summary(), sep="\n")
