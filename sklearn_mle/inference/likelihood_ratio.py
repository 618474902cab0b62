"""The likelihood-ratio test of nested models.

Twice the log of the ratio, the deviance D, is chi-squared in large samples. Under least squares on
n rows it is ``n * log(RSS0 / RSS1)``, a function of the F statistic, so its distribution is known:
exactly for linear models, and closely for curves (Bates and Watts, 1988). The gamma and inverse
Gaussian families tend to least squares as their dispersion falls (Jørgensen, 1987). In smooth
location-scale families, simulation shows the same rule to be close (benchmarks/small_samples.py).
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..posterior.coefficients import Posterior
from .fitted import find_testable

#: The rounding error of a deviance, for up to this many rows and then in proportion to them.
_ROUNDING, _ROUNDING_ROWS = 1e-6, 1000
#: A variance of zero is fitted as a tiny one, which may cost so much deviance for each row.
_LEAST_VARIANCE_COST = 1e-5


class LikelihoodRatioTest(NamedTuple):
    """Twice the gain in log-likelihood, its degrees of freedom, and the p-value.

    Examples
    --------
    >>> LikelihoodRatioTest(3.84, 1, 0.05).p_value
    0.05
    """

    statistic: float
    df: int
    p_value: float


def residual_df(model: Posterior) -> float | None:
    """Return the degrees of freedom of the noise, if it is one constant to which t and F apply."""
    family = model.response.family
    if not family.plain.f_tested or family.noise in model.response.recorded.pinned:
        return None
    noise = model.status[model.owners() == family.parameters[family.noise]]
    df = model.training.total - model.effective_df + 1
    return df if model.response.complete and np.sum(noise != "aliased") == 1 and df > 0 else None


def _maximum(estimator: Any) -> Posterior:
    _, model = find_testable(estimator)
    if model.method != "ml":
        raise ValueError(
            f"A {model.method} fit is not at the maximum of the likelihood, so its ratio has no "
            "known distribution. Refit with method='ml', alpha=0 and scale_alpha=0. "
            "With Smooth terms, use anova."
        )
    if not model.converged:
        raise ValueError(f"A fit that has not converged cannot be tested. {' '.join(model.notes)}")
    if (model.status == "bound").any():
        raise ValueError(
            "A coefficient is at a bound, where the test does not hold. Refit without it."
        )
    return model


def _n_variances(model: Posterior) -> int:
    return sum(len(each.places) for each in model.expander.components) if model.expander else 0


def _size(model: Posterior) -> float:
    return model.effective_df if model.n_parameters is None else model.n_parameters


def _log_likelihood(model: Posterior) -> float:
    return model.log_likelihood if model.n_parameters is None else model.marginal_log_likelihood


def _p_value(small: Posterior, large: Posterior, statistic: float, df: int) -> float:
    """Refer a deviance to F where the noise was estimated, and else to chi-squared."""
    p_value = special.chdtrc(df, statistic)
    alike = small.response.family.plain == large.response.family.plain
    is_mixed = large.n_parameters is not None
    if alike and not is_mixed and residual_df(small) and (noise_df := residual_df(large)):
        f = np.expm1(statistic / large.training.total) * noise_df / df
        p_value = special.fdtrc(df, noise_df, f)
    if alike and (wider := large.overdispersion) is not None:
        p_value = special.fdtrc(df, wider.df, statistic / df / wider.design_effect)
    lacks_variance = _n_variances(large) > _n_variances(small)
    if lacks_variance or large.response.family.plain.borders(small.response.family.plain):
        # At a boundary the deviance is an even mixture of two chi-squareds (Self and Liang, 1987).
        fewer = special.chdtrc(df - 1, statistic) if df > 1 else float(statistic < _ROUNDING)
        p_value = (p_value + fewer) / 2
    return float(p_value)


def likelihood_ratio_test(restricted: Any, full: Any) -> LikelihoodRatioTest:
    """Test whether a model fits better than a special case of it, beyond chance.

    Where both have one constant noise, in an uncensored normal, lognormal, gamma, inverse
    Gaussian, logistic, log-logistic, Gumbel or Weibull family, the p-value is that of the F test.
    So it is for default fits of overdispersed counts, with the deviance scaled. Otherwise it is
    chi-squared.

    That one model is a special case of the other is yours to know. If it lies at the other's
    boundary, as the Poisson does in the negative binomial, or lacks one of its `Random` terms, the
    p-value is the mean of the chi-squared ones for df and df - 1; with one df, that halves it.

    Parameters
    ----------
    restricted, full : fitted estimators
        Fitted to the same rows by plain maximum likelihood; in either order, and may be wrapped.

    Returns
    -------
    LikelihoodRatioTest
        With ``statistic``, ``df`` and ``p_value``.

    Examples
    --------
    The test for heteroscedasticity:

    >>> from sklearn_mle import GaussianMLERegressor, HeteroscedasticMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True)
    >>> constant = GaussianMLERegressor().fit(X, y)
    >>> varying = HeteroscedasticMLERegressor(method="ml").fit(X, y)
    >>> test = likelihood_ratio_test(constant, varying)
    >>> test.df, test.p_value < 1e-10
    (1, True)
    """
    small, large = sorted(map(_maximum, (restricted, full)), key=_size)
    if not small.training.matches(large.training):
        raise ValueError(
            "The models were fitted to different data. Refit both to the same rows, with the same "
            "weights and the same transform of y."
        )
    records = [(m.response.family.kind, m.response.censoring) for m in (small, large)]
    if records[0] != records[1] or small.response.truncation != large.response.truncation:
        raise ValueError(
            "The likelihoods measure different things: refit with the same censoring and "
            "truncation, and with families that are both discrete or both continuous."
        )
    df = round(_size(large) - _size(small))
    statistic = 2 * (_log_likelihood(large) - _log_likelihood(small))
    rounding = _ROUNDING * max(large.training.total / _ROUNDING_ROWS, 1)
    slack = rounding + _LEAST_VARIANCE_COST * large.training.n_rows * _n_variances(large)
    if df == 0 or statistic < -slack:
        raise ValueError(
            "Neither model is a special case of the other: the one with more coefficients must fit "
            "at least as well. Compare them by aic_, or with compare_models."
        )
    statistic = float(max(statistic, 0.0))
    return LikelihoodRatioTest(statistic, df, _p_value(small, large, statistic, df))
