"""Distributions of y: a log density per row and its derivatives."""

from .base import Family
from .counts import NegativeBinomial, Poisson, ZeroInflatedPoisson
from .custom import CustomFamily, ScipyFamily
from .location_scale import Gumbel, Laplace, Logistic, Normal
from .positive import Gamma, InverseGaussian, LogNormal, Weibull
from .proportions import Beta, Binomial
from .sinh_arcsinh import SinhArcsinh
from .student_t import StudentT
from .tweedie import Tweedie

#: The families that can be asked for by name.
FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        *(Normal, Laplace, Logistic, Gumbel, StudentT, SinhArcsinh),
        *(LogNormal, Gamma, InverseGaussian, Weibull, Tweedie),
        *(Poisson, NegativeBinomial, ZeroInflatedPoisson, Binomial, Beta),
    )
}

__all__ = [
    "FAMILIES",
    "Beta",
    "Binomial",
    "CustomFamily",
    "Family",
    "Gamma",
    "Gumbel",
    "InverseGaussian",
    "Laplace",
    "LogNormal",
    "Logistic",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "ScipyFamily",
    "SinhArcsinh",
    "StudentT",
    "Tweedie",
    "Weibull",
    "ZeroInflatedPoisson",
]
