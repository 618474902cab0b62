"""Centiles of body mass index by age and sex, and z-scores. The children are simulated."""

import numpy as np
import pandas as pd

from sklearn_mle import DistributionalMLERegressor, plot
from sklearn_mle.inference import diagnostics, estimate
from sklearn_mle.terms import Smooth

random = np.random.default_rng(0)
age, sex = random.uniform(2, 18, 3000), random.choice(["boy", "girl"], 3000)
typical = 15.3 + 0.12 * (age - 5.5) ** 2 / (1 + age / 8) + (sex == "girl") * (age - 10) / 15
bmi = typical / (1 - (0.06 + age / 300) * random.normal(size=3000))  # with a long upper tail
children = pd.DataFrame({"age": age, "sex": sex, "bmi": bmi})

X, y = children[["age", "sex"]], children["bmi"]
features = {"median": [Smooth("age", by="sex")], "scale": [Smooth("age")]}
model = DistributionalMLERegressor("box_cox_t", features=features).fit(X, y)
chart = plot.CentileDisplay.from_estimator(model, X, y, feature="age", by="sex")
chart.figure_.savefig("centile_chart.png")
patients = pd.DataFrame({"age": [4, 15], "sex": ["boy", "girl"]})
print(patients.assign(z_score=diagnostics(model, patients, [18.5, 18.5]).columns["z_score"]))
print(estimate(model, patients, lambda distribution: distribution.ppf(0.97)))
