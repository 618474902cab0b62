"""Standard errors, tests and intervals for fitted models."""

from .likelihood_ratio import LikelihoodRatioTest, likelihood_ratio_test
from .profile import profile_interval, profile_likelihood
from .table import Summary, summary

__all__ = [
    "LikelihoodRatioTest",
    "Summary",
    "likelihood_ratio_test",
    "profile_interval",
    "profile_likelihood",
    "summary",
]
