"""``partial_fit``: read a batch, and keep the first few until a model can stand for them."""

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.metaestimators import available_if

from .._typing import Array, Matrix, Values
from ..data import inputs
from ..data.columns import listed
from ..data.frames import as_frame, is_frame
from ..data.schema import Schema
from ..fitting.drift import is_ordered
from ..fitting.problem import Data, Fit
from ..linalg.design import dense
from .base import MLERegressor
from .settings import check_settings

#: The rows are kept until there are so many for each coefficient: the first if the fit can then
#: tell its columns apart, and else the second.
_ROWS_EACH, _MOST_ROWS_EACH = 10, 100
#: While the fit has no maximum, as before the first rare event, up to so many are kept.
_MOST_ROWS = 100_000
#: Then updates are on trial until the rows have grown by this factor, or hold so many values.
_TRIAL_GROWTH, _MOST_VALUES = 2, 10_000_000
#: Rows that are not in a random order are refitted whenever they have grown by this factor.
_REFIT_GROWTH = 1.05
#: The arguments that may change between batches.
_ADJUSTABLE = {"forgetting", "weighting", "extrapolation_limit", "max_iter", "tol", "n_jobs"}


class _Kept(NamedTuple):
    """A stream's first rows, as plain data. An estimator holds these fields as a bare tuple."""

    schema: Schema
    #: The coded X, the y and the weights of each batch.
    batches: tuple[tuple[Matrix, Array, Array], ...]
    #: The relative rounding of each column, in the coarsest type that it has had.
    precision: Values
    #: The number of rows at the last refit.
    n_fitted: int = 0

    def plus(self, table: inputs.Table, y: Any, weight: Any) -> "_Kept":
        """Return these rows and a copy of a batch, which is coded already."""
        y = np.atleast_1d(inputs.read_floats(y, "y"))
        if self.batches and y.size == len(y) and (first := self.batches[0][1]).size == len(first):
            y = y.reshape(-1, *first.shape[1:])  # one target may come flat or as a column
        weight = inputs.read_weight(1.0 if weight is None else weight, len(y))
        batches = (*self.batches, deepcopy((table.values, y, weight)))
        return self._replace(batches=batches, precision=np.maximum(self.precision, table.epsilon))

    def joined(self) -> tuple[Matrix, Array, Array]:
        """Return all the batches as one."""
        blocks, y, weight = zip(*self.batches)
        is_sparse = any(map(sparse.issparse, blocks))
        X = sparse.csr_array(sparse.vstack(blocks)) if is_sparse else np.vstack(blocks)
        return X, np.concatenate(y), np.concatenate(weight)

    def extended(self, X: Any) -> "_Kept":
        """Return the same rows, coded so as to allow for the levels of X too."""
        if not is_frame(X) or (inputs.has_only_numbers(X) and not self.schema.needs_frame):
            return self
        coded, y, weight = self.joined()
        schema, coded = self.schema.extended(dense(coded), X)
        return self._replace(schema=schema, batches=((coded, y, weight),))


class StreamingRegressor(MLERegressor):
    """Subclasses write `_update`, and may say by `_check_streams` that they cannot."""

    #: The fields of `_Kept`, while the rows are too few or the updates are on trial.
    _rows_: tuple[Any, ...]
    forgetting = 0.0  # for models that were stored before the argument existed

    def _update(self, data: Data, progress: Callable[[], bool]) -> Fit:
        raise NotImplementedError

    def _check_streams(self) -> bool:
        return True

    def _needs_rows(self) -> bool:
        """Return whether the fit is still too rough to stand for its rows."""
        model: Any = self.model_
        each = _MOST_ROWS_EACH if "aliased" in model.status else _ROWS_EACH
        return model.training.n_rows < (len(model.mode) * each if model.converged else _MOST_ROWS)

    def _is_on_trial(self, n_fitted: int) -> bool:
        """Return whether a refit of so many rows has yet to show that later rows are like them."""
        model: Any = self.model_
        if model.memory is None or self.forgetting:
            return False
        most = min(_MOST_ROWS, _MOST_VALUES / max(self.n_features_in_, 1))
        return model.training.n_rows < min(_TRIAL_GROWTH * n_fitted, most)

    def _publish(self, fitter: Callable[..., Fit], data: Data, *given: Any) -> Self:
        super()._publish(fitter, data, *given)
        self._arguments_ = {n: v for n, v in vars(self).items() if "_" not in (n[0], n[-1])}
        return self

    def _refuse_changed_arguments(self) -> None:
        earlier = vars(self).get("_arguments_", {})
        changed = [n for n, v in earlier.items() if repr(v) != repr(getattr(self, n))]
        if self._response().family != self.model_.response.family:  # as by family__power
            changed = changed or ["family"]
        if changed := [name for name in changed if name not in _ADJUSTABLE]:
            raise ValueError(
                f"The model was fitted with other values of {listed(changed)}, so it cannot be "
                "updated. Set them back, or call fit."
            )

    @available_if(lambda self: self._check_streams())
    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add a batch of rows to the model. If this raises, the estimator is left as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A batch whose weights are all zero changes nothing.

        Returns
        -------
        self
        """
        X = as_frame(X, vars(self).get("feature_names_in_", ()))
        if "model_" not in vars(self):
            return self._begin(X, y, sample_weight)
        if not self._is_blank(X):
            self._check_columns(X, *inputs.describe_columns(X))
        if sample_weight is not None and not np.any(sample_weight):
            return self
        check_settings(self)
        kept = _Kept(*self._rows_) if "_rows_" in vars(self) else None
        if kept and self._needs_rows():
            return self._refit(kept, X, y, sample_weight)
        self._refuse_changed_arguments()
        formula, coded = self.model_.formula, None
        if formula is not None and not inputs.is_lazy(X):
            formula.refuse_new_levels(X, coded := formula.read(X))
        schema = formula and formula.schema
        data = self._read(X, y, sample_weight, self._response(), self.weighting, schema, coded)
        if kept is None or inputs.is_lazy(X):
            return self._publish(partial(self._add, formula), data, X, y, sample_weight)

        def add_quietly(data: Data, progress: Callable[[], bool]) -> Fit:
            return replace(self._add(formula, data, progress), warning=None)

        updated = copy(self)._publish(add_quietly, data, X, y, sample_weight)
        model: Any = updated.model_
        is_due = model.training.n_rows >= _REFIT_GROWTH * kept.n_fitted
        if not model.converged or (is_due and is_ordered(model.memory)):
            return self._refit(kept, X, y, sample_weight)
        if updated._is_on_trial(kept.n_fitted):
            table = self._table_of(X if coded is None else coded, y)
            updated._rows_ = tuple(kept.plus(table, y, sample_weight))
        self.__dict__ = updated.__dict__
        return self

    def _add(self, formula: Any, data: Data, progress: Callable[[], bool]) -> Fit:
        data.rows.sum(lambda block: inputs.check_finite(block.X, data.names))
        if formula is not None:
            data = replace(data, rows=formula.expanded(data.rows))
        return self._update(data, progress)

    def _table_of(self, coded: Any, y: Any) -> inputs.Table:
        """Return a coded batch as a table, which has no columns if X had none."""
        if self._is_blank(coded):
            return inputs.Table(np.zeros((len(np.atleast_1d(y)), 0)))
        return inputs.read_X(coded)

    def _begin(self, X: Any, y: Any, weight: Any) -> Self:
        fitted = copy(self).fit(X, y, weight)
        n_rows = fitted.model_.training.n_rows
        if not inputs.is_lazy(X) and (fitted._needs_rows() or fitted._is_on_trial(n_rows)):
            schema, coded = Schema.read(X)
            kept = _Kept(schema or Schema.of_numbers(fitted.n_features_in_), (), 0.0, n_rows)
            fitted._rows_ = tuple(kept.plus(self._table_of(coded, y), y, weight))
        self.__dict__ = fitted.__dict__
        return self

    def _refit(self, kept: _Kept, X: Any, y: Any, weight: Any) -> Self:
        """Fit the kept rows and a batch together."""
        X = X.compute() if inputs.is_lazy(X) else X
        if is_blank := self._is_blank(X):
            kept = kept.plus(self._table_of(X, y), y, weight)
        else:
            kept = kept.extended(X)
            kept = kept.plus(self._table_of(kept.schema.encode(X), y), y, weight)
        coded, targets, weights = kept.joined()
        data = self._read(
            None if is_blank else X,
            targets,
            None if (weights == 1).all() else weights,
            self._response(),
            self.weighting,
            None if set(kept.schema.kinds) <= {"number"} else kept.schema,
            inputs.Table(coded, vars(self).get("feature_names_in_"), kept.precision),
        )
        self._publish(self._vetted_fit, data, X, y, weight)
        if self._needs_rows() or self._is_on_trial(data.training.n_rows):
            batches = ((coded, targets, weights),)
            self._rows_ = tuple(kept._replace(batches=batches, n_fitted=data.training.n_rows))
        return self
