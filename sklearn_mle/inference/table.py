"""A model's summary: its coefficients, its terms, or for an automatic model its columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array
from ..additive.shapley import importances
from ..boosting.model import Boosted
from ..compose import Unwrapped
from ..distributions.base import check_level
from ..families.observed import OPEN
from ..fitting.method import Guard
from ..posterior.coefficients import Posterior
from ..posterior.model import Model
from ..report import Report, by_owner
from .fitted import TRANSFORMED_TARGET, find_model, readable_part, terms, why_no_errors
from .grouping import Term, group_terms, is_automatic
from .missing import missing_effects
from .overview import overview
from .term_tests import TermTests
from .thresholds import Thresholds
from .uncertainty import (
    COLUMNS,
    NOT_A_MAXIMUM,
    UNSHRUNK,
    Options,
    Uncertainty,
    is_at_maximum,
    is_listed,
)

#: A term with fewer effective degrees of freedom than this has been shrunk away.
_LEAST_DF = 0.01
#: The most terms of one parameter that are printed, and the most columns of an automatic model.
_MOST_TERMS, _MOST_COLUMNS = 20, 16
#: In a table of more rows than this, a term with more than a few is not printed level by level.
_LONG_TABLE, _FEW_LEVELS = 30, 4
_REASONS = {
    "aliased": "Aliased with other terms, so not determined and without a standard error",
    "bound": "At a bound, so without a standard error (use profile_interval)",
    "unbounded": "Without a finite estimate, so without a standard error",
    "shrunk": "Shrunk by a penalty, so with an interval but no p-value "
    "(to test plain columns, refit with method='ml' and no penalty)",
}
_REDUNDANT = (
    "A column for every level of a factor is one too many beside an intercept. For errors, pass "
    "the raw frame with no encoder, or use OneHotEncoder(drop='first') and "
    "SplineTransformer(include_bias=False). anova and estimate work as the model is."
)
_CLIPPED = "Far values of long-tailed columns were pulled in, so that they do not decide the noise."
_MORE = "plot.EffectDisplay draws each effect, and to_frame() has the coefficients."
_RATIOS = (
    "Estimates and intervals are exponentiated: ratios under a log link or for a log y, and odds "
    "ratios under a logit link. Tests are of a ratio of 1."
)


class Summary(Report):
    """What `summary` returns: it prints, renders in a notebook, and has ``to_frame()``.

    Attributes
    ----------
    by_column : Report or None
        Under ``terms="auto"``, the table that is printed: each column's importance and effect.
    missing : Report or None
        The effect of each number or date being missing, with its interval. It is printed too.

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
        by_column: Report | None = None,
        missing: Report | None = None,
    ) -> None:
        super().__init__(title, header, columns, notes)
        #: The columns of the table of terms, and the rows of coefficients that are not printed.
        self.terms, self._folded, self.by_column = dict(terms or {}), folded, by_column
        self.missing = missing

    def _tables(self) -> list[Mapping[str, Any]]:
        rows = slice(None) if self._folded is None else ~self._folded
        coefficients = {name: values[rows] for name, values in self.columns.items()}
        if "df" in coefficients and not np.isfinite(coefficients["df"].astype(float)).any():
            del coefficients["df"]  # the header says that the tests are z
        missing = self.missing.columns if self.missing else {}
        return [
            _brief(self.by_column) if self.by_column else self.terms,
            {name: values[:_MOST_COLUMNS] for name, values in missing.items()},
            coefficients,
        ]


def _brief(by_column: Report) -> dict[str, Any]:
    """Return the leading rows of an `overview` with few digits, and with no empty column."""
    table = {name: values[:_MOST_COLUMNS] for name, values in by_column.columns.items()}
    for name in ("estimate", "lower", "upper", "df", "p_value"):
        digits = 2 if name == "p_value" else 3
        table[name] = np.array([float(f"{value:.{digits}g}") for value in table[name]])
        if not np.isfinite(table[name]).any():
            del table[name]
    return table | {"importance": [f"{share:10.0%}" for share in table["importance"]]}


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
        if marked.any():
            yield f"{text}: {by_owner(zip(parameter[marked], names[marked]))}."


def _is_folded(term: Term, has_row: Array) -> bool:
    """Return whether a term's rows are left out of the printed table."""
    most = _FEW_LEVELS if term.penalised is None else 0
    return bool(has_row.sum() > _LONG_TABLE and has_row[term.places].sum() > most)


def _term_table(
    model: Posterior, terms: list[Term], uncertainty: Uncertainty | None
) -> tuple[dict[str, Array], list[str]]:
    """Return a row for each term that the data support, the most important first, and notes."""

    def is_shrunk_away(term: Term) -> bool:
        return term.penalised is not None and term.penalised.effective_df < _LEAST_DF

    kept, notes = [], []
    for index, parameter in enumerate(model.response.family.parameters):
        own = [term for term in terms if term.parameter == parameter and not is_shrunk_away(term)]
        if own and (shares := importances(model, index)) is not None:
            importance = {term.label: shares[[*term.columns]].sum() for term in own}
            own.sort(key=lambda term: -importance[term.label])
        kept += own[:_MOST_TERMS]
        if len(own) > _MOST_TERMS:
            notes.append(f"{parameter} has {len(own) - _MOST_TERMS} more terms, which anova lists.")
    if vanished := [(term.parameter, term.label) for term in terms if is_shrunk_away(term)]:
        notes.append(f"At the boundary of no effect: {by_owner(vanished)}.")
    fitted = [term.penalised for term in kept]
    columns = {
        "parameter": np.array([term.parameter for term in kept], object),
        "term": np.array([term.label for term in kept], object),
        "coefficients": np.array([len(term.places) for term in kept]),
        "effective_df": np.array([each and each.effective_df for each in fitted], float).round(2),
        "std": np.array([each and each.std for each in fitted], float),
    }
    if uncertainty is not None and kept:
        tests = TermTests(uncertainty).table(kept)
        columns["p_value"], notes = tests.columns["p_value"], notes + tests.notes
    return {n: v for n, v in columns.items() if v.dtype == object or not np.isnan(v).all()}, notes


def _exponentiated(columns: dict[str, Array]) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        ratios = {name: np.exp(columns[name]) for name in ("estimate", "lower", "upper")}
        return columns | ratios | {"std_error": columns["std_error"] * ratios["estimate"]}


def _by_terms(
    inner: Unwrapped, model: Posterior, uncertainty: Uncertainty | None
) -> tuple[dict[str, Array], Array, list[str]]:
    """Return the table of whole terms, the coefficients that are printed singly, and notes."""
    has_row, every = is_listed(model), group_terms(inner, model)
    shown, whole, notes = has_row.copy(), [], []
    for term in every:
        if folded := _is_folded(term, has_row):
            shown[term.places] = False
        if folded or term.penalised is not None:
            whole.append(term)
    if hidden := np.sum(has_row & ~shown):
        notes.append(
            f"The {hidden:,} coefficients of these terms are not printed. to_frame() has them."
        )
    table, term_notes = _term_table(model, whole, uncertainty)
    return table, shown, notes + term_notes


def _beside_columns(inner: Unwrapped, model: Posterior, count: int) -> tuple[Array, list[str]]:
    """Return the coefficients that are printed beside so many columns' `overview`, and notes."""
    shown, has_row = np.zeros(len(model.mode), bool), is_listed(model)
    for term in group_terms(inner, model):  # those that the user wrote, such as an Interaction
        shown[term.places] = term.penalised is None and not _is_folded(term, has_row)
    if thresholds := Thresholds.of(model):
        shown[thresholds.places] = True
    rest = f"by_column has all {count} columns. "
    return shown, [rest * (count > _MOST_COLUMNS) + _MORE]


def _arranged(
    table: Report,
    inner: Unwrapped,
    model: Posterior,
    uncertainty: Uncertainty | None,
    by_column: Report | None,
    missing: Report | None,
) -> Summary:
    """Name the rows of a table of all raw coefficients, and choose what is printed."""
    if by_column is None:
        term_table, shown, notes = _by_terms(inner, model, uncertainty)
    else:
        shown, notes = _beside_columns(inner, model, len(by_column.columns["column"]))
        term_table = {}
    parameter, names = np.array(terms(inner, model), dtype=object).T
    notes = [*(by_column.notes if by_column else ()), *table.notes, *notes]
    if missing is not None:
        count = len(missing.columns["term"])
        notes += missing.notes + [f"missing has all {count} such rows."] * (count > _MOST_COLUMNS)
    notes += _status_notes(model, parameter, names, shown)
    factors = (term.places for term in group_terms(inner, model) if len(term.places) > 1)
    if inner.steps and any((model.status[places] == "aliased").all() for places in factors):
        notes.append(_REDUNDANT)
    columns = {"parameter": parameter, "term": names} | table.columns
    order = np.flatnonzero(is_listed(model))
    if thresholds := Thresholds.of(model):
        parameter[thresholds.places], names[thresholds.places] = "threshold", thresholds.names
        order = order[np.argsort(parameter[order] == "threshold", kind="stable")]
    rows = {name: values[order] for name, values in columns.items()}
    folded = ~shown[order]
    return Summary(table.title, table.header, rows, notes, term_table, folded, by_column, missing)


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
        A long table is printed with its factors folded, and an automatic model as its columns in
        order of importance, but ``to_frame()`` has every row.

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
    title, added = type(inner.estimator).__name__, list[str]()
    if isinstance(model, Boosted):
        title, added = f"{title}: its readable model", list(model.notes)
        inner, model = find_model(estimator := readable_part(inner), networks=True)
    header, notes = _header(model), [*added, *model.notes]
    if Guard.CLIPPING.value in model.adjustments:
        notes.append(_CLIPPED)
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
        restate = thresholds.restated if thresholds else np.asarray
        columns = found.coefficient_columns(estimate, confidence, restate)
        for name in ("statistic", "p_value"):
            columns[name][model.status != ""] = np.nan
        if model.monotone and model.bounds is not None:
            columns |= {end: columns[end].clip(*model.bounds) for end in ("lower", "upper")}
        notes += [UNSHRUNK] * (found.covariance is not found.fitted)
        header[-1] += f"   {found.describe(confidence)}"
    if model.residual_df:
        header.append(f"residual standard error: {np.exp(estimate[-1]) * model.inflation:.6g}")
    if exponentiate:
        columns = _exponentiated(columns)
        notes.append(_RATIOS)
    by_column = None
    if is_automatic(inner) and model.background and model.predictor.terms[0].size > 1:
        by_column = overview(inner, model, found, confidence, exponentiate)
    missing = missing_effects(inner, model, found, confidence, exponentiate)
    return _arranged(Report(title, header, columns, notes), inner, model, found, by_column, missing)
