"""Plots of fitted models, in scikit-learn's manner. Drawing one needs matplotlib."""

from .bands import PredictionBandDisplay
from .calibration import CalibrationDisplay
from .coefficients import CoefficientDisplay
from .comparison import ComparisonDisplay
from .profile import ProfileDisplay
from .residuals import ResidualDisplay

__all__ = [
    "CalibrationDisplay",
    "CoefficientDisplay",
    "ComparisonDisplay",
    "PredictionBandDisplay",
    "ProfileDisplay",
    "ResidualDisplay",
]
