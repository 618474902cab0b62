"""The families among which ``family="auto"`` chooses.

Each group's location parameters are alike enough for one fit to guide them all: that of its first
family. All the groups for one kind of y have their point masses at the same values.
"""

from .base import Family
from .box_cox import BoxCoxT
from .counts import NegativeBinomial, Poisson, ZeroInflatedNegativeBinomial, ZeroInflatedPoisson
from .extremes import GeneralizedExtremeValue, GeneralizedPareto
from .hurdle import Hurdle
from .location_scale import Gumbel, Laplace, Logistic, Normal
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
    *(LogNormal(), Gamma(), Weibull(), InverseGaussian()),
    *(LogLogistic(), BoxCoxT(), GeneralizedPareto()),
)
SHARES: Group = (Beta(),)
COUNTS: Group = (NegativeBinomial(), Poisson())
# The positive counts have the same distribution under a hurdle as with extra zeros.
TWO_PART_COUNTS: Group = (Hurdle(Poisson()), Hurdle(NegativeBinomial()))
INFLATED_COUNTS: Group = (*TWO_PART_COUNTS, ZeroInflatedPoisson(), ZeroInflatedNegativeBinomial())
SUMS_OF_AMOUNTS: Group = (Tweedie("auto"),)
TWO_PART_AMOUNTS: Group = tuple(map(Hurdle, POSITIVE))
BINARY: Group = (Binomial(),)
OUT_OF_TRIALS: Group = (BetaBinomial(), BinomialCounts())


def up_to(top: int) -> Group:
    """Return the families for ratings, and other counts that stop at a known top."""
    return BinomialCounts(top), BetaBinomial(top)
