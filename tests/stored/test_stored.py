"""Models stored by any release still load, and give the same answers."""

import pickle
import pickletools
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from sklearn_mle import GaussianMLERegressor
from sklearn_mle.families import Hurdle
from sklearn_mle.persistence.state import FORMAT, KINDS
from sklearn_mle.posterior.model import Model

from .write import answers, descriptions, shop, updated

FOLDER = Path(__file__).parent
PATHS = sorted(FOLDER.glob("*/*.pickle"))
every_file = pytest.mark.parametrize("path", PATHS, ids=lambda p: f"{p.parent.name}-{p.stem}")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def descendants(kind):
    return {each for child in kind.__subclasses__() for each in (child, *descendants(child))}


def words(data):
    return {argument for _, argument, _ in pickletools.genops(data) if isinstance(argument, str)}


def kinds(state):
    if isinstance(state, dict):
        return {state.get("kind"), *kinds(list(state.values()))}
    return set().union(*map(kinds, state)) if isinstance(state, list | tuple) else set()


def assert_counts_are_updated_as_well(model, X, stored):
    """Check an update of overdispersed counts, whose stored intervals followed the moments."""
    table, y = shop(400)
    rows, added = np.vstack([table[["size", "age"]], X]), np.arange(len(X)) + 1.0
    whole = clone(model).fit(rows, np.r_[(y**2).round(), added])
    model = deepcopy(model).partial_fit(X, added)
    # Only the intervals were stored. Their middles are a little above the means.
    assert_allclose(model.predict(X), stored.mean(axis=1), 0.05)
    assert_allclose(model.predict(X), whole.predict(X), 1e-3)
    right = whole.predict_interval(X)
    assert np.all(abs(model.predict_interval(X) - right) <= abs(stored - right))


def test_every_kind_of_model_has_a_fixture():
    assert descendants(Model) <= set(KINDS.values())
    models = [pickle.loads(path.read_bytes())[0] for path in PATHS]
    assert set(KINDS) <= kinds([model.__getstate__().get("model_") for model in models])


@every_file
def test_a_stored_model_answers_as_it_did_and_can_be_stored_again(path):
    model, X, expected, *further = pickle.loads(path.read_bytes())
    for copy in (model, pickle.loads(pickle.dumps(model))):
        for now, then in zip(answers(copy, X), expected, strict=True):
            assert_allclose(now, then, 1e-5, 1e-8)
        for name, then in dict(*further).items():
            if name != "updated":
                assert_allclose(descriptions(copy)[name], then)
            elif path.match("format2/stream_counts.*"):  # an update is a new fit, by today's method
                assert_counts_are_updated_as_well(copy, X, then)
            else:
                assert_allclose(updated(copy, X), then, 0.05)


@every_file
def test_a_pickle_names_no_internal_module(path):
    names = words(pickle.dumps(pickle.loads(path.read_bytes())))
    packages = {name.split(".")[1] for name in names if name.startswith("sklearn_mle.")}
    assert packages <= {"estimators", "families", "distributions", "metrics", "terms"}
    assert not [name for name in names if name.startswith("sklearn_mle.terms.")]


def test_an_old_pickle_opens_before_the_package_is_imported():
    code = "import pickle, sys; print(len(pickle.load(open(sys.argv[1], 'rb'))[0]))"
    path = FOLDER / "format1" / "distribution.pickle"
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).strip() == "2"


@pytest.mark.parametrize("name", ["gamma", "negative_binomial"])
def test_a_stored_hurdle_equals_a_new_one(name):
    model = pickle.loads((FOLDER / "format2" / f"hurdle_{name}.pickle").read_bytes())[0]
    assert model.family_ == model.family == Hurdle(name)


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match="Upgrade"):
        GaussianMLERegressor().__setstate__({"_format": FORMAT + 1})
