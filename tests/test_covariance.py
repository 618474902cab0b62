"""Each kind of covariance gives what the matrix that it stands for would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_mle.fitting.unshrinking import unshrinking
from sklearn_mle.linalg.curvature import inverse_root
from sklearn_mle.posterior.covariance import Covariance, Draws, LargeFactor

GENERATOR = np.random.default_rng(0)
ROOT = GENERATOR.normal(size=(5, 5)) + 2 * np.eye(5)
LEVELS = sparse.csr_array(np.diag([0, 0, 1.0, 2.0, 3.0])[:, 2:])
DENSE, LARGE = Covariance(root=ROOT), LargeFactor(root=ROOT, sparse_root=LEVELS)
MATRIX = ROOT @ ROOT.T
WITH_LEVELS = MATRIX + (LEVELS @ LEVELS.T).toarray()
each_kind = pytest.mark.parametrize(
    ("covariance", "matrix"),
    [(DENSE, MATRIX), (LARGE, WITH_LEVELS), (LARGE.dense(None), WITH_LEVELS)],
    ids=["dense", "large factor", "large factor made dense"],
)


def draw(covariance, count):
    generator = np.random.default_rng(0)
    known, reach = np.zeros(5, bool), lambda: np.arange(5)
    return covariance.draw(lambda *shape: generator.random(shape), count, known, reach)


@each_kind
def test_errors_are_those_of_the_matrix_in_any_coordinates(covariance, matrix):
    change = sparse.csr_array(np.tril(np.ones((3, 5)), 2))
    expected = np.sqrt(np.diag(change @ matrix @ change.T))
    assert_allclose(covariance.errors(change.T.toarray()), expected)
    assert_allclose(covariance.mapped(change).errors(np.eye(3)), expected)


@each_kind
def test_draws_have_the_covariance(covariance, matrix):
    errors = np.sqrt(np.diag(matrix))
    difference = np.cov(draw(covariance, 40_000)) - matrix
    assert_allclose(difference / np.outer(errors, errors), 0, atol=0.03)


@each_kind
def test_a_known_coefficient_leaves_the_others_their_conditional_variances(covariance, matrix):
    expected = np.diag(matrix) - matrix[0] ** 2 / matrix[0, 0]
    assert_allclose(covariance.given([0]).errors(np.eye(5)) ** 2, expected, atol=1e-12)


def test_a_lopsided_posterior_is_drawn_from_its_own_draws():
    steps = np.arange(15.0).reshape(5, 3)
    assert_allclose(np.unique(draw(Draws(root=ROOT, draws=steps), 100), axis=1), steps)


def test_a_weaker_prior_gives_the_posterior_of_a_refit():
    information, score = np.linalg.inv(MATRIX), np.arange(5.0)
    strong, weak = (information + np.diag([0, each, 0, each, 0]) for each in (9.0, 1.0))
    shrunk, mode = Covariance(root=inverse_root(strong)), np.linalg.solve(strong, score)
    priors = ((each - information).diagonal() for each in (strong, weak))
    moves = unshrinking(mode, shrunk.root, *priors, apart=0)
    assert_allclose(mode + moves[:, 0], np.linalg.solve(weak, score))
    root = shrunk.widened(moves[:, 1:]).root
    assert_allclose(root @ root.T, np.linalg.inv(weak))
