"""Questions about a fit whose largest factor was eliminated have the dense fit's answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_mle import DistributionalMLERegressor, plot, predict_total
from sklearn_mle.inference import anova, covariance, diagnostics, estimate, marginal_effects
from sklearn_mle.posterior.covariance import LargeFactor
from sklearn_mle.terms import Random, Smooth, expander


def answers(model, X, y):
    def frame(table):
        return table.to_frame().select_dtypes("number").drop(columns="p_value", errors="ignore")

    effect = plot.EffectDisplay.from_estimator(model, X, terms="g").effects[0]
    return {
        "summary": frame(model.summary()).std_error,
        "robust": frame(model.summary(X, y, covariance="HC0")).std_error[:2],
        "covariance": np.asarray(covariance(model)).diagonal(),
        "mean": frame(estimate(model, X[:40])),
        "centile": frame(estimate(model, X[:40], lambda d: d.ppf(0.9))),
        "contrast": frame(estimate(model, X[:40], lambda d: d.mean()[1:3] - d.mean()[0])),
        "levels": frame(estimate(model, None, lambda c: c["g[3]"] - c["g[4]"])),
        "anova": frame(anova(model)).sort_values("df"),
        "margins": frame(marginal_effects(model, X, features=["x", "z"])),
        "rows": frame(diagnostics(model, X, y)),
        "effect": effect.upper,
        "total": predict_total(model, X[:100]).std(),
    }


@pytest.mark.parametrize("shrunk", [False, True])
def test_elimination_changes_no_answer(shrunk, monkeypatch):
    random, codes = np.random.default_rng(0), np.arange(1200) % 150
    X = pd.DataFrame(random.normal(size=(1200, 2)), columns=["x", "z"]).assign(
        g=pd.Categorical(codes)
    )
    y = random.normal(5 + X.x + np.sin(X.z) + random.normal(0, 0.5, 150)[codes])
    features = {"loc": ["x", Smooth("z"), Random("g") if shrunk else "g"]}
    model = DistributionalMLERegressor(features=features)
    expected = answers(model.fit(X, y), X, y)
    monkeypatch.setattr(expander, "WIDE", 120)
    assert isinstance(model.fit(X, y).model_.covariance, LargeFactor)
    for name, found in answers(model, X, y).items():
        assert_allclose(found, expected[name], 0.03, 0.003, err_msg=name)
