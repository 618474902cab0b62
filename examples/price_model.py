"""What does a trip cost, and how sure can we be? A price model on a data frame with categories.

    python examples/price_model.py [folder for the figures]

The data is the cost of 210 trips between Sydney, Canberra and Melbourne by each of four modes, from
a 1987 study (Greene and Hensher, 1997, in the LIMDEP 7.0 manual). It is in the public domain, and
comes with statsmodels.
"""

import sys
from pathlib import Path

from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer
from statsmodels.datasets import modechoice

from sklearn_mle import HeteroscedasticMLERegressor, compare_models, plot, summary
from sklearn_mle.metrics import log_likelihood_scorer

trips = modechoice.load_pandas().data.rename(columns={"invt": "minutes", "invc": "dollars"})
trips["mode"] = trips["mode"].map({1: "air", 2: "train", 3: "bus", 4: "car"}).astype("category")
X, y, traveller = trips[["mode", "minutes"]], trips["dollars"], trips["individual"]

encode = make_column_transformer(
    (OneHotEncoder(drop="first", sparse_output=False), ["mode"]),
    (SplineTransformer(degree=2, knots="quantile", include_bias=False), ["minutes"]),
    verbose_feature_names_out=False,
).set_output(transform="pandas")
model = HeteroscedasticMLERegressor(scale_features=["mode_bus", "mode_car", "mode_train"])
grid = {"columntransformer__splinetransformer__n_knots": [2, 3, 5]}
pipeline = make_pipeline(encode, model)
search = GridSearchCV(pipeline, grid, scoring=log_likelihood_scorer, cv=GroupKFold(3))
print(summary(search.fit(X, y, groups=traveller)), end="\n\n")
models = {"LinearRegression": make_pipeline(encode, LinearRegression()), "varying sigma": search}
print(comparison := compare_models(models, X, y, groups=traveller))

displays = {
    "bands": plot.PredictionBandDisplay.from_estimator(search, X, y, feature="minutes"),
    "calibration": plot.CalibrationDisplay.from_estimator(search, X, y),
    "residuals": plot.ResidualDisplay.from_estimator(search, X, y),
    "coefficients": plot.CoefficientDisplay.from_estimator(search),
    "comparison": plot.ComparisonDisplay.from_comparison(comparison),
}
folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
for name, display in displays.items():
    display.figure_.savefig(folder / f"price_{name}.png")
