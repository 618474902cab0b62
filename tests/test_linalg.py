"""Coded matrices and sparse curvatures against the same matrices written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_mle.linalg.coded import Coded
from sklearn_mle.linalg.curvature import Inverse, plus_diagonal, solve
from sklearn_mle.linalg.design import Design, dense, shift
from sklearn_mle.terms import splines
from sklearn_mle.terms.functions import Levels, Number, Product, assemble


@pytest.fixture(scope="module")
def coded():
    generator = np.random.default_rng(0)
    X = np.c_[generator.normal(size=(10_500, 2)), generator.integers(0, 120, 10_500)]
    curves = [splines.spline(column, np.linspace(-2, 2, 50), 8 + column) for column in (0, 1)]
    levels = Levels(2, np.arange(119.0))
    X[::50, 1] = np.nan
    Z = assemble([levels, curves[0], Number(0), Product(levels, Number(0)), curves[1]], X)
    assert isinstance(Z, Coded)
    assert_allclose(Z.toarray()[:, -7:], curves[1].of(X[:, 1]), atol=1e-12)
    return Z, generator.uniform(size=len(X)), generator


def test_products_are_those_of_the_dense_matrix(coded):
    Z, weight, generator = coded
    some = Z[:, generator.permutation(Z.shape[1])[:200]]
    one, other = Design(Z), Design(shift(some, generator.normal(size=200)))
    written = Design(dense(Z)), Design(dense(other.X))
    root = np.tril(generator.normal(size=(one.size, one.size)))
    for coefficients in (root, root[:, 0], root[:, :2]):
        assert_allclose(one.times(coefficients), written[0].times(coefficients), atol=1e-10)
    assert_allclose(one.transposed_times(weight), written[0].transposed_times(weight), atol=1e-8)
    assert_allclose(one.gram(weight, other), written[0].gram(weight, written[1]), atol=1e-8)
    assert_allclose(one.sparse_gram(weight).toarray(), written[0].gram(weight), atol=1e-8)
    assert_allclose(dense(Z[[5, 2]]), dense(Z)[[5, 2]])


def test_a_shift_moves_numbers_and_levels(coded):
    Z, _, generator = coded
    origin = generator.normal(size=Z.shape[1])
    origin[119:125] = origin[-7:] = 0  # the curves
    assert_allclose(dense(shift(Z[:500], origin)), dense(Z[:500]) - origin, atol=1e-12)


def test_elimination_inverts_a_sparse_curvature(coded):
    Z, weight, generator = coded
    curvature = plus_diagonal(Design(Z).sparse_gram(weight), np.ones(Z.shape[1] + 1))
    inverse, vector = Inverse.of(curvature), generator.normal(size=curvature.shape[0])
    expected = np.linalg.inv(curvature.toarray())
    assert sparse.issparse(inverse.sparse_root)
    assert_allclose(sum(dense(root @ root.T) for root in inverse.roots), expected, atol=1e-10)
    assert_allclose(solve(curvature, vector), expected @ vector, atol=1e-10)
    assert_allclose(-2 * inverse.half_log_determinant, np.linalg.slogdet(expected)[1])
    assert solve(-curvature, vector) is None


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(7, 3), (9001, 11), (2500, 40)])
def test_a_weighted_gram_matrix_is_the_same_in_any_layout(shape, order):
    generator = np.random.default_rng(0)
    X = np.asarray(generator.normal(size=shape), order=order)
    written = np.c_[np.ones(len(X)), X]
    for weight in (generator.uniform(size=len(X)), generator.normal(size=len(X))):
        for design in (Design(X), Design(X).prepared()):
            assert_allclose(design.gram(weight), written.T * weight @ written, atol=1e-9)


@pytest.mark.parametrize("power", [1, 9])
def test_many_values_get_the_curves_that_a_few_at_a_time_get(power):
    x = np.random.default_rng(0).normal(size=20_000) ** power
    curves = splines.spline(0, np.sort(x[:500]), 10)
    x = np.concatenate([x, curves.grid, [np.nan, 1e30, -1e30]])
    few = np.vstack([curves.of(part) for part in np.array_split(x, 100)])
    assert np.array_equal(curves.of(x), few)
