"""The first rows of a stream, which are kept as plain arrays so that they can be refitted."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix, Values
from ..data import inputs
from ..data.frames import is_frame
from ..data.schema import Schema
from ..linalg.design import dense


def _zeroed(X: Matrix, columns: tuple[int, ...]) -> Matrix:
    """Return X with zeros in some columns."""
    if not columns:
        return X
    is_kept = ~np.isin(np.arange(X.shape[1]), columns)
    if not sparse.issparse(X):
        return np.where(is_kept, X, 0)
    X = sparse.csr_array(X, copy=True)
    X.data[~is_kept[X.indices]] = 0
    X.eliminate_zeros()
    return X


def read_first(X: Any) -> tuple[Schema | None, Any]:
    """Return `Schema.read` of a first batch, in which a column of only NaN has no kind as yet.

    That is how a piece of a file gives text that is missing throughout.
    """
    schema, coded = Schema.read(X)
    if not is_frame(X) or inputs.has_no_columns(X):
        return schema, coded
    values = inputs.read_X(coded).values
    if not (is_empty := np.isnan(dense(values)).all(axis=0)).any():
        return schema, coded
    schema = schema or Schema.of_numbers(values.shape[1])
    described = list(zip(schema.kinds, schema.levels, schema.zones))
    for place in np.flatnonzero(is_empty):
        described[place] = "text", {None: 0}, None
    schema = Schema(*zip(*described))
    return schema, schema.encode(X)


class Kept(NamedTuple):
    """A stream's first rows, as plain data. An estimator holds these fields as a bare tuple."""

    schema: Schema
    #: The coded X, the y and the weights of each batch.
    batches: tuple[tuple[Matrix, Array, Array], ...]
    #: The relative rounding of each column, in the coarsest type that it has had.
    precision: Values
    #: The number of rows at the last refit.
    n_fitted: int = 0
    #: The columns whose values have been discarded, since the model does not select them.
    discarded: tuple[int, ...] = ()
    #: Whether the last updates that were checked against a refit were far from it.
    has_strayed: bool = False

    def plus(self, table: inputs.Table, y: Any, weight: Any) -> "Kept":
        """Return these rows and a copy of a batch, which is coded already."""
        y = np.atleast_1d(inputs.read_floats(y, "y"))
        if self.batches and y.size == len(y) and (first := self.batches[0][1]).size == len(first):
            y = y.reshape(-1, *first.shape[1:])  # one target may come flat or as a column
        weight = inputs.read_weight(1.0 if weight is None else weight, len(y))
        batches = (*self.batches, deepcopy((_zeroed(table.values, self.discarded), y, weight)))
        return self._replace(batches=batches, precision=np.maximum(self.precision, table.epsilon))

    def joined(self) -> tuple[Matrix, Array, Array]:
        """Return all the batches as one."""
        blocks, y, weight = zip(*self.batches)
        is_sparse = any(map(sparse.issparse, blocks))
        X = sparse.csr_array(sparse.vstack(blocks)) if is_sparse else np.vstack(blocks)
        return X, np.concatenate(y), np.concatenate(weight)

    def without(self, columns: tuple[int, ...], has_expander: bool) -> "Kept":
        """Return the same rows, with neither the values nor the levels of some columns.

        A model without an expander reads every column as numbers, so those keep their kind.
        """
        others = dict.fromkeys(set(range(len(self.schema.kinds))) - set(columns))
        return self._replace(
            schema=self.schema.keeping(others) if has_expander else self.schema,
            batches=tuple((_zeroed(X, columns), y, weight) for X, y, weight in self.batches),
            discarded=columns,
        )

    def extended(self, X: Any) -> "Kept":
        """Return the same rows, coded so as to allow for the levels of X too."""
        if not is_frame(X) or (inputs.has_only_numbers(X) and not self.schema.needs_frame):
            return self
        coded, y, weight = self.joined()
        schema, coded = self.schema.extended(dense(coded), X)
        return self._replace(schema=schema, batches=((coded, y, weight),))
