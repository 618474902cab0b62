"""A dose-response curve with its band, its EC50 and its EC90. The assay is simulated."""

import numpy as np
import pandas as pd

from sklearn_mle import CurveMLERegressor, plot
from sklearn_mle.inference import estimate

assay = pd.DataFrame({"dose": np.geomspace(0.01, 100, 9).repeat(6)})
assay["response"] = np.random.default_rng(0).normal(5 + 90 / (1 + (2 / assay["dose"]) ** 1.3), 5)


def hill(X, bottom, top, ec50, h):
    return bottom + (top - bottom) / (1 + (ec50 / X[:, 0]) ** h)


X, y = assay[["dose"]], assay["response"]
model = CurveMLERegressor(hill, bounds={"ec50": (0, None), "h": (0, None)}).fit(X, y)
print(estimate(model, None, lambda c: {"EC50": c["ec50"], "EC90": c["ec50"] * 9 ** (1 / c["h"])}))
display = plot.PredictionBandDisplay.from_estimator(model, X, y, confidence=0.95, log_x=True)
display.figure_.savefig("dose_response.png")
