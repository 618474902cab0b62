"""A user's quantity, as a function of standard normal deviations of the fit."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from .._typing import Array, Eta, Matrix, Values
from ..data.columns import listed
from ..distributions.mixture import one_member
from ..families.links import LINKS, UNITLESS
from ..terms.base import Linearised
from .fitted import blocks, coefficient_names, linearised, reached_coefficients
from .propagation import Function, Propagated, is_separate, propagate, variance
from .uncertainty import Uncertainty, dense_columns, is_listed

#: Takes a raw root, or None for the whole uncertainty. Returns a quantity as a function of standard
#: normal deviations along that, and their shape.
Along = Callable[[Array | None], tuple[Function, tuple[int, ...]]]


class Intervals:
    """Makes intervals at one confidence, and keeps the fewest degrees of freedom that any had."""

    def __init__(self, uncertainty: Uncertainty, confidence: float) -> None:
        self.uncertainty = uncertainty
        self.confidence = confidence
        self.fewest_df = np.inf

    def critical(self, variance_along: Callable[[Array | None], Values]) -> Values:
        """Return the critical distance of each value, given what `Uncertainty.df_of` takes."""
        df = self.uncertainty.df_of(variance_along)
        self.fewest_df = np.min(df, initial=self.fewest_df)
        return self.uncertainty.critical(self.confidence, df)

    def propagate(self, along: Along) -> Propagated:
        """Return a quantity with its error and its interval."""
        whole = along(None)
        critical = self.critical(lambda root: variance(*(whole if root is None else along(root))))
        return propagate(*whole, critical)


def _numbers(result: Any) -> Array:
    try:
        values = np.asarray(result, dtype=float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if result is None or not values.size or values.ndim > 2:
        raise TypeError(f"quantity must return a number, or an array of them; got {result!r}.")
    return values


def _reshaped(found: Propagated, shape: tuple[int, ...]) -> Propagated:
    return Propagated(*(values.T.reshape(shape) for values in found))


def _compressed(root: Array, moves: Array) -> Array:
    """Return a root with no more columns than there are ``moves``, which are linear in it."""
    return root @ np.linalg.qr(moves.T)[0] if len(moves) < root.shape[1] else root


def _cholesky_by_row(matrices: Array) -> Array:
    """Factor the lower triangles of matrices, of shape (k, k, rows), which may be singular."""
    roots = np.zeros_like(matrices)
    for i in range(len(matrices)):
        for j in range(i):
            rest = matrices[i, j] - np.sum(roots[i, :j] * roots[j, :j], axis=0)
            roots[i, j] = np.nan_to_num(rest / roots[j, j], posinf=0, neginf=0)
        roots[i, i] = np.sqrt((matrices[i, i] - np.sum(roots[i, :i] ** 2, axis=0)).clip(0))
    return roots


class OfRows:
    """Quantities of the distribution of some coded rows."""

    def __init__(self, intervals: Intervals, X: Matrix) -> None:
        self.intervals = intervals
        self.uncertainty = intervals.uncertainty
        self.model, self.covariance = self.uncertainty.model, self.uncertainty.covariance
        self.family = self.model.response.family
        self.X, self.n_rows = X, X.shape[0]
        self.count = len(self.family.parameters)

    def _unbiased(self, eta: Eta) -> Eta:
        """Give least squares its residual standard error, in place of the likeliest scale."""
        if not self.model.residual_df:
            return eta
        return [eta[0], eta[1] + np.log(self.model.inflation), *eta[2:]]

    def _shift(self, block: Linearised, index: int) -> Values:
        shift = self.uncertainty.shift
        return 0.0 if shift is None else block.jacobian_times(index, shift)

    def _variances(self, block: Linearised, index: int, root: Array | None) -> Values:
        """Return one parameter's variances under a raw root, or for None its whole ones."""
        if root is None:
            return self.covariance.variance(block, index)
        return block.variance(index, root)

    def parameter(self, index: int) -> Propagated:
        """Return one parameter, with its Wald interval on the link scale."""
        eta, centre, error, critical = np.empty((4, self.n_rows))
        for rows, X in blocks(self.model, self.X):
            block = linearised(self.model, X)
            eta[rows] = self.model.response.given(self._unbiased(block.eta), X)[index]
            centre[rows] = eta[rows] + self._shift(block, index)
            error[rows] = np.sqrt(self.covariance.variance(block, index))
            critical[rows] = self.intervals.critical(partial(self._variances, block, index))
        link, own = LINKS[self.family.links[index]], LINKS[self.family.plain.links[index]]
        margin = critical * error
        ends = np.minimum(centre - margin, eta), np.maximum(centre + margin, eta)
        domain = np.clip(own.domain, *link.domain)
        if link is not own and np.isfinite(domain).any():  # such a link can leave the range
            ends = np.clip(ends, *np.sort(link.apply(domain)))
        value, first, second = map(link.invert, (eta, *ends))
        error *= np.abs(link.slopes(eta, value)[0])
        return Propagated(value, error, np.minimum(first, second), np.maximum(first, second))

    def _centres(self) -> Array:
        """Return each row's parameters, and the centre of their uncertainty."""
        eta, centre = found = np.empty((2, self.count, self.n_rows))
        for rows, X in blocks(self.model, self.X):
            block = linearised(self.model, X)
            for index, values in enumerate(self._unbiased(block.eta)):
                eta[index, rows] = values
                centre[index, rows] = values + self._shift(block, index)
        return found

    def _row_roots(self, root: Array | None) -> Array:
        """Return a root of each row's covariance of its parameters, as `_variances` has it."""
        dense, indices = self.covariance.root if root is None else root, range(self.count)
        products = np.zeros((self.count, self.count, self.n_rows))
        for rows, X in blocks(self.model, self.X):
            block = linearised(self.model, X)
            moves = [block.jacobian_times(index, dense) for index in indices]
            for index in indices:
                products[index, index, rows] = self._variances(block, index, root)
            for i, j in combinations(indices, 2):
                products[j, i, rows] = np.vecdot(moves[i], moves[j])
        return _cholesky_by_row(products)

    def _damped(self, moves: Array) -> Array:
        """Make moves away from a boundary, such as infinite df, on the scale of a square root.

        The likelihood is level towards it, so its error there says nothing of the other side.
        """
        for name, (direction, _) in self.family.boundaries.items():
            if self.family.links[index := self.family.parameters.index(name)] in UNITLESS:
                away = np.maximum(-direction * moves[index], 0)
                moves[index] += direction * (away - 2 * np.arcsinh(away / 2))
        return moves

    def of_parameters(self, quantity: Callable[[Eta], Any], separate: bool = False) -> Propagated:
        """Return a function of the link-scale parameters, which may be known to go row by row."""
        eta, centre = self._centres()

        def at(parameters: Array) -> Array:
            return _numbers(quantity(self.model.response.given(list(parameters), self.X)))

        def by_row(root: Array | None) -> tuple[Function, tuple[int, ...]]:
            roots = whole_roots if root is None else self._row_roots(root)

            def function(point: Array) -> Array:
                moved = centre + self._damped(np.einsum("ijn,jn->in", roots, point))
                return at(moved).reshape(self.n_rows, -1).T

            return function, eta.shape

        def jointly(root: Array | None) -> tuple[Function, tuple[int, ...]]:
            moves = self._joint_moves(root)
            return lambda point: at(centre + self._damped(moves @ point)).ravel(), moves.shape[-1:]

        value, whole_roots = at(eta), self._row_roots(None)
        is_by_row = value.shape[:1] == (self.n_rows,) and (separate or is_separate(*by_row(None)))
        found = self.intervals.propagate(by_row if is_by_row else jointly)
        _, error, lower, upper = _reshaped(found, value.shape)
        return Propagated(value, error, np.minimum(lower, value), np.maximum(upper, value))

    def _joint_moves(self, root: Array | None) -> Array:
        """Return how independent deviations move the parameters, as (parameters, rows, those)."""
        model = self.model
        if root is None:
            reached = self.covariance.reached_root(partial(reached_coefficients, model, self.X))
            root = np.hstack([self.covariance.root, dense_columns(reached)])
        moves = np.empty((self.count, self.n_rows, root.shape[1]))
        for rows, X in blocks(model, self.X):
            block = linearised(model, X)
            for index in range(self.count):
                moves[index, rows] = block.jacobian_times(index, root)
        return _compressed(moves, moves.reshape(-1, root.shape[1])) if root.size else moves

    def of_distribution(self, quantity: Callable[[Any], Any], observed: bool) -> Propagated:
        """Return a function of the rows' distribution."""
        model, inner = self.model, self.uncertainty.inner

        def of_parameters(eta: Eta) -> Any:
            rows: Any = one_member(*model.with_departures(*self.family.working(eta)))
            return quantity(inner.in_user_units(model.recorded(rows, self.X) if observed else rows))

        return self.of_parameters(of_parameters)


class _Coefficients(Mapping[str, float]):
    """Coefficients by name, which remember the places that were read."""

    def __init__(self, places: dict[str, int], values: Array) -> None:
        self._places, self._values, self.read = places, values, set[int]()

    def __getitem__(self, name: str) -> float:
        if name not in self._places:
            raise KeyError(f"There is no coefficient {name!r}, only {listed(list(self))}.")
        self.read.add(self._places[name])
        return self._values[self._places[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def of_coefficients(
    intervals: Intervals, quantity: Callable[[Any], Any]
) -> tuple[Propagated, list[str]]:
    """Return a function of the named coefficients, and those that it needs but that lack errors."""
    uncertainty = intervals.uncertainty
    model = uncertainty.model
    names = coefficient_names(uncertainty.inner, model)
    places = {names[place]: place for place in np.flatnonzero(is_listed(model)).tolist()}
    mode = model.predictor.in_user_units(model.mode)
    shape = _numbers(quantity(coefficients := _Coefficients(places, mode))).shape
    used = np.array(sorted(coefficients.read), int)
    of_levels = dense_columns(uncertainty.covariance.level_root(used))
    whole_root = np.hstack([uncertainty.reported_root()[used], of_levels])
    lacking = np.isnan(whole_root).any(axis=1)

    def at(change: Array) -> Array:
        values = mode.copy()
        values[used] += change
        if model.bounds is not None:
            values[used] = values[used].clip(*model.bounds[:, used])
        return _numbers(quantity(_Coefficients(places, values))).ravel()

    def along(root: Array | None) -> tuple[Function, tuple[int, ...]]:
        own = whole_root if root is None else model.predictor.in_user_units(root)[used]
        known = np.where(lacking[:, None], 0, own)
        moves = _compressed(known, known)
        return lambda point: at(moves @ point), moves.shape[1:]

    found = intervals.propagate(along)
    depends = np.isnan(at(np.where(lacking, np.nan, 0)))
    found = Propagated(found.estimate, *np.where(depends, np.nan, found[1:]))
    return _reshaped(found, shape), [names[place] for place in used[lacking & depends.any()]]
