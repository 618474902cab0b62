"""Maximum-likelihood regression for scikit-learn."""

from . import datasets, families, metrics
from .compose import predict_dist
from .estimators.distributional import DistributionalMLERegressor, HeteroscedasticMLERegressor
from .estimators.gaussian import GaussianMLERegressor
from .exceptions import NoMaximumWarning

__version__ = "0.1.0"

__all__ = [
    "DistributionalMLERegressor",
    "GaussianMLERegressor",
    "HeteroscedasticMLERegressor",
    "NoMaximumWarning",
    "datasets",
    "families",
    "metrics",
    "predict_dist",
]
