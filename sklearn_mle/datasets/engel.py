"""Engel's household budgets."""

from importlib.resources import files
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._extras import require

_DESCRIPTION = """\
Annual income and food expenditure, in Belgian francs, of 235 working-class households.

Collected by Ernst Engel (1857), and used by Koenker and Bassett (1982), "Robust Tests of
Heteroscedasticity Based on Regression Quantiles", Econometrica 50, 43-61. Public domain; taken from
statsmodels, which has it from R's quantreg."""


def load_engel(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Load the income and food expenditure of 235 Belgian households in 1857.

    The richer the household, the more its spending varies. ``DESCR`` has the data's credit.

    Parameters
    ----------
    return_X_y : bool, default=False
        Return ``(data, target)`` instead of a Bunch.
    as_frame : bool, default=False
        Return pandas objects.

    Returns
    -------
    Bunch
        With ``data`` of shape (235, 1), ``target``, ``feature_names``, ``frame`` and ``DESCR``.

    Examples
    --------
    >>> load_engel().data.shape
    (235, 1)
    """
    lines = files("sklearn_mle.datasets").joinpath("engel.csv").read_text().splitlines()
    values, frame = np.loadtxt(lines[1:], delimiter=","), None
    X, y = values[:, :1], values[:, 1]
    if as_frame:
        frame = require("pandas", "pandas").DataFrame(values, columns=lines[0].split(","))
        X, y = frame[["income"]], frame["foodexp"]
    if return_X_y:
        return X, y
    return Bunch(data=X, target=y, feature_names=["income"], frame=frame, DESCR=_DESCRIPTION)
