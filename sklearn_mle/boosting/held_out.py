"""The folds, and what the readable model would say of each without having seen it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from .._typing import Array
from ..comparison.folds import Split, count_units
from ..data.rows import Block, block_slices
from ..data.sample import Sample
from ..distributions import Distribution
from ..distributions.recalibrated import IDENTITY
from ..families import Family
from ..fitting.leave_one_out import LeftOutRows, left_out_rows, locations_without
from ..posterior.coefficients import Posterior
from ..posterior.covariance import Draws
from ..posterior.model import Model
from .link import deviation, fitted_eta, is_measured, linked_eta, move_to, plain_eta

#: A residual counts up to so many typical ones, or else up to this quantile of them all.
_FAR_RESIDUAL, _FAR_LEVEL = 9.0, 0.995
#: On a log or logit link, trees see a working residual up to this size (Friedman et al., 2000).
_LARGEST_STEP = 5.0


def distinct_ranks(block: Block) -> Array:
    """Rank the rows by y, and then by X. Equal rows share a rank."""
    X = np.nan_to_num(block.X)
    spread = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    keys = np.column_stack([block.y, np.sin((X - X.mean(axis=0)) / spread).sum(axis=1).round(9)])
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


def make_splits(
    cv: Any, sample: Sample, ranks: Array, random: np.random.RandomState
) -> list[Split]:
    """Return the folds among the rows of positive weight, which have these `distinct_ranks`.

    A number of folds deals the rows out along y, and keeps equal rows together.
    """
    if isinstance(cv, Integral) and sample.groups is None:
        count = min(int(cv), ranks.max() + 1)
        folds = random.random_sample((ranks.max() // count + 1, count)).argsort().ravel()[ranks]
        return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(count)]
    if isinstance(cv, Integral):
        cv = GroupKFold(min(int(cv), max(count_units(sample), 2)))
    kept = sample.weights > 0
    places = np.cumsum(kept) - 1
    splits = [
        (places[train][kept[train]], places[test][kept[test]])
        for train, test in check_cv(cv).split(sample.X, sample.y, sample.groups)
    ]
    if not (splits := [(train, test) for train, test in splits if len(train) and len(test)]):
        raise ValueError("cv gave no split that has both training rows and test rows.")
    if any(np.isin(test, train).any() for train, test in splits):
        raise ValueError("cv must hold its test rows out, but one split also trains on them.")
    return splits


def can_leave_out(model: Model) -> bool:
    """Return whether a model's covariance tells what it would be without some rows."""
    if not isinstance(model, Posterior):
        return False
    return not (model.covariance.withheld or isinstance(model.covariance, Draws))


def out_of_fold(splits: list[Split], predictions: list[Array], n_rows: int) -> Array:
    """Return each row's mean prediction over the folds that test it, or 0 if none does."""
    rows = np.concatenate([test for _, test in splits])
    counts = np.bincount(rows, minlength=n_rows).clip(1)
    return np.bincount(rows, np.concatenate(predictions), n_rows) / counts


@dataclass(frozen=True)
class HeldOut:
    """The coded training rows, and the readable model's parameters on their plain links."""

    model: Model
    block: Block
    splits: list[Split]
    #: Each row's parameters at the fit, as `fitted_eta` gives them.
    fitted: list[Array]
    #: Those that it would have unseen; and the same, with the location's uncertainty in the noise.
    unseen: list[Array]
    eta: list[Array]
    #: For each split, how far every row's location moves when only its training rows are fitted.
    fold_moves: list[Array]
    #: The `Posterior.moments` of each row unseen, if those are known.
    moments: Array | None = None

    @classmethod
    def by_steps(cls, model: Any, block: Block, splits: list[Split]) -> "HeldOut":
        """Leave the rows out by Newton steps, which need no further fit."""
        family, count = model.response.family.plain, len(block.y)
        parts = map(block.take, block_slices(block.X, model.block_length))
        left_out = LeftOutRows._make(map(np.hstack, zip(*(left_out_rows(model, p) for p in parts))))
        (means, variances), fitted = np.split(left_out.moments, 2), fitted_eta(model, block.X)
        eta = unseen = plain_eta(model, model.limited(list(means)), count)

        def plain(location: Array) -> Array:
            return plain_eta(model, [location, *means[1:]], count)[0]

        if family.has_noise:
            spread = plain(means[0] + np.sqrt(variances[0])) - eta[0]
            shares = np.nan_to_num(
                (spread / deviation(family, model.response.given(eta, block.X))) ** 2
            )
            eta = list(family.noisier(eta, np.log1p(shares)))
        forces = np.array([np.isin(np.arange(count), test) * left_out.force for _, test in splits])
        locations = locations_without(model, block.X, forces)
        moves = [np.nan_to_num(plain(location) - fitted[0]) for location in locations]
        # A path follows each row closely, so no row sees its own part in one.
        fitted[0] = fitted[0] + plain(means[0]) - plain(means[0] - left_out.of_paths)
        return cls(model, block, splits, fitted, unseen, eta, moves, left_out.moments)

    @classmethod
    def by_refits(
        cls, model: Model, block: Block, splits: list[Split], refit: Callable[[Array], Array]
    ) -> "HeldOut":
        """Leave the rows out by ``refit``, which fits some of them and predicts them all."""
        family, fitted = model.response.family.plain, fitted_eta(model, block.X)
        moves = [move_to(refit(train), family, fitted) for train, _ in splits]
        own = out_of_fold(splits, [m[test] for m, (_, test) in zip(moves, splits)], len(block.y))
        first, *later = plain_eta(model, model.limited(list(linked_eta(model, block.X))), len(own))
        return cls(
            model, block, splits, fitted, [first + own, *later], [first + own, *later], moves
        )

    @property
    def family(self) -> Family:
        """The family behind any wrappers."""
        return self.model.response.family.plain

    @cached_property
    def recorded(self) -> Family:
        """The family of the records, on the plain links."""
        return replace(self.model.response, family=self.family, fixed=()).recorded

    @cached_property
    def weight(self) -> Array:
        """The rows' weights in judging, which are 0 for those that no split tests."""
        tested = np.isin(np.arange(len(self.block.y)), np.concatenate([t for _, t in self.splits]))
        return self.block.weighted(1.0) * tested

    def given(self, eta: Any) -> list[Array]:
        """Return parameters at the rows' precisions, followed by their trials."""
        return list(self.model.response.given(eta, self.block.X))

    @property
    def is_measured(self) -> bool:
        """Whether each y is a plain measurement."""
        return is_measured(self.model.response)

    @cached_property
    def information(self) -> Array:
        """The weight of each row's `residuals`: constant for measurements, and else as in IRLS."""
        if self.is_measured:
            return np.ones(len(self.block.y))
        information = self.recorded.first_information(self.block.y, self.eta) + 0 * self.eta[0]
        return np.nan_to_num(information / np.nanmean(information)).clip(np.finfo(float).eps)

    @cached_property
    def residuals(self) -> Array:
        """The working residuals of the unseen rows, on the location's link."""
        y, family = self.block.y, self.recorded
        if self.is_measured:
            residuals = family.initial_eta(y, self.model.training.typical) - self.eta[0]
            sizes = np.abs(residuals)
            far = max(
                _FAR_RESIDUAL * np.median(sizes), np.quantile(sizes, _FAR_LEVEL, method="lower")
            )
            return residuals.clip(-far, far)
        score = family.derivatives(y, self.eta, 1).score[0]
        residuals = score / family.first_information(y, self.eta)
        return np.where(np.isfinite(residuals), residuals, 0)

    @cached_property
    def steps(self) -> Array:
        """The `residuals` as trees may follow them, in leaves of a few rows."""
        is_free = self.is_measured or self.family.location
        return self.residuals if is_free else self.residuals.clip(-_LARGEST_STEP, _LARGEST_STEP)

    def distribution(self) -> tuple[Distribution, Array]:
        """Return the rows' distributions before any calibration, and the moves that they lack."""
        model: Any = replace(self.model, calibration=IDENTITY)
        if self.moments is None:
            return model.distribution(self.block.X), self.eta[0] - self.fitted[0]
        return model.distribution(self.block.X, None, self.moments), np.zeros(len(self.block.y))
