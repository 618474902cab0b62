"""Cross-validate any regressors on the same folds, and say which differences are real."""

from .compare import compare_models
from .held_out import cross_val_predict_dist
from .result import Comparison

__all__ = ["Comparison", "compare_models", "cross_val_predict_dist"]
