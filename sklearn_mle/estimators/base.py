"""What all the estimators share: reading the data, publishing a fit, and predicting from it."""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, metadata_routing
from sklearn.utils.validation import validate_data

from .._typing import Array, Matrix
from ..additive.shapley import importances, with_background
from ..data import inputs
from ..data.columns import labels, listed, select_columns
from ..data.copies import copies_warning
from ..data.frames import LEVELLED, as_frame, is_frame, require_frame
from ..data.labels import positions
from ..data.moments import NonFiniteColumnsError
from ..data.response import Response
from ..data.rows import Block, Rows
from ..data.schema import Schema
from ..data.threads import quiet_blas
from ..distributions import Distribution
from ..distributions.base import central_levels
from ..families.links import LINKS
from ..families.names import ByParameter
from ..fitting.problem import Data, Fit
from ..inference import Summary, summary
from ..persistence import restore, store
from ..posterior.coefficients import Posterior
from ..posterior.model import Model
from ..selection.sample import some
from ..terms.columns import Columns, Offset
from ..terms.predictor import LinearPredictor
from .progress import ProgressMixin
from .settings import check_settings

# From scikit-learn 1.10, its own estimators request sample_weight by default, and so do these.
AutoRequest: Any = getattr(metadata_routing, "AutoRequestMixin", type("AutoRequestMixin", (), {}))


def _at_limits(limits: tuple[float, ...], dtype: Any, block: Block) -> Block:
    return block._replace(y=inputs.at_limits(block.y, limits, dtype))


def _example(values: Any) -> Any:
    """Return values in memory as they are, and a small placeholder for Dask's."""
    if not inputs.is_lazy(values):
        return values
    from ..data.lazy import example  # imports Dask

    return example(values)


def used_columns(model: Model, count: int) -> Array:
    """Return the columns of X that a fitted model reads."""
    if model.expander is not None:
        return np.flatnonzero(np.array(model.expander.schema.kinds) != "other")
    if not isinstance(predictor := getattr(model, "predictor", None), LinearPredictor):
        return np.arange(count)
    features = [term.columns for term in predictor.terms if isinstance(term, Columns)]
    offsets = [term.column for term in predictor.terms if isinstance(term, Offset)]
    return np.unique(np.hstack([*features, *offsets, *model.response.columns.values()]))


class MLERegressor(ProgressMixin, AutoRequest, RegressorMixin, BaseEstimator):
    """The base of the regressors. Subclasses write `_response` and `_fit`."""

    __metadata_request__predict = {"return_std": True}

    weighting: str
    model_: Model
    n_features_in_: int
    #: The number of columns that y may have; None for any.
    _target_columns: int | None = 1
    #: Whether X may have text, categories and dates.
    _reads_levels = True

    def _response(self) -> Response:
        raise NotImplementedError

    def _fit(self, data: Data, progress: Callable[[], bool]) -> Fit:
        raise NotImplementedError

    def _is_blank(self, X: Any) -> bool:
        """Return whether X stands for no features at all."""
        return False

    @property
    def _n_jobs(self) -> int | None:
        return getattr(self, "n_jobs", None)

    def __getstate__(self) -> dict[str, Any]:
        return store(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(restore(state))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _rows(self, X: Any, y: Any, weight: Any, columns: int | None) -> tuple[Rows, Array | None]:
        """Return the rows, and the names of X's columns."""
        if inputs.is_lazy(X):
            from ..data.lazy import read_lazy  # imports Dask

            return read_lazy(X, y, weight, columns)
        table = inputs.read_X(X)
        n_rows = table.values.shape[0]
        targets, weights = inputs.read_y(y, n_rows, columns), inputs.read_weight(weight, n_rows)
        return Rows(table.values, targets, weights, table.epsilon, self._n_jobs), table.names

    def _read(
        self,
        X: Any,
        y: Any,
        weight: Any,
        response: Response,
        weighting: str,
        schema: Schema | None,
        coded: Any = None,
    ) -> Data:
        """Validate the arguments of a fit. ``coded`` is X under the schema, if that is at hand."""
        if blank := self._is_blank(X):
            coded = np.zeros((len(np.atleast_1d(y) if X is None else X), 1))
        elif coded is None:
            coded = X if schema is None else schema.encode(X)
        columns = 2 if response.paired else self._target_columns
        response = response.labelled(y)
        rows, names = self._rows(coded, positions(y, response.labels), weight, columns)
        if limits := inputs.finite_limits(response.censoring, response.truncation):
            dtype = np.asarray(_example(y)).dtype
            if dtype in (np.float16, np.float32):
                rows = rows.map(partial(_at_limits, limits, dtype))
        single = rows.dtype == np.float32 and np.dtype(np.float32) == getattr(y, "dtype", None)
        places: dict[str, Any] = {
            argument: int(select_columns([key], X, names, rows.n_columns - blank, argument)[0])
            for argument, key in response.columns.items()
        }
        for argument, position in places.items():
            if schema is not None and schema.kinds[position] in (*LEVELLED, "other"):
                name = labels(names, [position])[0]
                raise ValueError(f"{argument} must be numbers, but {name!r} holds levels.")
        rows, response = (replace(response, **places) if places else response).read(rows)
        rows, training, response = response.weigh(rows, weighting)
        return Data(rows, training, response, names, _example(X), single, schema, blank)

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. If this raises, the estimator is left as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
            The heteroscedastic and distributional estimators take None, to fit one distribution.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Read according to ``weighting``.

        Returns
        -------
        self
        """
        check_settings(self)
        X = as_frame(X)
        schema, coded = Schema.read(X) if self._reads_levels else (None, X)
        data = self._read(X, y, sample_weight, self._response(), self.weighting, schema, coded)
        return self._publish(self._vetted_fit, data, X, y, sample_weight)

    def _vetted_fit(self, data: Data, progress: Callable[[], bool]) -> Fit:
        fit = with_background(self._fit(data, progress), some(data.rows))
        # Duplicated rows mostly come from joins of frames, and do most harm to penalised terms.
        at_risk = is_frame(data.given) or fit.model.expander is not None
        if at_risk and not data.rows.sparse:
            used = used_columns(fit.model, data.rows.n_columns)
            if warning := copies_warning(data.rows, used):
                warnings.warn(warning, stacklevel=6)
        return fit

    def _publish(self, fitter: Callable[..., Fit], data: Data, *given: Any) -> Self:
        """Run a fit, and only if it succeeds, replace the fitted attributes."""
        with quiet_blas(data.rows.n_rows * data.rows.n_columns):
            attributes = self._with_progress(partial(self._attributes, fitter, data), *given)
        return self._replace_fitted(attributes)

    def _replace_fitted(self, attributes: dict[str, Any]) -> Self:
        """Put these in the place of all the fitted attributes, in one assignment."""
        kept = {name: value for name, value in vars(self).items() if name[-1] != "_"}
        self.__dict__ = kept | attributes
        return self

    def _attributes(
        self, fitter: Callable[..., Fit], data: Data, progress: Callable[[], bool]
    ) -> dict[str, Any]:
        """Fit, warn, and return the fitted attributes."""
        try:
            with np.errstate(all="ignore"):
                fit = fitter(data, progress)
        except NonFiniteColumnsError as error:
            raise inputs.non_finite_error(data.names, error.args[0]) from None
        if fit.warning:
            warnings.warn(fit.warning, stacklevel=5)
        model = fit.model
        attributes = {
            "model_": model,
            "n_features_in_": data.n_features,
            "log_likelihood_": model.log_likelihood,
            "converged_": model.converged,
            "outcome_": model.outcome,
            "n_iter_": model.n_iter,
        }
        if data.names is not None:
            attributes["feature_names_in_"] = data.names
        if isinstance(model, Posterior):
            aic, bic = model.criteria(fit.attributes.get("log_likelihood_", model.log_likelihood))
            attributes |= {"effective_df_": model.effective_df, "aic_": aic, "bic_": bic}
        return attributes | fit.attributes

    def _fitted(self) -> Model:
        if "model_" not in vars(self):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit'."
            )
        return self.model_

    @property
    def coef_names_(self) -> Array:
        """The name of each entry of ``coef_``, or of a parameter's in ``coefs_``."""
        if (expander := self._fitted().expander) is not None:
            return expander.names
        return np.array(
            labels(vars(self).get("feature_names_in_"), range(self.n_features_in_)), object
        )

    @property
    def feature_importances_(self) -> Array:
        """The standard deviation of each column's contributions, as a share of their sum."""
        model, is_single = self._fitted(), np.ndim(vars(self).get("coef_", 0)) < 2
        shares = importances(model) if is_single and isinstance(model, Posterior) else None
        if shares is None:
            raise AttributeError(
                "feature_importances_ needs a sum of terms for a single y, fitted by this version. "
                "With categories or dates, partial_fit keeps it only for least squares."
            )
        return shares[: self.n_features_in_]

    def _single_model(self) -> Model:
        """Return the model, for methods that describe one target."""
        return self._fitted()

    def _check_columns(self, X: Any, names: Array | None, count: int) -> None:
        fitted = vars(self).get("feature_names_in_")
        if count == self.n_features_in_ and (names is fitted or np.all(names == fitted)):
            return
        try:
            validate_data(self, X, reset=False, skip_check_array=True)
        except ValueError as error:
            if fitted is None:
                raise
            raise ValueError(f"{error}\nThe fitted columns are {listed(list(fitted))}.") from None

    def _table(self, X: Any) -> inputs.Table:
        expander, X = self._fitted().expander, as_frame(X, vars(self).get("feature_names_in_", ()))
        if not self.n_features_in_ and (X is None or inputs.has_no_columns(X)):
            return inputs.Table(np.zeros((1 if X is None else len(X), 1)))
        if inputs.is_lazy(X):
            raise TypeError(
                "A distribution is held in memory, so it is not made from Dask input. Call "
                "predict_interval or predict_quantile, which are lazy, or pass X.compute()."
            )
        if expander is not None and expander.schema.needs_frame:
            require_frame(X)
        if expander is not None and is_frame(X):
            # Columns are read by position, so their names are checked first.
            self._check_columns(X, *inputs.describe_columns(X))
            table = expander.read(X)
        else:
            table = inputs.read_X(X) if expander is None else expander.read(X)
            self._check_columns(X, table.names, table.values.shape[1])
        if not table.values.shape[0]:
            raise ValueError("X has no rows.")
        if expander is not None:
            expander.check(X, table)
        return table

    def _check_example(self, X: Any) -> None:
        """Check the columns of Dask input on a placeholder, whose values mean nothing."""
        if self._fitted().expander is None:
            self._table(_example(X))
        else:
            self._check_columns(_example(X), *inputs.describe_columns(_example(X)))

    def _lazily(self, method: str, X: Any, shape: tuple[int, ...] = (), **options: Any) -> Any:
        """Apply a method to each chunk of X. ``shape`` is that of one row's result."""
        from ..data.lazy import map_lazily  # imports Dask

        self._check_example(X)
        # A refit replaces the attributes of this estimator, but not those of its copy.
        return map_lazily(partial(getattr(copy(self), method), **options), X, shape)

    def _map(self, function: Callable[[Matrix], Array], X: Any) -> Array:
        """Apply one of the model's methods to X, block by block."""
        table = self._table(X)

        def of_block(block: Matrix) -> Array:
            if self.model_.expander is None:
                inputs.check_finite(block, table.names)
            with np.errstate(all="ignore"):
                return function(block)

        return self.model_.map(of_block, table.values, self._n_jobs)

    def _checked(self, X: Any) -> Matrix:
        """Return all the coded rows, once they are known to be finite."""
        table = self._table(X)
        if self.model_.expander is None:
            inputs.check_finite(table.values, table.names)
        return table.values

    def _mean(self, X: Any) -> Array:
        if not (model := self._fitted()).response.varies:
            return self._map(model.predict, X)
        with np.errstate(all="ignore"):
            return model.mean_given(self._checked(X), self._n_jobs)

    def _std(self, X: Any) -> Array:
        return self._lazily("_std", X) if inputs.is_lazy(X) else self.predict_dist(X).std()

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the mean of y at the fitted parameters.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the predictive standard deviation, which is infinite where there is none.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
        std : ndarray of shape (n_samples,), if ``return_std``
        """
        if inputs.is_lazy(X):
            mean = self._lazily("predict", X, np.shape(getattr(self, "coef_", 0))[:-1])
        else:
            mean = self._mean(X)
            self.model_.check_ceiling(partial(self._checked, X), means=mean)
        return (mean, self._std(X)) if return_std else mean

    def __call__(self, X: Any) -> Array:
        """Return `predict`. ``shap.Explainer`` calls a model that has no ``coef_``."""
        return self.predict(X)

    def _parameters(self, X: Any) -> Any:
        model = self._single_model()
        if inputs.is_lazy(X):
            return self._lazily("_parameters", X, (len(model.response.family.parameters),))
        if not model.response.varies:
            return self._map(model.parameters, X).T
        pairs = zip(model.response.family.links, model.given(self._checked(X), self._n_jobs))
        return np.array([LINKS[link].invert(eta).mean(axis=0) for link, eta in pairs]).T

    def predict_parameters(self, X: Any) -> dict[str, Array]:
        """Return each row's fitted value of each of the family's parameters.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        dict of str to ndarray of shape (n_samples,)
            The key "loc" also finds the first parameter, whatever the family calls it.
        """
        values = self._parameters(X)
        columns = getattr(values, "iloc", values)  # a shuffled Dask frame gives a frame
        names = self.model_.response.family.parameters
        return ByParameter((name, columns[:, position]) for position, name in enumerate(names))

    def predict_dist(self, X: Any, observed: bool = False) -> Distribution:
        """Return each row's predictive distribution, which includes the coefficients' uncertainty.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        observed : bool, default=False
            Describe what would be recorded, after censoring and truncation.

        Returns
        -------
        sklearn_mle.distributions.Distribution
        """
        coded, model = self._checked(X), self._single_model()
        model.check_ceiling(lambda: coded, self._n_jobs)
        with quiet_blas(coded.size):
            distribution = model.predictive(coded, self._n_jobs)
        if observed:
            distribution = model.recorded(distribution, coded)
        return distribution._on_threads(self._n_jobs)

    def predict_quantile(self, X: Any, q: ArrayLike) -> Array:
        """Return quantiles of the predictive distribution.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        q : float or list of float
            Levels between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples,) for one level, or (n_samples, len(q))
        """
        if inputs.is_lazy(X):
            return self._lazily("predict_quantile", X, np.shape(q), q=copy(q))
        return self.predict_dist(X).ppf(q)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Return central prediction intervals.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        coverage : float, default=0.9
            The share of new values that an interval holds; at least that share, for counts.

        Returns
        -------
        ndarray of shape (n_samples, 2)
        """
        return self.predict_quantile(X, central_levels(coverage))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², which judges the mean alone. Tune the noise by ``log_likelihood_scorer``."""
        if self._fitted().response.paired:
            raise ValueError(
                "R² needs exact targets. Score intervals, or times and events, with "
                "sklearn_mle.metrics.log_likelihood_scorer."
            )
        if inputs.is_lazy(X):
            from ..data.lazy import r2_lazily  # imports Dask

            self._check_example(X)
            return r2_lazily(self._mean, X, y, sample_weight)
        inputs.refuse_masked(y, "y")
        inputs.refuse_masked(sample_weight, "sample_weight")
        return super().score(X, positions(y, self.model_.response.labels), sample_weight)

    def summary(self, X: Any = None, y: ArrayLike | None = None, **options: Any) -> Summary:
        """Return the table of coefficients; the options are those of `sklearn_mle.summary`."""
        return summary(self, X, y, **options)
