"""The families among which ``family="auto"`` chooses.

Each group's location parameters are alike enough for one fit to guide them all: that of its first
family.
"""

from .base import Family
from .box_cox import BoxCoxT
from .clipped import Clipped
from .counts import NegativeBinomial, Poisson, ZeroInflatedNegativeBinomial, ZeroInflatedPoisson
from .extremes import GeneralizedExtremeValue, GeneralizedPareto
from .hurdle import Hurdle
from .location_scale import Gumbel, Laplace, Logistic, Normal
from .ordinal import Ordinal
from .positive import Gamma, InverseGaussian, LogLogistic, LogNormal, Weibull
from .proportions import Beta, Binomial
from .sinh_arcsinh import SinhArcsinh
from .student_t import StudentT
from .trials import BetaBinomial, BinomialCounts
from .tweedie import Tweedie

Group = tuple[Family, ...]

REAL: Group = (
    *(Normal(), StudentT(), Logistic(), Laplace()),
    *(Gumbel(), SinhArcsinh(), GeneralizedExtremeValue()),
)
POSITIVE: Group = (
    *(LogNormal(), Gamma(), Weibull()),
    *(LogLogistic(), BoxCoxT(), GeneralizedPareto()),
)
#: Its relative noise grows with its mean, so the lognormal cannot guide it.
FIRST_PASSAGES: Group = (InverseGaussian(),)
SHARES: Group = (Beta(),)
COUNTS: Group = (NegativeBinomial(), Poisson())
TWO_PART_COUNTS: Group = (Hurdle(NegativeBinomial()), Hurdle(Poisson()))
INFLATED_COUNTS: Group = (ZeroInflatedNegativeBinomial(), ZeroInflatedPoisson())
SUMS_OF_AMOUNTS: Group = (Tweedie("auto"),)
TWO_PART_AMOUNTS: Group = tuple(map(Hurdle, POSITIVE))
TWO_PART_PASSAGES: Group = tuple(map(Hurdle, FIRST_PASSAGES))
SIGNED_WITH_ZEROS: Group = (Hurdle(Normal()), Hurdle(StudentT()))
BINARY: Group = (Binomial(),)
ORDERED: Group = (Ordinal(),)
OUT_OF_TRIALS: Group = (BetaBinomial(), BinomialCounts())


def is_fragile(family: Family) -> bool:
    """Return whether a family needs more care than a model of many terms gets.

    Some have a kink, or a noise that follows the mean. In some the location moves with the noise,
    which `guards.tempered_mean` does not allow for. In the others, a scale or a shape that is a
    little too large leaves no mean. Recalibration gives the rest of the families their shapes.
    """
    base = family.family if isinstance(family, Hurdle) else family
    tailed = LogLogistic | GeneralizedPareto | GeneralizedExtremeValue
    return isinstance(base, Laplace | InverseGaussian | Gumbel | SinhArcsinh | tailed)


def up_to(top: int) -> Group:
    """Return the families for ratings, and other counts that stop at a known top."""
    return BetaBinomial(top), BinomialCounts(top)


def clipped(low: float | None, high: float | None, is_positive: bool) -> list[Group]:
    """Return the groups for values that pile up at a floor or a ceiling."""
    return [(Clipped(base, low, high),) for base in [LogNormal()] * is_positive + [Normal()]]
