"""The value of a marginal likelihood, with its constants, by Laplace's method.

It is exact for the mean of a normal family (Harville, 1974; Wood, 2011).
"""

import numpy as np

from .._typing import Array
from ..linalg.curvature import Curvature, Inverse


def log_integral(mode: Array, curvature: Curvature, precision: Array, maximised: Array) -> float:
    """Return what integrating coefficients out adds to the log-likelihood at their mode.

    ``curvature`` is penalised, and ``precision`` is zero where a prior is flat. Those that are
    marked as ``maximised`` stay at the mode. The flat priors' constant is left to the caller.
    """
    log_prior = (np.log(precision[precision > 0]).sum() - precision @ mode**2) / 2
    return float(log_prior - Inverse.given(curvature, maximised).half_log_determinant)
