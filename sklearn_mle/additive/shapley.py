"""Divide a parameter's linear predictor among the columns of X.

Each column gets its Shapley value, where a column that is left out is averaged over the background
rows (Lundberg and Lee, 2017). For a term in one column, that is the term less its mean. A term in
several columns is a product of functions, so its averages need only those functions' means.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations
from math import comb
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix
from ..data.moments import Moments
from ..data.rows import Block, Rows, block_length, map_rows
from ..fitting.problem import Fit
from ..linalg.coded import parts_of
from ..linalg.design import Design, dense
from ..posterior.background import Background
from ..posterior.coefficients import Posterior
from ..terms.columns import Offset
from ..terms.expander import Expander
from ..terms.functions import Functions, Levels, Number, Product, assemble, factors
from ..terms.piece import Piece


def columns_of(piece: Piece) -> list[int]:
    """Return the columns of X that a piece depends on."""
    return sorted({factor.column for factor in factors(piece.functions)})


class Margin(NamedTuple):
    """A piece that joins columns, with the ``absent`` ones averaged over the background."""

    piece: Piece
    absent: tuple[int, ...]
    mean: Array

    def _axes(self, absent: bool) -> tuple[list[int], list[int]]:
        """Return the absent or the present axes of the piece's coefficients, and their lengths."""
        every = factors(self.piece.functions)
        lengths = [factor.shape[side] for side in (0, 1) for factor in every]
        axes = [
            at for at, factor in enumerate(every * 2) if (factor.column in self.absent) == absent
        ]
        return axes, [lengths[axis] for axis in axes]

    def _spread(self, values: Array, absent: bool) -> Array:
        """Return values along the absent or the present axes, ready to be broadcast."""
        shape = np.ones(2 * len(factors(self.piece.functions)), int)
        axes, lengths = self._axes(absent)
        shape[axes] = lengths
        return values.reshape(shape)

    @property
    def present(self) -> Functions:
        """The product of the other columns' functions."""
        return _product(self.piece, set(columns_of(self.piece)) - set(self.absent))

    def averaged(self, coefficients: Array) -> Array:
        """Return the coefficients of `present`, with a row for each level."""
        every = factors(self.piece.functions)
        tensor = coefficients.reshape([factor.shape[side] for side in (0, 1) for factor in every])
        total = np.sum(tensor * self._spread(self.mean, True), tuple(self._axes(True)[0]))
        return total.reshape(self.present.shape)

    def design(self, X: Array) -> Array:
        """Return the piece's columns at a few coded rows, averaged over the absent ones."""
        mean = self._spread(self.mean, absent=True)
        rows = dense(assemble([self.present], X))
        return np.array([np.ravel(self._spread(row, absent=False) * mean) for row in rows])

    def weights(self) -> Iterator[tuple[int, float]]:
        """Yield each column, and the weight that its Shapley value gives to this margin."""
        columns, absent = columns_of(self.piece), len(self.absent)
        for column in columns:
            share = -1 / absent if column in self.absent else 1 / (len(columns) - absent)
            yield column, share / comb(len(columns), absent)


def _product(piece: Piece, columns: Any) -> Functions:
    return reduce(Product, [each for each in factors(piece.functions) if each.column in columns])


class _Division:
    """What each column adds to some parameters of a model with an expander, before centring."""

    def __init__(self, model: Posterior, margins: Any, indices: range) -> None:
        self.expander, self.count = model.expander, len(model.expander.schema.kinds)
        self.terms = [model.predictor.terms[index] for index in indices]
        self.whole, self.margins = [], []
        for position, (index, term) in enumerate(zip(indices, self.terms)):
            slopes = np.zeros(self.expander.parts[-1][-1] + 1)
            slopes[term.columns] = model.mode[model.predictor.parts[index]][1:]
            self.whole.append(self._shared_equally(slopes)[term.columns])
            for place, absent, mean in margins:
                if (own := slopes[self.expander.parts[place]]).any():
                    margin = Margin(self.expander.pieces[place], absent, mean)
                    self.margins.append((position, margin, margin.averaged(own)))

    def _shared_equally(self, slopes: Array) -> Any:
        """Return the map from expanded columns to X's, in which each piece is shared equally."""
        owners = [columns_of(piece) for piece in self.expander.pieces]
        widths = [len(part) for part in self.expander.parts]
        counts = np.repeat([len(own) for own in owners], widths)
        columns = np.concatenate([own * width for own, width in zip(owners, widths)])
        entries = np.repeat(slopes / counts, counts), columns, np.append(0, counts.cumsum())
        return sparse.csr_array(entries, (len(slopes), self.count))

    def _of_block(self, X: Array) -> Array:
        expanded, result = self.expander.expand(X), np.zeros((len(self.terms), self.count, len(X)))
        for own, term, whole in zip(result, self.terms, self.whole):
            for columns, values, table in parts_of(term.design(expanded).X):
                shares = whole[columns].T if table is None else whole[columns].T @ table.T
                own += dense(shares @ values.T)
        for position, margin, coefficients in self.margins:
            values, level = margin.present.at(X)
            averaged = np.einsum("...j,...j->...", values, coefficients[level])
            for column, weight in margin.weights():
                result[position, column] += weight * averaged
        return result

    def __call__(self, X: Matrix, n_jobs: int | None = 1) -> Array:
        """Return values of shape (parameters, columns, rows), for any number of coded rows."""
        length = block_length(self.expander.parts[-1][-1] + 1)
        return map_rows(self._of_block, dense(X).astype(np.float64, copy=False), n_jobs, length)


def _slopes(model: Posterior, index: int, count: int) -> Array:
    """Return a parameter's slope in each of so many columns, after any expansion."""
    slopes = np.zeros(count)
    slopes[model.predictor.terms[index].columns] = model.mode[model.predictor.parts[index]][1:]
    return slopes


def offsets(model: Posterior) -> list[Offset]:
    """Return the location's offsets, each with the place of its column in X."""
    found = model.predictor.terms[len(model.response.family.parameters) :]
    if not found or model.expander is None:
        return list(found)
    piece_at = {part[0]: piece for part, piece in zip(model.expander.parts, model.expander.pieces)}
    return [replace(offset, column=columns_of(piece_at[offset.column])[0]) for offset in found]


def contributions(
    model: Posterior, background: Background, X: Matrix, index: int, n_jobs: int | None = None
) -> tuple[float, Array]:
    """Return a parameter's baseline, and what each column adds to it in each of some coded rows.

    An offset adds its own value, so the baseline is for an offset of 0 or an exposure of 1.
    """
    baseline, values = _of_features(model, background, X, index, n_jobs)
    for offset in offsets(model) if index == 0 else ():
        values[:, offset.column] += offset.values(X)
    return baseline, values


def _of_features(
    model: Posterior, background: Background, X: Matrix, index: int, n_jobs: int | None
) -> tuple[float, Array]:
    term, raw = model.predictor.terms[index], model.mode[model.predictor.parts[index]]
    if model.expander is not None:
        centres = background.means[index]
        values = _Division(model, background.margins, range(index, index + 1))(X, n_jobs)[0]
        values -= centres[:, None]
        return raw[0] + centres.sum(), values.T
    centres = background.means[term.columns] - term.origin
    values = dense(term.design(X).X) - centres
    values *= raw[1:]
    if len(term.columns) < X.shape[1]:
        values, used = np.zeros(X.shape), values
        values[:, term.columns] = used
    return raw[0] + centres @ raw[1:], values


def averaged_design(model: Posterior, column: int, values: Array) -> Array:
    """Return the expanded columns at some values of one of X's, with the others averaged over.

    Pieces that do not read that column are left at zero.
    """
    expander, margins = model.expander, model.background.margins if model.background else ()
    X = np.zeros((len(values), len(expander.schema.kinds)))
    X[:, column] = values
    design = np.zeros((len(values), expander.parts[-1][-1] + 1))
    for piece, part in zip(expander.pieces, expander.parts):
        if columns_of(piece) == [column]:
            design[:, part] = dense(assemble([piece.functions], X))
    for place, absent, mean in margins:
        if set(columns_of(piece := expander.pieces[place])) - set(absent) == {column}:
            design[:, expander.parts[place]] = Margin(piece, absent, mean).design(X)
    return design


def importances(model: Posterior, index: int = 0) -> Array | None:
    """Return each column's standard deviation of `contributions`, as a share of their sum."""
    if model.background is None:
        return None
    deviations = model.background.deviations
    if model.expander is None:
        deviations = deviations * np.abs(_slopes(model, index, len(deviations)))
    else:
        deviations = deviations[index]
    return deviations / (deviations.sum() or 1)


def _margins(expander: Expander, rows: Rows) -> tuple[tuple[int, tuple[int, ...], Array], ...]:
    """Return the `Background.margins` of every piece, for every way to leave out some columns."""
    wanted = [
        (place, absent, _product(piece, absent))
        for place, piece in enumerate(expander.pieces)
        if not piece.is_process  # which is no product, and so is shared equally
        for size in range(1, len(columns_of(piece)))
        for absent in combinations(columns_of(piece), size)
    ]

    def sums(block: Block) -> tuple[Array, ...]:
        X, weight = dense(block.X).astype(np.float64, copy=False), block.weighted(1.0)
        return tuple(Design(assemble([own], X)).transposed_times(weight) for *_, own in wanted)

    totals = rows.sum(sums) if wanted else ()
    return tuple((place, absent, t[1:] / t[0]) for (place, absent, _), t in zip(wanted, totals))


def _sums(values_of: Any, centre: Array, block: Block) -> tuple[Any, ...]:
    values, weight = values_of(block.X) - centre[..., None], block.weighted(1.0)
    return values @ weight, np.square(values) @ weight, weight.sum()


def _transposed(X: Matrix) -> Array:
    return dense(X).T.astype(np.float64, copy=False)


def measure_background(model: Posterior, rows: Rows) -> Background:
    """Return the averages of some coded rows."""
    values_of: Any = _transposed
    margins = () if model.expander is None else _margins(model.expander, rows)
    if model.expander is not None:
        values_of = _Division(model, margins, range(len(model.response.family.parameters)))
    centre = rows.first(lambda block: values_of(block.X).mean(axis=-1))
    first, second, total = rows.sum(partial(_sums, values_of, centre))
    variances = np.maximum(second / total - (first / total) ** 2, 0)
    return Background(centre + first / total, np.sqrt(variances), margins)


def _of_moments(model: Posterior, moments: Moments) -> Background | None:
    """Return the background without a pass over the rows, if each column is a slope or a factor."""
    means, expander = moments.origin + moments.mean, model.expander
    if expander is None:
        return Background(means, np.sqrt(moments.variance))
    pieces, parts = expander.pieces, expander.parts
    is_simple = all(p.is_plain and isinstance(p.functions, Number | Levels) for p in pieces)
    if not (is_simple and len(means) == parts[-1][-1] + 1):
        return None
    count = len(model.response.family.parameters)
    centres, variances = np.zeros((2, count, len(expander.schema.kinds)))
    for index, term in enumerate(model.predictor.terms[:count]):
        slopes, origin = _slopes(model, index, len(means)), np.zeros(len(means))
        origin[term.columns] = term.origin
        for piece, part in zip(pieces, parts):
            own, column = slopes[part], piece.functions.column
            centres[index, column] += own @ (means[part] - origin[part])
            if isinstance(piece.functions, Levels):  # whose means are the levels' shares
                variances[index, column] += own**2 @ means[part] - (own @ means[part]) ** 2
            else:
                variances[index, column] += own**2 @ moments.variance[part]
    return Background(centres, np.sqrt(np.maximum(variances, 0)))


def with_background(fit: Fit, rows: Rows | None) -> Fit:
    """Give a linear model the background of its training rows, which are None after an update.

    An update keeps the means of plain columns, but what a term adds has changed with it.
    """
    model = fit.model
    if type(model) is not Posterior:
        return fit
    background = None if fit.moments is None else _of_moments(model, fit.moments)
    if background is None and rows is not None:
        background = measure_background(model, rows)
    elif background is None and model.expander is None:
        background = model.background
    return replace(fit, model=replace(model, background=background))
