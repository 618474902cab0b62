"""A user's quantity, as a function of standard normal deviations of the fit."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Eta, Matrix, Values
from ..data.columns import listed
from ..distributions.mixture import one_member
from ..families import GeneralizedExtremeValue, GeneralizedPareto
from ..families.links import LINKS, UNITLESS
from ..terms.base import Linearised
from .fitted import blocks, coefficient_names, linearised, reached_coefficients
from .propagation import Function, Propagated, is_separate, propagate, slopes
from .satterthwaite import Moves
from .uncertainty import Uncertainty, dense_columns, is_listed

#: One plus the least extreme-value shape whose likelihood is regular.
_LEAST_GROWTH = 0.5


class Question(NamedTuple):
    """The confidence of some intervals, and the value that tests are of."""

    uncertainty: Uncertainty
    confidence: float
    null: float

    def critical(self, df: Values) -> Array:
        """Return the number of standard errors on each side of an interval."""
        return self.uncertainty.critical(self.confidence, df)

    def jointly(
        self, at: Callable[[Array], Array], whole: Array, along: Moves
    ) -> tuple[Propagated, Array]:
        """Propagate a function of the changes in a few values, and mark the estimable outputs.

        The values move ``along`` any raw root, and by ``whole`` along that of all the uncertainty.
        """

        def reduced(moves: Array) -> tuple[Function, tuple[int, ...], Array]:
            """Return the function of no more deviations than there are values, and their axes."""
            is_wide = len(moves) < moves.shape[1]
            axes = np.linalg.qr(moves.T)[0] if is_wide else np.eye(moves.shape[1])
            fewer = moves @ axes
            return lambda point: at(fewer @ point), axes.shape[1:], axes

        def moves(root: Array) -> Array:
            function, shape, axes = reduced(along(root))
            return (axes @ slopes(function, shape)).T

        df_of = partial(self.uncertainty.df_of, moves)
        found = propagate(*reduced(whole)[:2], df_of, self.critical, self.null)
        return found, self.uncertainty.is_estimable(moves, found.std_error)


def _numbers(result: Any) -> Array:
    try:
        values = np.asarray(result, dtype=float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if result is None or not values.size or values.ndim > 2:
        raise TypeError(f"quantity must return a number, or an array of them; got {result!r}.")
    return values


def _around(value: Array, found: Propagated) -> Propagated:
    """Give an answer the fitted value and its shape, with an interval that reaches that value."""
    _, error, lower, upper, *test = (values.T.reshape(value.shape) for values in found)
    return Propagated(value, error, np.minimum(lower, value), np.maximum(upper, value), *test)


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
    """Quantities of the distribution of some coded rows, each with a mark of the estimable."""

    def __init__(self, question: Question, X: Matrix) -> None:
        self.question, self.uncertainty = question, question.uncertainty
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

    def _estimable(self, block: Linearised, index: int, error: Array) -> Array:
        return self.uncertainty.is_estimable(partial(block.jacobian_times, index), error)

    def parameter(self, index: int) -> tuple[Propagated, Array]:
        """Return one parameter, with its Wald interval and test on the link scale."""
        eta, centre, error, df = np.empty((4, self.n_rows))
        estimable = np.empty(self.n_rows, bool)
        for rows, X in blocks(self.model, self.X):
            block = linearised(self.model, X)
            eta[rows] = self.model.response.given(self._unbiased(block.eta), X)[index]
            centre[rows] = eta[rows] + self._shift(block, index)
            error[rows] = np.sqrt(self.covariance.variance(block, index))
            df[rows] = self.uncertainty.df_of(partial(block.jacobian_times, index), error[rows])
            estimable[rows] = self._estimable(block, index, error[rows])
        link, own = LINKS[self.family.links[index]], LINKS[self.family.plain.links[index]]
        margin = self.question.critical(df) * error
        ends = np.minimum(centre - margin, eta), np.maximum(centre + margin, eta)
        domain = np.clip(own.domain, *link.domain)
        if link is not own and np.isfinite(domain).any():  # such a link can leave the range
            ends = np.clip(ends, *np.sort(link.apply(domain)))
        value, first, second = map(link.invert, (eta, *ends))
        slope = link.slopes(eta, value)[0]
        null = link.apply(np.clip(self.question.null, *link.domain))
        limits = np.minimum(first, second), np.maximum(first, second)
        statistic = np.sign(slope) * (centre - null) / error
        return Propagated(value, error * np.abs(slope), *limits, statistic, df), estimable

    def _centres(self) -> Array:
        """Return each row's parameters, and the centre of their uncertainty."""
        eta, centre = found = np.empty((2, self.count, self.n_rows))
        for rows, X in blocks(self.model, self.X):
            block = linearised(self.model, X)
            for index, values in enumerate(self._unbiased(block.eta)):
                eta[index, rows] = values
                centre[index, rows] = values + self._shift(block, index)
        return found

    def _row_roots(self) -> tuple[Array, Array]:
        """Return a root of each row's covariance of its parameters, and mark estimable rows."""
        indices, estimable = range(self.count), np.ones(self.n_rows, bool)
        products = np.zeros((self.count, self.count, self.n_rows))
        for rows, X in blocks(self.model, self.X):
            block = linearised(self.model, X)
            moves = [block.jacobian_times(index, self.covariance.root) for index in indices]
            for index in indices:
                products[index, index, rows] = self.covariance.variance(block, index)
                estimable[rows] &= self._estimable(
                    block, index, products[index, index, rows] ** 0.5
                )
            for i, j in combinations(indices, 2):
                products[j, i, rows] = np.vecdot(moves[i], moves[j])
        return _cholesky_by_row(products), estimable

    def _moved(self, centre: Array, moves: Array) -> Array:
        """Return the parameters after some moves, on scales where their errors are about constant.

        The likelihood is level towards a boundary, such as infinite df, so its error there says
        nothing of the other side. An extreme-value shape's grows as 1 + shape (Smith, 1985).
        """
        family, moves = self.family, moves.copy()
        for name, (direction, _) in family.boundaries.items():
            if family.links[index := family.parameters.index(name)] in UNITLESS:
                away = np.maximum(-direction * moves[index], 0)
                moves[index] += direction * (away - 2 * np.arcsinh(away / 2))
        is_extreme = isinstance(family.plain, GeneralizedExtremeValue | GeneralizedPareto)
        if is_extreme and family.links[index := family.parameters.index("shape")] == "identity":
            growth = np.maximum(1 + centre[index], _LEAST_GROWTH)
            moves[index] = growth * np.expm1(moves[index] / growth)
        return centre + moves

    def of_parameters(
        self, quantity: Callable[[Eta], Any], separate: bool = False
    ) -> tuple[Propagated, Array]:
        """Return a function of the link-scale parameters, which may be known to go row by row."""
        eta, centre = self._centres()

        def at(parameters: Array) -> Array:
            return _numbers(quantity(self.model.response.given(list(parameters), self.X)))

        def after(moves: Array) -> Array:
            return at(self._moved(centre, moves.reshape(centre.shape)))

        def by_row(roots: Array, point: Array) -> Array:
            return after(np.einsum("ijn,jn->in", roots, point)).reshape(self.n_rows, -1).T

        value, (roots, estimable), question = at(eta), self._row_roots(), self.question
        function = partial(by_row, roots)
        if value.shape[:1] == (self.n_rows,) and (separate or is_separate(function, eta.shape)):
            df_of = partial(self._row_df, by_row, np.linalg.norm(roots, axis=1))
            found = propagate(function, eta.shape, df_of, question.critical, question.null)
            estimable = np.broadcast_to(estimable, found.estimate.shape).T
        else:
            reached = self.covariance.reached_root(
                partial(reached_coefficients, self.model, self.X)
            )
            whole = self._moves(np.hstack([self.covariance.root, dense_columns(reached)]))
            found, estimable = question.jointly(
                lambda move: after(move).ravel(), whole, self._moves
            )
        return _around(value, found), estimable.reshape(value.shape)

    def _row_df(self, by_row: Callable[[Array, Array], Array], sizes: Array, error: Array) -> Array:
        """Return the df of a function of each row's parameters, whose errors have these sizes."""
        df = np.full(error.shape, self.uncertainty.df or np.inf)
        if not self.uncertainty.variance_errors:
            return df
        steps = slopes(partial(by_row, np.eye(self.count)[..., None] * sizes), sizes.shape)
        partials = (steps / np.where(sizes > 0, sizes, 1)[:, None])[..., None]

        def moves(block: Linearised, rows: slice, root: Array) -> Any:
            return sum(p[:, rows] * block.jacobian_times(i, root) for i, p in enumerate(partials))

        for rows, X in blocks(self.model, self.X):
            own = partial(moves, linearised(self.model, X), rows)
            df[:, rows] = self.uncertainty.df_of(own, error[:, rows])
        return df

    def _moves(self, root: Array) -> Array:
        """Return how each parameter of each row moves along the columns of a raw root."""
        moves = np.empty((self.count, self.n_rows, root.shape[1]))
        for rows, X in blocks(self.model, self.X):
            block = linearised(self.model, X)
            for index in range(self.count):
                moves[index, rows] = block.jacobian_times(index, root)
        return moves.reshape(self.count * self.n_rows, -1)

    def of_distribution(
        self, quantity: Callable[[Any], Any], observed: bool
    ) -> tuple[Propagated, Array]:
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
    question: Question, quantity: Callable[[Any], Any]
) -> tuple[Propagated, list[str]]:
    """Return a function of the named coefficients, and those that it needs but that lack errors."""
    uncertainty, model = question.uncertainty, question.uncertainty.model
    names = coefficient_names(uncertainty.inner, model)
    in_user_units = model.predictor.in_user_units
    places = {names[place]: place for place in np.flatnonzero(is_listed(model)).tolist()}
    value = _numbers(quantity(coefficients := _Coefficients(places, in_user_units(model.mode))))
    used, centre = np.array(sorted(coefficients.read), int), in_user_units(uncertainty.centre)
    of_levels = dense_columns(uncertainty.covariance.level_root(used))
    whole = np.hstack([uncertainty.reported_root()[used], of_levels])
    lacking = np.isnan(whole).any(axis=1)

    def at(change: Array) -> Array:
        values = centre.copy()
        values[used] += change
        if model.bounds is not None:
            values[used] = values[used].clip(*model.bounds[:, used])
        return _numbers(quantity(_Coefficients(places, values))).ravel()

    def known(moves: Array) -> Array:
        return np.where(lacking[:, None], 0, moves)

    found, _ = question.jointly(at, known(whole), lambda root: known(in_user_units(root)[used]))
    depends = np.isnan(at(np.where(lacking, np.nan, 0)))
    found = Propagated(found.estimate, *np.where(depends, np.nan, found[1:]))
    return _around(value, found), [names[place] for place in used[lacking & depends.any()]]
