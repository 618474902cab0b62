"""Predictions past the training dates, of shops whose sales wander apart."""

import numpy as np
import pandas as pd
import pytest

from sklearn_mle import HeteroscedasticMLERegressor, predict_total

DAY, SHOP = np.divmod(np.arange(1200), 4)
X = pd.DataFrame({"day": pd.to_datetime(DAY, unit="D"), "shop": pd.Categorical(SHOP)})
PAST = DAY < 225
pytestmark = pytest.mark.filterwarnings("ignore:.*saw less than a year")


def wandering(seed):
    """Return a fit to the past, and all of y. The shops share no trend."""
    generator = np.random.default_rng(seed)
    walks = generator.normal(0, 0.4, (300, 4)).cumsum(axis=0)
    y = generator.normal((walks - walks.mean(axis=1, keepdims=True)).ravel())
    return HeteroscedasticMLERegressor(terms="auto").fit(X[PAST], y[PAST]), y


def test_an_effect_that_changes_with_time_is_covered_on_later_dates():
    fits = map(wandering, range(12))
    covered = [model.predict_dist(X[~PAST]).covers(y[~PAST]) for model, y in fits]
    assert 0.75 < np.mean(covered) < 0.97


def test_each_level_wanders_by_itself_in_a_total():
    model, last = wandering(0)[0], X.tail(4)
    totals = predict_total(model, last, "shop")
    assert totals.std() == pytest.approx(model.predict_dist(last).std(), rel=0.1)
    assert predict_total(model, last).var() == pytest.approx(totals.var().sum(), rel=0.3)
