"""A readable model, and learners for what it misses."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from .._typing import Array, Matrix
from ..boosting.fit import BUILT_IN, Boosting
from ..boosting.inputs import TreeInputs
from ..boosting.model import Boosted
from ..data import inputs
from ..data.frames import as_frame, categoricals
from ..data.labels import positions
from ..data.sample import Sample, read_sample
from ..families import Family
from ..inference.fitted import find_model, training_data
from ..linalg.design import dense
from ..meter import stage
from ..posterior.model import Model
from .base import MLERegressor, used_columns
from .distributional import DistributionalMLERegressor
from .settings import check_settings
from .specification import read_offsets

#: About this share of the time goes to the readable model.
_READABLE_SHARE = 0.35


def _model_of(estimator: Any) -> Model:
    return find_model(estimator, dense=False)[1]


def _name(learner: Any) -> str:
    while isinstance(learner, FrozenEstimator | Pipeline):
        learner = learner[-1] if isinstance(learner, Pipeline) else learner.estimator
    return (learner if isinstance(learner, type) else type(learner)).__name__.lower()


def _named(learners: Any) -> dict[str, Any] | None:
    """Return a user's learners by their names, which are numbered where they repeat."""
    if isinstance(learners, str) and learners == "auto":
        return None
    given = learners if isinstance(learners, list | tuple) else [None]
    pairs = [each if isinstance(each, tuple) else (_name(each), each) for each in given]
    if not all(len(p) == 2 and hasattr(p[1], "fit") and hasattr(p[1], "predict") for p in pairs):
        raise ValueError(
            "learners must be 'auto', or a list of regressors or of (name, regressor) pairs. Got "
            f"{learners!r} instead."
        )
    totals, seen, named = Counter(name for name, _ in pairs), Counter[str](), {}
    for name, learner in pairs:
        seen[name] += 1
        named[f"{name}-{seen[name]}" if totals[name] > 1 else name] = learner
    return named


class BoostedMLERegressor(MLERegressor):
    """A readable model with learners for what it misses, and a noise fitted to held-out rows.

    Parameters
    ----------
    estimator : estimator of this package, optional
        The readable model, which gives the family, and any offset or censoring. By default,
        ``DistributionalMLERegressor("auto", terms="auto")``.
    learners : "auto" or list, default="auto"
        "auto" is gradient boosting and a forest, on the columns that the readable model reads. A
        list holds any regressors of y, or (name, regressor) pairs, and they get X as it is given.
        Each is cross-fitted, unless it is a ``FrozenEstimator``.
    cv : int, splitter or iterable of (train, test), default=5
        A number gives shuffled folds, which keep any ``groups`` whole. With a splitter or with
        groups, the readable model is fitted again on each fold too.
    monotonic_cst : dict of column to int, or array-like of shape (n_features,), optional
        1 for a column with which ``predict`` may never fall, and -1 for one with which it may never
        rise. It is passed to the readable model, and holds for the built-in learners.
    random_state : int, RandomState or None, default=0
        For the folds and the built-in learners.
    n_jobs : int, optional
        How many folds are fitted at once, on threads.

    Attributes
    ----------
    estimator_ : estimator
        The fitted readable model.
    weights_ : dict of str to float
        How much each learner counts; 0 if it was dropped.
    feature_importances_ : ndarray of shape (n_features,)
        Those of the readable model.
    family_ : Family
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> random = np.random.default_rng(0)
    >>> X = random.uniform(-1, 1, (400, 3))
    >>> y = np.sign(X).prod(axis=1) + random.normal(0, 0.1, 400)  # no two columns explain any of it
    >>> model = BoostedMLERegressor(DistributionalMLERegressor()).fit(X[:300], y[:300])
    >>> model.estimator_.score(X[300:], y[300:]) < 0.1 < 0.5 < model.score(X[300:], y[300:])
    True
    """

    model_: Boosted
    _has_stages = True

    def __init__(
        self,
        estimator: Any = None,
        learners: Any = "auto",
        *,
        cv: Any = 5,
        monotonic_cst: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.learners = learners
        self.cv = cv
        self.monotonic_cst = monotonic_cst
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "model_" in state:  # the readable model is stored once, in its estimator
            state["model_"]["readable"] = None
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state:
            self.model_ = replace(self.model_, readable=_model_of(self.estimator_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.estimator is None or isinstance(self.estimator, MLERegressor):
            own = get_tags(self.estimator or DistributionalMLERegressor("auto", terms="auto"))
            tags.input_tags.allow_nan = own.input_tags.allow_nan
            tags.target_tags.positive_only = own.target_tags.positive_only
        tags.input_tags.sparse = False
        return tags

    @property
    def family_(self) -> Family:
        """The readable model's family."""
        return self._fitted().response.family.plain

    @property
    def feature_importances_(self) -> Array:
        """The readable model's. The learners' part is not divided among the columns."""
        self._fitted()
        return self.estimator_.feature_importances_

    def _readable(self) -> Any:
        """Return an unfitted readable model, with any constraints."""
        if self.estimator is None:
            readable = DistributionalMLERegressor("auto", terms="auto", n_jobs=self.n_jobs)
        elif isinstance(self.estimator, MLERegressor) and type(self.estimator) is not type(self):
            readable = clone(self.estimator)
        else:
            raise TypeError(
                "estimator must be a linear, additive, curve or network regressor of sklearn_mle, "
                f"not {type(self.estimator).__name__}. Pass any other model in learners=[...]."
            )
        if self.monotonic_cst is None:
            return readable
        if getattr(readable, "monotonic_cst", True) is not None:
            raise ValueError(
                f"monotonic_cst is passed to the estimator, but this {type(readable).__name__} "
                "has its own, or takes none."
            )
        return readable.set_params(monotonic_cst=self.monotonic_cst)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the readable model, and then the learners. If this raises, nothing changes.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Read according to the readable model's ``weighting``.
        groups : array-like of shape (n_samples,), optional
            Labels for ``cv``. Intervals are then for new groups.

        Returns
        -------
        self
        """
        check_settings(self)
        readable, learners = self._readable(), _named(self.learners)
        if learners and getattr(readable, "monotonic_cst", None) is not None:
            raise ValueError(
                f"The learner {next(iter(learners))!r} cannot be kept monotone. With "
                "monotonic_cst, use learners='auto'."
            )
        if inputs.is_lazy(X):
            raise TypeError("Learners need their rows in memory. Pass X.compute(), or a sample.")
        if sparse.issparse(X):
            raise TypeError("Sparse X is not supported by the learners. Pass X.toarray().")
        work = partial(
            self._fit_all, readable, learners, Sample(as_frame(X), y, sample_weight, groups)
        )
        return self._replace_fitted(self._with_progress(work, X, y, sample_weight))

    def _fit_all(
        self, readable: Any, learners: Any, given: Sample, progress: Callable[[], bool]
    ) -> dict[str, Any]:
        """Return the fitted attributes."""
        X, y, weight, groups = given
        with stage(_READABLE_SHARE):
            model = _model_of(readable.fit(X, y, weight))
        data = training_data(readable, X, y, weight)
        rows = data.rows.whole()
        X = X if hasattr(X, "shape") else rows.X
        sample = read_sample(X, positions(y, model.response.labels), weight, groups)
        block = rows._replace(X=np.asarray(rows.X, float)).take(sample.weights > 0)
        offsets = read_offsets(data, *(getattr(readable, n, None) for n in ("offset", "exposure")))
        known = [*(offset.column for offset in offsets), *model.response.columns.values()]
        features = np.setdiff1d(used_columns(model, data.n_features), known).astype(int)
        boosted = Boosting(
            estimator=readable,
            model=model,
            sample=sample,
            block=block,
            inputs=TreeInputs.of(model, block.X, features, offsets),
            learners=learners,
            cv=self.cv,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        ).fit(progress)
        boosted = replace(boosted, categoricals=categoricals(X))
        weights = dict.fromkeys(BUILT_IN if learners is None else learners, 0.0)
        weights |= {learner.name: learner.weight for learner in boosted.learners}
        shared = {name: value for name, value in vars(readable).items() if name.endswith("_in_")}
        return shared | {"model_": boosted, "estimator_": readable, "weights_": weights}

    def _check_example(self, X: Any) -> None:
        self._fitted()
        self.estimator_._check_example(X)

    def _table(self, X: Any) -> inputs.Table:
        """Return the readable model's coded rows, followed by what the learners do to each."""
        model, given = self._fitted(), X
        assert isinstance(model, Boosted)
        X = as_frame(given, vars(self).get("feature_names_in_", ()))
        coded = dense(self.estimator_._checked(X))
        if isinstance(given, list) and X is not given and (expander := model.readable.expander):
            kinds = zip(X, expander.schema.kinds)  # a number that is None in every dict has no type
            X = X.astype({name: float for name, kind in kinds if kind == "number"})
            X = X.astype(dict.fromkeys(model.categoricals, "category"))
        with np.errstate(all="ignore"):
            return inputs.Table(np.hstack([coded, model.moves(X, coded, self.n_jobs)]))

    def _checked(self, X: Any) -> Array:
        return self._table(X).values

    def _map(self, function: Callable[[Matrix], Array], X: Any) -> Array:
        rows = self._checked(X)
        with np.errstate(all="ignore"):
            return self.model_.map(function, rows, self.n_jobs)
