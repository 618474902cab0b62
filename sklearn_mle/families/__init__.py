"""Distributions of y: a log density per row and its derivatives."""

from .base import Family
from .box_cox import BoxCoxT
from .clipped import Clipped
from .counts import NegativeBinomial, Poisson, ZeroInflatedNegativeBinomial, ZeroInflatedPoisson
from .custom import CustomFamily, ScipyFamily
from .extremes import GeneralizedExtremeValue, GeneralizedPareto
from .hurdle import Hurdle
from .location_scale import Gumbel, Laplace, Logistic, Normal
from .names import FAMILIES
from .ordinal import Ordinal
from .positive import Gamma, InverseGaussian, LogLogistic, LogNormal, Weibull
from .proportions import Beta, Binomial
from .sinh_arcsinh import SinhArcsinh
from .student_t import StudentT
from .trials import BetaBinomial
from .tweedie import Tweedie

__all__ = [
    "FAMILIES",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "BoxCoxT",
    "Clipped",
    "CustomFamily",
    "Family",
    "Gamma",
    "GeneralizedExtremeValue",
    "GeneralizedPareto",
    "Gumbel",
    "Hurdle",
    "InverseGaussian",
    "Laplace",
    "LogLogistic",
    "LogNormal",
    "Logistic",
    "NegativeBinomial",
    "Normal",
    "Ordinal",
    "Poisson",
    "ScipyFamily",
    "SinhArcsinh",
    "StudentT",
    "Tweedie",
    "Weibull",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
]
