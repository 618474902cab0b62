"""Centiles of height by age and sex, from a smooth mean and a smooth sigma.

    python examples/growth_chart.py [folder for the figure]

The children are simulated, so the chart is no clinical reference.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit

from sklearn_mle import HeteroscedasticMLERegressor
from sklearn_mle.terms import Random, Smooth

generator = np.random.default_rng(0)
age, boy = generator.uniform(2, 19, 3000), generator.random(3000) < 0.5
clinic = generator.integers(25, size=3000)
spurt = expit(age - np.where(boy, 13.5, 11.5))
typical = 70 + np.where(boy, 90, 82) * (1 - np.exp(-age / 9)) + np.where(boy, 28, 22) * spurt
sigma = 2.5 + age / 5 + 8 * spurt * (1 - spurt)
height = generator.normal(typical + generator.normal(size=25)[clinic], sigma)
children = pd.DataFrame({"age": age, "sex": np.where(boy, "boys", "girls"), "clinic": clinic})

model = HeteroscedasticMLERegressor(
    loc_features=[Smooth("age", by="sex"), Random("clinic")],
    scale_features=[Smooth("age", by="sex")],
).fit(children, height)
print(*model.terms_, sep="\n")

figure, axes = plt.subplots(1, 2, sharey=True, figsize=(9, 4), layout="constrained")
for ax, (sex, rows) in zip(axes, children.groupby("sex")):
    ages = pd.DataFrame({"age": np.linspace(2, 19, 200), "sex": sex, "clinic": -1})  # a new clinic
    ax.scatter(rows.age, height[rows.index], s=3, color="lightgray")
    ax.plot(ages.age, model.predict_quantile(ages, [0.03, 0.25, 0.5, 0.75, 0.97]), color="C0")
    ax.set(title=f"Centiles 3, 25, 50, 75 and 97 for {sex}", xlabel="Age", ylabel="Height (cm)")
folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
figure.savefig(folder / "growth_chart.png")
