"""How often does compare_models call two equally good models different? The target is at most 6%.

In each null case the two models are mirror images, so neither is better on average over data sets.
The other cases check that a model without a distribution of its own is treated fairly, and that a
real difference is found.

    python benchmarks/comparison_errors.py [repeats]
"""

import sys
from functools import partial

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import RepeatedKFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

from sklearn_mle import GaussianMLERegressor, HeteroscedasticMLERegressor, compare_models

LEAST_SQUARES = GaussianMLERegressor()


def on_columns(columns, model=LEAST_SQUARES):
    return make_pipeline(FunctionTransformer(lambda X: X[:, columns]), model)


def mirrored(random, slope, rows=200, make=on_columns, **options):
    """Both models have column 0, and each has one of two columns that matter equally."""
    X = random.normal(size=(rows, 3))
    y = X @ [1, slope, slope] + random.normal(size=rows)
    return compare_models({"a": make([0, 1]), "b": make([0, 2])}, X, y, **options)


def grouped(random):
    groups = random.choice(40, 200)
    X = random.normal(size=(40, 3))[groups] + 0.5 * random.normal(size=(200, 3))
    y = X @ [1, 0.5, 0.5] + random.normal(size=40)[groups] + random.normal(size=200)
    return compare_models({"a": on_columns([0, 1]), "b": on_columns([0, 2])}, X, y, groups=groups)


def heavy_tailed(random):
    """Extreme rows decide the scores, and are as likely to favour either model."""
    X = random.standard_t(3, size=(200, 3))
    y = X @ [1, 0.5, 0.5] + random.standard_t(2.5, size=200)
    return compare_models({"a": on_columns([0, 1]), "b": on_columns([0, 2])}, X, y, cv=10)


def lopsided(random):
    """One model is usually a little worse, and the other, rarely, much worse."""
    X = random.normal(size=(200, 3))
    X[:, 2] = (random.random(200) < 0.1) * random.choice([-1, 1], 200) * 10**0.5
    y = X @ [1, 0.7, 0.7] + random.normal(size=200)
    return compare_models({"a": on_columns([0, 1]), "b": on_columns([0, 2])}, X, y, cv=10)


def against_least_squares(random, model, growth, **options):
    X = random.normal(size=(200, 3))
    y = X.sum(axis=1) + np.exp(growth * X[:, 0]) * random.normal(size=200)
    return compare_models({"a": LinearRegression(), "b": model}, X, y, **options)


TREES = partial(on_columns, model=DecisionTreeRegressor(min_samples_leaf=10, random_state=0))
REPEATED = RepeatedKFold(n_splits=5, n_repeats=3, random_state=0)
VARYING = partial(against_least_squares, model=HeteroscedasticMLERegressor(), growth=0.7)
CASES = {
    "null: useful columns": partial(mirrored, slope=0.5),
    "null: useless columns": partial(mirrored, slope=0),
    "null: 40 rows": partial(mirrored, slope=0.5, rows=40),
    "null: useless columns, 10 folds": partial(mirrored, slope=0, cv=10),
    "null: useless columns, 3 x 5 folds": partial(mirrored, slope=0, cv=REPEATED),
    "null: 10 random splits": partial(mirrored, slope=0.5, cv=ShuffleSplit(10, random_state=0)),
    "null: groups": grouped,
    "null: heavy tails, 10 folds": heavy_tailed,
    "null: rare large errors, 10 folds": lopsided,
    "null: trees": partial(mirrored, slope=0.5, make=TREES),
    "LinearRegression and GaussianMLERegressor": partial(
        against_least_squares, model=GaussianMLERegressor(), growth=0
    ),
    "real: sigma varies": VARYING,
    "real: sigma varies, 10 folds": partial(VARYING, cv=10),
}


def main(repeats):
    print(f"Share of {repeats} data sets in which the models are called different")
    print(f"{'':44}{'verdict':>8}{'CRPS':>8}{'RMSE':>8}")
    for seed, (name, case) in enumerate(CASES.items()):
        random, found = np.random.default_rng(seed), []
        for _ in range(repeats):
            columns = case(random).columns
            apart = [
                columns[f"{s}_lower"][1] * columns[f"{s}_upper"][1] > 0 for s in ("crps", "rmse")
            ]
            found.append([columns["verdict"][1] != "unclear", *apart])
        print(f"{name:44}" + "".join(f"{share:8.1%}" for share in np.mean(found, 0)), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 150)
