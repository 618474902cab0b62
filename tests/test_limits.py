"""A float32 y that holds a censoring or truncation limit is at that limit, wherever it is read."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor

from sklearn_mle import CurveMLERegressor, DistributionalMLERegressor, compare_models, predict_dist
from sklearn_mle.data.sample import read_sample
from sklearn_mle.inference.ranks import rank
from sklearn_mle.metrics import log_likelihood_scorer, make_coverage_scorer, neg_crps_scorer

from .zoo import line, simulate

X, UNLIMITED, _ = simulate("normal", 300)
# float32 rounds 0.1 and 1.1 upwards, and 0.7 and 1.3 downwards.
CENSORING, TRUNCATION = (0.1, 1.3), (0.7, 1.1)
every_limit = pytest.mark.parametrize(
    ("model", "y"),
    [
        (DistributionalMLERegressor(censoring=CENSORING), UNLIMITED.clip(*CENSORING)),
        (CurveMLERegressor(line, censoring=CENSORING), UNLIMITED.clip(*CENSORING)),
        (
            DistributionalMLERegressor(truncation=TRUNCATION),
            np.append(TRUNCATION, (0.9 + 0.04 * (UNLIMITED[2:] - 1)).clip(*TRUNCATION)),
        ),
    ],
    ids=["censored", "curve", "truncated"],
)


@every_limit
@pytest.mark.parametrize(
    "container", [np.asarray, list, pd.Series, pl.Series, lambda y: pd.Series(y, dtype="Float32")]
)
def test_the_fit_is_that_of_float64(model, y, container):
    single, expected = container(y.astype("f4")), clone(model).fit(X, y)
    fitted = clone(model).fit(X, single)
    assert_allclose(fitted.log_likelihood_, expected.log_likelihood_, 1e-5)
    robust = fitted.summary(X, single, covariance="HC0"), expected.summary(X, y, covariance="HC0")
    assert_allclose(*(table.columns["std_error"] for table in robust), 1e-4)


@every_limit
def test_scores_and_ranks_are_those_of_float64(model, y):
    fitted = clone(model).fit(X, y)
    distribution = fitted.predict_dist(X, observed=True)
    for function in (
        distribution.logpdf,
        distribution.cdf,
        distribution.sf,
        distribution.covers,
        lambda y: log_likelihood_scorer(fitted, X, y),
        lambda y: neg_crps_scorer(fitted, X, y),
        lambda y: make_coverage_scorer()(fitted, X, y),
        lambda y: rank(fitted, read_sample(X, y)),
        lambda y: compare_models({0: model}, X, y, cv=2).to_frame()[["log_likelihood", "coverage"]],
    ):
        assert_allclose(function(y.astype("f4")), function(y), 1e-4, 1e-5)


def test_a_float64_beside_a_limit_is_not_moved():
    y = UNLIMITED.clip(*CENSORING)
    model = DistributionalMLERegressor(censoring=CENSORING).fit(X, y)
    distribution = model.predict_dist(X, observed=True)
    assert_allclose(
        distribution.logpdf(float(np.float32(0.1))), model.predict_dist(X).logpdf(0.1), 1e-6
    )


def test_a_limit_is_found_behind_a_target_transform():
    inner, y = (
        DistributionalMLERegressor(censoring=(np.log(1.1), None)),
        np.exp(UNLIMITED).clip(1.1),
    )
    model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp).fit(X, y)
    distribution = predict_dist(model, X, observed=True)
    assert_allclose(distribution.logpdf(y.astype("f4")), distribution.logpdf(y), 1e-4)
