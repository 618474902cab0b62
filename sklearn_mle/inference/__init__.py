"""Standard errors, tests and intervals for fitted models."""

from .covariance_table import Covariance, covariance
from .derived import estimate
from .explanation import Contributions, contributions
from .influence import diagnostics
from .likelihood_ratio import LikelihoodRatioTest, likelihood_ratio_test
from .margins import marginal_effects
from .means import MarginalMeans, marginal_means
from .profile import profile_interval, profile_likelihood
from .table import Summary, summary
from .term_tests import anova
from .variance_components import variance_components

__all__ = [
    "Contributions",
    "Covariance",
    "LikelihoodRatioTest",
    "MarginalMeans",
    "Summary",
    "anova",
    "contributions",
    "covariance",
    "diagnostics",
    "estimate",
    "likelihood_ratio_test",
    "marginal_effects",
    "marginal_means",
    "profile_interval",
    "profile_likelihood",
    "summary",
    "variance_components",
]
