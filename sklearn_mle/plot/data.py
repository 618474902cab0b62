"""Read what a plot needs from the user's rows, before any pipeline has changed them."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state, check_scalar

from .._typing import Array
from ..compose import predict_dist
from ..data.columns import labels, select_columns
from ..data.inputs import column_names
from ..distributions import Distribution, Recorded, Transformed


def read_feature(X: Any, feature: str | int) -> tuple[Array, str]:
    """Return the values and the name of one column of numbers or dates."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    is_frame = isinstance(frame, nw.DataFrame)
    names = column_names(frame.columns) if is_frame else None
    table: Any = frame if is_frame else sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
    position = int(select_columns([feature], X, names, table.shape[1], "feature")[0])
    column, name = table[:, [position]], labels(names, [position])[0]
    values = column.to_numpy() if is_frame else column.toarray() if sparse.issparse(X) else column
    if values.dtype.kind == "M":
        return values.ravel(), name
    try:
        return values.astype(float).ravel(), name
    except (TypeError, ValueError):
        raise ValueError(
            f"feature must be a column of numbers or dates, but {name!r} is not."
        ) from None


def like(X: Any, values: Array) -> Any:
    """Return one column of values in the container that X came in."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return values[:, None]
    backend = nw.get_native_namespace(frame)
    return nw.from_dict({frame.columns[0]: values}, backend=backend).to_native()


def target_name(y: Any) -> str:
    """Return the name of a series, or "y"."""
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else "y"


def centre(estimator: Any, X: Any, distribution: Distribution | None = None) -> tuple[Array, str]:
    """Return the middle of each row's prediction, and its name."""
    distribution = predict_dist(estimator, X) if distribution is None else distribution
    # The median always exists, but that of small counts hardly moves.
    if distribution.kind == "continuous" or isinstance(distribution, Recorded | Transformed):
        return distribution.median(), "median"
    return np.ravel(estimator.predict(X)), "mean"


def some_rows(count: int, subsample: int | None, random_state: Any) -> Array:
    """Return the positions of at most ``subsample`` rows."""
    if subsample is None or count <= check_scalar(
        subsample, "subsample", (int, np.integer), min_val=1
    ):
        return np.arange(count)
    return np.sort(check_random_state(random_state).choice(count, subsample, replace=False))
