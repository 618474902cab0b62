"""Families that users write."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import cross_val_score

from sklearn_mle import DistributionalMLERegressor as Regressor
from sklearn_mle.families import CustomFamily, ScipyFamily
from sklearn_mle.metrics import log_likelihood_scorer

from ..zoo import normal_cdf, normal_logpdf, simulate

LINKS = {"mean": "identity", "sigma": "log"}


@pytest.mark.parametrize("method", ["ml", "marginal"])
@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e9)])
def test_a_written_normal_matches_the_built_in_one_in_any_units(factor, shift, method):
    X, y, _ = simulate("normal", 400)
    y = y * factor + shift
    family = CustomFamily(normal_logpdf, LINKS, cdf=normal_cdf)
    ours = Regressor(family, features={"sigma": "all"}, method=method).fit(X, y)
    known = Regressor("normal", features={"scale": "all"}, method=method).fit(X, y)
    table, expected = ours.summary().to_frame(), known.summary().to_frame()
    # A written family has no expected information, so the marginal fit estimates it.
    distance, error = (1e-5, 1e-5) if method == "ml" else (0.06, 0.01)
    assert_allclose((table.estimate - expected.estimate) / expected.std_error, 0, atol=distance)
    # Only a built-in family's errors also allow for the error in its noise, which adds a little.
    fitted = (np.linalg.norm(each.model_.covariance.root, axis=1) for each in (ours, known))
    assert_allclose(*fitted, error)
    assert_allclose(table.std_error, expected.std_error, 2 * error)
    assert_allclose(
        ours.predict_interval(X) - shift, known.predict_interval(X) - shift, 0, 0.1 * factor
    )
    assert_allclose(ours.predict(X, return_std=True)[1], known.predict(X, return_std=True)[1], 0.05)


@pytest.mark.parametrize(
    ("name", "distribution", "links"),
    [
        ("student_t", stats.t, {"loc": "identity", "scale": "log", "df": "log"}),
        ("weibull", stats.weibull_min, {"scale": "log", "c": "log"}),
        ("gumbel", stats.gumbel_r, {"loc": "identity", "scale": "log"}),
        ("poisson", stats.poisson, {"mu": "log"}),
    ],
)
@pytest.mark.parametrize("censoring", [None, (None, 4)])
def test_scipy_families_match_the_built_in_ones(name, distribution, links, censoring):
    X, y, _ = simulate(name, 500)
    ours = Regressor(ScipyFamily(distribution, links), method="ml", censoring=censoring).fit(X, y)
    known = Regressor(name, method="ml", censoring=censoring).fit(X, y)
    ours = pickle.loads(pickle.dumps(ours))
    assert_allclose(ours.log_likelihood_, known.log_likelihood_, 1e-10)
    assert_allclose(ours.predict(X), known.predict(X), 1e-5, 1e-6)
    assert_allclose(ours.summary().columns["std_error"], known.summary().columns["std_error"], 1e-3)
    assert_allclose(ours.predict_interval(X[:9]), known.predict_interval(X[:9]), 1e-4)


def test_a_density_that_is_flat_in_some_rows_still_converges():
    y = stats.skewnorm.rvs(4, size=300, random_state=0)
    family = ScipyFamily(stats.skewnorm, {"loc": "identity", "scale": "log", "a": "identity"})
    model = Regressor(family, method="ml").fit(np.zeros((300, 1)), y)
    assert_allclose(model.log_likelihood_, stats.skewnorm.logpdf(y, *stats.skewnorm.fit(y)).sum())


def test_a_density_alone_is_enough_to_cross_validate_and_intervals_ask_for_more():
    X, y, _ = simulate("normal", 200)
    model = Regressor(CustomFamily(normal_logpdf, LINKS))
    scores = cross_val_score(model, X, y, scoring=log_likelihood_scorer, error_score="raise")
    assert_allclose(scores, cross_val_score(Regressor(), X, y, scoring=log_likelihood_scorer), 0.01)
    with pytest.raises(ValueError, match="pass cdf="):
        model.fit(X, y).predict_interval(X)


@pytest.mark.parametrize(
    ("logpdf", "message"),
    [
        (lambda y, mean, sigma: normal_logpdf(y, mean, sigma).sum(), "one value per row"),
        (lambda y, mean, sigma: np.subtract.outer(y, mean), "one value per row"),
        (lambda y, mean, sigma: np.log(-sigma), "NaN or infinite at the start"),
    ],
)
def test_a_broken_density_is_named(logpdf, message):
    with pytest.raises(ValueError, match=message):
        Regressor(CustomFamily(logpdf, LINKS)).fit(*simulate("normal", 50)[:2])


def test_bad_links_and_arguments_are_refused():
    with pytest.raises(ValueError, match="Unknown link 'exp'"):
        CustomFamily(normal_logpdf, {"mean": "exp"})
    with pytest.raises(ValueError, match=r"must name \['df'\]"):
        ScipyFamily(stats.t, {"loc": "identity"})
    with pytest.raises(TypeError, match="frozen"):
        ScipyFamily(stats.t(3), {"loc": "identity"})


@pytest.mark.parametrize(
    ("law", "links", "support"),
    [
        (stats.pareto(3), {"b": "log"}, (1, np.inf)),
        (stats.beta(2, 3), {"a": "log", "b": "log"}, (0, 1)),
        (stats.weibull_max(2), {"scale": "log", "c": "log"}, (-np.inf, 0)),
        (stats.gamma(2), {"scale": "log", "a": "log"}, (0, np.inf)),
        (stats.geom(0.3), {"p": "logit"}, (1, np.inf)),
        (stats.bernoulli(0.3), {"p": "logit"}, (0, 1)),
    ],
    ids=lambda value: getattr(getattr(value, "dist", None), "name", ""),
)
def test_a_scipy_family_keeps_its_support(law, links, support):
    X, y = simulate("normal", 200)[0], law.rvs(200, random_state=0)
    model = Regressor(ScipyFamily(law.dist, links))
    distribution, levels = model.fit(X, y).predict_dist(X[:5]), [1e-6, 0.1, 0.5, 0.9, 1 - 1e-6]
    assert (distribution.ppf([0, 1]) == support).all()
    reached = distribution.cdf(distribution.ppf(levels))
    if distribution.kind == "discrete":
        assert (reached >= levels).all()
    else:
        assert_allclose(reached, [levels] * 5, 1e-4)
    outside = support[0] - 0.5 if np.isfinite(support[0]) else support[1] + 0.5
    with pytest.raises(ValueError, match="y must be in"):
        model.fit(X, np.append(y[1:], outside))
