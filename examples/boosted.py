"""Trees for what straight lines miss, and intervals that hold around them.

The data is Friedman's (1991) second problem: the impedance of a circuit, which multiplies its
columns together.
"""

from sklearn.datasets import make_friedman2

from sklearn_mle import BoostedMLERegressor, HeteroscedasticMLERegressor
from sklearn_mle.inference import contributions

X, y = make_friedman2(1500, noise=30, random_state=0)
model = BoostedMLERegressor(HeteroscedasticMLERegressor()).fit(X[:1000], y[:1000])
print(model.summary(), end="\n\n")

for name, each in {"readable": model.estimator_, "boosted": model}.items():
    distribution = each.predict_dist(X[1000:])
    crps, coverage = distribution.crps(y[1000:]).mean(), distribution.covers(y[1000:]).mean()
    print(f"{name}: CRPS {crps:.1f}, and 90% intervals cover {coverage:.0%}")
print()
print(contributions(model, X[1000:1001]))
