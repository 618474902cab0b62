"""Turn what users pass into arrays, without copying those that are arrays already."""

import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

from .._typing import Array, Matrix, Values
from .columns import labels, listed
from .frames import Column, columns_of, is_frame
from .labels import labels_of, positions
from .rows import map_rows

_EPSILON = {False: 2.0**-52, True: 2.0**-23}  # by whether the type is float32


class Table(NamedTuple):
    """X as a matrix, with its column names if it has any."""

    values: Matrix
    names: Array | None = None
    #: The relative rounding of each column's own dtype, if the matrix's would hide it.
    precision: Values = None

    @property
    def epsilon(self) -> Values:
        if self.precision is not None:
            return self.precision
        return _EPSILON[self.values.dtype == np.float32]


def is_lazy(X: Any) -> bool:
    """Return whether X is a Dask collection. An xarray is one only if it wraps a Dask array."""
    dask = sys.modules.get("dask") if hasattr(type(X), "__dask_graph__") else None
    return dask is not None and dask.is_dask_collection(X)


def has_only_numbers(X: Any) -> bool:
    """Return whether the types of a frame's columns are all plainly numbers."""
    if is_lazy(X) or nw.dependencies.is_pandas_dataframe(X):  # narwhals is a third of a small fit
        return all(dtype.kind in "fiub" for dtype in set(X.dtypes.tolist()))
    schema = nw.from_native(X).collect_schema()
    return all(dtype.is_numeric() or dtype == nw.Boolean for dtype in schema.values())


def column_names(columns: Any) -> Array | None:
    """Return a frame's column names, if they are text."""
    text = [isinstance(name, str) for name in columns]
    if any(text) and not all(text):
        raise TypeError("Column names mix text and numbers. Use X.columns = X.columns.astype(str).")
    return np.array(list(columns), dtype=object) if any(text) else None


def describe_columns(X: Any) -> tuple[Array | None, int]:
    """Return the names of X's columns, if it has any, and their number."""
    if not is_frame(X):
        return None, np.shape(X)[-1]
    columns = list(X) if nw.dependencies.is_pandas_dataframe(X) else nw.from_native(X).columns
    return column_names(columns), len(columns)


class NoFeatures(np.ndarray):
    """Stands for ``X=None`` where rows must be counted and split."""


def has_no_columns(X: Any) -> bool:
    """Return whether X is an array or a frame that has rows and nothing in them."""
    shape = () if is_lazy(X) else getattr(X, "shape", ())
    return shape[1:] == (0,) and shape != (0, 0)


def _is_sparse(X: Any) -> bool:
    return nw.dependencies.is_pandas_dataframe(X) and hasattr(X, "sparse")


def _read_sparse_frame(X: Any) -> Table:
    """Convert a sparse pandas frame. Its fill values need not be 0, as scikit-learn assumes."""
    names = column_names(X.columns.tolist())
    if any(dtype.fill_value != 0 for dtype in X.dtypes):
        X = sparse.hstack([sparse.csc_array(np.asarray(c, float)[:, None]) for _, c in X.items()])
    values = check_array(X, "csr", dtype=np.float64, ensure_all_finite=False, input_name="X")
    return Table(sparse.csr_array(values), names, _EPSILON[False])


def table_of(columns: Sequence[Column], values: Sequence[Values]) -> Table:
    """Return the table of some columns, given the numbers that stand for each."""
    single = np.array([column.is_single for column in columns])
    shape = len(columns[0].series), len(columns)
    matrix = np.empty(shape, np.float32 if single.all() else np.float64, "F")
    for place, numbers in enumerate(values):
        matrix[:, place] = numbers
    return Table(matrix, column_names([c.name for c in columns]), column_precision(single))


def _read_frame(X: Any) -> Table:
    if 0 in X.shape:
        raise ValueError(f"X has the shape {X.shape}, but needs at least 1 sample and 1 feature.")
    # Plain numbers are read through the frame's own library, in half the time that narwhals takes.
    if nw.dependencies.is_pandas_dataframe(X):
        dtypes = X.dtypes.tolist()
        if all(isinstance(d, np.dtype) and d.kind in "fiub" for d in set(dtypes)):
            single = np.array([dtype == np.float32 for dtype in dtypes])
            values = X.to_numpy(np.float32 if single.all() else np.float64)
            return Table(values, column_names(X.columns.tolist()), column_precision(single))
    elif nw.dependencies.is_polars_dataframe(X):
        kinds = [type(dtype).__name__ for dtype in X.dtypes]
        if all(re.fullmatch(r"Float\d\d|U?Int\d\d?|Boolean", kind) for kind in kinds):
            single = np.array([kind == "Float32" for kind in kinds])
            values = X.to_numpy().astype(np.float32 if single.all() else np.float64, copy=False)
            return Table(values, column_names(X.columns), column_precision(single))  # nulls are NaN
    if _is_sparse(X):
        return _read_sparse_frame(X)
    columns = columns_of(X)
    return table_of(columns, [column.numbers("number") for column in columns])


def column_precision(single: Array) -> Values:
    """Return each column's relative rounding, given whether it is float32."""
    return np.where(single, _EPSILON[True], _EPSILON[False])


def refuse_masked(values: Any, name: str) -> None:
    """Refuse an array with masked entries, which NumPy's conversions would unmask."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Drop or fill them.")


def read_X(X: Any) -> Table:
    """Return X as a numeric matrix. NaN is left to show in the sums that read it."""
    if type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.dtype.kind in "fiub" and X.size:
        return Table(np.asarray(X))
    if isinstance(X, Table):
        return X
    if type(X) is sparse.csr_array and X.ndim == 2 and X.dtype.kind in "fiub" and all(X.shape):
        return Table(X)
    if is_frame(X):
        return _read_frame(X)
    refuse_masked(X, "X")
    X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    if sparse.issparse(X):
        return Table(sparse.csr_array(X))
    if X.dtype.kind in "Mm":
        raise ValueError("X holds dates or durations. Turn them into numbers first.")
    return Table(X.astype(np.float64) if X.dtype.kind == "O" else X)


def read_floats(values: Any, name: str) -> Array:
    """Return numbers in float64, or in their own type if that is a coarser float."""
    refuse_masked(values, name)
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but {name} is complex.")
    try:
        if array.dtype.kind in "MmSU":
            raise TypeError(f"its type is {array.dtype}")
        coarse = array.dtype.kind == "f" and array.dtype.itemsize < 8
        return array if coarse else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers, with none missing, but {error}.") from None


def finite_limits(*pairs: Any) -> tuple[float, ...]:
    """Return the finite ends of some (low, high) pairs. Each row's own are left out."""
    ends = (end for pair in pairs if not isinstance(pair, str) for end in pair)
    return tuple(end for end in ends if not np.ndim(end) and abs(end) < np.inf)


def at_limits(y: Array, limits: Sequence[float], dtype: Any = None) -> Array:
    """Return y in float64, with a limit wherever ``dtype``, by default y's own, holds that limit.

    In float32, 0.1 is 0.100000001, which would otherwise lie just past a limit of 0.1.
    """
    rounding, y = np.dtype(dtype or y.dtype).type, y.astype(np.float64, copy=False)
    for limit in limits:
        is_in_range = abs(limit) <= float(np.finfo(rounding).max)
        if is_in_range and (held := float(rounding(limit))) != limit:
            y = np.where(y == held, limit, y)
    return y


def read_y(y: Any, n_rows: int, columns: int | None) -> Array:
    """Return y in float64: 1-D (``columns=1``), with two columns, or with any number (None)."""
    return _read_targets(y, n_rows, columns).astype(np.float64, copy=False)


def _read_targets(y: Any, n_rows: int, columns: int | None) -> Array:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = read_floats(y.toarray() if sparse.issparse(y) else y, "y")
    if columns == 2 and y.shape[1:] != (2,):
        raise ValueError(
            f"This censoring needs y of shape (n, 2), got {y.shape}: a lower and upper bound for "
            "'interval', or a time and an event for 'right'."
        )
    if columns == 1 and y.shape[1:] == (2,):
        raise ValueError(
            f"y should be a 1d array, but has shape {y.shape}. For times and events, or for lower "
            "and upper bounds, set censoring='right' or 'interval'."
        )
    if columns == 1 and y.ndim != 1:
        y = column_or_1d(y, warn=True)
    if y.ndim not in (1, 2) or len(y) != n_rows or 0 in y.shape[1:]:
        raise ValueError(
            f"Inconsistent numbers of samples: X has {n_rows} rows, but y has shape {y.shape}."
        )
    return y


def read_weight(weight: Any, n_rows: int) -> Array | None:
    """Return one float64 weight per row, or None."""
    if weight is None:
        return None
    weight = read_floats(weight, "sample_weight").astype(np.float64, copy=False)
    if weight.shape not in ((), (n_rows,)):
        raise ValueError(f"sample_weight must have shape ({n_rows},), got {weight.shape}.")
    return weight if weight.ndim else np.full(n_rows, weight)


def read_scored(y: Any, weight: Any, n_rows: int) -> tuple[Array, Array | None]:
    """Return the y and the weights by which predictions are judged. y keeps its precision."""
    y, weight = _read_targets(positions(y, labels_of(y)), n_rows, None), read_weight(weight, n_rows)
    if weight is not None and not (weight.min() >= 0 and 0 < weight.sum() < np.inf):
        raise ValueError("sample_weight must be finite and not negative, and not all zero.")
    return y[:, 0] if y.shape[1:] == (1,) else y, weight


def non_finite_error(names: Array | None, columns: Any) -> ValueError:
    """Return the error for columns that hold NaN or infinity."""
    return ValueError(
        "Input X contains NaN, infinity or values too large to square, in the columns "
        f"{listed(labels(names, columns))}. Drop those rows, or fill them with SimpleImputer. "
        "Only a column in a Smooth, or a feature under terms='auto', may hold NaN."
    )


def linear_values(table: Table, slopes: Array, intercept: Values, n_jobs: int | None) -> Array:
    """Return ``X @ slopes.T + intercept``, and refuse an X that is not finite."""

    def of_block(block: Matrix) -> Array:
        with np.errstate(all="ignore"):
            values = (block.astype(float) if block.dtype.itemsize > 8 else block) @ slopes.T
            values += intercept
            if not abs(values.sum()) < np.inf:  # which is far quicker than a scan of X
                check_finite(block, table.names)
        return values.T

    X = table.values
    if X.dtype == slopes.dtype or not isinstance(X, np.ndarray):
        return of_block(X).T
    return map_rows(of_block, X, n_jobs).T  # converting the whole of X would copy it


def check_finite(X: Matrix, names: Array | None, may_be_missing: Sequence[int] = ()) -> None:
    """Refuse X if it holds infinity, or NaN outside the columns that may have missing values."""
    if len(may_be_missing) and X.dtype.kind == "f" and (missing := np.isnan(X)).any():
        X = np.where(missing & np.isin(np.arange(X.shape[1]), may_be_missing), 0, X)
    if X.dtype.kind == "f" and (isinstance(X, np.ndarray) or not np.isfinite(X.data).all()):
        with np.errstate(all="ignore"):
            sums = np.zeros(X.shape[0], X.dtype) @ X
        if not np.isfinite(sums).all():
            raise non_finite_error(names, np.flatnonzero(~np.isfinite(sums)))
