"""Maximum-likelihood regression for scikit-learn."""

from . import datasets, families, inference, metrics, plot, terms
from .comparison import compare_models, cross_val_predict_dist
from .compose import predict_dist, predict_interval, predict_quantile
from .estimators.boosted import BoostedMLERegressor
from .estimators.classifier import MLEClassifier
from .estimators.curve import CurveMLERegressor
from .estimators.distributional import DistributionalMLERegressor, HeteroscedasticMLERegressor
from .estimators.gaussian import GaussianMLERegressor
from .exceptions import DataWarning, MisfitWarning, NoMaximumWarning
from .inference import summary
from .totals import predict_total

__version__ = "0.2.0.dev0"

__all__ = [
    "BoostedMLERegressor",
    "CurveMLERegressor",
    "DataWarning",
    "DistributionalMLERegressor",
    "GaussianMLERegressor",
    "HeteroscedasticMLERegressor",
    "MLEClassifier",
    "MisfitWarning",
    "NoMaximumWarning",
    "compare_models",
    "cross_val_predict_dist",
    "datasets",
    "families",
    "inference",
    "metrics",
    "plot",
    "predict_dist",
    "predict_interval",
    "predict_quantile",
    "predict_total",
    "summary",
    "terms",
]
