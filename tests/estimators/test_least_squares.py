"""Least squares on hard matrices, against LinearRegression and NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures

from sklearn_mle import GaussianMLERegressor


def problem(seed, log_condition, dtype):
    """Draw a shape, a rank, units, offsets, zeros and weights around a condition number."""
    rng = np.random.default_rng([seed, log_condition])
    n, p = [(200, 12), (60, 30), (25, 24), (20, 45)][seed % 4]
    rank = min(n, p) if rng.random() < 0.5 else rng.integers(2, min(n, p))
    left, right = (np.linalg.qr(rng.normal(size=(size, rank))).Q for size in (n, p))
    X = left * np.logspace(0, -log_condition, rank) @ right.T * np.sqrt(n)
    X[rng.random(n) < rng.choice([0, 0.3])] = 0
    y = X @ rng.normal(size=p) + rng.choice([1e-3, 1]) * rng.normal(size=n)
    X = (X + rng.choice([0, 1])) * 10 ** (rng.choice([0, 4]) * rng.uniform(-1, 1, p))
    weight = rng.lognormal(size=n) * (rng.random(n) > 0.1) if rng.random() < 0.5 else None
    return X.astype(dtype), y.astype(dtype), weight, bool(rng.random() < 0.7)


def error(y, fitted, weight):
    return np.sqrt(np.average((y.astype(float) - fitted) ** 2, weights=weight))


def numpy_fit(X, y, weight, intercept, cutoff):
    design = np.c_[X, np.full(len(y), float(intercept))]
    root = np.ones(len(y)) if weight is None else np.sqrt(weight)
    return design @ np.linalg.lstsq(design * root[:, None], y * root, cutoff)[0]


@pytest.mark.parametrize("log_condition", range(0, 21, 2))
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("positive", [False, True])
def test_the_fit_is_no_worse_than_the_peers(log_condition, dtype, positive):
    for seed in range(12):
        X, y, weight, intercept = problem(seed, log_condition, dtype)
        settings = {"fit_intercept": intercept, "positive": positive}
        stored = sparse.csr_array(X) if seed % 3 == 0 else X
        model = GaussianMLERegressor(**settings).fit(stored, y, weight)
        assert model.converged_ and (not positive or model.coef_.min() >= 0)
        try:
            peer = LinearRegression(**settings).fit(X, y, weight)
        except RuntimeError:  # its non-negative solver ran out of iterations
            continue
        ours, best = error(y, model.predict(X), weight), error(y, peer.predict(X), weight)
        precision = {np.float64: 1e-12, np.float32: 1.2e-7}[dtype]
        terms = (np.abs(X) @ np.abs(model.coef_)).max()
        assert abs(model.scale_ - ours) <= 1e-6 * ours + 10 * precision * terms, seed
        if positive:  # the peer then has no cutoff, and may fit what the columns' rounding holds
            best += precision * (np.abs(X) @ peer.coef_).max()
        else:
            best = min(best, error(y, numpy_fit(X, y, weight, intercept, 100 * precision), weight))
        assert ours <= best * (1 + 1e-6) + np.finfo(dtype).eps * terms, seed


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("degree", [8, 11, 14, 18, 25, 40])
@pytest.mark.parametrize("span", [(0, 1), (-1, 1), (1, 3)])
def test_polynomials_of_any_degree_fit(dtype, degree, span):
    rng = np.random.default_rng(0)
    x = rng.random((200, 1))
    y = np.sin(6 * x[:, 0]) + 0.1 * rng.normal(size=200)
    X = PolynomialFeatures(degree).fit_transform(np.interp(x, (0, 1), span).astype(dtype))
    score = GaussianMLERegressor().fit(X, y).score(X, y)
    assert score > max(0.975, LinearRegression().fit(X, y).score(X, y) - 1e-5)


def test_overlapping_decays_get_positive_coefficients():
    rng = np.random.default_rng(0)
    X = np.exp(-np.outer(np.linspace(0, 5, 100), np.logspace(-1, 1.5, 30)))
    y = X @ np.maximum(rng.normal(size=30), 0) + 1e-3 * rng.normal(size=100)
    ours, peer = (k(positive=True).fit(X, y) for k in (GaussianMLERegressor, LinearRegression))
    assert ours.coef_.min() >= 0
    assert_allclose(ours.predict(X), peer.predict(X), 1e-8)


@pytest.mark.parametrize("tol", [None, 1e-3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_exact_dependence_keeps_the_least_norm_at_any_cutoff(tol, dtype):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(90, 2)), rng.normal(size=90)
    X = np.c_[x, x @ [1, 20], np.eye(3)[np.arange(90) % 3]]
    model = GaussianMLERegressor(tol=tol).fit(X.astype(dtype), y)
    assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, 1e-4)


@pytest.mark.parametrize("intercept", [False, True])
def test_wide_sparse_data_is_solved_with_weights_and_several_targets(intercept):
    rng = np.random.default_rng(0)
    X = sparse.random_array((600, 2100), density=0.01, rng=rng, format="csr")
    y, weight = rng.normal(3, size=(600, 2)), rng.random(600) * (np.arange(600) > 9)
    model = GaussianMLERegressor(fit_intercept=intercept).fit(X, y, weight)
    peer = LinearRegression(fit_intercept=intercept).fit(X.toarray(), y, weight)
    assert model.converged_ and model.n_iter_ > 1
    assert_allclose(model.coef_, peer.coef_, atol=1e-8)


def test_an_unfinished_wide_solve_says_why():
    rng, p = np.random.default_rng(0), 2100
    differences = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(p - 2, p))
    X = sparse.vstack([differences, differences, sparse.eye_array(p).tocsr()[[0, -1]]]).tocsr()
    with pytest.warns(ConvergenceWarning, match="ran out of iterations.*nearly dependent"):
        model = GaussianMLERegressor(fit_intercept=False).fit(X, rng.normal(size=X.shape[0]))
    assert not model.converged_


@pytest.mark.parametrize("columns", [19, 50])
@pytest.mark.parametrize("copies", [2, 30])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_copies_of_interpolated_rows_leave_no_residual_freedom(columns, copies, container):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, columns)), rng.normal(size=20)
    counts = np.where(np.arange(20) < 3, copies, 1)
    X_long, y_long = container(X.repeat(counts, 0)), y.repeat(counts)
    for arguments in (X_long, y_long), (container(X), y, counts):
        model = GaussianMLERegressor(weighting="frequency").fit(*arguments)
        with pytest.raises(ValueError, match="no residual degrees of freedom"):
            model.predict_interval(X)
    # Replicates that differ do measure the noise, however little it is.
    model.fit(X_long, y_long + 1e-6 * rng.normal(size=len(y_long)))
    assert model.model_.residual_df == len(y_long) - 20
