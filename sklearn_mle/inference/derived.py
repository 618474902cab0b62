"""Intervals for anything that follows from a fit."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from .._typing import Array
from ..data.columns import listed
from ..distributions.base import check_level
from ..families.names import own_name
from ..posterior.covariance import Draws
from ..report import Report
from .fitted import TRANSFORMED_TARGET, coded_rows
from .propagation import Propagated
from .quantities import OfRows, Question, of_coefficients
from .uncertainty import NOT_ESTIMABLE, Options, Uncertainty, p_value
from .wander import with_state_errors

_OPEN = (
    "An infinite end means that the quantity has a pole, or no value, within the uncertainty of "
    "the coefficients, as a ratio does whose denominator may be zero."
)
_LOPSIDED = (
    "Censoring or truncation has left the coefficients' uncertainty far from normal, so these "
    "intervals are rough."
)


def _reads_names(question: Question, quantity: Any) -> bool:
    """Return whether a quantity is a function of the coefficients, and not of a distribution."""
    try:
        return callable(quantity) and bool(of_coefficients(question, quantity))
    except AttributeError:
        return False


def _unnamed(quantity: Callable[[Any], Any], names: list[Any]) -> Callable[[Any], Any]:
    """Return a function that gives a dict's values side by side, and puts its keys in a list."""

    def values(argument: Any) -> Any:
        if not isinstance(result := quantity(argument), dict):
            return result
        names[:] = result
        return np.stack(np.broadcast_arrays(*result.values()), axis=-1)

    return values


def _places(shape: tuple[int, ...], names: list[Any]) -> dict[str, Array]:
    """Return the columns that say which value each row of the table is."""
    if len(shape) < 2 and not names:
        return {}
    places = dict(zip(("row", "column")[-len(shape) :], map(np.ravel, np.indices(shape))))
    if names:
        places["quantity"] = np.fromiter(names, object)[places.pop("column")]
    return places


def _of_rows(rows: OfRows, quantity: Any, observed: bool) -> tuple[Propagated, Array]:
    family = rows.family
    if callable(quantity):
        return rows.of_distribution(quantity, observed)
    if not isinstance(quantity, str) or quantity not in ("mean", *family.parameters):
        names = list(dict.fromkeys(["mean", *family.parameters]))
        raise ValueError(f"quantity must be a function, or one of {names}; got {quantity!r}.")
    if quantity != "mean":
        return rows.parameter(family.parameters.index(quantity))
    if observed or rows.uncertainty.inner.target_steps:
        return rows.of_distribution(lambda distribution: distribution.mean(), observed)
    if family.mean_is_first:
        return rows.parameter(0)
    return rows.of_parameters(family.prediction, separate=True)


def estimate(
    estimator: Any,
    X: Any,
    quantity: str | Callable[[Any], Any] = "mean",
    confidence: float = 0.95,
    *,
    null: float = 0.0,
    observed: bool = False,
    training: tuple[Any, Any] = (None, None),
    **options: Any,
) -> Report:
    """Return a quantity that follows from the fit, with its standard error, test and interval.

    Only the coefficients' uncertainty counts, and not the noise of new rows. The interval keeps to
    the quantity's range, and need not be symmetric.

    Parameters
    ----------
    estimator : fitted estimator
        Anything that `summary` takes, other than a network.
    X : array, data frame or sparse matrix of shape (n_samples, n_features), or None
    quantity : str or callable, default="mean"
        "mean" is the mean of y, and any other name is a parameter of the family. A function takes
        the rows' distribution at one value of the coefficients, and returns a number, an array or
        a dict of those. With ``X=None`` it takes the coefficients by name, as `covariance`
        names them; for a model without features, it may take the one distribution instead.
    confidence : float, default=0.95
    null : float, default=0
        The value that the p-value tests, such as 1 for a ratio. The test agrees with the interval.
    observed : bool, default=False
        Describe what would be recorded, after censoring and truncation.
    training : (X, y), optional
        The training data, which every ``covariance`` but "model" needs.
    **options
        ``covariance``, ``groups``, ``lags`` and ``sample_weight``, as for `summary`.

    Returns
    -------
    Report
        With the columns estimate, std_error, lower, upper, p_value and df, and a row for each
        value. Where the quantity is a matrix, the columns row and column come first, and for a
        dict, quantity. A value that the data cannot tell, such as an empty cell's, is NaN.

    Examples
    --------
    >>> from sklearn_mle import HeteroscedasticMLERegressor, datasets
    >>> model = HeteroscedasticMLERegressor().fit(*datasets.load_engel(return_X_y=True))
    >>> ratio = estimate(model, [[500], [1000]], lambda d: d.ppf(0.9)[1] / d.ppf(0.9)[0])
    >>> ratio.to_frame()[["estimate", "std_error", "lower", "upper"]].round(2)
       estimate  std_error  lower  upper
    0      1.79       0.03   1.73   1.85
    """
    check_level(confidence, "confidence")
    if not np.isfinite(check_scalar(null, "null", Real)):
        raise ValueError(f"null must be finite, got {null}.")
    if not isinstance(training, tuple | list) or len(training) != 2:
        raise TypeError("training must be the pair (X, y) that the model was fitted to.")
    if training[1] is None and options.get("covariance", "model") != "model":
        raise ValueError("A fitted model keeps no rows, so this needs training=(X, y).")
    uncertainty = with_state_errors(Uncertainty.of(estimator, Options(*training, **options)))
    inner, model = uncertainty.inner, uncertainty.model
    question = Question(uncertainty, confidence, null)
    if isinstance(quantity, str):
        quantity = own_name(model.response.family, quantity)
    names: list[Any] = []
    quantity = _unnamed(quantity, names) if callable(quantity) else quantity
    notes = [_LOPSIDED] if isinstance(model.covariance, Draws) else []
    if not model.converged:
        notes += model.notes
    if X is None and not inner.estimator.n_features_in_ and not _reads_names(question, quantity):
        X = np.empty((1, 0))
    if X is None and not callable(quantity):
        raise ValueError("With X=None, quantity must be a function of the named coefficients.")
    with np.errstate(all="ignore"):
        if X is None and callable(quantity):
            found, lacking = of_coefficients(question, quantity)
            if lacking:
                notes.append(
                    f"There is no interval where a value needs {listed(lacking)}, which summary "
                    "gives no error. For aliased columns, compare rows of X instead."
                )
        else:
            rows = OfRows(question, coded_rows(inner, inner.features(X)))
            found, estimable = _of_rows(rows, quantity, observed and not model.response.complete)
            if not estimable.all():
                found = Propagated._make(np.where(estimable, found, np.nan))
                notes.append(NOT_ESTIMABLE)
    if np.isinf(found.upper - found.lower).any():
        notes.append(_OPEN)
    is_parameter = quantity != "mean" and quantity in model.response.family.parameters
    if inner.target_steps and (X is None or is_parameter):
        notes.append(TRANSFORMED_TARGET)
    columns = {name: np.ravel(values) for name, values in found._asdict().items()}
    df = columns.pop("df")
    columns |= {"p_value": p_value(columns.pop("statistic"), df), "df": df}
    columns = _places(np.shape(found.estimate), names) | columns
    title = f"Estimate of {'a function' if callable(quantity) else f'the {quantity}'}"
    return Report(title, [uncertainty.describe(confidence)], columns, notes)
