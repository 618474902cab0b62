"""Why each row got its prediction: a baseline, and what each column adds to it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._typing import Array
from ..additive import shapley
from ..boosting.model import Boosted
from ..compose import Unwrapped
from ..data.columns import labels
from ..data.frames import as_frame
from ..data.rows import Rows
from ..families.names import parameter_index
from ..posterior.background import Background
from ..posterior.coefficients import Posterior
from ..report import Report, beside
from .fitted import TRANSFORMED_TARGET, coded_rows, find_model, predictor_scale, readable_part
from .grouping import sources, user_names

_NOT_ADDITIVE = (
    "Only a model that is a sum of terms has contributions, and a network or a curve is not one. "
    "Fit terms='auto' without hidden layers, or give its predict to shap.Explainer."
)
_NO_BACKGROUND = (
    "This model does not know the averages of its training rows, since it was stored by an earlier "
    "version, updated by partial_fit or fitted with hidden layers. Pass some typical rows as "
    "background=."
)


class Contributions(Report):
    """What `contributions` returns: it prints, renders in a notebook, and has ``to_frame()``.

    Attributes
    ----------
    baseline : float
    names : list of str
    values : ndarray of shape (n_samples, len(names))
    scale : str
        What they add up to, such as "log mean".

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor
    >>> found = contributions(GaussianMLERegressor().fit([[0], [1], [2]], [1, 4, 4]), [[2]])
    >>> round(found.baseline, 6), found.values
    (3.0, array([[1.5]]))
    """

    def __init__(
        self, baseline: float, names: list[str], values: Array, scale: str, notes: Sequence[str]
    ) -> None:
        self.baseline, self.names, self.values, self.scale = float(baseline), names, values, scale
        own = {"baseline": np.broadcast_to(baseline, len(values))}
        columns = own | beside(dict(zip(names, values.T)), own)
        super().__init__(f"Contributions to the {scale}", [], columns, notes)

    def _tables(self) -> list[Mapping[str, Any]]:
        if len(self.values) > 1:
            return super()._tables()
        order = np.argsort(-np.abs(own := self.values[0]), kind="stable")
        names = ["baseline", *(self.names[place] for place in order), "total"]
        values = [self.baseline, *own[order], self.baseline + own.sum()]
        return [{"column": names, "contribution": values}]


def _background(inner: Unwrapped, model: Posterior, X: Any) -> Background:
    if X is not None:
        coded = coded_rows(inner, inner.features(X))
        return shapley.measure_background(model, Rows(coded, np.zeros(coded.shape[0]), None, 0.0))
    if model.background is None:
        raise ValueError(_NO_BACKGROUND)
    return model.background


def _by_user_column(inner: Unwrapped, values: Array) -> tuple[list[str], Array]:
    """Sum the columns that a pipeline makes of one. Any that it makes of several stay apart."""
    own = labels(inner.names(), range(inner.estimator.n_features_in_))
    if not inner.steps:
        return own, values[:, : len(own)]
    behind = sources(inner)
    owners = [name if at is None else at for name, at in zip(own, behind)]
    given = user_names(inner)
    kept = [at for at in range(len(given)) if None not in behind or at in behind]
    keys: list[Any] = [*kept, *(owner for owner in owners if isinstance(owner, str))]
    summed = np.zeros((len(keys), len(values)))
    for owner, column in zip(owners, values.T):
        summed[keys.index(owner)] += column
    return [key if isinstance(key, str) else given[key] for key in keys], summed.T


def _with_learners(
    inner: Unwrapped, model: Boosted, X: Any, parameter: str | None, background: Any
) -> Contributions:
    """Return the readable model's contributions, and a last column for all the learners."""
    found = contributions(readable_part(inner), X, parameter, background=background)
    rows = coded_rows(inner, inner.features(as_frame(X, user_names(inner)) if inner.steps else X))
    added = model.added(rows, parameter_index(model.response.family, parameter))
    name = "learners (added)" if "learners" in found.names else "learners"
    values = np.column_stack([found.values, added])
    return Contributions(found.baseline, [*found.names, name], values, found.scale, found.notes)


def contributions(
    estimator: Any, X: Any, parameter: str | None = None, *, background: Any = None
) -> Contributions:
    """Return what each column adds to each row's linear predictor, beside an average row's.

    These are exact Shapley values, so a term in several columns is shared among them.

    Parameters
    ----------
    estimator : fitted estimator
        Anything that `summary` takes, other than a network or a curve.
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    parameter : str, optional
        By default the location, which "loc" names in every family.
    background : array, data frame or sparse matrix, optional
        The rows to compare with. By default the training rows, whose averages the model holds.

    Returns
    -------
    Contributions
        With the column baseline, and one for each column of X. A row adds up to the parameter, on
        its link scale. A boosted model's learners have one more column.

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> contributions(GaussianMLERegressor().fit(X, y), X[:2]).to_frame().round()
       baseline  income
    0     624.0  -273.0
    1     624.0  -214.0
    """
    inner, model = find_model(estimator, dense=False)
    if isinstance(model, Boosted):
        return _with_learners(inner, model, X, parameter, background)
    if type(model) is not Posterior:
        raise ValueError(_NOT_ADDITIVE)
    family = model.response.family
    index = parameter_index(family, parameter)
    rows = as_frame(X, user_names(inner)) if inner.steps else X
    coded, n_jobs = (
        coded_rows(inner, inner.features(rows)),
        getattr(inner.estimator, "n_jobs", None),
    )
    reference = _background(inner, model, background)
    baseline, values = shapley.contributions(model, reference, coded, index, n_jobs)
    notes = [TRANSFORMED_TARGET] * bool(inner.target_steps)
    return Contributions(
        baseline, *_by_user_column(inner, values), str(predictor_scale(family, index)), notes
    )
