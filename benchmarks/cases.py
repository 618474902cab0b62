"""Each model that `calls.py` times: how to draw its y, and its peers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import glum
import lmfit
import numpy as np
import scoringrules as rules
import statsmodels.api as sm
from calibration import SAMPLERS
from ondil import distributions
from ondil.estimators import OnlineDistributionalRegression
from scipy import sparse, special, stats
from sklearn import linear_model
from sklearn.neural_network import MLPRegressor
from statsmodels.othermod.betareg import BetaModel
from tweedie import tweedie

import sklearn_mle as mle


def identity_link(X, y):
    return linear_model.LinearRegression().fit(X, y).predict


def log_link(X, y):
    return linear_model.PoissonRegressor().fit(X, np.abs(y)).predict


def logit_link(X, y):
    return linear_model.LogisticRegression().fit(X, np.arange(len(y)) % 2).predict_proba


class Case(NamedTuple):
    model: Any
    #: Draws y from a generator and two link-scale signals.
    sample: Callable
    #: Each takes X, y and the weights. The fastest counts.
    fits: list[Callable]
    #: The model's parameters plugged into SciPy, and into a closed-form CRPS.
    plugged: Callable | None = None
    crps: Callable | None = None
    #: Takes X and y, and returns a peer's prediction that is the same arithmetic as ours.
    predictor: Callable = identity_link


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def statsmodels(kind, **options):
    """These take neither sparse input nor weights, so they get the array and no weights."""
    return lambda X, y, weight: kind(y, sm.add_constant(dense(X))).fit(**options)


def ondil(name, second="intercept"):
    distribution = getattr(distributions, name)()
    equation = dict.fromkeys(range(distribution.n_params), "intercept") | {0: "all", 1: second}
    model = OnlineDistributionalRegression(distribution, equation)
    return lambda X, y, weight: model.fit(dense(X), y, weight)


NEWTON = {"solver": "newton-cholesky", "tol": 1e-6}
POISSON = linear_model.PoissonRegressor(alpha=0, **NEWTON)
LOGISTIC = linear_model.LogisticRegression(C=np.inf, **NEWTON)


def glms(family, model):
    link = "logit" if family == "binomial" else "log"
    other = glum.GeneralizedLinearRegressor(family=family, link=link, alpha=0, gradient_tol=1e-6)
    return [model.fit, lambda X, y, weight: other.fit(X, y, sample_weight=weight)]


def powers(family, power):
    return glms(family, linear_model.TweedieRegressor(power=power, link="log", alpha=0, **NEWTON))


def saturation(X, top, rate, slope):
    return top * np.tanh(rate * X[:, 0]) + slope * X[:, 1]


def fit_lmfit(X, y, weight):
    weights = None if weight is None else np.sqrt(weight)
    return lmfit.Model(saturation).fit(y, X=dense(X), weights=weights, top=1, rate=1, slope=1)


def lmfit_curve(X, y):
    fit = fit_lmfit(X, y, None)
    return lambda new: fit.eval(X=dense(new))


def family(name, *peers, sample=None):
    """Return a family with its default features: only the first parameter follows X."""
    draw = sample or SAMPLERS[name]
    model = mle.DistributionalMLERegressor(name)
    return name, Case(model, lambda g, a, b: draw(g, a, 0 * b), *peers)


NORMAL = stats.norm, rules.crps_normal
LEAST_SQUARES = linear_model.LinearRegression()
NETWORK = {"hidden_layer_sizes": (64, 64), "random_state": 0}
CASES = dict(
    [
        (
            "Gaussian",
            Case(
                mle.GaussianMLERegressor(),
                lambda g, a, b: g.normal(a),
                [LEAST_SQUARES.fit],
                *NORMAL,
            ),
        ),
        (
            "Heteroscedastic",
            Case(
                mle.HeteroscedasticMLERegressor(),
                SAMPLERS["normal"],
                [ondil("Normal", "all")],
                *NORMAL,
            ),
        ),
        family("normal", [ondil("Normal")], *NORMAL),
        family("laplace", [statsmodels(sm.QuantReg)], stats.laplace, rules.crps_laplace),
        family("logistic", [ondil("Logistic")], stats.logistic, rules.crps_logistic),
        family(
            "gumbel",
            [ondil("ReverseGumbel")],
            stats.gumbel_r,
            lambda y, loc, scale: rules.crps_gev(y.squeeze(), 0.0, loc.squeeze(), scale.squeeze()),
        ),
        family(
            "student_t",
            [ondil("StudentT")],
            lambda loc, scale, df: stats.t(df, loc, scale),
            lambda y, loc, scale, df: rules.crps_t(y, df, loc, scale),
        ),
        family("sinh_arcsinh", []),
        family(
            "lognormal",
            [ondil("LogNormal")],
            lambda loc, scale: stats.lognorm(scale, 0, np.exp(loc)),
            rules.crps_lognormal,
            log_link,
        ),
        family(
            "gamma",
            powers("gamma", 2),
            lambda mean, phi: stats.gamma(1 / phi, 0, mean * phi),
            lambda y, mean, phi: rules.crps_gamma(y, 1 / phi, scale=mean * phi),
            log_link,
        ),
        family(
            "inverse_gaussian",
            powers("inverse.gaussian", 3),
            lambda mean, phi: stats.invgauss(mean * phi, 0, 1 / phi),
            None,
            log_link,
        ),
        family(
            "weibull",
            [ondil("Weibull")],
            lambda scale, shape: stats.weibull_min(shape, 0, scale),
            None,
            log_link,
        ),
        family(
            "tweedie",
            powers("tweedie (1.5)", 1.5),
            lambda mean, phi: tweedie(1.5, mean, phi),
            None,
            log_link,
            sample=lambda g, a, b: g.gamma(g.poisson(2 * np.exp(a / 2)), np.exp(a / 2) / 2),
        ),
        family(
            "poisson",
            glms("poisson", POISSON),
            stats.poisson,
            rules.crps_poisson,
            log_link,
            sample=lambda g, a, b: g.poisson(np.exp(1 + a)),
        ),
        family(
            "negative_binomial",
            [statsmodels(sm.NegativeBinomial, disp=0, maxiter=500)],
            lambda mean, phi: stats.nbinom(1 / phi, 1 / (1 + phi * mean)),
            lambda y, mean, phi: rules.crps_negbinom(y, 1 / phi, mu=mean),
            log_link,
            sample=lambda g, a, b: g.poisson(g.gamma(2.5, np.exp(a))),
        ),
        family(
            "zero_inflated_poisson",
            [statsmodels(sm.ZeroInflatedPoisson, disp=0, maxiter=500)],
            sm.distributions.zipoisson,
            None,
            log_link,
            sample=lambda g, a, b: g.poisson(np.exp(1 + a)) * (g.logistic(b) < 1),
        ),
        family(
            "binomial",
            glms("binomial", LOGISTIC),
            stats.bernoulli,
            lambda y, mean: rules.brier_score(y, mean),
            logit_link,
            sample=lambda g, a, b: g.binomial(1, special.expit(a)),
        ),
        family(
            "beta",
            [statsmodels(BetaModel, disp=0, maxiter=500)],
            lambda mean, phi: stats.beta(mean * phi, (1 - mean) * phi),
            lambda y, mean, phi: rules.crps_beta(y, mean * phi, (1 - mean) * phi),
            logit_link,
        ),
        (
            "Curve",
            Case(
                mle.CurveMLERegressor(saturation),
                lambda g, a, b: g.normal(a, 0.3),
                [fit_lmfit],
                *NORMAL,
                lmfit_curve,
            ),
        ),
        (
            "Networks",
            Case(
                mle.HeteroscedasticMLERegressor(**NETWORK),
                lambda g, a, b: g.normal(np.sin(4 * a), 0.3 * np.exp(b)),
                [MLPRegressor(early_stopping=True, **NETWORK).fit],
                *NORMAL,
                lambda X, y: MLPRegressor(max_iter=1, **NETWORK).fit(X, y).predict,
            ),
        ),
    ]
)
