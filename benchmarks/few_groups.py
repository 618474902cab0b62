"""The coverage of 95% intervals, where every other one of a few groups is treated."""

import numpy as np
import pandas as pd
from common import heading, row, run

from sklearn_mle import DistributionalMLERegressor
from sklearn_mle.inference import estimate, marginal_effects
from sklearn_mle.terms import Random

REPEATS = 500
#: The family, the number of groups, their standard deviation, and whether their sizes are equal.
CASES = [
    ("normal", 5, 1, True),
    ("normal", 8, 1, True),
    ("normal", 12, 1, True),
    ("normal", 6, 1, False),
    ("normal", 6, 0.25, False),
    ("normal", 6, 0, True),
    ("poisson", 6, 0.5, False),
]
#: An untreated row of a new group, and one of the first group.
ROWS = pd.DataFrame({"treated": 0, "x": 0.0, "group": [-1, 0]})


def covered(seed, family, n_groups, std, balanced):
    generator = np.random.default_rng(seed)
    group = np.repeat(np.arange(n_groups), 15 if balanced else generator.integers(3, 30, n_groups))
    effects = std * generator.normal(size=n_groups)
    X = pd.DataFrame({"treated": group % 2, "x": generator.normal(size=len(group)), "group": group})
    untreated = 1 + 0.3 * X["x"] + effects[group]
    eta = untreated + 0.5 * X["treated"]
    if family == "normal":
        first, inverse_link, y = "loc", np.asarray, generator.normal(eta)
    else:
        first, inverse_link, y = "mean", np.exp, generator.poisson(np.exp(eta))
    model = DistributionalMLERegressor(family, features={first: ["treated", "x", Random("group")]})
    model.fit(X, y)
    means = estimate(model, ROWS)
    average_effect = np.mean(inverse_link(untreated + 0.5) - inverse_link(untreated))
    checks = [
        (estimate(model, None, lambda c: c["treated"]), 0, 0.5),
        (marginal_effects(model, X, features=["treated"]), 0, average_effect),
        (means, 0, inverse_link(1)),
        (means, 1, inverse_link(1 + effects[0])),
        (model.summary(), 3, effects[0]),
    ]
    return [t.columns["lower"][at] <= truth <= t.columns["upper"][at] for t, at, truth in checks]


def coverage():
    quantities = "Treatment", "Marginal effect", "Typical mean", "One group's mean", "Its effect"
    heading("Family", "Groups", "Their std", *quantities)
    for case in CASES:
        family, n_groups, std, balanced = case
        shares = np.mean([covered(seed, *case) for seed in range(REPEATS)], axis=0)
        groups = f"{n_groups} {'equal' if balanced else 'unequal'}"
        row(family, groups, std, *(f"{share:.1%}" for share in shares))


run(coverage)
