"""Simulated claim counts with exposure and overdispersion, judged by cross-validation."""

import numpy as np
from sklearn.model_selection import cross_val_predict

from sklearn_mle import DistributionalMLERegressor, compare_models

generator = np.random.default_rng(0)
age, urban, years = generator.uniform((18, 0, 0.2), (80, 1, 10), (5000, 3)).T
X = np.column_stack([age, urban > 0.6, years])
hidden_risk = generator.gamma(1.5, 1 / 1.5, len(X))  # what no column records
claims = generator.poisson(years * np.exp(-0.5 - 0.015 * age + 0.4 * X[:, 1]) * hidden_risk)

# The exposure is a column of X, so it reaches every fold and every prediction.
models = {
    family: DistributionalMLERegressor(family, exposure=2)
    for family in ("poisson", "negative_binomial")
}
print(compare_models(models, X, claims), end="\n\n")

model = models["negative_binomial"]
print(f"Claims: {claims.sum()} observed, {cross_val_predict(model, X, claims).sum():.0f} predicted")
print("", model.fit(X, claims).summary(), sep="\n")
