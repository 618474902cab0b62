"""The default heteroscedastic model on real tables, where a straight line is seldom right."""

import sys
from pathlib import Path

import numpy as np
from common import heading, row, run
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from tables import problems

from sklearn_mle import HeteroscedasticMLERegressor


def frames():
    sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "shared"))
    import frames

    def fit(X, y):
        return make_pipeline(frames.encoder(), HeteroscedasticMLERegressor()).fit(X, y)

    scores = [frames.score(fit, *table) for _, *table in frames.tables()]
    heading(f"Over {len(scores)} tables", "Least", "Mean", "Greatest")
    for name in scores[0]:
        values = [score[name] for score in scores]
        row(name, *(f"{summarise(values):.3f}" for summarise in (np.min, np.mean, np.max)))


def many_tables():
    models = HeteroscedasticMLERegressor(), HeteroscedasticMLERegressor(method="ml")
    scores = np.array(
        [
            [r2_score(y, cross_val_predict(m, X, y, cv=4)) for m in (*models, LinearRegression())]
            for _, X, y in problems(300, seed=1)
        ]
    )
    heading("R² less LinearRegression's", "Under -0.1", "Under -0.01", "Over 0.01", "Median")
    for name, gain in zip(("Default", "Textbook"), scores.T[:2] - scores[:, 2]):
        row(name, sum(gain < -0.1), sum(gain < -0.01), sum(gain > 0.01), f"{np.median(gain):.4f}")


def right_line():
    heading("Log sigma", "Squared error of LinearRegression's slopes, over ours")
    for slope in (0.4, 1.0):
        errors = []
        for seed in range(1000):
            generator = np.random.default_rng(seed)
            X = generator.normal(size=(500, 5))
            y = X.sum(axis=1) + np.exp(slope * X[:, 0]) * generator.normal(size=500)
            fits = (kind().fit(X, y) for kind in (LinearRegression, HeteroscedasticMLERegressor))
            errors.append([np.sum((fit.coef_ - 1) ** 2) for fit in fits])
        row(f"{slope} x", f"{np.divide(*np.mean(errors, axis=0)):.1f}")


run(frames, many_tables, right_line)
