"""Models stored by any release still load, and give the same answers."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from .write import answers

PATHS = sorted(Path(__file__).parent.glob("*/*.pickle"))


def test_every_kind_of_model_is_stored():
    kinds = {type(pickle.loads(path.read_bytes())[0].model_).__name__ for path in PATHS}
    assert kinds == {"CoefficientModel", "CurveModel", "NetworkModel", "LinearFallback"}


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_answers_as_it_did(path):
    model, X, expected = pickle.loads(path.read_bytes())
    for now, then in zip(answers(model, X), expected, strict=True):
        assert_allclose(now, then, 1e-5, 1e-8)
