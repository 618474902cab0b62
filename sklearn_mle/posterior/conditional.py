"""The distribution of y at given parameters, with none of their uncertainty."""

import numpy as np

from .._typing import Eta
from ..distributions import Mixture
from ..families import Family


def member(family: Family, eta: Eta, n_rows: int) -> Mixture:
    """Return one member of a plain family for each row."""
    return Mixture(family, [np.broadcast_to(eta[0], (1, n_rows)), *map(np.atleast_2d, eta[1:])])
