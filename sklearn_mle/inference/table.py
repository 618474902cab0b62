"""The table of coefficients."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .._typing import Array
from ..data.columns import listed
from ..distributions.base import check_level
from ..families.observed import OPEN
from ..posterior.coefficients import Posterior
from ..posterior.model import Model
from ..posterior.training import AMBIGUOUS_WEIGHTS
from ..report import Report
from ..terms.formula import FittedTerm
from .fitted import find_model, terms, training_likelihood
from .sandwich import sandwich

_COVARIANCES = ("model", "HC0", "HC1", "HC3", "cluster")
_COLUMNS = ("parameter", "term", "estimate", "std_error", "statistic", "p_value", "lower", "upper")
#: A term with fewer effective degrees of freedom than this has been shrunk away.
_LEAST_DF = 0.01
_REASONS = {
    "aliased": "Aliased with other terms, so not determined and without a standard error",
    "bound": "At a bound, so without a standard error (use profile_interval)",
    "unbounded": "Without a finite estimate, so without a standard error",
    "shrunk": "Shrunk by a penalty, so with a posterior interval at that strength but no p-value "
    "(to test plain columns, refit with method='ml' and no penalty)",
}


class Summary(Report):
    """What `summary` returns: it prints, renders in a notebook, and has ``to_frame()``.

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> table = GaussianMLERegressor().fit(*datasets.load_engel(return_X_y=True)).summary()
    >>> table.columns["std_error"].round(3)
    array([1.5957e+01, 1.4000e-02])
    """


def _header(model: Model) -> list[str]:
    response, training = model.response, model.training
    links = ", ".join(map("{} ({})".format, response.family.parameters, response.family.links))
    limits = {"censoring": response.censoring, "truncation": response.truncation}
    weights = f", total weight {training.total:g}" if training.total != training.n_rows else ""
    fit = f"log-likelihood: {model.log_likelihood:.6g}"
    if isinstance(model, Posterior) and np.isfinite(count := model.effective_df):
        aic, bic = model.criteria(model.log_likelihood)
        fit += f"   effective df: {count:.4g}   AIC: {aic:.6g}   BIC: {bic:.6g}"
    return [
        f"family: {response.family.name}   parameters (links): {links}",
        *(f"{name}: {value}" for name, value in limits.items() if value != OPEN),
        f"rows: {training.n_rows:,}{weights}   converged: {'yes' if model.converged else 'no'}"
        f"   iterations: {model.n_iter}",
        fit,
    ]


def _term_lines(model: Posterior) -> list[str]:
    """Return a line for each penalised term that the data support, the most flexible first."""
    if model.formula is None:
        return []
    penalised = {piece.label for piece in model.formula.pieces if piece.prior != "plain"}
    terms = [FittedTerm(*term) for term in model.formula.terms if term[1] in penalised]
    lines = [
        f"{term.parameter}: {term.label}   effective df: {term.effective_df:.3g}"
        + ("" if term.std is None else f"   std: {term.std:.5g}")
        for term in sorted(terms, key=lambda term: -term.effective_df)
        if term.effective_df >= _LEAST_DF
    ]
    if vanished := [f"{t.parameter}: {t.label}" for t in terms if t.effective_df < _LEAST_DF]:
        lines.append(f"at the boundary of no effect: {listed(vanished)}")
    return lines


def _model_errors(model: Posterior) -> tuple[Array, float | None]:
    root, df = model.predictor.in_user_units(model.root), model.residual_df
    if model.method == "marginal" and model.response.family.spread:  # the noise was estimated
        df = max(model.training.total - model.effective_df + 1, 1)
    if model.overdispersion is not None:
        df = model.overdispersion.df
    return np.linalg.norm(root, axis=1) * model.inflation, df


def summary(
    estimator: Any,
    X: Any = None,
    y: ArrayLike | None = None,
    *,
    covariance: str = "model",
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Summary:
    """Return a model's coefficients, on the link scale, with errors, tests and intervals.

    Whatever is not valid is withheld, and a note says why.

    Parameters
    ----------
    estimator : fitted estimator
        One of this package's, inside any nesting of pipelines, searches and target transforms.
    X, y, sample_weight : optional
        The training data. Every ``covariance`` but "model" needs it.
    covariance : {"model", "HC0", "HC1", "HC3", "cluster"}, default="model"
        "model" trusts the family. The HC sandwiches do not, and "cluster" also lets the rows within
        a group depend on each other.
    groups : array-like of shape (n_samples,), optional
        Each row's cluster.
    confidence : float, default=0.95

    Returns
    -------
    Summary
        With the columns parameter, term, estimate, std_error, statistic, p_value, lower and upper.

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> model = GaussianMLERegressor().fit(X, y)
    >>> summary(model, X, y, covariance="HC3").to_frame()[["term", "std_error"]].round(3)
            term  std_error
    0  intercept     59.955
    1     income      0.066
    """
    check_level(confidence, "confidence")
    if covariance not in _COVARIANCES:
        raise ValueError(f"covariance must be one of {_COVARIANCES}, got {covariance!r}.")
    if groups is not None and covariance != "cluster":
        raise ValueError("groups is used only with covariance='cluster'.")
    inner, model = find_model(estimator)
    title, header, notes = type(inner.estimator).__name__, _header(model), list(model.notes)
    if inner.target_steps:
        notes.append("These figures describe the transformed target.")
    if not isinstance(model, Posterior):
        notes.append("A network has no table of coefficients.")
        return Summary(title, header, {name: [] for name in _COLUMNS}, notes)

    estimate, status = model.predictor.in_user_units(model.mode), model.status
    error, df = np.full(len(estimate), np.nan), None
    if reason := model.withheld or (model.training.ambiguous and AMBIGUOUS_WEIGHTS):
        notes.append(reason)
    elif model.converged or (status == "unbounded").any():
        error, df = _model_errors(model)
        if covariance != "model":
            likelihood = training_likelihood(inner, X, y, sample_weight)
            robust, df = sandwich(model, likelihood, covariance, groups)
            error = np.where(status == "shrunk", error, robust)  # a sandwich omits the prior's part
        error[(status != "") & (status != "shrunk")] = np.nan
    else:
        notes.append("Standard errors are withheld, because they describe a maximum.")

    with np.errstate(all="ignore"):
        statistic = np.where(status == "", estimate / error, np.nan)
    p_value = 2 * special.stdtr(df or np.inf, -np.abs(statistic))
    margin = error * special.stdtrit(df or 1e300, (1 + confidence) / 2)
    parameter, term = np.array(terms(inner, model), dtype=object).T
    for code, text in _REASONS.items():
        for name in dict.fromkeys(parameter[status == code]):
            notes.append(
                f"{text}: {name} {listed(list(term[(status == code) & (parameter == name)]))}."
            )
    test = f"t with {df:.6g} df" if df else "z"
    header.append(
        f"method: {model.method}   covariance: {covariance}   statistic: {test}"
        f"   intervals: {100 * confidence:g}%"
    )
    header += _term_lines(model)
    if model.residual_df:
        header.append(f"residual standard error: {np.exp(estimate[-1]) * model.inflation:.6g}")
    values = (
        parameter,
        term,
        estimate,
        error,
        statistic,
        p_value,
        estimate - margin,
        estimate + margin,
    )
    return Summary(
        title,
        header,
        {n: v[(status != "absent") & (status != "basis")] for n, v in zip(_COLUMNS, values)},
        notes,
    )
