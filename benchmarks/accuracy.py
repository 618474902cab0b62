"""Correct digits on NIST's certified problems, read from ../shared/data/nist."""

import json
from pathlib import Path

import numpy as np
from common import heading, row
from sklearn.linear_model import LinearRegression

from sklearn_mle import CurveMLERegressor, GaussianMLERegressor

PATHS = sorted((Path(__file__).resolve().parents[2] / "shared/data/nist").glob("*.json"))
results, solved = {}, []


def record(label, values, certified):
    error = np.abs(np.asarray(values) / certified - 1).max()
    results.setdefault(label, []).append(max(-np.log10(error + 1e-16), 0))


for case in (json.loads(path.read_text()) for path in PATHS):
    x, y, certified = np.array(case["x"]), case["y"], case["certified_params"]
    if case["kind"] == "linear":
        X = x if x.shape[1] > 1 else x ** np.arange(1, case["degree"] + 1)
        for kind in (GaussianMLERegressor, LinearRegression):
            model = kind(fit_intercept=case["intercept"]).fit(X, y)
            values = np.append(model.intercept_, model.coef_)[-len(certified) :]
            record(f"Linear coefficients, {kind.__name__}", values, certified)
        continue

    def formula(x, *b):
        return eval(case["model"], {"np": np, "x": x, "b": b})

    # Open bounds only name the arguments. Terms may swap places, so the sum of squares is judged.
    names = {f"b{index}": (None, None) for index in range(len(certified))}
    squares = np.sum((CurveMLERegressor(formula, bounds=names).fit(x, y).predict(x) - y) ** 2)
    solved.append(np.isclose(squares, case["residual_sum_of_squares"], 1e-6, 1e-20))
    for start in ("start1", "start2"):
        curve = CurveMLERegressor(formula, p0=case[start])
        table = curve.fit(x, y).summary().columns
        record("Nonlinear parameters, both starts", table["estimate"], certified)
        record("Nonlinear standard errors", table["std_error"], case["certified_sd"])

heading("NIST problems", "Fits", "Fewest digits", "Median")
for label, digits in sorted(results.items()):
    row(label, len(digits), f"{min(digits):.1f}", f"{np.median(digits):.1f}")

heading("NIST nonlinear problems", "Solved")
row("From the function alone", f"{sum(solved)} of {len(solved)}")
