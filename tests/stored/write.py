"""Store a small model of each kind with its answers: python -m tests.stored.write

Run it once for a release. Existing files are never rewritten.
"""

import pickle
from pathlib import Path

import numpy as np

import sklearn_mle
from sklearn_mle import CurveMLERegressor, GaussianMLERegressor, HeteroscedasticMLERegressor
from sklearn_mle import DistributionalMLERegressor as Distributional
from sklearn_mle.datasets import make_three_factors
from sklearn_mle.families import FAMILIES, CustomFamily

from ..zoo import estimator, line, normal_cdf, normal_logpdf, simulate


def answers(model, X):
    """Return what must not change between releases."""
    parameters = list(model.predict_parameters(X).values())
    recorded = model.predict_dist(X, observed=True).interval()
    errors = model.summary().columns["std_error"]
    return [model.predict(X), np.array(parameters), model.predict_interval(X), recorded, errors]


def models():
    X, y, _ = simulate("gamma", 200)
    custom = CustomFamily(normal_logpdf, {"mean": "identity", "sigma": "log"}, cdf=normal_cdf)
    limited = {"censoring": (None, 5), "truncation": (0.01, None), "offset": 1}
    network = {"hidden_layer_sizes": (8,), "n_networks": 2, "random_state": 0}
    for name, model in {
        "gaussian": GaussianMLERegressor(),
        "heteroscedastic": HeteroscedasticMLERegressor(),
        "censored": Distributional("gamma", links={"dispersion": "softplus"}, **limited),
        "custom": Distributional(custom),
        "curve": CurveMLERegressor(line, bounds={"b": (0, None)}),
    }.items():
        yield name, model, X, y
    yield "fallback", HeteroscedasticMLERegressor(**network), X[:30], y[:30]
    yield (
        "network",
        HeteroscedasticMLERegressor(**network),
        *make_three_factors(3000, random_state=0),
    )
    for name in FAMILIES:
        yield name, estimator(name), *simulate(name, 200)[:2]


if __name__ == "__main__":
    folder = Path(__file__).parent / sklearn_mle.__version__
    folder.mkdir(exist_ok=True)
    for name, model, X, y in models():
        if not (path := folder / f"{name}.pickle").exists():
            path.write_bytes(pickle.dumps((model.fit(X, y), X[:5].copy(), answers(model, X[:5]))))
