"""Plots of fitted models, in scikit-learn's manner. Drawing one needs matplotlib."""

from .bands import PredictionBandDisplay
from .calibration import CalibrationDisplay
from .centiles import CentileDisplay
from .coefficients import CoefficientDisplay
from .comparison import ComparisonDisplay
from .contributions import ContributionDisplay, ImportanceDisplay
from .effects import EffectDisplay
from .profile import ProfileDisplay
from .residuals import ResidualDisplay
from .survival import SurvivalDisplay
from .worm import WormDisplay

__all__ = [
    "CalibrationDisplay",
    "CentileDisplay",
    "CoefficientDisplay",
    "ComparisonDisplay",
    "ContributionDisplay",
    "EffectDisplay",
    "ImportanceDisplay",
    "PredictionBandDisplay",
    "ProfileDisplay",
    "ResidualDisplay",
    "SurvivalDisplay",
    "WormDisplay",
]
