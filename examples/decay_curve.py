"""A decay curve with Poisson noise, from a counter that shows anything up to 5 as 5 (simulated)."""

import numpy as np

from sklearn_mle import CurveMLERegressor
from sklearn_mle.inference import profile_interval


def decay(X, activity, half_life):
    return activity * 0.5 ** (X[:, 0] / half_life)


X = np.linspace(0, 30, 61)[:, None]
counts = np.maximum(np.random.default_rng(0).poisson(decay(X, 60, 4)), 5)

print("The true half-life is 4.")
for label, options in {
    "Least squares": {},
    "Poisson, ignoring the limit": {"family": "poisson"},
    "Poisson, censored at the limit": {"family": "poisson", "censoring": (5, None)},
}.items():
    model = CurveMLERegressor(decay, p0={"activity": 50, "half_life": 5}, **options).fit(X, counts)
    low, high = profile_interval(model, X, counts, "half_life")
    print(f"{label:32}{model.params_['half_life']:.2f} ({low:.2f} to {high:.2f})")

print("", model.summary(), sep="\n")
