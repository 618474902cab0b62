"""The distribution of y at given parameters, with none of their uncertainty."""

import numpy as np

from .._typing import Eta
from ..distributions import Mixture
from ..families import Family, StudentT
from .coefficients import Posterior


def with_dispersion(model: Posterior, family: Family, eta: Eta) -> tuple[Family, Eta]:
    """Return a plain family and its parameters, with any overdispersion or fitted tails."""
    if model.tails is not None:
        factor, df = np.log(model.tails)
        return StudentT(), [eta[0], eta[1] + factor, np.full((1,) * np.ndim(eta[1]), df)]
    if model.overdispersion is None:
        return family, eta
    return family.overdispersed(eta, model.overdispersion.dispersion(family.count_size(eta, 1.0)))


def member(family: Family, eta: Eta, n_rows: int) -> Mixture:
    """Return one member of a plain family for each row."""
    return Mixture(family, [np.broadcast_to(eta[0], (1, n_rows)), *map(np.atleast_2d, eta[1:])])
