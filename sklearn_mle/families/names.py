"""The families that can be asked for by name."""

from collections.abc import Mapping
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

#: The name of the first parameter, whatever else its family calls it.
LOCATION = "loc"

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


def own_name(family: Family, name: Any) -> Any:
    """Return the family's own name for "loc", and any other name as it is."""
    return family.parameters[0] if name == LOCATION and name not in family.parameters else name


def parameter_index(family: Family, name: str | None) -> int:
    """Return a parameter's position. None and "loc" stand for the first, in any family."""
    if name in family.parameters:
        return family.parameters.index(name)
    if name not in (None, LOCATION):
        names = list(dict.fromkeys([LOCATION, *family.parameters]))
        raise ValueError(f"parameter must be one of {names}, got {name!r}.")
    return 0


def with_own_names(given: Any, family: Family) -> Any:
    """Return a dict by parameter, with the key "loc" changed to the family's own name for that."""
    if not isinstance(given, Mapping) or family.parameters[0] in given:
        return given
    return {own_name(family, name): value for name, value in given.items()}


class ByParameter(dict[str, Any]):
    """Values by the names of a family's parameters, of which "loc" also finds the first."""

    def __missing__(self, name: str) -> Any:
        if name != LOCATION or not self:
            raise KeyError(name)
        return next(iter(self.values()))
