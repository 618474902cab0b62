"""Draw the pictures in this folder: python docs/images/make.py"""

from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from statsmodels.datasets import modechoice

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
    datasets,
    plot,
)

X, y = datasets.load_engel(return_X_y=True, as_frame=True)
X, y = X.set_axis(["Income (francs)"], axis=1), y.rename("Spending on food (francs)")
constant = GaussianMLERegressor().fit(X, y)
# The mean is linear in income, and sigma is a power of it.
with_log = make_union("passthrough", FunctionTransformer(np.log))
varying = make_pipeline(with_log, HeteroscedasticMLERegressor(loc_features=[0], scale_features=[1]))
models = {
    "LinearRegression": LinearRegression(),
    "Student t": DistributionalMLERegressor("student_t"),
    "varying sigma": varying,
}
trips = modechoice.load_pandas().data
trips["mode"] = trips["mode"].map({1: "air", 2: "train", 3: "bus", 4: "car"})
trips, cost = trips[["mode", "invt", "hinc", "psize"]], trips["invc"]
additive = DistributionalMLERegressor("gamma", terms="auto").fit(trips, cost)
birds, mass = datasets.load_penguins(return_X_y=True)
birds, mass = birds.dropna(), mass[birds["sex"].notna()]
explained = DistributionalMLERegressor(terms="auto").fit(birds, mass)
displays = {
    "contributions": plot.ContributionDisplay.from_estimator(explained, birds[:1]),
    "importance": plot.ImportanceDisplay.from_estimator(explained, birds),
    "effects": plot.EffectDisplay.from_estimator(additive, trips, max_terms=3),
    "engel": plot.PredictionBandDisplay.from_estimator(varying.fit(X, y), X, y),
    "calibration": plot.CalibrationDisplay.from_estimator(constant, X, y),
    "residuals": plot.ResidualDisplay.from_estimator(constant, X, y),
    "comparison": plot.ComparisonDisplay.from_estimator(models, X, y, cv=10),
}
for name, display in displays.items():
    display.figure_.savefig(Path(__file__).with_name(f"{name}.png"), dpi=90)
