"""The families against other software, and y with its trials, precision, entry or events."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_predict

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor
from sklearn_mle.families import BetaBinomial, CustomFamily, Hurdle, StudentT, Tweedie
from sklearn_mle.metrics import log_likelihood_scorer
from sklearn_mle.terms import Smooth

from .. import reference
from ..zoo import normal_logpdf, oracle, simulate

NETWORK = {"hidden_layer_sizes": (8,), "n_networks": 2, "random_state": 0, "max_iter": 700}
ZEROS = {"features": {"zero_prob": ["mined"]}}
R_MODELS = {
    "beta_binomial_cbpp": {"family": "beta_binomial", "trials": "size"},
    "box_cox_t_abdom": {"links": {"median": "identity"}, "features": {"scale": ["x"]}},
    "hurdle_nb_salamanders": {"family": Hurdle("negative_binomial"), **ZEROS},
    "loglogistic_lung": {"censoring": "right"},
    "tweedie_power_ozone": {"family": Tweedie("auto")},
    "zero_inflated_nb_salamanders": ZEROS,
}


def textbook(family, **options):
    return DistributionalMLERegressor(family, method="ml", **options)


def errors(model, *data, **options):
    return model.summary(*data, **options).columns["std_error"]


@pytest.mark.parametrize("case", reference.cases("outcomes"))
def test_textbook_fits_match_r(case):
    X = pd.read_csv(reference.DATA / "outcomes" / f"{case['name']}.csv")
    y = X.pop(case["target"])
    y = np.c_[y, X.pop("status")] if "status" in X else y
    X = X.assign(square=X.x**2) if "x" in X else X
    model = textbook(**{"family": case["family"], **R_MODELS[case["name"]]}).fit(X, y)
    expected = list(case["first_parameter"].values())
    assert_allclose(model.log_likelihood_, case["log_likelihood"], 0, 1e-6)
    assert_allclose(model.summary().columns["estimate"][: len(expected)], expected, 1e-3)
    if "power" in case:
        assert_allclose(model.predict_parameters(X)["power"], case["power"], 1e-4)


@pytest.mark.parametrize("shape", [-0.3, 0.0, 0.4])
def test_extreme_values_match_scipy(shape):
    for name, law, sign, fixed in (
        ("generalized_extreme_value", stats.genextreme, -1, {}),
        ("generalized_pareto", stats.genpareto, 1, {"floc": 0}),
    ):
        y = law.rvs(sign * shape, scale=3, size=500, random_state=0)
        model, theirs = textbook(name).fit(None, y), law.fit(y, **fixed)
        assert 0 <= model.log_likelihood_ - law.logpdf(y, *theirs).sum() < 1e-4
        assert_allclose(model.predict_parameters(None)["shape"], sign * theirs[0], 0, 1e-3)


@pytest.mark.parametrize("method", ["ml", "marginal"])
@pytest.mark.parametrize("low", [-8, -40])
def test_maxima_with_one_far_below_the_rest(method, low):
    y = np.append(stats.genextreme.rvs(-0.1, size=4000, random_state=0), low)
    model = DistributionalMLERegressor("generalized_extreme_value", method=method).fit(None, y)
    assert model.converged_
    assert model.log_likelihood_ > textbook("gumbel").fit(None, y).log_likelihood_


def test_the_default_holds_a_shape_where_the_likelihood_is_regular():
    y = np.random.default_rng(0).random(200)
    model = DistributionalMLERegressor("generalized_pareto").fit(None, y)
    assert model.converged_ and "held between about -0.5" in str(model.summary())
    assert y.max() < model.predict_quantile(None, 0.9999)[0] < 1.5


def test_one_distribution_needs_no_features():
    y = simulate("gamma", 50)[1]
    blank = DistributionalMLERegressor("lognormal", features={"loc": []})
    for model, X in ((clone(blank), np.empty((50, 0))), (blank.set_params(features=None), None)):
        model = pickle.loads(pickle.dumps(model.fit(X, y)))
        found = model.predict_parameters(X)
        assert_allclose(found["loc"], np.log(y).mean())
        assert_allclose(found["scale"], np.log(y).std(ddof=1))
        assert model.n_features_in_ == model.coef_.size == len(model.coef_names_) == 0
    assert model.predict(pd.DataFrame(index=range(3))).shape == (3,)
    interval = HeteroscedasticMLERegressor().fit(None, y).predict_interval(None)
    assert_allclose(interval[0], stats.t.interval(0.9, 49, y.mean(), y.std(ddof=1) * 1.01), 0.01)
    with pytest.raises(ValueError, match="X=None"):
        blank.fit(np.empty((50, 0)), y)
    with pytest.raises(ValueError, match="expecting 0 features"):
        model.predict([[1.0]])


def test_a_search_reaches_a_familys_arguments():
    X, y, _ = simulate("tweedie", 600)
    model = DistributionalMLERegressor(Tweedie()).fit(X, y)
    grid = {"family__power": [1.1, 1.5, 1.9]}
    search = GridSearchCV(model, grid, scoring=log_likelihood_scorer, cv=2).fit(X, y)
    assert search.best_estimator_.family_ == Tweedie(1.5)
    before = model.predict_interval(X)
    assert_array_equal(model.set_params(family__power="auto").predict_interval(X), before)
    for bad in ({"family__power": 3}, {"family__shape": 1}):
        with pytest.raises(ValueError, match="power"):
            model.set_params(**bad)
    assert model.family == Tweedie("auto")
    assert Hurdle("gamma").set_params(family="poisson") == Hurdle("poisson")
    custom = CustomFamily(normal_logpdf, {"mean": "identity", "sigma": "log"})
    assert clone(custom).set_params(start={"sigma": 2}).set_params(start=None) == custom


@pytest.mark.parametrize("base", ["beta", "tweedie", "zero_inflated_poisson"])
def test_a_hurdle_refuses_a_base_with_an_upper_limit_or_its_own_zeros(base):
    with pytest.raises(ValueError, match="hurdle"):
        Hurdle(base)


@pytest.mark.parametrize("base", ["gamma", "lognormal", "poisson"])
def test_a_hurdle_is_its_two_parts_and_uses_an_exposure(base):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=900), rng.uniform(1, 100, 900)]
    y = rng.poisson(np.exp(0.3 * X[:, 0] - 2) * X[:, 1]) * (rng.random(900) < 0.6)
    model = DistributionalMLERegressor(Hurdle(base), exposure=1).fit(X, y)
    part = clone(model).set_params(family=base, truncation=(1, None) if base == "poisson" else None)
    part.fit(X[y > 0], y[y > 0])
    assert_allclose([model.intercept_, *model.coef_], [part.intercept_, *part.coef_], 1e-4)
    assert_allclose(model.predict_parameters(X)["zero_prob"], np.mean(y == 0), 1e-5)
    assert_allclose(cross_val_predict(model, X, y, cv=3).sum(), y.sum(), 0.1)


def test_a_hurdle_fits_counts_at_the_limit_of_its_dispersion():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 2))
    y = rng.logseries(special.expit(1.5 + X[:, 0] / 2)) * (rng.random(2500) < 0.7)
    model = DistributionalMLERegressor(Hurdle("negative_binomial")).fit(X[:500], y[:500])
    positive = y > 0
    expected = stats.logser.logpmf(y, special.expit(1.5 + X[:, 0] / 2))[positive] + np.log(0.7)
    assert model.predict_dist(X).logpdf(y)[positive].mean() > expected.mean() - 0.03
    with pytest.raises(ValueError, match="as counts"):
        model.fit(X, y / 2)


@pytest.mark.parametrize("censoring", [None, (0.1, None)])
def test_the_far_tail_of_a_box_cox_t_does_not_swamp_its_mean_or_crps(censoring):
    y = np.exp(0.4 * np.random.default_rng(0).standard_t(4, 3000))
    ours, rough = (
        DistributionalMLERegressor(family, censoring=censoring).fit(np.zeros((3000, 1)), y)
        for family in ("box_cox_t", "loglogistic")
    )
    X = np.zeros((200, 1))
    scores = (m.predict_dist(X, observed=True).crps(y[:200]).mean() for m in (ours, rough))
    assert_allclose(*scores, 0.02)
    assert_allclose(ours.predict_dist(X).mean(), rough.predict(X), 0.15)


def test_a_fitted_power_ignores_the_units_of_y():
    X, y, _ = simulate("tweedie_auto", 100)
    small, large = (DistributionalMLERegressor(Tweedie("auto")).fit(X, y * k) for k in (1, 1e8))
    assert_allclose(large.predict_interval(X), 1e8 * small.predict_interval(X), 0.02, 1e5)


class _NoiseLast(StudentT):
    """Student's t, with its scale after its df."""

    parameters, noise = ("loc", "df", "scale"), 2

    def __getattribute__(self, name):
        if name not in ("_tail", "quantile", "crps", "mean", "variance"):
            return super().__getattribute__(name)
        place = 0 if name in ("mean", "variance") else 1
        return lambda *given: getattr(StudentT(), name)(
            *given[:place], self._swap(given[place]), *given[place + 1 :]
        )

    def _swap(self, values):
        return [values[0], values[2], values[1]]

    def _expand(self, y, eta):
        terms, place = StudentT()._expand(y, self._swap(eta)), (0, 2, 1)
        yield next(terms)
        yield self._swap(next(terms))
        yield {tuple(sorted((place[i], place[j]))): v for (i, j), v in next(terms).items()}

    def information(self, y, eta):
        return self._swap(StudentT().information(y, self._swap(eta)))

    def starts(self, centre, noise):
        return [start[::-1] for start in StudentT().starts(centre, noise)]


@pytest.mark.filterwarnings("ignore::sklearn_mle.exceptions.NoMaximumWarning")
@pytest.mark.parametrize("case", ["plain", "collapse", "precision", "censored"])
def test_the_noise_need_not_be_the_second_parameter(case):
    X, y, _ = simulate("student_t", 200, 3)
    options = {"features": {"scale": "all"}, "censoring": (None, 2) if case == "censored" else None}
    if case == "collapse":
        X[:, 1] = np.arange(200) < 30
        y[:30], X[:30, ::2] = 1, 0
    elif case == "precision":
        X[:, 1], options["precision"] = np.exp(X[:, 1]), 1
    usual, last = (
        DistributionalMLERegressor(family, **options).fit(X, y)
        for family in (StudentT(), _NoiseLast())
    )
    assert last.outcome_ == usual.outcome_ == ("collapse" if case == "collapse" else "maximum")
    if case == "collapse":  # which has no one answer, but for the rows that are held at the floor
        X = X[:30]
        assert_allclose(*(m.predict_parameters(X)["scale"] for m in (last, usual)), 0.01)
    assert_allclose(last.scale_alpha_, usual.scale_alpha_, 0.01)
    assert_allclose(last.predict(X), usual.predict(X), 1e-4, 1e-4)
    assert_allclose(last.predict_interval(X), usual.predict_interval(X), 0, 0.05)


def successes(rows=400, precision=np.inf, most=40):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"n": rng.integers(0, most, rows), "x": rng.normal(size=rows)})
    chance = special.expit(0.5 * X.x - 0.3)
    if precision < np.inf:
        chance = rng.beta(precision * chance, precision * (1 - chance))
    return X, rng.binomial(X.n, chance)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_binomial_counts_match_statsmodels(link):
    X, y = successes()
    X, y = X[X.n > 0], y[X.n > 0]
    family = sm.families.Binomial(getattr(sm.families.links, link.title())())
    theirs = sm.GLM(np.c_[y, X.n - y], sm.add_constant(X.x), family).fit(method="newton")
    model = textbook("binomial", trials="n", links={"mean": link}).fit(X, y)
    assert_allclose(model.log_likelihood_, theirs.llf)
    assert_allclose(errors(model), theirs.bse, 1e-4)
    assert_allclose(model.predict(X), X.n * theirs.fittedvalues, 1e-6)
    assert_allclose(model.predict_parameters(X)["mean"], theirs.fittedvalues, 1e-6)
    expected = stats.binom.cdf(y, X.n, theirs.fittedvalues)
    assert_allclose(model.predict_dist(X).cdf(y), expected, 0, 0.02)


@pytest.mark.parametrize("family", ["binomial", "beta_binomial", "auto"])
@pytest.mark.parametrize("most", [40, 5000])
def test_overdispersed_successes_get_honest_intervals(family, most):
    X, y = successes(1200, 6.0, most)
    model = DistributionalMLERegressor(family, trials="n").fit(X[:600], y[:600])
    low, high = model.predict_interval(X[600:]).T
    assert (high <= X.n[600:]).all()
    assert_array_equal(model.predict_quantile(X, 1.0), X.n)
    assert 0.87 < np.mean((low <= y[600:]) & (y[600:] <= high)) < 0.97
    right = textbook("beta_binomial", trials="n").fit(X[:600], y[:600])
    assert 0.9 < errors(model)[1] / errors(right)[1] < 1.35


@pytest.mark.parametrize("trials", [5, 100, 3000])
@pytest.mark.parametrize("eta", [(-0.5, 1.0), (2.0, -1.0), (0.3, 9.0), (-3.0, 5.0)])
def test_beta_binomial_tails_match_scipy(trials, eta):
    mean, precision = special.expit(eta[0]), np.exp(eta[1])
    y = np.arange(trials + 1.0)
    expected = stats.betabinom.pmf(y, trials, mean * precision, (1 - mean) * precision).cumsum()
    family, eta = BetaBinomial(), [*np.array(eta), np.float64(trials)]
    assert_allclose(family.tail(y, eta), expected, 0, 1e-6)
    assert_allclose(family.tail(y, eta, upper=True), 1 - expected, 0, 1e-6)


@pytest.mark.parametrize("unit", [1.0, 1e-20])
def test_precision_is_weighted_least_squares_and_reaches_predictions(unit):
    X, y, _ = simulate("normal", 200)
    X[:, 1], y = unit * np.exp(X[:, 1]), y + 1e6
    theirs = sm.WLS(y, sm.add_constant(X[:, 0]), X[:, 1]).fit()
    model = DistributionalMLERegressor(precision=1).fit(X, y)
    assert_allclose(errors(model)[:2], theirs.bse, 1e-5)
    expected = theirs.get_prediction(weights=X[:, 1]).conf_int(obs=True, alpha=0.1)
    assert_allclose(model.predict_interval(X) - 1e6, expected - 1e6, 0, 1e-3)
    assert_allclose(model.predict_parameters(X)["scale"] ** 2, theirs.scale / X[:, 1], 1e-5)
    assert_allclose(textbook("normal", precision=1).fit(X, y).log_likelihood_, theirs.llf)


def test_a_pure_premium_with_exposures_as_weights_gets_the_true_errors():
    rng = np.random.default_rng(0)
    x, exposure = rng.normal(size=20_000), rng.uniform(0.02, 1, 20_000)
    y = oracle("tweedie", [5 + 0.3 * x, np.log(100 / exposure)]).rvs(20_000, rng)
    weighted = DistributionalMLERegressor("tweedie").fit(x[:, None], y, exposure)
    precise = DistributionalMLERegressor("tweedie", precision=1).fit(np.c_[x, exposure], y)
    design = sm.add_constant(x)
    information = (design.T * exposure * np.exp((5 + 0.3 * x) / 2) / 100) @ design
    assert_allclose(errors(weighted)[:2], np.sqrt(np.linalg.inv(information).diagonal()), 0.04)
    assert_allclose(errors(weighted), errors(precise), 1e-4)
    assert_allclose(weighted.log_likelihood_, precise.log_likelihood_)
    robust = errors(weighted, x[:, None], y, sample_weight=exposure, covariance="HC1")
    assert_allclose(robust, errors(weighted), 0.08)


def lifetimes(rows=600):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=rows), "start": rng.exponential(1, rows).round(1)})
    time, end = rng.weibull(1.5, rows) * np.exp(1 + X.x / 2), X.start + rng.exponential(4, rows)
    seen = time > X.start
    return X[seen], np.c_[np.minimum(time, end), time < end][seen]


@pytest.mark.parametrize("family", ["weibull", "lognormal", "loglogistic"])
def test_delayed_entry_matches_lifelines(family):
    lifelines = pytest.importorskip("lifelines")
    X, y = lifetimes()
    name = {"weibull": "Weibull", "lognormal": "LogNormal", "loglogistic": "LogLogistic"}[family]
    theirs = getattr(lifelines, f"{name}AFTFitter")()
    theirs.fit(X.assign(time=y[:, 0], event=y[:, 1]), "time", "event", entry_col="start")
    model = textbook(family, censoring="right", entry="start").fit(X, y)
    assert_allclose(model.log_likelihood_, theirs.log_likelihood_, 0, 1e-4)
    assert_allclose(errors(model)[[1, 0, 2]], theirs.standard_errors_, 1e-2)


def test_what_is_recorded_starts_at_each_rows_entry():
    X, y = lifetimes(4000)
    model = DistributionalMLERegressor("weibull", censoring="right", entry="start").fit(X, y)
    assert_allclose(log_likelihood_scorer(model, X, y) * len(y), model.log_likelihood_, 1e-3)
    scale, shape = model.predict_parameters(X).values()
    law = stats.weibull_min(shape, 0, scale)
    records = np.where(y[:, 1], law.logpdf(y[:, 0]), law.logsf(y[:, 0]))
    assert_allclose(model.log_likelihood_, np.sum(records - law.logsf(X.start)))
    X = X[:50].assign(start=np.linspace(0, 60, 50))
    free, seen = model.predict_dist(X), model.predict_dist(X, observed=True)
    assert_allclose(free.sf(seen.median()), free.sf(X.start) / 2, 1e-4)
    assert_allclose(seen[::7].median(), seen.median()[::7])


def test_entry_at_zero_and_events_are_the_plain_fit_of_intervals():
    X, y = lifetimes()
    bounds = np.c_[y[:, 0], np.where(y[:, 1], y[:, 0], np.inf)]
    plain = DistributionalMLERegressor("weibull", censoring="interval").fit(X[["x"]], bounds)
    model = DistributionalMLERegressor("weibull", censoring="right", entry="start")
    model.fit(X := X.assign(start=0), y)
    assert_allclose(model.predict_interval(X), plain.predict_interval(X[["x"]]), 1e-9)


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"censoring": "right"}, lambda X, y: (X, y[:, ::-1]), "other way round"),
        ({"censoring": "right"}, lambda X, y: (X, np.add(y, [0, 1])), "coded 1 and 2"),
        ({"censoring": "right"}, lambda X, y: (X, y[:, 0]), "a time and an event"),
        ({"censoring": "right", "entry": "start"}, lambda X, y: (X + 9, y), "before its entry"),
        ({"precision": "x"}, lambda X, y: (X, y[:, 0]), "precision must be positive"),
        ({"precision": "x"}, lambda X, y: (X.assign(x="a"), y[:, 0]), "holds levels"),
        ({"precision": ["x"]}, lambda X, y: (X, y[:, 0]), "one column"),
        ({"precision": "x", "family": "poisson"}, lambda X, y: (X, y[:, 0]), "has none"),
        ({"trials": "start"}, lambda X, y: (X, y[:, 0]), "binomial"),
        ({"family": "beta_binomial"}, lambda X, y: (X, y[:, 1]), "trials="),
        ({"family": "binomial", "trials": "start"}, lambda X, y: (X, y[:, 1]), "whole"),
        ({"family": "binomial", "trials": 1}, lambda X, y: (X.round(), y[:, 1]), "exceed"),
        ({"family": "binomial", "trials": 1}, lambda X, y: (X // 1, y[:, 1] / 2), "shares"),
        ({"family": "binomial", "trials": "n"}, lambda X, y: (X, y[:, 1]), "'n'"),
    ],
)
def test_bad_records_are_refused(options, change, message):
    model = DistributionalMLERegressor(**{"family": "weibull", **options})
    with pytest.raises(ValueError, match=message):
        model.fit(*change(*lifetimes(100)))
    assert not hasattr(model, "model_")


def with_known_column(argument):
    """Return an estimator, X with that column first, and y."""
    if argument == "trials":
        return DistributionalMLERegressor("beta_binomial", trials=0), *successes(400, 6.0)
    X, y = lifetimes()
    if argument == "entry":
        return DistributionalMLERegressor("weibull", censoring="right", entry=0), X.iloc[:, ::-1], y
    X = X.iloc[:, ::-1].assign(start=X.start + 0.5)
    y = oracle("gamma", [X.x / 2, -np.log(X.start)]).rvs(random_state=0)
    return DistributionalMLERegressor("gamma", precision=0), X, y


@pytest.mark.parametrize("argument", ["trials", "precision", "entry"])
def test_known_columns_work_with_weights_dask_terms_and_networks(argument):
    model, X, y = with_known_column(argument)
    expected = model.fit(X, y).predict_interval(X)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_interval(X), expected)
    assert_allclose(errors(model, X, y, covariance="HC0"), errors(model), 0.25)
    padded = pd.concat([X, -1 - X[:1]]), np.concatenate([y, y[:1]]), np.arange(len(y) + 1) < len(y)
    assert_allclose(clone(model).fit(*padded).predict_interval(X), expected, 1e-5)
    with dask.config.set(scheduler="sync"):
        lazy = clone(model).fit(da.from_array(X.to_numpy(), 250), y)
    assert_allclose(lazy.predict_interval(X.to_numpy()), expected, 1e-5)
    first = model.family_.parameters[0]
    for options in ({"terms": "auto"}, {"features": {first: [Smooth("x")]}}, NETWORK):
        flexible = clone(model).set_params(**options).fit(X, y)
        assert_allclose(flexible.predict(X).mean(), model.predict(X).mean(), 0.1)
        scores = (log_likelihood_scorer(each, X, y) for each in (flexible, model))
        assert_allclose(*scores, 0, 0.03)
