"""``adjustments_`` names the guards that acted, and only the default method has any."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor
from sklearn_mle.fitting.method import Guard

from .test_wrong_models import curved, long_tailed

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_mle.MisfitWarning")
generator = np.random.default_rng(0)
X = generator.normal(size=(1000, 1))
LINE, FAR = X[:, 0], np.append(generator.lognormal(0, 1, 2000), 150)
HUMPS = generator.choice([-1, 0, 1], 1000, p=[0.15, 0.7, 0.15]) + generator.normal(0, 0.01, 1000)
MODELLED = {"features": {"scale": "all"}}
#: For each guard, a model and data that contradict it.
CASES = {
    "clipped_columns": (MODELLED, *long_tailed(False)),
    "ceiling": ({"family": "gamma"}, FAR[:, None], FAR * generator.lognormal(0, 0.1, len(FAR))),
    "blended_mean": (MODELLED, *curved()),
    "overdispersion": ({"family": "poisson"}, X, generator.negative_binomial(2, 0.3, 1000)),
    "recalibrated": ({"terms": "auto"}, X, LINE + generator.standard_t(3, 1000)),
    "tempered_weights": (
        {"terms": "auto", **MODELLED},
        X,
        generator.normal(LINE, np.exp(LINE / 2)),
    ),
    "misfit_warning": ({"family": "laplace"}, X, HUMPS),
}


@pytest.mark.parametrize("name", CASES)
def test_a_guard_that_acts_is_named_and_stored(name):
    options, X, y = CASES[name]
    model = DistributionalMLERegressor(**options).fit(X, y)
    assert pickle.loads(pickle.dumps(model)).adjustments_ == model.adjustments_ == (name,)


@pytest.mark.filterwarnings("error::sklearn_mle.MisfitWarning")
@pytest.mark.parametrize("method", ["reml", "ml"])
@pytest.mark.parametrize("name", CASES)
def test_the_textbook_methods_have_no_guards(name, method):
    options, X, y = CASES[name]
    model = DistributionalMLERegressor(method=method, **options).fit(X, y)
    assert model.adjustments_ == model.model_.notes == ()


def test_a_right_model_needs_none():
    y = LINE + np.exp(LINE / 2) * np.random.default_rng(1).normal(size=1000)
    assert HeteroscedasticMLERegressor().fit(X, y).adjustments_ == ()


def test_the_manual_lists_every_name():
    text = (Path(__file__).parents[2] / "docs" / "method.md").read_text()
    assert {g.value for g in Guard} == set(CASES) <= set(re.findall(r'^\| `"(\w+)"`', text, re.M))


@pytest.mark.parametrize("name", ["clipped_columns", "blended_mean", "overdispersion"])
@pytest.mark.parametrize("method", ["marginal", "reml"])
def test_a_stream_keeps_the_guards_that_still_act(name, method):
    options, X, y = CASES[name]
    model = DistributionalMLERegressor(method=method, **options).fit(X, y).partial_fit(X, y)
    assert model.adjustments_ == ((name,) if method == "marginal" else ())


def test_a_stream_names_a_guard_that_begins_to_act():
    model = DistributionalMLERegressor("poisson").fit(
        X, np.random.default_rng(1).poisson(4.7, 1000)
    )
    assert model.adjustments_ == ()
    assert model.partial_fit(*CASES["overdispersion"][1:]).adjustments_ == ("overdispersion",)


def test_a_network_that_falls_back_names_the_linear_models_guards():
    options, X, y = CASES["overdispersion"]
    model = DistributionalMLERegressor(hidden_layer_sizes=(4,), random_state=0, **options)
    assert model.fit(X[:39], 5 * y[:39]).adjustments_ == ("overdispersion",)
    assert not hasattr(model, "marginal_log_likelihood_")


def test_a_model_stored_without_them_has_none():
    state = HeteroscedasticMLERegressor().fit(*curved()).__getstate__()
    del state["model_"]["adjustments"], state["model_"]["marginal_log_likelihood"]
    (model := HeteroscedasticMLERegressor()).__setstate__(state)
    assert model.adjustments_ == () and np.isnan(model.marginal_log_likelihood_)
