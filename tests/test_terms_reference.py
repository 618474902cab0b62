"""Smooths against mgcv, and random effects against lme4 and glmmTMB."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_mle import DistributionalMLERegressor
from sklearn_mle.families import FAMILIES
from sklearn_mle.families.links import LINKS
from sklearn_mle.terms import Random, Smooth

from .reference import DATA, cases

FEATURES = {
    "smooth_abdom": ([Smooth("x")], [Smooth("x")]),
    "smooth_by_chicks": ([Smooth("Time", by="Diet")],),
    "smooth_cyclic_nottem": ([Smooth("month", period=12)],),
    "smooth_ozone": ([Smooth("Solar.R"), Smooth("Wind"), Smooth("Temp")],),
    "smooth_wage": ([Smooth("age"), "year", "education"],),
    "random_binomial_cbpp": (["period", Random("herd")],),
    "random_counts_salamanders": (["mined", "cover", Random("site")],),
    "random_crossed_penicillin": ([Random("plate"), Random("sample")],),
    "random_sleep": (["Days", Random("Subject")],),
    "random_slope_sleep": (
        ["Days", Random("Subject"), Random("Subject", "centred", correlated=False)],
    ),
    "random_zero_dyestuff": ([Random("Batch")],),
}


def fitted(case):
    X = pd.read_csv(DATA / "terms" / f"{case['name']}.csv")
    y, trials = X.pop(case["target"]), X.pop(case["trials"]) if "trials" in case else None
    features = dict(zip(FAMILIES[case["family"]].parameters, FEATURES[case["name"]]))
    if case["name"] == "random_slope_sleep":
        X["centred"] = X.Days - 4.5
    # Outside the normal family, glmmTMB's REML reports the joint mode, and so does "reml".
    method = "marginal" if case["family"] == "normal" or "edf" in case else "reml"
    model = DistributionalMLERegressor(case["family"], features=features, method=method)
    return model.fit(X, y if trials is None else y / trials, trials), X


@pytest.mark.parametrize("case", cases("terms", lambda case: "edf" in case))
def test_smooths_are_within_half_an_error_of_mgcv(case):
    model, X = fitted(case)
    values = model.predict_parameters(X.iloc[case["rows"]]).values()
    for key, link, value in zip(("first", "second"), FAMILIES[case["family"]].links, values):
        if key in case:
            distances = (LINKS[link].apply(value) - case[key]) / case[f"{key}_se"]
            assert np.sqrt(np.mean(distances**2)) < 0.5


@pytest.mark.parametrize("case", cases("terms", lambda case: "group_sd" in case))
def test_random_effects_match_lme4_and_glmmtmb(case):
    model, _ = fitted(case)
    table, tolerance = model.summary().to_frame(), 1e-3
    fixed, errors = table[: len(case["estimates"])], np.array([*case["standard_errors"].values()])
    assert_allclose(fixed.estimate, [*case["estimates"].values()], 0, tolerance * errors.max() * 3)
    assert_allclose(fixed.std_error, errors, tolerance)
    deviations = [term.std for term in model.terms_ if term.std is not None]
    assert_allclose(deviations, [*case["group_sd"].values()], tolerance, 1e-3 * case["sigma"])
