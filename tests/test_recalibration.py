"""Automatic models take the shape of their left-out ranks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from sklearn_mle import DistributionalMLERegressor, predict_total
from sklearn_mle.data.rows import Block
from sklearn_mle.distributions import Mixture
from sklearn_mle.distributions.piecewise import Piecewise
from sklearn_mle.distributions.recalibrated import Calibration, Recalibrated
from sklearn_mle.families import BoxCoxT, Gamma, Normal, Poisson, Tweedie
from sklearn_mle.fitting.leave_one_out import left_out_rows

#: For each family, a y of another shape, given its mean and a generator.
MISFITS = {
    "normal": lambda mean, random: mean + random.exponential(size=len(mean)) - 1,
    "lognormal": lambda mean, random: mean * random.gamma(2, 0.5, len(mean)),
    "poisson": lambda mean, random: 1.0 * random.binomial(12, mean / 4),
    "tweedie": lambda mean, random: (
        mean * random.uniform(1, 2, len(mean)) * (random.random(len(mean)) < 0.6)
    ),
}


def draw(noise, n, seed):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n, 1))
    return X, noise(np.exp(X[:, 0] / 2 + 0.3), random)


def automatic(family="normal", **options):
    return DistributionalMLERegressor(family, terms="auto", **options)


def random_map(seed):
    random = np.random.default_rng(seed)
    return Calibration(np.linspace(-3, 3, 7), random.lognormal(0, 0.3, 7), random.normal(-3, 0.2))


def test_a_straight_map_gives_another_normal_however_far_out():
    line = Calibration(np.zeros(1), np.full(1, 0.25), 0.5)
    ours, theirs = Recalibrated(Mixture(Normal(), np.zeros((2, 1, 1))), line), stats.norm(-2, 4)
    y, q = np.array([-100.0, -3, 0, 9, 100]), np.array([0, 1e-12, 0.05, 0.5, 0.99, 1 - 1e-9, 1])
    assert_allclose(ours.logpdf([y])[0], theirs.logpdf(y))
    assert_allclose(ours.sf([y])[0], theirs.sf(y))
    assert_allclose(ours.ppf(q)[0], theirs.ppf(q), 1e-6)
    assert_allclose([ours.mean()[0], ours.std()[0]], [-2, 4], 1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", [Normal(), Gamma(), Poisson(), Tweedie(1.5)], ids=repr)
def test_densities_tails_and_quantiles_agree(family, seed):
    eta = np.full((len(family.parameters), 1, 3), 0.3)
    ours = Recalibrated(Mixture(family, eta), random_map(seed), np.array([0, 0.4, 1]))
    assert_allclose(ours[0].cdf(1), ours.underlying[0].cdf(1))
    q = np.array([0.3, 0.9, 0.999])
    quantiles = ours.ppf(q)
    assert (ours.cdf(quantiles) > q - 1e-7).all() and (ours.cdf(quantiles - 1e-4) < q).all()
    if family.kind == "discrete":
        assert_allclose(ours.pdf([np.arange(5)]).sum(axis=1), ours.cdf(4))
        return
    grid = np.linspace(0.2, 3, 2001)
    assert_allclose(integrate.simpson(ours.pdf([grid]), x=grid), ours.cdf(3) - ours.cdf(0.2), 1e-5)
    if family.kind == "mixed":
        assert_allclose(ours.pdf(0), ours.cdf(0))


@pytest.mark.parametrize("family", MISFITS)
def test_a_wrong_shape_is_mended_and_the_mean_stays_sound(family):
    model, (X, y) = (
        automatic(family).fit(*draw(MISFITS[family], 1500, 0)),
        draw(MISFITS[family], 3000, 1),
    )
    ours = model.predict_dist(X)
    assert "recalibrated" in model.adjustments_
    assert ours.logpdf(y).mean() > ours.underlying.logpdf(y).mean() + 0.02
    for level in (0.5, 0.75, 0.95):
        quantile = ours.ppf(level)
        assert np.mean(y < quantile) - 0.035 < level < np.mean(y <= quantile) + 0.035
    assert_allclose(ours[:20].mean(), model.predict(X[:20]), 1e-3 if family == "normal" else 0.08)


@pytest.mark.parametrize("n_rows", [1, 400])
def test_totals_follow_it(n_rows):
    model = automatic().fit(
        *draw(lambda mean, random: mean + random.lognormal(0, 1, len(mean)), 2000, 0)
    )
    X = np.zeros((n_rows, 1))
    total, row = predict_total(model, X), model.predict_dist(X[:1])
    assert_allclose(total.mean(), n_rows * row.mean(), 0.02)
    if n_rows == 1:
        assert_allclose(total.interval(), row.interval(), 0.06)
    else:  # the mean's own uncertainty adds a fifth or more
        assert 1.1 < total.var()[0] / (n_rows * row.var()[0]) < 1.8


def test_a_right_family_is_seldom_touched():
    def noise(mean, random):
        return random.normal(mean)

    assert sum(bool(automatic().fit(*draw(noise, 400, s)).adjustments_) for s in range(20)) <= 2


def test_an_outlier_keeps_a_plausible_density():
    X, y = draw(lambda mean, random: mean + random.standard_t(3, len(mean)), 2000, 0)
    ours, errors = automatic().fit(X, y).predict_dist([[0]]), np.array([-20, -8, 0, 8, 20])
    misses = np.abs(ours.logpdf([np.exp(0.3) + errors])[0] - stats.t(3).logpdf(errors))
    # The ends are beyond nearly every training row. There a normal would miss by over 50.
    assert (misses < [5, 0.7, 0.1, 0.7, 5]).all()


@pytest.mark.filterwarnings("ignore::sklearn_mle.DataWarning")
def test_repeats_equal_frequency_weights():
    X, y = draw(MISFITS["normal"], 300, 0)
    weight = np.arange(300) % 3
    weighted = automatic(weighting="frequency").fit(X, y, weight)
    repeated = automatic().fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert_allclose(weighted.predict_interval(X), repeated.predict_interval(X), atol=0.01)


def test_dask_rows_give_the_same_map():
    array = pytest.importorskip("dask.array")
    X, y = draw(MISFITS["normal"], 600, 0)
    lazy = automatic().fit(array.from_array(X, (200, 1)), array.from_array(y, 200))
    assert "recalibrated" in lazy.adjustments_
    assert_allclose(lazy.predict_interval(X), automatic().fit(X, y).predict_interval(X), atol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn_mle.DataWarning")
def test_a_new_level_does_not_take_the_shape_of_the_noise():
    random = np.random.default_rng(0)
    group = np.arange(1200) % 40
    y = random.normal(0, 10, 40)[group] + random.exponential(size=1200)
    model = automatic().fit(pd.DataFrame({"g": group.astype(str)}, dtype="category"), y)
    gaps = np.diff(
        model.predict_quantile(pd.DataFrame({"g": ["1", "new"]}), special.ndtr([-2, 0, 2]))
    )
    assert gaps[0, 1] > 2.5 * gaps[0, 0]
    assert gaps[1, 1] == pytest.approx(gaps[1, 0], rel=0.05)


@pytest.mark.parametrize(
    ("family", "tolerance"), [("normal", 0.02), ("gamma", 0.2), ("weibull", 0.3)]
)
def test_left_out_predictors_are_those_of_refits(family, tolerance):
    X, y = draw(MISFITS["lognormal"], 60, 0)

    def fit(rows):
        return DistributionalMLERegressor(family, method="ml").fit(X[rows], y[rows]).model_

    whole = fit(slice(None))
    refits = [fit(np.arange(60) != row).moments(X[[row]])[0, 0] for row in range(60)]
    ours, fitted = left_out_rows(whole, Block(X, y, None))[0][0], whole.moments(X)[0]
    assert np.linalg.norm(ours - refits) < tolerance * np.linalg.norm(fitted - refits)


def test_a_mean_that_needs_trimmed_tails_has_them_in_every_part_of_a_distribution():
    eta = np.array([2.0, -6.0, -0.8, 1.0])[:, None, None] + np.zeros((1, 2))
    whole, identity = Mixture(BoxCoxT(), eta), Calibration(np.zeros(1), np.ones(1), 0.0)
    parts = Piecewise(whole, whole[:1], np.array([False, True]))
    assert_allclose(Recalibrated(parts, identity).mean(), np.exp(2), rtol=1e-3)
