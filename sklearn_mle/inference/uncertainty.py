"""The covariance of a model's coefficients, under the model itself or from a sandwich."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.utils import check_scalar

from .._typing import Array, Values
from ..compose import Unwrapped
from ..linalg.design import WIDE
from ..posterior.coefficients import Posterior
from ..posterior.covariance import Covariance
from .few_groups import GroupVariance, group_variances
from .fitted import find_testable, training_likelihood
from .sandwich import sandwich

_COVARIANCES = ("model", "HC0", "HC1", "HC3", "cluster", "HAC")
COLUMNS = ("estimate", "std_error", "statistic", "p_value", "lower", "upper")
NOT_A_MAXIMUM = "Standard errors are withheld, because they describe a maximum."
NOT_ESTIMABLE = (
    "A dash marks what these data cannot tell: it needs a combination of values that no training "
    "row has, or it separates columns that always move together."
)
#: Degrees of freedom that stand for infinite ones, so that Student's t serves for z too.
AS_GOOD_AS_NORMAL = 1e15
#: A quantity is estimable if the undetermined moves change it by under this share of its error.
_UNMOVED = 1e-4
#: Degrees of freedom that few groups have lowered get a note if they are below this.
_FEW_DF = 100
_FEW_GROUPS = (
    "Whatever compares groups has fewer degrees of freedom than the rows give, down to {:.3g}. "
    "Each row of this table uses its own, by Satterthwaite's method."
)


def model_df(model: Posterior) -> float | None:
    """Return the degrees of freedom of the noise, if it was estimated without bias."""
    if model.overdispersion is not None:
        return model.overdispersion.df
    if model.method in ("marginal", "reml") and model.response.recorded.spread:
        return max(model.training.total - model.effective_df + 1, 1)
    return model.residual_df


def is_at_maximum(model: Posterior) -> bool:
    """Return whether the fit is at a maximum, at least in the coefficients that have one."""
    return model.converged or bool((model.status == "unbounded").any())


def is_listed(model: Posterior) -> Array:
    """Mark the raw coefficients that have a row in `summary`."""
    return ~np.isin(model.status, ("absent", "basis", "dropped"))


def dense_columns(root: Any) -> Array:
    """Return the columns of a sparse root that have any entry."""
    used = np.unique(root.indices)
    if len(used) > WIDE:
        raise ValueError(
            f"This quantity joins {len(used):,} levels of a large factor, and the limit is "
            f"{WIDE:,}. Ask for fewer rows, or use predict_total for a sum."
        )
    return root[:, used].toarray()


@dataclass(frozen=True)
class Options:
    """The user's choice of covariance, with the training data that it needs."""

    X: Any = None
    y: ArrayLike | None = None
    covariance: str = "model"
    groups: ArrayLike | None = None
    sample_weight: ArrayLike | None = None
    lags: int | None = None

    def __post_init__(self) -> None:
        if self.covariance not in _COVARIANCES:
            raise ValueError(f"covariance must be one of {_COVARIANCES}, got {self.covariance!r}.")
        for name, owner in (("groups", "cluster"), ("lags", "HAC")):
            if getattr(self, name) is not None and self.covariance != owner:
                raise ValueError(f"{name} is used only with covariance={owner!r}.")
        if self.covariance == "cluster" and self.groups is None:
            raise ValueError("covariance='cluster' needs groups, one label per row.")
        if self.lags is not None:
            check_scalar(self.lags, "lags", (int, np.integer), min_val=0)


class Combinations(NamedTuple):
    """Some linear combinations of the coefficients. Those that are not estimable have NaN."""

    estimate: Array
    std_error: Array
    #: The degrees of freedom of each one's t, which are infinite for z.
    df: Array
    #: Whether the data determine it, as they do not an empty cell or a confounded effect.
    estimable: Array


@dataclass(frozen=True)
class Uncertainty:
    """A fitted model, with the covariance of its raw coefficients."""

    inner: Unwrapped
    model: Posterior
    covariance: Covariance
    #: The degrees of freedom of t and F, where those apply.
    df: float | None
    name: str
    #: How far from the mode an interval is centred, if a penalty's bias has been undone.
    shift: Array | None = None

    @classmethod
    def of(cls, estimator: Any, options: Options) -> "Uncertainty":
        """Return that of a fitted estimator, or say why it has none."""
        inner, model = find_testable(estimator)
        if not is_at_maximum(model):
            raise ValueError(" ".join([NOT_A_MAXIMUM, *model.notes]))
        if options.covariance == "model":
            root, df, name = model.covariance.root * model.inflation, model_df(model), "model"
        else:
            likelihood = training_likelihood(inner, options.X, options.y, options.sample_weight)
            kind = options.covariance
            root, df, name = sandwich(model, likelihood, kind, options.groups, options.lags)
        return cls(inner, model, replace(model.covariance, root=root), df, name)

    def under_weaker_prior(self, moves: Array | None) -> "Uncertainty":
        """Return it with the moves of `Covariance.weaker_prior`, if there are any."""
        if moves is None:
            return self
        shift = moves[:, 0] + (0 if self.shift is None else self.shift)
        return replace(self, covariance=self.covariance.widened(moves[:, 1:]), shift=shift)

    @cached_property
    def _group_variances(self) -> list[GroupVariance]:
        """Those that lower the degrees of freedom. A sandwich has its own."""
        return list(group_variances(self.inner, self.model)) if self.name == "model" else []

    def df_of(self, variance_along: Callable[[Array | None], Values]) -> Values:
        """Return the degrees of freedom of some quantities' errors, which few groups can lower.

        ``variance_along`` gives their variances under a raw root, or for None their whole ones.
        """
        df = self.df or AS_GOOD_AS_NORMAL
        if not self._group_variances:
            return df
        whole = variance_along(None)
        with np.errstate(all="ignore"):
            inverse_df = sum(
                group.inverse_df(np.where(whole > 0, variance_along(group.root) / whole, 0))
                for group in self._group_variances
            )
            return np.fmin(np.maximum(np.divide(1, inverse_df), 1), df)

    def coefficient_df(self) -> Array:
        """Return the degrees of freedom of each coefficient, in the user's units."""
        in_user_units = self.model.predictor.in_user_units

        def variance_along(root: Array | None) -> Array:
            if root is None:
                return self._squared_lengths(in_user_units(self.covariance.root))
            return np.square(in_user_units(root)).sum(axis=1)

        return np.broadcast_to(self.df_of(variance_along), len(self.model.mode))

    def gradient_df(self, gradients: Array) -> Values:
        """Return the degrees of freedom of quantities whose raw gradients are these columns."""

        def variance_along(root: Array | None) -> Array:
            if root is None:
                return self.covariance.errors(gradients) ** 2
            return np.square(root.T @ gradients).sum(axis=0)

        return self.df_of(variance_along)

    @cached_property
    def undetermined(self) -> Array | None:
        """Two random mixtures of the moves that the data leave open, if there are any.

        A quantity that any of those moves would change is all but sure to change along these.
        """
        if (moves := self.covariance.undetermined) is None:
            return None
        return moves @ np.random.default_rng(0).normal(size=(moves.shape[1], 2))

    def combinations(self, gradients: Array, values: Array | None = None) -> Combinations:
        """Return the combinations of the raw coefficients whose weights are these columns.

        For quantities that are not linear, or have offsets, give their ``values`` at the mode too.
        The estimates have the default's shrinkage undone, so that tests hold their level.
        """
        estimate = self.model.mode @ gradients if values is None else values
        if self.shift is not None:
            estimate = estimate + self.shift @ gradients
        error = self.covariance.errors(gradients)
        df = np.broadcast_to(self.gradient_df(gradients), error.shape)
        estimable = np.ones(len(error), bool)
        if self.undetermined is not None:
            estimable = np.linalg.norm(self.undetermined.T @ gradients, axis=0) <= _UNMOVED * error
        found = estimate, error, np.where(df < AS_GOOD_AS_NORMAL, df, np.inf)
        return Combinations._make([*np.where(estimable, found, np.nan), estimable])

    def df_notes(self, df: Values) -> list[str]:
        """Return a note, if few groups have lowered any of these degrees of freedom by much."""
        fewest = np.min(np.asarray(df, float), initial=np.inf)
        return [_FEW_GROUPS.format(fewest)] if fewest < min(self.df or np.inf, _FEW_DF) else []

    def critical(self, confidence: float, df: Values = None) -> Values:
        """Return the number of standard errors on each side of an interval."""
        df = np.minimum((self.df or np.inf) if df is None else df, AS_GOOD_AS_NORMAL)
        return special.stdtrit(df, (1 + confidence) / 2)

    def columns(
        self, estimate: Array, error: Array, confidence: float, df: Values
    ) -> dict[str, Array]:
        """Return the columns of a table of estimates, with their tests against zero."""
        with np.errstate(all="ignore"):
            statistic = estimate / error
            margin = error * self.critical(confidence, df)
        p_value = 2 * special.stdtr(np.minimum(df, AS_GOOD_AS_NORMAL), -np.abs(statistic))
        values = estimate, error, statistic, p_value, estimate - margin, estimate + margin
        return dict(zip(COLUMNS, values))

    def describe(self, confidence: float) -> str:
        """Return a line for the header of a table."""
        test = f"t with {self.df:.6g} df" if self.df else "z"
        return f"covariance: {self.name}   statistic: {test}   intervals: {100 * confidence:g}%"

    def reported_root(self) -> Array:
        """Return the dense root in the user's units, with NaN for those without an error."""
        model = self.model
        in_user_units = model.predictor.in_user_units
        root = in_user_units(self.covariance.root).copy()
        shrunk = model.status == "shrunk"
        if self.name != "model" and shrunk.any():  # a sandwich says little of one cluster's level
            sizes = np.linalg.norm(in_user_units(model.covariance.root)[shrunk], axis=1)
            own = np.linalg.norm(root[shrunk], axis=1)
            root[shrunk] *= (sizes / np.where(own > 0, own, 1))[:, None]
        root[(model.status != "") & ~shrunk] = np.nan
        return root

    def coefficient_errors(self) -> Array:
        """Return the standard error of each coefficient, in the user's units."""
        return np.sqrt(self._squared_lengths(self.reported_root()))

    def _squared_lengths(self, root: Array) -> Array:
        """Return each coefficient's variance under a dense root, with the sparse one."""
        return np.vecdot(root, root) + self.covariance.level_root().power(2).sum(axis=1)
