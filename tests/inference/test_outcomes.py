"""Questions about fits with trials, precisions, times and events, late entry, or no features."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

from sklearn_mle import (
    DistributionalMLERegressor,
    HeteroscedasticMLERegressor,
    cross_val_predict_dist,
    datasets,
    plot,
    predict_total,
)
from sklearn_mle.inference import anova, diagnostics, estimate, marginal_effects
from sklearn_mle.posterior.covariance import Draws


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def X(random):
    return pd.DataFrame({"x": random.normal(size=300), "n": random.integers(1, 30, 300)})


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_successes_are_out_of_each_rows_trials(link, X, random):
    y = random.binomial(X.n, special.expit(X.x))
    options = {"trials": "n", "method": "ml", "links": {"mean": link}}
    model = DistributionalMLERegressor("binomial", **options).fit(X, y)
    family = sm.families.Binomial(getattr(sm.families.links, link.title())())
    peer = sm.GLM(np.c_[y, X.n - y], sm.add_constant(X.x), family).fit(method="newton")
    band = peer.get_prediction().summary_frame().mul(X.n, axis=0)
    assert_allclose(estimate(model, X).to_frame().iloc[:, :4], band, 1e-4)
    leverage = peer.get_influence(observed=False).hat_matrix_diag
    assert_allclose(diagnostics(model, X, y).columns["leverage"], leverage, 1e-5)
    slope = (model.predict(X.assign(x=X.x + 1e-6)) - model.predict(X)).mean() / 1e-6
    assert_allclose(marginal_effects(model, X).columns["estimate"], [slope], 1e-5)
    total = predict_total(model, X, np.minimum(X.index, 1))
    assert_allclose(total.mean().sum(), y.sum(), 2e-3)
    assert total.draws[0].max() <= X.n[0]


def test_a_precision_reaches_centiles_and_totals(X, random):
    y = random.normal(X.x, X.n**-0.5)
    model = DistributionalMLERegressor(precision="n").fit(X, y)
    peer, scale = sm.WLS(y, sm.add_constant(X.x), X.n).fit(), model.predict_parameters(X)["scale"]
    assert_allclose(estimate(model, X, "scale").columns["estimate"], scale)
    assert_allclose(estimate(model, X, lambda d: d.std()).columns["estimate"], scale)
    assert_allclose(anova(model).columns["statistic"], peer.fvalue, 1e-3)
    variance = np.sum(scale**2) + peer.t_test([300, X.x.sum()]).sd.item() ** 2
    assert_allclose(predict_total(model, X).var(), variance, 0.06)


def test_times_and_events_after_late_entry_have_normal_z_scores(random):
    X = pd.DataFrame({"x": random.normal(size=1500), "entry": random.uniform(0, 1, 1500)})
    times, ends = np.exp(X.x / 2) * random.weibull(2, 1500), X.entry + random.uniform(0, 2, 1500)
    X, y = X[times > X.entry], np.c_[np.minimum(times, ends), times < ends][times > X.entry]
    model = DistributionalMLERegressor("weibull", censoring="right", entry="entry").fit(X, y)
    found = diagnostics(model, X, y).columns
    assert stats.kstest(found["z_score"], "norm").pvalue > 0.01
    assert np.isfinite(found["cooks_distance"]).all()
    assert predict_total(model, X[:2], [0, 1], observed=True).draws[1].min() >= X.entry.iloc[1]
    held_out = cross_val_predict_dist(model, X, y, cv=3, observed=True)
    assert_allclose(held_out.logpdf(y).sum(), model.log_likelihood_, 0.02)
    drawn = plot.PredictionBandDisplay.from_estimator(model, X, y, subsample=None).data[1]
    assert (np.isinf(drawn[:, 1]) == (y[:, 1] == 0)).all()


def test_a_model_without_features_has_a_return_level(random):
    y = random.gumbel(10, 2, 200)
    model = DistributionalMLERegressor("gumbel").fit(None, y)
    reduced = stats.gumbel_r.ppf(0.99)
    by_name = estimate(
        model, None, lambda c: c["intercept"] + np.exp(c["scale: intercept"]) * reduced
    )
    assert_allclose(
        estimate(model, None, lambda d: d.ppf(0.99)).to_frame(), by_name.to_frame(), 1e-4
    )
    assert_allclose(diagnostics(model, None, y).columns["leverage"], 1 / 200)


def test_a_network_has_totals_and_z_scores_and_says_why_it_has_no_more():
    X, y = datasets.make_three_factors(1500, random_state=0)
    model = HeteroscedasticMLERegressor(hidden_layer_sizes=(8,), n_networks=2, random_state=0)
    rows = model.fit(X, y).predict_dist(X[:50])
    total = predict_total(model, X[:50])
    assert abs(total.mean() - rows.mean().sum()) < 0.05 * total.std()
    assert total.var() > 0.9 * rows.var().sum()
    found = diagnostics(model, X, y)
    assert 0.9 < found.columns["z_score"].std() < 1.1 and "Networks" in found.notes[0]
    with pytest.raises(ValueError, match="network has no coefficients"):
        estimate(model, X)


@pytest.mark.parametrize("name", ["poisson", "negative_binomial"])
def test_recorded_counts_vary_where_truncation_makes_the_posterior_lopsided(name, random):
    x = random.normal(size=300)
    y = random.poisson(np.exp(0.7 + 0.3 * x))
    kept = np.flatnonzero(y >= 3)[:15]
    model = DistributionalMLERegressor(name, truncation=(3, None)).fit(x[kept, None], y[kept])
    assert isinstance(model.model_.covariance, Draws)
    row, total = model.predict_dist([[0.5]], True), predict_total(model, [[0.5]], observed=True)
    assert_allclose(total.cdf([[3, 4, 6]]), row.cdf([[3, 4, 6]]), atol=0.02)

    fitted = {key: value[0] for key, value in model.predict_parameters([[0.5]]).items()}
    size = 1 / fitted.get("dispersion", 1e-9)
    law = stats.nbinom(size, size / (size + fitted["mean"]))
    found = estimate(model, [[0.5]], lambda d: d.ppf(0.9), observed=True).columns["estimate"]
    assert found == law.isf(0.1 * law.sf(2))
