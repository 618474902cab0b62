"""Maximum-likelihood regression for scikit-learn."""

from . import datasets, families, inference, metrics, plot, terms
from .comparison import compare_models
from .compose import predict_dist
from .estimators.curve import CurveMLERegressor
from .estimators.distributional import DistributionalMLERegressor, HeteroscedasticMLERegressor
from .estimators.gaussian import GaussianMLERegressor
from .exceptions import MisfitWarning, NoMaximumWarning
from .inference import summary

__version__ = "0.2.0.dev0"

__all__ = [
    "CurveMLERegressor",
    "DistributionalMLERegressor",
    "GaussianMLERegressor",
    "HeteroscedasticMLERegressor",
    "MisfitWarning",
    "NoMaximumWarning",
    "compare_models",
    "datasets",
    "families",
    "inference",
    "metrics",
    "plot",
    "predict_dist",
    "summary",
    "terms",
]
