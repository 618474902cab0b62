"""The default method on data that break its model."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor, MisfitWarning
from sklearn_mle.families import FAMILIES

from ..zoo import estimator, family_of, simulate


def curved(rows=1500, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.uniform(0, 3, (rows, 2))
    return X, (1 + X[:, 0] ** 3) * generator.gamma(50, 1 / 50, rows) + 0.1 * X[:, 1]


def test_a_wrong_line_is_no_worse_than_least_squares_and_says_so():
    X, y = curved()
    model, line = HeteroscedasticMLERegressor().fit(X, y), LinearRegression().fit(X, y)
    assert model.score(X, y) > line.score(X, y) - 0.002
    assert_allclose(model.predict(X).sum(), y.sum(), 0.01)
    assert 0.86 < model.predict_dist(X).covers(y).mean() < 0.96
    assert "constant noise" in model.summary().notes[0]
    assert HeteroscedasticMLERegressor(method="ml").fit(X, y).score(X, y) < line.score(X, y) - 0.1


@pytest.mark.parametrize("name", [n for n, f in FAMILIES.items() if f.spread or f.widens])
def test_a_modelled_noise_does_not_spoil_any_familys_mean(name):
    X, y = curved()
    y = y / 50 if name == "beta" else np.round(9 * y) if name == "negative_binomial" else y
    y = np.round(20 * y / y.max()) if name == "beta_binomial" else y
    constant = DistributionalMLERegressor(family_of(name), method="ml").fit(X, y)
    assert estimator(name).fit(X, y).score(X, y) > constant.score(X, y) - 0.02


def test_the_errors_of_a_protected_mean_are_those_of_its_sampling():
    X, y = curved()
    model = HeteroscedasticMLERegressor().fit(X, y)
    robust = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC0").bse
    assert_allclose(model.summary(X, y, covariance="HC0").columns["std_error"][:3], robust, 0.01)
    assert_allclose(model.summary().columns["std_error"][:3], robust, 0.25)


@pytest.mark.parametrize(("name", "most"), [("normal", 0.1), ("gumbel", 0.1), ("weibull", 0.1)])
def test_a_right_line_keeps_its_gain(name, most):
    errors = []
    for seed in range(20):
        X, y, _ = simulate(name, 500, 3, seed, 1.0 if name != "weibull" else 0.8)
        fits = estimator(name), DistributionalMLERegressor(name, method="ml")
        errors.append([np.sum((m.fit(X, y).coef_ - [0.4, 0, -0.2]) ** 2) for m in fits])
    ours, constant = np.mean(errors, axis=0)
    assert ours < most * constant


def long_tailed(tail_follows, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.lognormal(0, 1, 3000)
    log_sigma = 0.1 * x if tail_follows else np.log1p(np.minimum(x, 5))
    return x[:, None], x + np.exp(log_sigma) * generator.normal(size=3000)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_long_tailed_column_does_not_explode_sigma(container):
    X, y = long_tailed(False)
    X = np.c_[X, np.eye(3000, 40)]  # so sparse that it stays so
    sigma = HeteroscedasticMLERegressor().fit(container(X), y).predict_parameters(X)["scale"]
    assert 4 < sigma.max() < 20
    assert_allclose(sigma, HeteroscedasticMLERegressor().fit(X, y).predict_parameters(X)["scale"])


@pytest.mark.parametrize("seed", range(3))
def test_a_sigma_that_does_follow_a_long_tail_keeps_its_formula(seed):
    X, y = long_tailed(True, seed)
    model = HeteroscedasticMLERegressor().fit(X, y)
    assert_allclose(model.scale_coef_, 0.1, 0.15)
    expected = np.exp(model.scale_intercept_ + X @ model.scale_coef_)
    assert_allclose(model.predict_parameters(X)["scale"], expected)


@pytest.mark.filterwarnings("ignore::sklearn_mle.MisfitWarning")
@pytest.mark.parametrize("name", ["inverse_gaussian", "gamma", "lognormal", "weibull"])
@pytest.mark.parametrize("modelled", [False, True])
def test_a_log_link_on_a_long_tail_predicts_nothing_absurd(name, modelled):
    generator = np.random.default_rng(0)
    x = np.append(generator.lognormal(0, 1, 2000), 150)
    y = x * generator.lognormal(0, 0.1, len(x))
    model = (estimator if modelled else DistributionalMLERegressor)(name).fit(x[:, None], y)
    assert model.outcome_ == "ceiling"
    assert model.predict(x[:, None]).max() < 1000 * y.max()
    assert "held back" in repr(model.summary())


def test_a_family_whose_intervals_miss_is_named():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(400, 1))
    y = generator.choice([-1, 0, 1], 400, p=[0.15, 0.7, 0.15]) + generator.normal(0, 0.01, 400)
    with pytest.warns(MisfitWarning, match="laplace family does not suit"):
        assert DistributionalMLERegressor("laplace").fit(X, y).converged_


@pytest.mark.parametrize("seed", range(10))
def test_few_skewed_rows_give_a_sinh_arcsinh_of_the_datas_size(seed):
    generator = np.random.default_rng(seed)
    X, y = generator.normal(size=(30, 2)), generator.lognormal(0, 1, 30)
    model = DistributionalMLERegressor("sinh_arcsinh").fit(X, y)
    assert np.abs(model.predict_interval(X)).max() < 5 * y.max()


def test_ceilings_leave_right_models_alone():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(2000, 1))
    y = generator.poisson(np.exp(1 + 1.2 * x[:, 0])) * (generator.logistic(size=2000) > 4 * x[:, 0])
    assert_allclose(estimator("zero_inflated_poisson").fit(x, y).coef_, 1.2, 0.1)
    exposure = np.append(2000, np.ones(299))
    y = np.append(0, generator.negative_binomial(0.3, 0.3 / 3.3, 299))
    model = DistributionalMLERegressor("negative_binomial", exposure=1)
    assert model.fit(np.c_[x[:300], exposure], y).outcome_ == "maximum"
    for _ in range(20):
        assert (
            estimator("lognormal").fit(x[:12], generator.lognormal(size=12)).outcome_ == "maximum"
        )


@pytest.mark.parametrize("max_iter", [10, 11, 12])
def test_a_blend_outside_the_support_leaves_even_an_unfinished_joint_fit(max_iter):
    # The fit with constant noise converges in time, the joint one does not, and some y is below
    # the lower end of the distribution that lies between them.
    generator = np.random.default_rng(143)
    X = generator.lognormal(size=(20, 3))
    y = np.round(X[:, 0] ** 2 * generator.lognormal(size=20))
    model = estimator("generalized_extreme_value", max_iter=max_iter)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    assert np.isfinite(model.log_likelihood_)
    assert "blended_mean" not in model.adjustments_
