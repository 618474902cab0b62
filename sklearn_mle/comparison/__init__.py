"""Cross-validate any regressors on the same folds, and say which differences are real."""

from .compare import compare_models
from .result import Comparison

__all__ = ["Comparison", "compare_models"]
