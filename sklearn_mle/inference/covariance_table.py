"""The whole covariance matrix of the coefficients, as a table."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._extras import require
from .._typing import Array
from ..report import Report
from .fitted import coefficient_names
from .uncertainty import Options, Uncertainty, is_listed

#: A covariance matrix of more coefficients than this would take gigabytes.
_MOST_COEFFICIENTS = 10_000


class Covariance(Report):
    """What `covariance` returns: it prints, converts to an array, and has ``to_frame()``.

    Attributes
    ----------
    names : list of str
    matrix : ndarray of shape (n_coefficients, n_coefficients)

    Examples
    --------
    >>> Covariance(["a", "b"], np.eye(2), []).to_frame()
         a    b
    a  1.0  0.0
    b  0.0  1.0
    """

    #: So many columns are printed.
    _SHOWN = 8

    def __init__(self, names: list[str], matrix: Array, header: list[str]) -> None:
        self.names, self.matrix = names, matrix
        columns = {"": np.array(names, object), **dict(zip(names[: self._SHOWN], matrix))}
        notes = [f"to_frame() has all {len(names)} columns."] if len(names) > self._SHOWN else []
        super().__init__("Covariance of the coefficients", header, columns, notes)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.matrix, dtype, copy=copy)

    def to_frame(self) -> Any:
        """Return the matrix as a pandas data frame, with the names on both axes."""
        return require("pandas", "pandas").DataFrame(self.matrix, self.names, self.names)


def covariance(
    estimator: Any, X: Any = None, y: ArrayLike | None = None, **options: Any
) -> Covariance:
    """Return the covariance of the coefficients, in the order of `summary`'s rows.

    It is NaN for a coefficient that has no standard error there. An ordinal model's has its fitted
    parameters, the intercept and the levels' log widths, where `summary` has thresholds.

    Parameters
    ----------
    estimator : fitted estimator
        Anything that `summary` takes, other than a network.
    X, y, **options
        The training data, ``covariance``, ``groups``, ``lags`` and ``sample_weight``, as for
        `summary`.

    Returns
    -------
    Covariance
        ``np.asarray`` gives the matrix. Outside the location, names are like "scale: age".

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> covariance(GaussianMLERegressor().fit(X, y)).to_frame().round(4)
               intercept  income
    intercept   254.6283 -0.2028
    income       -0.2028  0.0002
    """
    found = Uncertainty.of(estimator, Options(X, y, **options))
    rows = np.flatnonzero(is_listed(found.model))
    if len(rows) > _MOST_COEFFICIENTS:
        raise ValueError(
            f"The covariance of {len(rows):,} coefficients is too large to form; the limit is "
            f"{_MOST_COEFFICIENTS:,}. summary has their errors, and estimate any contrast's."
        )
    root = found.reported_root()[rows, : found.fitted.root.shape[1]]
    rest = found.fitted.level_root(rows)
    names = coefficient_names(found.inner, found.model)
    matrix = root @ root.T + rest @ rest.T
    return Covariance([names[row] for row in rows], matrix, [f"covariance: {found.name}"])
