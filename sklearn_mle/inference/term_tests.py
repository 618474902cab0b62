"""One Wald test for each whole term, given the rest.

A penalised term's smoothing parameter was chosen to suit its estimate, so its test undoes the
penalty. With posterior mean b, covariance V and prior precision P, the score for the term is
``V^-1 b`` and its information is ``V^-1 - P``; neither depends on the smoothing parameter. The test
takes the best-informed directions of the score, as Neyman's (1937) smooth test does. A random
effect's is Lin's (1997) sum of the levels' squared scores, which for balanced normal groups is
their F test. In other families the fit keeps the effects' means, which give no scores. So their
variance is tested by the scaled chi-squared that gives its interval.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, special

from .._typing import Array
from ..data.columns import labels
from ..linalg.design import WIDE
from ..posterior.covariance import unit_rows
from ..report import Report, by_owner
from .fitted import terms as coefficient_labels
from .grouping import Term, group_terms
from .hypotheses import Interactions
from .uncertainty import AS_GOOD_AS_NORMAL, Options, Uncertainty

#: A direction is tested if it has this share of the most information, or more than its prior has.
#: That leaves a spline its line and its three smoothest curves.
_LEAST_INFORMATION = 0.02
#: On a scale of correlations, a singular value below this is rounding error.
_ROUNDING = 1e-7
#: The data say next to nothing of the least smooth curve of a spline with so many coefficients.
_WIDE_SPLINE = 6
_REASONS = {
    "process": "Integrated out, so without a test, but see variance_components",
    "aliased": "Aliased with other terms, so adding nothing to test",
    "bound": "At a bound, where the test does not hold",
    "unbounded": "Without a finite estimate, so without a Wald test (use likelihood_ratio_test)",
    "shrunk": "Shrunk by a penalty, so without a test (refit with method='ml' and no penalty)",
    "large": "With too many coefficients for a test in this model, or under this covariance",
    "singular": "With more coefficients than the clusters or the residuals can test",
    "partial": "Tested only in the contrasts that empty cells or redundant columns leave estimable",
    "confounded": "With one row in each group, whose variance cannot be told from the noise's",
    "chosen": "Chosen from many by these same data, so without a test",
    "approximate": "Tested with their penalty in place, which is approximate and cautious",
}
_AT_FIRST_LEVEL = (
    "A column that is also in an Interaction is tested where the other columns of that interaction "
    "are zero, or at their first level. With type=2 or type=3, the first level does not matter."
)
_AT_ZERO = (
    "Tested at {} = 0, which may be far from the data: {}. To test at another value, subtract it "
    "from the column and refit, or use type=2."
)


class Test(NamedTuple):
    """A chi-squared statistic, and a key of `_REASONS` if there is anything to say of it."""

    df: float = np.nan
    statistic: float = np.nan
    reason: str = ""
    #: The degrees of freedom of its estimated variance, if they are its own.
    residual_df: float | None = None


class Table(NamedTuple):
    """The columns and the notes of `anova`."""

    columns: dict[str, Array]
    notes: list[str]
    #: What its column of statistics holds: "F" or "chi-squared".
    statistic: str


def _whitening(root: Array) -> Array | None:
    """Return what makes some contrasts standard normal, unless their covariance is singular."""
    if len(root) == 1 and (variance := np.vdot(root, root)):
        return np.array([[variance**-0.5]])
    root, sizes = unit_rows(root)
    axes, errors, _ = np.linalg.svd(root, full_matrices=False)
    if len(errors) < len(root) or errors.min(initial=1) < _ROUNDING:
        return None
    return (axes / errors).T / sizes


def _wald(estimates: Array, root: Array) -> Test:
    """Test that some contrasts are zero, given a root of their covariance."""
    if (whitening := _whitening(root)) is None:
        return Test(len(estimates), reason="singular")
    return Test(len(estimates), np.square(whitening @ estimates).sum())


def _pooled(scores: Array, variances: Array) -> Test:
    """Refer independent scores' sum of squares to a chi-squared with its mean and variance."""
    scale = variances @ variances / variances.sum()
    return Test(variances.sum() / scale, np.square(scores).sum() / scale)


def _inverse(root: Array) -> Array:
    """Return the precision that goes with a root of a covariance."""
    root, errors = unit_rows(root)
    return linalg.pinvh(root @ root.T) / np.outer(errors, errors)


def _priors(root: Array, ridges: Array, effective_df: float) -> Array | None:
    """Recover the prior precision of each of a term's coefficients, if its posterior shows that.

    The data say almost nothing of a wide spline's roughest curve, so the spline's least posterior
    precision is its prior's. The penalty with the fewest coefficients gets whatever precision
    gives the term its effective degrees of freedom.
    """
    members = [ridges == name for name in dict.fromkeys(ridges) if name]
    smallest, *others = sorted(members, key=np.sum) or [None]
    if any(own.sum() < _WIDE_SPLINE for own in others):
        return None
    priors, variances = np.zeros(len(root)), np.vecdot(root, root)
    for own in others:
        priors[own] = np.linalg.eigvalsh(_inverse(root)[own][:, own])[0]
    if smallest is not None:
        penalised_df = max(len(root) - effective_df - priors @ variances, 0)
        priors[smallest] = penalised_df / variances[smallest].sum()
    return priors


class TermTests:
    """The tests of one fitted model."""

    def __init__(self, uncertainty: Uncertainty, type: int | None = None) -> None:
        self.uncertainty, self.model, self.type = uncertainty, uncertainty.model, type
        self.covariance = uncertainty.fitted
        #: The root of the posterior covariance before any correction.
        self.posterior = self.model.covariance.uncorrected().root

    @cached_property
    def terms(self) -> list[Term]:
        """Every term of the model but the intercepts."""
        return group_terms(self.uncertainty.inner, self.model)

    @cached_property
    def interactions(self) -> Interactions:
        """The interactions among those terms."""
        return Interactions(self.model, self.terms)

    @cached_property
    def _dependences(self) -> tuple[Array, Array]:
        """The null space of the aliased slopes, each times its error; and those errors."""
        model = self.model
        slopes = np.concatenate([t.places for t in self.terms])
        aliased = slopes[model.status[slopes] == "aliased"]
        sizes = np.ones(len(model.mode))
        sizes[aliased] = unit_rows(model.covariance.root[aliased])[1]
        found = model.covariance.null_space(aliased, _ROUNDING)
        moves = np.zeros((len(sizes), found.shape[1]))
        moves[aliased] = found
        return moves, sizes

    def _estimable(self, places: Array, contrasts: Array) -> Array:
        """Return the combinations of some contrasts of these coefficients that the data tell."""
        if not (self.model.status[places] == "aliased").any():
            return contrasts
        moves, sizes = (values[places] for values in self._dependences)
        axes, lengths, _ = np.linalg.svd(moves)
        undetermined = axes[:, : np.sum(lengths > _ROUNDING**0.5)] / sizes[:, None] ** 2
        span = np.linalg.qr((contrasts * sizes).T)[0].T
        axes, cosines, _ = np.linalg.svd(span @ np.linalg.qr(undetermined)[0])
        return axes[:, np.sum(cosines > _ROUNDING**0.5) :].T @ span / sizes

    def _plain(self, places: Array, contrasts: Array, given: Array | None = None) -> Test:
        """Return Wald's test of the estimable contrasts, less what the ``given`` ones explain."""
        contrasts = self._estimable(places, contrasts)
        root = self.uncertainty.covariance.root[places]
        if (whitening := _whitening(contrasts @ root)) is None:
            return Test(len(contrasts), reason="singular")
        contrasts = whitening @ contrasts
        if given is not None:
            overlaps = contrasts @ root @ (self._estimable(places, given) @ root).T
            contrasts = np.linalg.qr(overlaps, "complete")[0][:, overlaps.shape[1] :].T @ contrasts
        if not len(contrasts):
            return Test(0, reason="aliased")
        statistic = np.square(contrasts @ self.uncertainty.centre[places]).sum()
        df = self.uncertainty.joint_df(lambda root: contrasts @ root[places])
        return Test(len(contrasts), statistic, residual_df=float(df))

    def _within_interactions(self, term: Term, interactions: list[Term]) -> Test:
        """Return the test of type 2 or 3, of a plain term that is part of these interactions."""
        places = np.concatenate([each.places for each in (term, *interactions)])
        count = len(term.places)
        if len(places) > WIDE or self.covariance.level_root(places).nnz:
            return Test(reason="large")
        if reason := self._irregular(places, ("unbounded", "bound", "shrunk")):
            return Test(reason=reason)
        if self.type == 2:
            return self._plain(places, np.eye(len(places)), np.eye(len(places))[count:])
        averages = (self.interactions.average(term, each) for each in interactions)
        test = self._plain(places, np.hstack([np.eye(count), *averages]))
        return test._replace(reason="partial") if 0 < test.df < count and not test.reason else test

    def _irregular(self, places: Array, codes: tuple[str, ...]) -> str:
        """Return the first of these codes of `Posterior.status` that some coefficients have."""
        return next((code for code in codes if code in self.model.status[places]), "")

    def _held(self, parameter: str) -> Array:
        """Return the other parameters' coefficients, on which the term's score hardly depends.

        Their observed curvature with the term is a multiple of that very score, where the expected
        one is zero, and would inflate its test.
        """
        family = self.model.response.family
        owners, names = np.array(coefficient_labels(self.uncertainty.inner, self.model), object).T
        orthogonal = family.mean_is_first and self.model.response.complete
        return np.flatnonzero((owners != parameter) & (orthogonal | (names == "intercept")))

    def _penalised(self, term: Term, effective_df: float) -> Test:
        """Return the score test of the module's docstring."""
        places, held = term.places, self._held(term.parameter)
        prior = None
        if not self.covariance.blend:
            prior = _priors(self.posterior[places], term.ridges, effective_df)
        if prior is None:
            return self._approximate(places, effective_df)
        # The term's precision, given the held coefficients.
        others, sizes = unit_rows(self.posterior[held])
        regression = np.linalg.lstsq(others.T, self.posterior[places].T)[0].T / sizes
        precision = _inverse(self.posterior[places] - regression @ self.posterior[held])
        information, directions = np.linalg.eigh(precision - np.diag(prior))
        penalties = prior @ directions**2
        least = _ROUNDING * np.maximum(information[-1], _LEAST_INFORMATION * penalties)
        is_random = term.penalised is not None and term.penalised.std is not None
        if not is_random:
            least = np.maximum(least, np.minimum(_LEAST_INFORMATION * information[-1], penalties))
        if not (directions := directions[:, information > least]).size:
            return Test(0, reason="aliased")
        # The root's further columns are the smoothing parameters' errors, which the score lacks.
        root = self.covariance.root[:, : self.posterior.shape[1]]
        to_scores = directions.T @ precision
        moves = to_scores @ (root[places] - regression @ root[held])
        variances, axes = np.linalg.eigh(moves @ moves.T - (directions.T * prior) @ directions)
        variances = np.maximum(variances, 0)
        scores = to_scores @ self.model.mode[places]
        if not is_random:
            return _wald(scores, axes * np.sqrt(variances))
        inflation = variances.sum() / information[information > least].sum()
        return self._of_variance(term, inflation) or _pooled(scores, variances)

    def _of_variance(self, term: Term, inflation: float = 1.0) -> Test | None:
        """Test a `Random` term's variance, if its effects are means that differ from their modes.

        ``inflation`` is what a sandwich or an overdispersion multiplies the scores' variance by.
        """
        model, family = self.model, self.model.response.family
        index = family.parameters.index(term.parameter)
        is_normal = family.plain.gaussian and model.response.complete and not index
        if model.covariance.n_conditional is None or (is_normal and family.links[0] == "identity"):
            return None
        for component in model.expander.components:
            members = [model.expander.pieces[place].label for place in component.places]
            if component.parameter == index and term.label in members:
                own = (members.index(term.label),) * 2
                sampling, error = component.sampling[own], np.linalg.norm(component.errors[own])
                whole = component.covariance[own] + sampling
                df = np.clip(2 * (whole / error) ** 2 if error else np.inf, 1, component.df)
                return Test(df, df * whole / sampling / inflation)
        return None

    def _approximate(self, places: Array, effective_df: float) -> Test:
        """Refer the shrunk estimate to a chi-squared with more than its expected value."""
        test = _wald(self.model.mode[places], self.covariance.root[places])
        if test.reason:
            return test
        return Test(np.ceil(effective_df), test.statistic, "approximate")

    def _eliminated(self, term: Term, variances: Array) -> Test:
        """Test a large factor, whose levels have these variances alone, beside the dense root."""
        estimates, root = self.model.mode[term.places], self.covariance.root[term.places]
        if term.penalised is not None:  # each level's own score, with all else held
            total_variance = variances.sum() + np.vdot(root, root)
            prior = (len(root) - term.penalised.effective_df) / total_variance
            test = _pooled(estimates / variances, np.maximum(1 / variances - prior, 0))
            return self._of_variance(term) or test._replace(df=test.df - 1)
        estimates, root = estimates / np.sqrt(variances), root / np.sqrt(variances)[:, None]
        shared = estimates @ root  # Woodbury's identity
        explained = shared @ np.linalg.solve(np.eye(len(shared)) + root.T @ root, shared)
        return Test(len(estimates), float(estimates @ estimates - explained))

    def test(self, term: Term) -> Test:
        """Test one term."""
        codes = ("unbounded", "bound") if term.penalised else ("unbounded", "bound", "shrunk")
        if reason := self._irregular(term.places, codes):
            return Test(reason=reason)
        if term.penalised is not None and term.label.startswith(("Trend(", "Autoregressive(")):
            return Test(reason="process")
        if term.penalised is not None and term.label.startswith(("Pair(", "Days(")):
            return Test(reason="chosen")
        if term.penalised is not None and np.isnan(term.penalised.std or 0):
            return Test(reason="confounded")
        if others := self.interactions.containing(term) if self.type else []:
            return self._within_interactions(term, others)
        if (own := self.covariance.level_root(term.places)).nnz:
            alone = own.nnz == len(np.unique(own.indices)) and (np.diff(own.indptr) == 1).all()
            # Neither a sandwich nor an overdispersion reaches what each level has alone.
            exact = self.uncertainty.name == "model" and not self.model.overdispersion
            return self._eliminated(term, own.data**2) if alone and exact else Test(reason="large")
        if len(term.places) > WIDE:
            return Test(reason="large")
        if term.penalised is None:
            return self._plain(term.places, np.eye(len(term.places)))
        return self._penalised(term, max(term.penalised.effective_df, _ROUNDING**2))

    def table(self, terms: list[Term]) -> Table:
        """Test some terms."""
        tests = list(map(self.test, terms))
        residual_df = self.uncertainty.df
        df, statistic = np.reshape([(test.df, test.statistic) for test in tests], (-1, 2)).T
        if self.uncertainty.name == "cluster" and residual_df:
            tests = [t._replace(reason="singular") if t.df > residual_df else t for t in tests]
            statistic[df > residual_df] = np.nan
        error_df = np.array([test.residual_df or residual_df or np.inf for test in tests], float)
        error_df[error_df >= AS_GOOD_AS_NORMAL] = np.inf
        ratio = statistic / np.maximum(df, 1)
        by_f, by_chi_squared = special.fdtrc(df, error_df, ratio), special.chdtrc(df, statistic)
        p_value = np.where(error_df < np.inf, by_f, by_chi_squared)
        is_f = bool(residual_df) or (error_df < np.inf).any()
        columns = {
            "parameter": np.array([term.parameter for term in terms], object),
            "term": np.array([term.label for term in terms], object),
            "df": df,
            "statistic": ratio if is_f else statistic,
            "p_value": p_value,
            "residual_df": np.where(np.isnan(p_value), np.nan, error_df),
        }
        return Table(columns, list(_notes(terms, tests)), "F" if is_f else "chi-squared")


def _notes(terms: list[Term], tests: list[Test]) -> Iterator[str]:
    for reason in dict.fromkeys(test.reason for test in tests if test.reason):
        own = (term for term, test in zip(terms, tests) if test.reason == reason)
        yield f"{_REASONS[reason]}: {by_owner((term.parameter, term.label) for term in own)}."


def _notes_of_zeros(tests: TermTests) -> Iterator[str]:
    """Say which terms' tests of type 3 depend on the origin of a number."""
    by_numbers: dict[str, list[tuple[str, str]]] = {}
    for term in tests.terms:
        if columns := tests.interactions.held_at_zero(term):
            numbers = " = ".join(labels(tests.uncertainty.inner.names(), columns))
            by_numbers.setdefault(numbers, []).append((term.parameter, term.label))
    for numbers, terms in by_numbers.items():
        yield _AT_ZERO.format(numbers, by_owner(terms))


def anova(
    estimator: Any,
    X: Any = None,
    y: ArrayLike | None = None,
    *,
    type: int | None = None,
    **options: Any,
) -> Report:
    """Test each whole column, factor or term, given all the others.

    The columns that a pipeline makes of one of yours, as ``OneHotEncoder`` and
    ``SplineTransformer`` do, are one term. A smooth is tested against no effect at all.

    Parameters
    ----------
    estimator : fitted estimator
        Anything that `summary` takes, other than a network.
    X, y, **options
        The training data, ``covariance``, ``groups``, ``lags`` and ``sample_weight``, as for
        `summary`.
    type : {None, 2, 3}, default=None
        How a column that is also in an `Interaction` is tested. None takes the other columns at
        their first level, 3 averages equally over their levels, and 2 leaves the interaction out.
        None and 3 hold any other numbers in the interaction at zero, and a note says so. But 3
        treats a column of two values as two levels.

    Returns
    -------
    Report
        With the columns parameter, term, df, statistic, p_value and residual_df. The statistic is
        F where the noise was estimated, and else chi-squared. A note says why any test is withheld.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_mle import GaussianMLERegressor
    >>> plots = pd.DataFrame({"soil": ["clay", "loam", "sand"] * 2})
    >>> model = GaussianMLERegressor().fit(plots, [4, 8, 2, 5, 7, 3])
    >>> anova(model).to_frame().round(3)
      parameter  term   df  statistic  p_value  residual_df
    0       loc  soil  2.0     25.333    0.013          3.0
    """
    if type not in (None, 2, 3):
        raise ValueError(f"type must be None, 2 or 3, got {type!r}.")
    found = Uncertainty.of(estimator, Options(X, y, **options))
    tests = TermTests(found, type)
    columns, notes, statistic = tests.table(tests.terms)
    if not type and any(map(tests.interactions.containing, tests.terms)):
        notes.append(_AT_FIRST_LEVEL)
    if type == 3:
        notes += _notes_of_zeros(tests)
    common = "" if found.variance_errors or not found.df else f" with {found.df:.6g} residual df"
    header = [f"covariance: {found.name}   statistic: {statistic}{common}"]
    title = f"Wald tests of type {type}" if type else "Wald tests of each term, given the rest"
    return Report(title, header, columns, notes)
