"""The lasso and the elastic net."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import ElasticNet, Lasso, LassoCV, QuantileRegressor
from sklearn.utils.estimator_checks import check_estimator

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor
from sklearn_mle.families import FAMILIES
from sklearn_mle.inference import anova
from sklearn_mle.terms import Smooth

from ..zoo import estimator, simulate


def few_of_many(rows, columns, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns)) + 0.4 * generator.normal(size=(rows, 1))
    return X, X[:, :6] @ [1.5, -1, 1, -1, 0.5, -0.5], generator


def lasso(family="normal", alpha="auto", l1_ratio=1.0, **options):
    return DistributionalMLERegressor(family, alpha=alpha, l1_ratio=l1_ratio, **options)


@pytest.mark.parametrize("shape", [(300, 20), (60, 200), (80, 2500)])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
@pytest.mark.parametrize("method", ["marginal", "ml"])
def test_a_fixed_strength_is_scikit_learns(shape, l1_ratio, method):
    X, signal, generator = few_of_many(*shape)
    X, y = X * generator.uniform(0.1, 10, shape[1]) + 3, 7 * generator.normal(signal)
    peer = ElasticNet(0.15, l1_ratio=l1_ratio, tol=1e-13, max_iter=100_000)
    peer.fit(X / X.std(axis=0), y / y.std())
    model = lasso("normal", 0.15 * len(y), l1_ratio, method=method).fit(X, y)
    assert_allclose(model.coef_ * X.std(axis=0) / y.std(), peer.coef_, atol=1e-7)
    assert ((model.coef_ == 0) == (peer.coef_ == 0)).all()
    assert_allclose(model.intercept_, peer.intercept_ * y.std(), 1e-6)


@pytest.mark.parametrize("name", ["poisson", "binomial", "gamma"])
def test_a_fixed_strength_solves_the_penalised_deviance(name):
    X, signal, generator = few_of_many(400, 15)
    X, mean = X / X.std(axis=0), np.exp(signal / 3)
    y, peer = {
        "poisson": (generator.poisson(mean), sm.families.Poisson()),
        "binomial": (generator.binomial(1, mean / (1 + mean)), sm.families.Binomial()),
        "gamma": (generator.gamma(3, mean / 3), sm.families.Gamma(sm.families.links.Log())),
    }[name]
    model = lasso(name, 20.0, 0.7).fit(X, y)
    slopes = model.coef_
    level, *score = sm.GLM(y, sm.add_constant(X), peer).score([model.intercept_, *slopes], 1.0)
    pull = (score - 20 * 0.3 * slopes) / (20 * 0.7)
    assert 0 < np.count_nonzero(slopes) < 15 and abs(level) < 1e-5
    assert_allclose(pull[slopes != 0], np.sign(slopes[slopes != 0]), atol=1e-6)
    assert np.abs(pull[slopes == 0]).max() < 1


@pytest.mark.parametrize("wild", [0.0, 1e6])
def test_a_fixed_strength_of_laplace_is_penalised_median_regression(wild):
    X, signal, generator = few_of_many(201, 15)
    y = generator.laplace(signal) + wild * (np.arange(201) == 0)
    peer = QuantileRegressor(alpha=0.05).fit(X / X.std(axis=0), y)
    model = lasso("laplace", 0.05 * 2 * len(y)).fit(X, y)
    assert_allclose(model.coef_ * X.std(axis=0), peer.coef_, atol=1e-4)


@pytest.mark.parametrize("name", ["laplace", "student_t"])
@pytest.mark.parametrize("noise", [1.0, 1e-3])
@pytest.mark.parametrize(("n_wild", "wild"), [(1, 1e6), (1, -1e8), (20, 1e4)])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_robust_families_select_the_clean_slopes_despite_wild_values(
    name, noise, n_wild, wild, l1_ratio
):
    X, signal, generator = few_of_many(200, 20)
    y = generator.normal(signal, noise)
    y[:n_wild] = wild
    model = lasso(name, l1_ratio=l1_ratio).fit(X, y)
    assert np.std(model.predict_parameters(X)["loc"] - signal) < noise
    assert model.path_.coefs[3:].any(axis=1).all()


@pytest.mark.parametrize("seed", range(3))
def test_student_t_settles_on_normal_noise(seed):
    X, signal, generator = few_of_many(200, 20, seed)
    assert lasso("student_t").fit(X, generator.normal(signal)).converged_


def test_tails_that_only_the_slopes_bring_out_are_found():
    generator = np.random.default_rng(0)
    X = generator.uniform(-1, 1, (400, 20))  # which gives y itself light tails
    y = 30 * X[:, 0] + generator.standard_t(2, 400)
    assert lasso("student_t").fit(X, y).predict_parameters(X[:1])["df"] < 3


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_selects(name):
    X, y, _ = simulate(name, 600)
    noise = np.random.default_rng(1).normal(size=(len(y), 20))
    plain = estimator(name).set_params(features=None).fit(X, y)
    model = estimator(name).set_params(features=None, alpha="auto", l1_ratio=1.0)
    slopes = model.fit(np.c_[X, noise], y).coef_
    assert np.count_nonzero(slopes[X.shape[1] :]) < 15
    assert np.abs(slopes[: X.shape[1]] - plain.coef_).max() < 0.6 * np.abs(plain.coef_).max()
    assert np.isfinite(model.predict_interval(np.c_[X, noise][:5])).all()


def test_more_columns_than_rows_match_cross_validation_and_cover():
    gaps, covered = [], []
    for seed in range(100, 108):
        X, signal, generator = few_of_many(1150, 600, seed)
        y = generator.normal(signal)
        model = HeteroscedasticMLERegressor(alpha="auto", l1_ratio=1).fit(X[:150], y[:150])
        peer = LassoCV(tol=1e-2).fit(X[:150], y[:150])
        gaps.append(model.score(X[150:], y[150:]) - peer.score(X[150:], y[150:]))
        covered.append(model.predict_dist(X[150:]).covers(y[150:]).mean())
    assert np.mean(gaps) > -0.01 and 0.86 < np.mean(covered) < 0.94


@pytest.mark.parametrize("name", ["normal", "poisson"])
def test_a_weighted_path_begins_where_the_slopes_do(name):
    X, signal, generator = few_of_many(300, 12)
    y, weight = generator.poisson(np.exp(signal / 3)), generator.uniform(0.2, 3, 300)
    model = pickle.loads(pickle.dumps(lasso(name).fit(X, y, weight)))
    path = model.path_
    assert not path.coefs[0].any() and model.alpha_ in path.alphas
    assert not lasso(name, path.alphas[0]).fit(X, y, weight).coef_.any()
    assert lasso(name, path.alphas[0] * 0.999).fit(X, y, weight).coef_.any()
    for place in (5, 10):
        fixed = lasso(name, path.alphas[place]).fit(X, y, weight)
        assert_allclose(path.coefs[place], fixed.coef_, atol=1e-4)
        assert_allclose(path.intercepts[place], fixed.intercept_, atol=1e-4)


def test_a_factor_enters_whole_whichever_level_is_first():
    X, signal, generator = few_of_many(500, 6)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    codes = generator.integers(0, 5, (2, 500))
    frame["real"], frame["idle"] = np.array(list("vwxyz"))[codes]
    y = generator.normal(signal + (codes[0] == 3))
    model = lasso(alpha=20.0).fit(frame, y)
    slopes = pd.Series(model.coef_, model.coef_names_)
    assert slopes.filter(like="real").all() and not slopes.filter(like="idle").any()
    turned = frame.assign(real=pd.Categorical(frame["real"], list("zyxwv")))
    assert_allclose(
        lasso(alpha=20.0).fit(turned, y).predict(frame), model.predict(frame), atol=1e-6
    )


def test_sparse_columns_and_no_intercept():
    X, signal, generator = few_of_many(200, 30)
    X, y = X * (np.abs(X) > 1), generator.normal(signal)
    peer = Lasso(0.1, fit_intercept=False, tol=1e-13).fit(X / X.std(axis=0), y / y.std())
    model = lasso(alpha=20.0, fit_intercept=False).fit(sparse.csr_array(X), y)
    assert_allclose(model.coef_ * X.std(axis=0) / y.std(), peer.coef_, atol=1e-7)


def test_terms_keep_their_own_strengths():
    X, signal, generator = few_of_many(500, 12)
    truth = signal + np.sin(2 * X[:, 11])
    model = lasso(features={"loc": [*range(11), Smooth(11)]}).fit(X, generator.normal(truth, 0.5))
    assert np.std(model.predict(X) - truth) < 0.13


def test_nothing_is_tested_as_if_it_had_not_been_selected():
    X, signal, generator = few_of_many(200, 30)
    model = HeteroscedasticMLERegressor(alpha=30.0, l1_ratio=1, scale_features=[])
    table = model.fit(X, generator.normal(signal)).summary()
    assert len(table.to_frame()) == np.count_nonzero(model.coef_) + 2
    assert table.to_frame()[["p_value", "std_error"]].isna().all(axis=None)
    with pytest.raises(ValueError, match="A lasso selected"):
        anova(model)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks_pass():
    results = check_estimator(HeteroscedasticMLERegressor(alpha="auto", l1_ratio=0.8), on_fail=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


def test_a_tiny_share_of_lasso_is_nearly_a_ridge():
    X, signal, generator = few_of_many(200, 10)
    assert np.std(lasso(l1_ratio=1e-7).fit(X, generator.normal(signal)).predict(X) - signal) < 0.35
