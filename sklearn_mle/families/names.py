"""The families that can be asked for by name."""

from copy import copy
from typing import Any

from .base import Family
from .box_cox import BoxCoxT
from .counts import NegativeBinomial, Poisson, ZeroInflatedNegativeBinomial, ZeroInflatedPoisson
from .extremes import GeneralizedExtremeValue, GeneralizedPareto
from .location_scale import Gumbel, Laplace, Logistic, Normal
from .ordinal import Ordinal
from .positive import Gamma, InverseGaussian, LogLogistic, LogNormal, Weibull
from .proportions import Beta, Binomial
from .sinh_arcsinh import SinhArcsinh
from .student_t import StudentT
from .trials import BetaBinomial
from .tweedie import Tweedie

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        *(Normal, Laplace, Logistic, Gumbel, StudentT, SinhArcsinh, GeneralizedExtremeValue),
        *(LogNormal, LogLogistic, Gamma, InverseGaussian, Weibull, BoxCoxT, GeneralizedPareto),
        *(Tweedie, Poisson, NegativeBinomial, ZeroInflatedPoisson, ZeroInflatedNegativeBinomial),
        *(Binomial, BetaBinomial, Beta),
    )
}
#: The ordinal family is not among those, since it has no distribution until y gives it its levels.
_NAMED = FAMILIES | {Ordinal.name: Ordinal}


def read_family(family: Any) -> Family:
    """Return the family that a name stands for, or a copy that ``set_params`` will not reach."""
    if isinstance(family, Family):
        return copy(family)
    if not (isinstance(family, str) and family in _NAMED):
        raise ValueError(
            f"family must be a Family instance or one of {list(_NAMED)}, got {family!r}. "
            "DistributionalMLERegressor also takes 'auto'."
        )
    return _NAMED[family]()
