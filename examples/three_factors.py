"""A network recovers a curved mean and a changing standard deviation from raw data.

python examples/three_factors.py [folder for the figure]
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure
from scipy import stats

from sklearn_mle import HeteroscedasticMLERegressor
from sklearn_mle.datasets import make_three_factors

X, y = make_three_factors(5000, random_state=0)
X_new, y_new, mean, std = make_three_factors(2000, return_truth=True, random_state=1)
models = {
    "linear": HeteroscedasticMLERegressor(),
    "network": HeteroscedasticMLERegressor(hidden_layer_sizes=(64, 64), random_state=0),
}

figure = Figure(figsize=(9, 4.4), layout="constrained")
panels = figure.subplots(1, 2)
print(f"true model: log-likelihood {stats.norm.logpdf(y_new, mean, std).mean():.3f} per new row")
for (name, model), colour in zip(models.items(), ["0.7", "tab:blue"]):
    distribution = model.fit(X, y).predict_dist(X_new)
    low, high = distribution.interval(0.9).T
    print(
        f"{name}: log-likelihood {distribution.logpdf(y_new).mean():.3f} per new row, "
        f"90% intervals cover {((low <= y_new) & (y_new <= high)).mean():.1%}"
    )
    for panel, true, fitted in zip(panels, [mean, std], model.predict_parameters(X_new).values()):
        panel.scatter(true, fitted, s=5, color=colour, linewidths=0, label=name)

titles = ["Mean: $x_0^2 + x_1 - 0.5 x_2$", "Standard deviation: $0.5 x_1 + 0.2 x_2$"]
for panel, title in zip(panels, titles):
    panel.axline((0, 0), slope=1, color="black", linewidth=0.8, label="exact")
    panel.set(title=title, xlabel="True", ylabel="Fitted")
panels[0].legend(markerscale=3, frameon=False)

path = Path(sys.argv[1] if len(sys.argv) > 1 else ".") / "three_factors.png"
path.parent.mkdir(parents=True, exist_ok=True)
figure.savefig(path, dpi=110)
print(f"Saved {path}")
