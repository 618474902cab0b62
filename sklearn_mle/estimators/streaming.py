"""``partial_fit``: read a batch, and keep the first few until a model can stand for them."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from ..additive.shapley import with_background
from ..data import inputs
from ..data.columns import labels, listed
from ..data.frames import as_frame
from ..data.schema import Schema
from ..fitting.problem import Data, Fit
from ..streaming.drift import agree, is_ordered
from ..streaming.renewal import NotAddedError
from ..terms.columns import Offset
from .base import MLERegressor
from .kept import Kept, read_first
from .selection import COLUMN_OPTIONS, Selection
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


class StreamingRegressor(MLERegressor):
    """Subclasses write `_update`, and may say by `_check_streams` that they cannot."""

    #: The fields of `Kept`, while the rows are too few or the updates are on trial.
    _rows_: tuple[Any, ...]
    forgetting = 0.0  # for models that were stored before the argument existed

    def _update(self, data: Data, progress: Callable[[], bool]) -> Fit:
        raise NotImplementedError

    def _check_streams(self) -> bool:
        return True

    def _columns(self, data: Data) -> tuple[list[Selection], tuple[Offset, ...]]:
        return [(np.arange(data.n_features), [])], ()

    def _unselected(self, data: Data) -> tuple[int, ...]:
        """Return the columns of X that no argument selects."""
        selections, offsets = self._columns(data)
        selected = {*data.response.columns.values(), *(offset.column for offset in offsets)}
        for columns, terms in selections:
            selected.update(columns.tolist())
            for term in terms:
                options = (getattr(term, option, None) for option in COLUMN_OPTIONS)
                selected.update(term.columns, (each for each in options if each is not None))
        return tuple(column for column in range(data.n_features) if column not in selected)

    def _keep(self, kept: Kept, data: Data) -> None:
        """Hold on to the rows that have just been fitted."""
        kept = kept.without(self._unselected(data), self.model_.expander is not None)
        self._rows_ = tuple(kept._replace(n_fitted=data.training.n_rows))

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
        self._refuse_changed_arguments()
        kept = Kept(*self._rows_) if "_rows_" in vars(self) else None
        if kept and self._needs_rows():
            return self._refit(kept, X, y, sample_weight)
        expander, coded = self.model_.expander, None
        if expander is not None and not inputs.is_lazy(X):
            expander.refuse_new_levels(X, coded := expander.read(X))
        schema = expander and expander.schema
        data = self._read(X, y, sample_weight, self._response(), self.weighting, schema, coded)
        if kept is None or self.forgetting or inputs.is_lazy(X):
            return self._publish(partial(self._add, expander), data, X, y, sample_weight)
        table = self._table_of(X if coded is None else coded, y)
        return self._add_on_trial(kept, data, table, X, y, sample_weight)

    def _add_on_trial(
        self, kept: Kept, data: Data, table: inputs.Table, X: Any, y: Any, weight: Any
    ) -> Self:
        """Update while the rows are still kept, and refit them if the update is in doubt.

        A trial ends with a check against a refit. Updates that fail it are checked more often,
        until one passes and so begins a new trial.
        """

        def add_quietly(data: Data, progress: Callable[[], bool]) -> Fit:
            return replace(self._add(self.model_.expander, data, progress), warning=None)

        try:
            updated = copy(self)._publish(add_quietly, data, X, y, weight)
        except NotAddedError:
            return self._refit(kept, X, y, weight)
        model: Any = updated.model_
        is_due = model.training.n_rows >= _REFIT_GROWTH * kept.n_fitted
        in_doubt = not model.converged or (
            is_due and (kept.has_strayed or is_ordered(model.memory))
        )
        if updated._is_on_trial(kept.n_fitted) and not in_doubt:
            updated._rows_ = tuple(kept.plus(table, y, weight))
        else:
            refit: Any = self._refit(kept, X, y, weight).model_
            has_strayed = not agree(model, refit)
            if has_strayed or in_doubt:
                if "_rows_" in vars(self):
                    self._rows_ = tuple(Kept(*self._rows_)._replace(has_strayed=has_strayed))
                return self
        self.__dict__ = updated.__dict__
        return self

    def _add(self, expander: Any, data: Data, progress: Callable[[], bool]) -> Fit:
        may_be_missing = expander.may_be_missing if expander else ()
        data.rows.sum(lambda block: inputs.check_finite(block.X, data.names, may_be_missing))
        if expander is not None:
            data = replace(data, rows=expander.expanded(data.rows))
        return with_background(self._update(data, progress), None)

    def _table_of(self, coded: Any, y: Any) -> inputs.Table:
        """Return a coded batch as a table, which has no columns if X had none."""
        if self._is_blank(coded):
            return inputs.Table(np.zeros((len(np.atleast_1d(y)), 0)))
        return inputs.read_X(coded)

    def _begin(self, X: Any, y: Any, weight: Any) -> Self:
        if inputs.is_lazy(X):
            return self.fit(X, y, weight)
        check_settings(self)
        schema, coded = read_first(X)
        data = self._read(X, y, weight, self._response(), self.weighting, schema, coded)
        self._publish(self._vetted_fit, data, X, y, weight)
        if self._needs_rows() or self._is_on_trial(data.training.n_rows):
            kept = Kept(schema or Schema.of_numbers(data.n_features), (), 0.0)
            self._keep(kept.plus(self._table_of(coded, y), y, weight), data)
        return self

    def _refit(self, kept: Kept, X: Any, y: Any, weight: Any) -> Self:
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
        if lost := sorted(set(kept.discarded) - set(self._unselected(data))):
            raise ValueError(
                f"The columns {listed(labels(data.names, lost))} are selected in this batch, but "
                "were not in the earlier ones. Select columns by name, or give them one type."
            )
        self._publish(self._vetted_fit, data, X, y, weight)
        if self._needs_rows() or self._is_on_trial(data.training.n_rows):
            self._keep(kept._replace(batches=((coded, targets, weights),)), data)
        return self
