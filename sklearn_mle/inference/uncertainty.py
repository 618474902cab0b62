"""The covariance of a model's coefficients, under the model itself or from a sandwich."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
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
from .few_groups import GroupVariances, small_groupings
from .fitted import find_testable, training_likelihood
from .sandwich import sandwich
from .satterthwaite import ModelledNoise, Moves, VarianceErrors, satterthwaite

_COVARIANCES = ("model", "HC0", "HC1", "HC3", "cluster", "HAC")
COLUMNS = ("estimate", "std_error", "statistic", "p_value", "lower", "upper", "df")
NOT_A_MAXIMUM = "Standard errors are withheld, because they describe a maximum."
NOT_ESTIMABLE = (
    "A dash marks what these data cannot tell: it needs a combination of values that no training "
    "row has, or it separates columns that always move together."
)
#: Degrees of freedom that stand for infinite ones, so that Student's t serves for z too.
AS_GOOD_AS_NORMAL = 1e15
#: A quantity is estimable if the undetermined moves change it by under this share of its error.
_UNMOVED = 1e-4
UNSHRUNK = (
    "Estimates and standard errors are those of the fit. Tests and intervals also allow for its "
    "shrinkage and its estimated variances, so they can be wider, and centred elsewhere."
)


def model_df(model: Posterior) -> float | None:
    """Return the degrees of freedom of the noise, if it was estimated without bias."""
    if model.overdispersion is not None:
        return model.overdispersion.df
    if model.method in ("marginal", "reml") and model.response.recorded.has_noise:
        return _residual_df(model)
    return model.residual_df


def _residual_df(model: Posterior) -> float:
    return max(model.training.total - model.effective_df + 1, 1)


def p_value(statistic: Values, df: Values) -> Array:
    """Return the two-sided p-value of t, or for infinite degrees of freedom of z."""
    return 2 * special.stdtr(np.minimum(df, AS_GOOD_AS_NORMAL), -np.abs(statistic))


def is_at_maximum(model: Posterior) -> bool:
    """Return whether the fit is at a maximum, at least in the coefficients that have one."""
    return model.converged or bool((model.status == "unbounded").any())


def is_listed(model: Posterior) -> Array:
    """Mark the raw coefficients that have a row in `summary`."""
    return ~np.isin(model.status, ("absent", "basis", "dropped"))


def within_signs(columns: dict[str, Array], signs: Array) -> dict[str, Array]:
    """Stop estimates and limits at zero, where a monotone constraint gives a sign of 1 or -1."""
    names = "estimate", "lower", "upper"
    return columns | {
        name: np.where(columns[name] * signs < 0, 0.0, columns[name]) for name in names
    }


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
    """A fitted model, with the covariance of its raw coefficients as tests should have it."""

    inner: Unwrapped
    model: Posterior
    #: The covariance of the coefficients as they were fitted, with every penalty in place.
    fitted: Covariance
    #: The degrees of freedom of t and F, where those apply and a test has none of its own.
    df: float | None
    name: str

    @classmethod
    def of(cls, estimator: Any, options: Options) -> "Uncertainty":
        """Return that of a fitted estimator, or say why it has none."""
        inner, model = find_testable(estimator)
        if not is_at_maximum(model):
            raise ValueError(" ".join([NOT_A_MAXIMUM, *model.notes]))
        if options.covariance == "model":
            root = model.covariance.with_noise_error().root * model.inflation
            df, name = model_df(model), "model"
        else:
            likelihood = training_likelihood(inner, options.X, options.y, options.sample_weight)
            kind = options.covariance
            root, df, name = sandwich(model, likelihood, kind, options.groups, options.lags)
        return cls(inner, model, replace(model.covariance, root=root), df, name)

    @cached_property
    def covariance(self) -> Covariance:
        """That for tests: with default shrinkage undone, and the error of any groups' variances."""
        columns = [self._groups.widening] if self._groups and self._groups.widening.size else []
        if self.fitted.unshrinking is not None:
            columns.append(self.fitted.unshrinking[:, 1:])
        return self.fitted.widened(np.hstack(columns)) if columns else self.fitted

    @property
    def shift(self) -> Array | None:
        """How far from the mode tests and intervals are centred, if any shrinkage is undone."""
        return None if self.fitted.unshrinking is None else self.fitted.unshrinking[:, 0]

    @property
    def centre(self) -> Array:
        """The raw coefficients on which they are centred."""
        return self.model.mode + (0 if self.shift is None else self.shift)

    @cached_property
    def _groups(self) -> GroupVariances | None:
        groupings = list(small_groupings(self.inner, self.model)) if self.name == "model" else []
        has_noise = self.model.response.recorded.spread
        noise_df = self.df or (_residual_df(self.model) if has_noise else None)
        return GroupVariances(self.model, groupings, noise_df) if groupings else None

    @cached_property
    def variance_errors(self) -> list[VarianceErrors]:
        """What gives tests their own degrees of freedom. A sandwich's are all alike."""
        found: list[VarianceErrors] = [self._groups] if self._groups else []
        axes, errors = self.fitted.noise_axes, self.fitted.noise_errors
        if axes is not None and errors is not None and self.name == "model":
            found.append(ModelledNoise(axes, errors))
        return found

    def joint_df(self, whitened: Moves) -> Values:
        """Return the degrees of freedom of sets of uncorrelated contrasts, each of variance 1."""
        common = self.df or np.inf
        if not self.variance_errors:
            return common
        df = satterthwaite(self.variance_errors, whitened)
        return df if self._groups and self._groups.noise_df else np.minimum(df, common)

    def df_of(self, moves: Moves, error: Array) -> Array:
        """Return the degrees of freedom of each of some quantities with these standard errors."""
        scale = np.where(error > 0, error, np.inf)[..., None, None]
        df = self.joint_df(lambda root: moves(root)[..., None, :] / scale)
        return np.where(np.less(df, AS_GOOD_AS_NORMAL), df, np.inf) + np.zeros(np.shape(error))

    @cached_property
    def undetermined(self) -> Array | None:
        """Two random mixtures of the moves that the data leave open, if there are any.

        A quantity that any of those moves would change is all but sure to change along these.
        """
        if (moves := self.covariance.undetermined) is None:
            return None
        return moves @ np.random.default_rng(0).normal(size=(moves.shape[1], 2))

    def is_estimable(self, moves: Moves, error: Array) -> Array:
        """Mark which of some quantities with these standard errors the data determine."""
        if self.undetermined is None:
            return np.ones(np.shape(error), bool)
        return ~(np.linalg.norm(moves(self.undetermined), axis=-1) > _UNMOVED * error)

    def combinations(self, gradients: Array, values: Array | None = None) -> Combinations:
        """Return the combinations of the raw coefficients whose weights are these columns.

        For quantities that are not linear, or have offsets, give their ``values`` at the mode too.
        The estimates have the default's shrinkage undone, so that tests hold their level.
        """
        estimate = self.model.mode @ gradients if values is None else values
        if self.shift is not None:
            estimate = estimate + self.shift @ gradients
        error, moves = self.covariance.errors(gradients), partial(np.matmul, gradients.T)
        found = estimate, error, self.df_of(moves, error)
        estimable = self.is_estimable(moves, error)
        return Combinations._make([*np.where(estimable, found, np.nan), estimable])

    def interval(self, gradients: Array, values: Array, confidence: float) -> tuple[Array, Array]:
        """Return the limits of some `combinations`, widened to hold their fitted ``values``."""
        found = self.combinations(gradients, values)
        margin = self.critical(confidence, found.df) * found.std_error
        lower, upper = found.estimate - margin, found.estimate + margin
        return np.minimum(lower, values), np.maximum(upper, values)

    def critical(self, confidence: float, df: Values = None) -> Values:
        """Return the number of standard errors on each side of an interval."""
        df = np.minimum((self.df or np.inf) if df is None else df, AS_GOOD_AS_NORMAL)
        distinct, places = np.unique(df, return_inverse=True)  # most rows share theirs
        return special.stdtrit(distinct, (1 + confidence) / 2)[places.reshape(np.shape(df))]

    def columns(
        self, estimate: Array, error: Array, confidence: float, df: Values
    ) -> dict[str, Array]:
        """Return the columns of a table of estimates, with their tests against zero."""
        with np.errstate(all="ignore"):
            statistic = estimate / error
            margin = error * self.critical(confidence, df)
        ends, df = (estimate - margin, estimate + margin), np.where(np.isnan(error), np.nan, df)
        return dict(zip(COLUMNS, (estimate, error, statistic, p_value(statistic, df), *ends, df)))

    def coefficient_columns(
        self, estimate: Array, confidence: float, restate: Moves = np.asarray
    ) -> dict[str, Array]:
        """Return `columns` of the coefficients, whose estimates and standard errors are as fitted.

        ``restate`` takes changes in them, in the user's units, to those in what is reported.
        """

        def moves(root: Array) -> Array:
            return restate(self.model.predictor.in_user_units(root))

        root, of_levels = restate(self.reported_root()), self.fitted.level_root().power(2).sum(1)
        fitted, error = (
            np.sqrt(np.vecdot(own, own) + of_levels)
            for own in (root[:, : self.fitted.root.shape[1]], root)
        )
        centre = estimate + moves(self.centre - self.model.mode)
        columns = self.columns(centre, error, confidence, self.df_of(moves, error))
        lower = np.minimum(columns["lower"], estimate)
        upper = np.maximum(columns["upper"], estimate)
        return columns | {"estimate": estimate, "std_error": fitted, "lower": lower, "upper": upper}

    def describe(self, confidence: float) -> str:
        """Return a line for the header of a table."""
        test = "t" if self.variance_errors else f"t with {self.df:.6g} df" if self.df else "z"
        return f"covariance: {self.name}   statistic: {test}   intervals: {100 * confidence:g}%"

    def reported_root(self) -> Array:
        """Return the dense root in the user's units, with NaN for those without an error.

        Its first columns are those of `fitted`.
        """
        model = self.model
        in_user_units = model.predictor.in_user_units
        root = in_user_units(self.covariance.root).copy()
        shrunk = model.status == "shrunk"
        if self.name != "model" and shrunk.any():  # a sandwich says little of one cluster's level
            sizes = np.linalg.norm(in_user_units(model.covariance.root)[shrunk], axis=1)
            fitted = root[:, : self.fitted.root.shape[1]]
            own = np.linalg.norm(fitted[shrunk], axis=1)
            fitted[shrunk] *= (sizes / np.where(own > 0, own, 1))[:, None]
        root[(model.status != "") & ~shrunk] = np.nan
        return root
