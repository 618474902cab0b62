"""Linear regression with normal errors of one size."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.exceptions import ConvergenceWarning

from .._typing import Array
from ..additive.choice import fit_terms
from ..additive.fit import with_expander
from ..data import inputs
from ..data.moments import Moments, measure
from ..data.rows import Rows
from ..families import Normal
from ..fitting.limits import NO_RESIDUALS, TOO_WIDE, check_size
from ..fitting.method import ML
from ..fitting.outcome import Outcome
from ..fitting.problem import Data, Fit, Problem
from ..least_squares.bases import CONSTANT, undetermined_moves
from ..least_squares.solve import LeastSquares, least_squares, non_negative, normal_maximum
from ..linalg.blocks import block_diagonal
from ..linalg.design import WIDE
from ..linear.fit import fit_linear
from ..posterior.coefficients import Posterior
from ..posterior.covariance import Covariance
from ..posterior.model import Model, Response
from ..stopping import Stop, never_stop
from ..streaming.scatter import pseudo_rows, scatter, unforgotten
from ..terms.builder import Builder
from ..terms.expander import is_large
from ..terms.predictor import LinearPredictor
from .streaming import StreamingRegressor

_UNSOLVED = (
    "The fit has not reached the least squares: the solver for wide sparse data ran out of "
    "iterations after {:,}, because the columns are nearly dependent or far apart in size. Rescale "
    "them, drop redundant ones, or pass a dense array, which is solved directly."
)


class GaussianMLERegressor(MultiOutputMixin, StreamingRegressor):
    """Least squares with standard errors and intervals: a replacement for ``LinearRegression``.

    The model is y ~ Normal(X @ coef + intercept, scale). Its predictive distribution is the exact
    Student t.

    Parameters
    ----------
    fit_intercept : bool, default=True
    positive : bool, default=False
        Keep the slopes at or above zero.
    weighting : {"auto", "frequency", "relative"}, default="auto"
        Whether ``sample_weight`` counts repeated rows, or only says how much each row matters.
        "auto" reads them as counts only if they are whole and include both 0 and 1. It withholds
        standard errors if they are whole and any is above 1.
    tol : float, optional
        The rank cutoff, on standardised columns. By default, the precision of X's dtype.
    forgetting : float, default=0.0
        In ``partial_fit``, the share of their weight that the earlier rows lose with each new row.
    copy_X : bool, default=True
        Has no effect: X is never modified.
    n_jobs : int, optional
        Threads. By default, the BLAS thread limit in force.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    scale_ : float or ndarray of shape (n_targets,)
        The maximum-likelihood estimate of the noise, ``sqrt(RSS / n)``.
    feature_importances_ : ndarray of shape (n_features,)
    rank_ : int
    singular_ : ndarray of shape (min(n_samples, n_features),)
        The rank and singular values of X, centred if there is an intercept.
    log_likelihood_, aic_, bic_ : float or ndarray of shape (n_targets,)
    effective_df_ : float
        The number of fitted parameters, the scale included.
    converged_, outcome_, n_iter_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from sklearn_mle.datasets import load_engel
    >>> X, y = load_engel(return_X_y=True)
    >>> model = GaussianMLERegressor().fit(X, y)
    >>> model.coef_.round(4), model.predict_interval([[1000]]).round()
    (array([0.4852]), array([[444., 821.]]))
    """

    _target_columns = None
    coef_: Array
    intercept_: Any
    _n_rows_: int
    _scatter_: tuple[Array, Array]

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        weighting: str = "auto",
        tol: float | None = None,
        forgetting: float = 0.0,
        copy_X: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.weighting = weighting
        self.tol = tol
        self.forgetting = forgetting
        self.copy_X = copy_X
        self.n_jobs = n_jobs

    def _response(self) -> Response:
        return Response(Normal())

    def _fit(self, data: Data, progress: Callable[[], bool]) -> Fit:
        if data.schema is None:
            return self._least_squares(data)
        builder = Builder(data.rows, data.names, data.schema)
        columns = np.arange(data.rows.n_columns)
        builder.vet(columns)
        if not self.fit_intercept:
            builder.replace_intercept(columns)
        expander = builder.expander([builder.pieces(columns, ())])
        if is_large(expander.pieces):
            return self._with_large_factor(data)
        rows = expander.expanded(data.rows)
        return with_expander(self._least_squares(replace(data, rows=rows)), expander, rows)

    def _needs_rows(self) -> bool:
        # Updates of least squares are exact, so rows are kept only in case new levels come.
        return self.model_.expander is not None and super()._needs_rows()

    def _update(self, data: Data, progress: Callable[[], bool]) -> Fit:
        if vars(self).get("_scatter_", [None])[0] is None:
            raise ValueError(
                "This model cannot be updated. That needs a fit by this version, to at most "
                f"{WIDE:,} columns."
            )
        batch = self._least_squares(data).attributes
        if batch["coef_"].shape != self.coef_.shape:
            raise ValueError("y must have the same shape in every batch.")
        training, *factors = self.model_.training.merged(data.training, self.forgetting)
        totals = np.multiply(factors, [self.model_.training.total, data.training.total])
        (centre, root), count = self._scatter_, data.rows.n_columns
        widest = np.maximum(vars(self).get("_widest_", 0), np.linalg.norm(root[:, :count], axis=0))
        decay = max((1 - self.forgetting) ** data.training.n_rows, np.finfo(float).eps)
        root = unforgotten(root, widest, self.model_.training.total, decay)
        points, weights = pseudo_rows([(centre, root), batch["_scatter_"]], totals)
        X, y = np.split(points, [count], axis=1)
        rows = Rows(X, y.reshape(len(y), *self.coef_.shape[:-1]), weights, data.rows.epsilon)
        fit = self._least_squares(replace(data, rows=rows, training=training))
        model = replace(fit.model, expander=self.model_.expander)
        return replace(
            fit,
            model=model,
            attributes=fit.attributes | {"_n_rows_": training.n_rows, "_widest_": widest},
        )

    def _with_large_factor(self, data: Data) -> Fit:
        """Use the general solver, which eliminates the factor."""
        if self.positive or data.rows.first(lambda block: block.y.ndim) > 1:
            raise ValueError(
                f"Past {WIDE:,} coefficients, a frame with categories takes a 1-D y and "
                "positive=False."
            )
        columns = [np.arange(data.rows.n_columns), np.empty(0, int)]
        problem = Problem(
            data=data,
            columns=columns,
            offsets=(),
            fit_intercept=bool(self.fit_intercept),
            method=ML,
            smoothings=[0, 0],
            extrapolation_limit=None,
            max_iter=None,
            tol=None,
            progress=never_stop,
        )
        fit = fit_terms(problem, [(), ()], False, fit_linear)
        model: Any = fit.model
        raw, rank = model.predictor.in_user_units(model.mode), round(model.effective_df) - 1
        residual_df = max(data.training.total - rank, 0)
        model = replace(
            model,
            method="ml",
            status=np.append(model.status[:-1], "absent"),
            effective_df=rank + 1.0,
            residual_df=residual_df or None,
            covariance=replace(model.covariance, withheld=None if residual_df else NO_RESIDUALS),
        )
        attributes = {
            "coef_": raw[1:-1],
            "intercept_": raw[0] * bool(self.fit_intercept),
            "scale_": np.exp(raw[-1]),
            "rank_": rank - bool(self.fit_intercept),
        }
        return Fit(model, attributes, fit.warning if residual_df else None)

    def _least_squares(self, data: Data) -> Fit:
        rows, intercept = data.rows, bool(self.fit_intercept)
        check_size(rows, rows.n_columns)
        moments, columns = measure(rows), np.arange(rows.n_columns)
        free = least_squares(rows, moments, columns, intercept, self.tol)
        shape = free.coefficients.shape[1:]
        solutions = [free.of_target(index) for index in np.ndindex(shape)] if shape else [free]
        pairs = [
            non_negative(rows, moments, each, intercept, index)
            if self.positive
            else (each, each.basis.transform @ each.coefficients)
            for each, index in zip(solutions, np.ndindex(shape))
        ]
        raw = np.array([at_origin for _, at_origin in pairs])
        raw[:, 0] = (raw[:, 0] - raw[:, 1:] @ moments.origin) * intercept
        raw = raw.reshape(*shape, -1).astype(np.float32 if data.single else np.float64, copy=False)

        squares = np.array([each.residual_squares for each, _ in pairs]).reshape(shape)
        scale, log_likelihood = normal_maximum(squares, data.training)
        attributes = {
            "coef_": np.ascontiguousarray(raw[..., 1:]),
            "intercept_": raw[..., 0][()] if intercept else 0.0,
            "scale_": scale,
            "_n_rows_": rows.n_rows,  # with those of zero weight
            "log_likelihood_": log_likelihood,
        }
        if (factor := free.factor) is not None:
            attributes |= {
                "rank_": len(factor.root),
                "_scatter_": scatter(moments, free, intercept),
            }
        first, base = pairs[0]
        model = self._model(data, moments, first, base, scale.flat[0], log_likelihood.flat[0])
        warning = None if model.converged else ConvergenceWarning(*model.notes)
        return Fit(model, attributes, warning, moments=moments)

    def _model(
        self,
        data: Data,
        moments: Moments,
        solution: LeastSquares,
        raw: Array,
        scale: float,
        log_likelihood: float,
    ) -> Posterior:
        basis, total = solution.basis, moments.total
        rank, wide = basis.transform.shape[1], solution.factor is None
        roots = [basis.transform * (scale / np.sqrt(total)), np.array([[(2 * total) ** -0.5]])]
        terms = basis.term(0, moments.origin, fitted=True), CONSTANT.term(1, moments.origin)
        status = np.zeros(len(raw) + 1, "U9")
        status[:-1][basis.aliased] = "bound" if self.positive else "aliased"
        status[-1] = "absent"
        if not self.fit_intercept:
            status[0] = "absent"
        bounds = None
        if self.positive:
            bounds = np.zeros((2, len(status))) + np.array([[0], [np.inf]])
            bounds[0, [0, -1]] = -np.inf
            if not self.fit_intercept:
                bounds[:, 0] = 0
        converged, residual_df = solution.stop is Stop.CONVERGED, solution.residual_df
        if wide:
            covariance = Covariance.unknown(len(status), TOO_WIDE)
        else:
            withheld = None if residual_df else NO_RESIDUALS
            moves = undetermined_moves([basis, CONSTANT], [scale / np.sqrt(total), 0])
            covariance = Covariance(
                root=block_diagonal(roots), undetermined=moves, withheld=withheld
            )
        return Posterior(
            bounds=bounds,
            response=data.response,
            training=data.training,
            log_likelihood=float(log_likelihood),
            converged=converged,
            outcome=(Outcome.MAXIMUM if converged else Outcome.STOPPED).value,
            n_iter=solution.n_iter,
            notes=() if converged else (_UNSOLVED.format(solution.n_iter),),
            predictor=LinearPredictor(terms),
            mode=np.append(raw, np.log(scale)),
            covariance=covariance,
            status=status,
            effective_df=np.nan if wide else rank + 1.0,
            residual_df=residual_df if residual_df > 0 else None,
        )

    @property
    def singular_(self) -> Array:
        """The singular values of the weighted X, centred if there is an intercept."""
        training = self._fitted().training
        if "_scatter_" not in vars(self):
            raise AttributeError(f"singular_ is not available past {WIDE:,} sparse columns.")
        count = min(max(training.n_rows, self._n_rows_), self.coef_.shape[-1])
        values = np.linalg.svd(self._scatter_[1][:, : self.coef_.shape[-1]], compute_uv=False)
        values *= np.sqrt(training.total * training.weight_unit)
        return np.append(values, np.zeros(count))[:count]

    def _single_model(self) -> Model:
        model = self._fitted()
        if self.coef_.ndim == 2 and len(self.coef_) > 1:
            raise ValueError(
                f"Distributions and summaries describe a single target, but {len(self.coef_)} were "
                "fitted. Fit one model per target."
            )
        return model

    def _mean(self, X: Any) -> Array:
        if self._fitted().expander is None:
            return inputs.linear_values(self._table(X), self.coef_, self.intercept_, self.n_jobs)
        return self._map(lambda block: (block @ self.coef_.T + self.intercept_).T, X).T
