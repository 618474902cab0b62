"""A motor tariff's relativities, and next year's claims on a simulated portfolio."""

import numpy as np
import pandas as pd

from sklearn_mle import DistributionalMLERegressor, plot, predict_total
from sklearn_mle.inference import anova
from sklearn_mle.terms import Smooth

random = np.random.default_rng(0)
area, fuel = (
    random.choice(["city", "rural", "town"], 20_000),
    random.choice(["diesel", "petrol"], 20_000),
)
age, years = random.integers(18, 85, 20_000), random.uniform(0.1, 1, 20_000)
rate = (
    0.1
    * (1 + 2 * np.exp((18 - age) / 6))
    * pd.Series(area).map({"city": 1.5, "rural": 0.8, "town": 1})
)
policies = pd.DataFrame({"area": area, "fuel": fuel, "age": age, "years": years})
policies["claims"] = random.poisson(years * rate)

X, y = policies.drop(columns="claims"), policies["claims"]
features = {"mean": ["area", "fuel", Smooth("age")]}
model = DistributionalMLERegressor("poisson", features=features, exposure="years").fit(X, y)
print(model.summary(exponentiate=True), anova(model), sep="\n\n")
plot.EffectDisplay.from_estimator(model, X).figure_.savefig("insurance.png")
renewed = X.assign(age=X["age"] + 1, years=1.0)
print("\nClaims next year, 90% interval:", predict_total(model, renewed).interval(0.9)[0])
by_area = predict_total(model, renewed, groups="area")
print(pd.DataFrame(by_area.interval(0.9), by_area.groups, ["5%", "95%"]))
