"""The inner solver, on problems whose optimum is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

from sklearn_mle.data.rows import Rows
from sklearn_mle.families import Laplace
from sklearn_mle.fitting.likelihood import Likelihood, Point
from sklearn_mle.fitting.newton import ROUGH, WHOLE, Penalty, minimise, newton
from sklearn_mle.linalg.affine import Affine
from sklearn_mle.linalg.curvature import Inverse, inverse_root, solve
from sklearn_mle.linalg.design import Operator
from sklearn_mle.stopping import Stop, Stopping
from sklearn_mle.terms.columns import Columns
from sklearn_mle.terms.predictor import LinearPredictor

NONE, TIGHT = Penalty(np.zeros(2)), Stopping(1e-14, 200)


class Function:
    def __init__(self, value, gradient, curvature):
        self.parts = value, gradient, curvature

    def evaluate(self, x):
        return Point(x, *(part(x) for part in self.parts))

    def information(self, x):
        return np.eye(len(x))


ROSENBROCK = Function(optimize.rosen, optimize.rosen_der, optimize.rosen_hess)
MATRIX, VECTOR = np.array([[4.0, 1.0], [1.0, 3.0]]), np.array([1.0, -2.0])
QUADRATIC = Function(
    lambda x: x @ (MATRIX @ x / 2 - VECTOR), lambda x: MATRIX @ x - VECTOR, lambda x: MATRIX
)


def run(function, start, penalty=NONE, stopping=TIGHT, bounds=None):
    return newton(function, penalty, function.evaluate(np.array(start, float)), stopping, bounds)


@pytest.mark.parametrize("start", [(-1.2, 1), (0, 5), (10, -10)])
def test_a_curved_valley_is_followed_even_from_an_indefinite_start(start):
    solution = run(ROSENBROCK, start)
    assert solution.stop is Stop.CONVERGED
    assert_allclose(solution.point.coefficients, 1, 1e-9)


def test_a_penalised_quadratic_takes_one_step():
    penalty = Penalty(np.array([2.0, 0.0]), np.array([0.0, 0.5]))
    solution = run(QUADRATIC, (5, 5), penalty)
    expected = np.linalg.solve(MATRIX + np.diag(penalty.precision), VECTOR - penalty.linear)
    assert_allclose(solution.evaluated.coefficients, expected)
    assert solution.n_iter == 2


def test_bounds_hold_a_coefficient_and_free_the_rest():
    bounds = np.array([[-np.inf, -np.inf], [0.5, np.inf]])
    assert_allclose(run(ROSENBROCK, (-1, 1), bounds=bounds).point.coefficients, [0.5, 0.25])


def test_the_solver_keeps_no_state():
    first, second = (run(ROSENBROCK, (-1.2, 1)).point.coefficients for _ in range(2))
    assert_array_equal(first, second)


def test_each_way_of_stopping_is_named():
    misleading = Function(QUADRATIC.parts[0], lambda x: VECTOR - MATRIX @ x, QUADRATIC.parts[2])
    undefined = Function(lambda x: np.inf, *QUADRATIC.parts[1:])
    assert run(ROSENBROCK, (-1.2, 1), stopping=Stopping(1e-9, 2)).stop is Stop.ITERATIONS
    assert run(ROSENBROCK, (0, 5), stopping=Stopping(0, 9, lambda: True)).stop is Stop.CALLBACK
    assert run(undefined, (0, 0)).stop is Stop.NOT_FINITE
    assert run(misleading, (1e9, 1e9)).stop is Stop.NO_PROGRESS


@pytest.mark.parametrize("implicit", [False, True])
def test_a_curvature_is_solved_only_if_it_is_definite(implicit):
    def held(matrix):
        return Operator(matrix.dot, np.abs(matrix.diagonal())) if implicit else matrix

    assert_allclose(solve(held(MATRIX), VECTOR, 1e-12), np.linalg.solve(MATRIX, VECTOR))
    assert solve(held(-MATRIX), VECTOR) is None


def test_the_inverse_root_gives_the_inverse_and_the_determinant():
    root = inverse_root(MATRIX)
    assert_allclose(root @ root.T, np.linalg.inv(MATRIX))
    assert_allclose(2 * Inverse.of(MATRIX).half_log_determinant, np.linalg.slogdet(MATRIX)[1])


@pytest.mark.parametrize(("stages", "error"), [(ROUGH, 0.1), (WHOLE, 1e-6)])
def test_at_a_kink_the_value_is_exact_however_far_the_continuation_goes(stages, error):
    y = np.random.default_rng(0).laplace(size=101)
    constants = LinearPredictor(tuple(Columns(i, np.arange(0), np.zeros(0)) for i in (0, 1)))
    rows = Rows(np.zeros((len(y), 1)), y, None, 0.0)
    likelihood = Likelihood(Laplace(), constants, rows, Affine(np.eye(2)))
    point = minimise(likelihood, NONE, np.zeros(2), Stopping(1e-9, 200), stages=stages).point
    loc, log_scale = point.coefficients
    assert_allclose(loc, np.median(y), atol=error)
    assert_allclose(point.value, np.sum(np.abs(y - loc) / np.exp(log_scale) + log_scale))
