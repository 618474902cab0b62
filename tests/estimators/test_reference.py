"""Fits against NIST's certified values and R's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_mle import (
    CurveMLERegressor,
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
)

from ..reference import cases, digits, frame, joined

NONLINEAR = cases("nist", lambda case: case["kind"] == "nonlinear")


def assert_matches_r(model, case):
    table = model.summary().to_frame().set_index(["parameter", "term"])
    assert_allclose(model.log_likelihood_, case["log_likelihood"], 0, 1e-6)
    for parameter, columns in case["predictors"].items():
        ours = table.loc[[(parameter, term) for term in ["intercept", *columns]]]
        errors = joined(case["standard_errors"][parameter])
        if np.isnan(errors).any():  # at a kink
            errors = joined(case["expected_information_standard_errors"][parameter])
        assert_allclose(
            (ours.estimate - joined(case["coefficients"][parameter])) / errors, 0, 0, 1e-3
        )
        assert_allclose(ours.std_error, errors, 1e-3)


@pytest.mark.parametrize("case", cases("reference"))
def test_every_family_matches_r(case):
    data, censoring = frame(case), case["censoring"]
    model = DistributionalMLERegressor(
        case["family"],
        features=case["predictors"],
        links=case["links"],
        offset=case["offset"],
        censoring="interval" if censoring else None,
        method="ml",
        weighting="frequency",
    )
    used = {case["offset"], *(name for names in case["predictors"].values() for name in names)}
    y = data[[censoring["lower"], censoring["upper"]] if censoring else case["target"]]
    model.fit(data[[name for name in data if name in used]], y, data.get(case["weights"]))
    assert_matches_r(model, case)


@pytest.mark.parametrize(
    "case", cases("reference", lambda c: c["family"] == "normal" and not c["censoring"])
)
def test_heteroscedastic_matches_r(case):
    data, (loc, scale) = frame(case), case["predictors"].values()
    model = HeteroscedasticMLERegressor(scale_features=scale, method="ml", weighting="frequency")
    assert_matches_r(model.fit(data[loc], data[case["target"]], data.get(case["weights"])), case)


@pytest.mark.parametrize("case", cases("reference", lambda case: "ols_standard_errors" in case))
def test_robust_errors_match_r(case):
    data = frame(case)
    X, y, weight = data[case["predictors"]["loc"]], data[case["target"]], data.get(case["weights"])
    model = GaussianMLERegressor(weighting="relative").fit(X, y, weight)
    for kind in set(case["ols_standard_errors"]) - {"cluster_unadjusted"}:
        options = {"groups": data[case["cluster"]]} if kind == "cluster" else {}
        covariance = "model" if kind == "classical" else kind
        table = model.summary(X, y, covariance=covariance, sample_weight=weight, **options)
        assert_allclose(table.columns["std_error"], joined(case["ols_standard_errors"][kind]), 1e-6)


@pytest.mark.parametrize("case", cases("nist", lambda case: case["kind"] == "linear"))
def test_nist_linear_problems(case):
    x = np.array(case["x"])
    X = x if x.shape[1] > 1 else x ** np.arange(1, case["degree"] + 1)
    table = (
        GaussianMLERegressor(fit_intercept=case["intercept"]).fit(X, case["y"]).summary().columns
    )
    assert digits(table["estimate"], case["certified_params"]) >= 5.5
    if case["residual_sum_of_squares"]:
        assert digits(table["std_error"], case["certified_sd"]) >= 5.5


def formula(case):
    code = compile(case["model"], case["name"], "eval")
    return lambda x, *b: eval(code, {"np": np, "x": x, "b": b})


@pytest.mark.parametrize("start", ["start1", "start2"])
@pytest.mark.parametrize("case", NONLINEAR)
def test_nist_nonlinear_problems(case, start):
    model = CurveMLERegressor(formula(case), p0=case[start]).fit(case["x"], case["y"])
    assert digits(list(model.params_.values()), case["certified_params"]) >= 6
    assert digits(model.summary().columns["std_error"], case["certified_sd"]) >= 3


@pytest.mark.parametrize(
    "case", cases("nist", lambda c: c["kind"] == "nonlinear" and c["name"] != "ENSO")
)
def test_nist_nonlinear_problems_from_bounds_alone(case):
    ends = [10 * max(pair, key=abs) for pair in zip(case["start1"], case["start2"])]
    bounds = {f"b{index}": sorted((0, end)) for index, end in enumerate(ends)}
    model = CurveMLERegressor(formula(case), bounds=bounds, optimizer="global", random_state=0)
    squares = np.sum((model.fit(case["x"], case["y"]).predict(case["x"]) - case["y"]) ** 2)
    assert_allclose(squares, case["residual_sum_of_squares"], 1e-6, 1e-20)
