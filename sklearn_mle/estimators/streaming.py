"""``partial_fit``: read a batch, and keep the first few until a model can stand for them."""

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.metaestimators import available_if

from .._typing import Array
from ..data import inputs
from ..data.columns import listed
from ..data.frames import as_frame, is_frame
from ..fitting.problem import Data, Fit
from .base import MLERegressor
from .settings import check_settings

#: The rows are kept until there are so many for each coefficient: the first if the fit can then
#: tell its columns apart, and else the second.
_ROWS_EACH, _MOST_ROWS_EACH = 10, 100
#: While the fit has no maximum, as before the first rare event, up to so many are kept.
_MOST_ROWS = 100_000
#: The arguments that may change between batches.
_ADJUSTABLE = {"forgetting", "weighting", "extrapolation_limit", "max_iter", "tol", "n_jobs"}


def _joined(earlier: Any, later: Any) -> Any:
    """Return two batches of X as one."""
    if is_frame(earlier):
        frames = [nw.from_native(each, eager_only=True) for each in (earlier, later)]
        if frames[0].implementation.is_pandas():  # which finds the columns' common types
            return nw.get_native_namespace(frames[0]).concat([earlier, later], ignore_index=True)
        return nw.concat(frames).to_native()
    if earlier is None:
        return None
    blocks = [inputs.read_X(each).values for each in (earlier, later)]
    return sparse.vstack(blocks) if any(map(sparse.issparse, blocks)) else np.vstack(blocks)


def _targets(y: Any, weight: Any) -> tuple[Array, Any]:
    y = np.atleast_1d(inputs.read_floats(y, "y"))
    return y, inputs.read_weight(1.0 if weight is None else weight, len(y))


class StreamingRegressor(MLERegressor):
    """Subclasses write `_update`, and may say by `_check_streams` that they cannot."""

    #: The X, y and weights so far, while they are too few.
    _rows_: tuple[Any, Array, Array]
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
            return self._refit(X, y, sample_weight)
        if not self._is_blank(X):
            self._check_columns(X, *inputs.describe_columns(X))
        if sample_weight is not None and not np.any(sample_weight):
            return self
        if (kept := vars(self).get("_rows_")) is not None:
            y, weight = map(np.concatenate, zip(kept[1:], _targets(y, sample_weight)))
            return self._refit(_joined(kept[0], X), y, None if (weight == 1).all() else weight)
        check_settings(self)
        self._refuse_changed_arguments()
        formula, coded = self.model_.formula, None
        if formula is not None and not inputs.is_lazy(X):
            formula.refuse_new_levels(X, coded := formula.read(X))
        schema = formula and formula.schema
        data = self._read(X, y, sample_weight, self._response(), self.weighting, schema, coded)
        return self._publish(partial(self._add, formula), data, X, y, sample_weight)

    def _add(self, formula: Any, data: Data, progress: Callable[[], bool]) -> Fit:
        data.rows.sum(lambda block: inputs.check_finite(block.X, data.names))
        if formula is not None:
            data = replace(data, rows=formula.expanded(data.rows))
        return self._update(data, progress)

    def _refit(self, X: Any, y: Any, weight: Any) -> Self:
        fitted = copy(self).fit(X, y, weight)
        if not inputs.is_lazy(X) and fitted._needs_rows():
            fitted._rows_ = deepcopy((X, *_targets(y, weight)))
        self.__dict__ = fitted.__dict__
        return self
