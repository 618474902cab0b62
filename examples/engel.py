"""Compare the two main estimators with LinearRegression on Engel's household budgets.

Richer households vary more in what they spend on food. A line with one noise level is too unsure
of the poor and too sure of the rich; modelling the noise mends both.
"""

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

from sklearn_mle import GaussianMLERegressor, HeteroscedasticMLERegressor, compare_models
from sklearn_mle.datasets import load_engel

X, y = load_engel(return_X_y=True)
folds = KFold(10, shuffle=True, random_state=0)
models = {
    "LinearRegression": LinearRegression(),
    "Gaussian": GaussianMLERegressor(),
    "Heteroscedastic": HeteroscedasticMLERegressor(),
}
print(compare_models(models, X, y, cv=folds), end="\n\n")

print("Held-out coverage of 90% intervals, by third of income (poor, middle, rich)")
third = np.digitize(X[:, 0], np.quantile(X[:, 0], [1 / 3, 2 / 3]))
for name in ("Gaussian", "Heteroscedastic"):
    covered = np.empty(len(y))
    for train, test in folds.split(X):
        covered[test] = models[name].fit(X[train], y[train]).predict_dist(X[test]).covers(y[test])
    print(f"{name:16}", *(f"{covered[third == group].mean():5.0%}" for group in range(3)))

print("", HeteroscedasticMLERegressor().fit(X, y).summary(), sep="\n")
