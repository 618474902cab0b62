"""The table of coefficients, led by that of the terms whose coefficients say little singly."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array
from ..compose import Unwrapped
from ..data.columns import listed
from ..distributions.base import check_level
from ..families.observed import OPEN
from ..posterior.coefficients import Posterior
from ..posterior.model import Model
from ..report import Report
from .fitted import TRANSFORMED_TARGET, find_model, terms, why_no_errors
from .grouping import Term, group_terms
from .term_tests import TermTests
from .thresholds import Thresholds
from .uncertainty import COLUMNS, NOT_A_MAXIMUM, Options, Uncertainty, is_at_maximum, is_listed

#: A term with fewer effective degrees of freedom than this has been shrunk away.
_LEAST_DF = 0.01
#: The most terms of one parameter that are printed.
_MOST_TERMS = 20
#: In a table of more rows than this, a term with more than a few is not printed level by level.
_LONG_TABLE, _FEW_LEVELS = 30, 4
_REASONS = {
    "aliased": "Aliased with other terms, so not determined and without a standard error",
    "bound": "At a bound, so without a standard error (use profile_interval)",
    "unbounded": "Without a finite estimate, so without a standard error",
    "shrunk": "Shrunk by a penalty, so with a posterior interval at that penalty but no p-value "
    "(to test plain columns, refit with method='ml' and no penalty)",
}
_REDUNDANT = (
    "A column for every level of a factor is one too many beside an intercept. For errors, pass "
    "the raw frame with no encoder, or use OneHotEncoder(drop='first') and "
    "SplineTransformer(include_bias=False). anova and estimate work as the model is."
)
_RATIOS = (
    "Estimates and intervals are exponentiated: ratios under a log link or for a log y, and odds "
    "ratios under a logit link. Tests are of a ratio of 1."
)


class Summary(Report):
    """What `summary` returns: it prints, renders in a notebook, and has ``to_frame()``.

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> table = GaussianMLERegressor().fit(*datasets.load_engel(return_X_y=True)).summary()
    >>> table.columns["std_error"].round(3)
    array([1.5957e+01, 1.4000e-02])
    """

    def __init__(
        self,
        title: str,
        header: Sequence[str],
        columns: Mapping[str, Any],
        notes: Sequence[str] = (),
        terms: Mapping[str, Any] | None = None,
        folded: Array | None = None,
    ) -> None:
        super().__init__(title, header, columns, notes)
        #: The columns of the table of terms, and the rows of coefficients that are not printed.
        self.terms, self._folded = dict(terms or {}), folded

    def _tables(self) -> list[Mapping[str, Any]]:
        rows = slice(None) if self._folded is None else ~self._folded
        return [self.terms, {name: values[rows] for name, values in self.columns.items()}]


def _header(model: Model) -> list[str]:
    response, training = model.response, model.training
    links = ", ".join(map("{} ({})".format, response.family.parameters, response.family.links))
    limits = {"censoring": response.censoring, "truncation": response.truncation}
    weights = f", total weight {training.total:g}" if training.total != training.n_rows else ""
    fit = f"log-likelihood: {model.log_likelihood:.6g}"
    if isinstance(model, Posterior) and model.n_parameters is not None:
        fit = f"marginal log-likelihood: {model.marginal_log_likelihood:.6g}   conditional {fit}"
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


def _status_notes(model: Posterior, parameter: Array, names: Array, shown: Array) -> Iterator[str]:
    for code, text in _REASONS.items():
        # Shrunk levels that are not printed need no explanation.
        marked = (model.status == code) & (shown | (code != "shrunk"))
        for owner in dict.fromkeys(parameter[marked]):
            yield f"{text}: {owner} {listed(list(names[marked & (parameter == owner)]))}."


def _is_folded(term: Term, has_row: Array) -> bool:
    """Return whether a term's rows are left out of the printed table."""
    most = _FEW_LEVELS if term.penalised is None else 0
    return bool(has_row.sum() > _LONG_TABLE and has_row[term.places].sum() > most)


def _term_table(
    terms: list[Term], uncertainty: Uncertainty | None
) -> tuple[dict[str, Array], list[str]]:
    """Return a row for each term that the data support, the most flexible first, and notes."""

    def size(term: Term) -> float:
        return len(term.places) if term.penalised is None else term.penalised.effective_df

    kept, notes = [], []
    for parameter in dict.fromkeys(term.parameter for term in terms):
        own = [term for term in terms if term.parameter == parameter and size(term) >= _LEAST_DF]
        kept += sorted(own, key=size, reverse=True)[:_MOST_TERMS]
        if len(own) > _MOST_TERMS:
            notes.append(
                f"{parameter} has {len(own) - _MOST_TERMS} smaller terms, which anova lists."
            )
    if vanished := [f"{term.parameter}: {term.label}" for term in terms if size(term) < _LEAST_DF]:
        notes.append(f"At the boundary of no effect: {listed(vanished)}.")
    fitted = [term.penalised for term in kept]
    columns = {
        "parameter": np.array([term.parameter for term in kept], object),
        "term": np.array([term.label for term in kept], object),
        "coefficients": np.array([len(term.places) for term in kept]),
        "effective_df": np.array([each and each.effective_df for each in fitted], float).round(2),
        "std": np.array([each and each.std for each in fitted], float),
    }
    if uncertainty is not None and kept:
        tests, reasons = TermTests(uncertainty).table(kept)
        columns["p_value"], notes = tests["p_value"], notes + reasons
    return {n: v for n, v in columns.items() if v.dtype == object or not np.isnan(v).all()}, notes


def _exponentiated(columns: dict[str, Array]) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        ratios = {name: np.exp(columns[name]) for name in ("estimate", "lower", "upper")}
        return columns | ratios | {"std_error": columns["std_error"] * ratios["estimate"]}


def _arranged(
    table: Report, inner: Unwrapped, model: Posterior, uncertainty: Uncertainty | None
) -> Summary:
    """Name the rows of a table of all raw coefficients, and fold those of large terms."""
    has_row, every = is_listed(model), group_terms(inner, model)
    shown, whole, notes = has_row.copy(), [], list(table.notes)
    for term in every:
        if folded := _is_folded(term, has_row):
            shown[term.places] = False
        if folded or term.penalised is not None:
            whole.append(term)
    if hidden := np.sum(has_row & ~shown):
        notes.append(
            f"The {hidden:,} coefficients of these terms are not printed. to_frame() has them."
        )
    term_table, term_notes = _term_table(whole, uncertainty)
    parameter, names = np.array(terms(inner, model), dtype=object).T
    notes += [*term_notes, *_status_notes(model, parameter, names, shown)]
    factors = (term.places for term in every if len(term.places) > 1)
    if inner.steps and any((model.status[places] == "aliased").all() for places in factors):
        notes.append(_REDUNDANT)
    columns = {"parameter": parameter, "term": names} | table.columns
    order = np.flatnonzero(has_row)
    if thresholds := Thresholds.of(model):
        parameter[thresholds.places], names[thresholds.places] = "threshold", thresholds.names
        order = order[np.argsort(parameter[order] == "threshold", kind="stable")]
    rows = {name: values[order] for name, values in columns.items()}
    return Summary(table.title, table.header, rows, notes, term_table, ~shown[order])


def summary(
    estimator: Any,
    X: Any = None,
    y: ArrayLike | None = None,
    *,
    covariance: str = "model",
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    confidence: float = 0.95,
    lags: int | None = None,
    exponentiate: bool = False,
) -> Summary:
    """Return a model's coefficients, on the link scale, with errors, tests and intervals.

    Whatever is not valid is withheld, and a note says why.

    Parameters
    ----------
    estimator : fitted estimator
        One of this package's, inside any nesting of pipelines, searches and target transforms.
    X, y, sample_weight : optional
        The training data. Every ``covariance`` but "model" needs it.
    covariance : {"model", "HC0", "HC1", "HC3", "cluster", "HAC"}, default="model"
        "model" trusts the family. The HC sandwiches do not. "cluster" also lets the rows within a
        group depend on each other, and "HAC" (Newey-West) those that are near in a series.
    groups : array-like of shape (n_samples,), optional
        Each row's cluster.
    confidence : float, default=0.95
    lags : int, optional
        For "HAC", whose rows must be in order of time. By default it is chosen from the data.
    exponentiate : bool, default=False
        Report ratios: the exponential of each estimate and of its interval.

    Returns
    -------
    Summary
        With the columns parameter, term, estimate, std_error, statistic, p_value, lower and upper.
        A long table is printed with its factors folded, but ``to_frame()`` has every row.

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
    options = Options(X, y, covariance, groups, sample_weight, lags)
    inner, model = find_model(estimator, networks=True)
    title, header, notes = type(inner.estimator).__name__, _header(model), list(model.notes)
    if inner.target_steps:
        notes.append(TRANSFORMED_TARGET)
    if not isinstance(model, Posterior):
        notes.append("A network has no table of coefficients.")
        return Summary(title, header, dict.fromkeys(("parameter", "term", *COLUMNS), ()), notes)

    estimate, found = model.predictor.in_user_units(model.mode), None
    if thresholds := Thresholds.of(model):
        estimate[thresholds.places] = thresholds.values
    columns = {name: np.full(len(estimate), np.nan) for name in COLUMNS} | {"estimate": estimate}
    header.append(f"method: {model.method}")
    if reason := why_no_errors(model):
        notes.append(reason)
    elif not is_at_maximum(model):
        notes.append(NOT_A_MAXIMUM)
    else:
        found = Uncertainty.of(estimator, options)
        df, errors = found.coefficient_df(), found.coefficient_errors()
        if thresholds:
            errors[thresholds.places] = thresholds.errors(found.reported_root())
            df = np.where(np.isin(np.arange(len(df)), thresholds.places), df[0], df)
        columns = found.columns(estimate, errors, confidence, df)
        for name in ("statistic", "p_value"):
            columns[name][model.status != ""] = np.nan
        if model.monotone and model.bounds is not None:
            columns |= {end: columns[end].clip(*model.bounds) for end in ("lower", "upper")}
        notes += found.df_notes(df[model.status == ""])
        header[-1] += f"   {found.describe(confidence)}"
    if model.residual_df:
        header.append(f"residual standard error: {np.exp(estimate[-1]) * model.inflation:.6g}")
    if exponentiate:
        columns = _exponentiated(columns)
        notes.append(_RATIOS)
    return _arranged(Report(title, header, columns, notes), inner, model, found)
