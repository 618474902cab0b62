"""The size, power and coverage of the default's 5% tests and 95% intervals.

Each cell has 1,000 data sets. Name some designs on the command line to run only those.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from common import heading, row
from scipy import special, stats

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor, summary
from sklearn_mle.inference import anova, estimate
from sklearn_mle.terms import Random

REPEATS, LEVEL = 1000, 0.05
#: An effect of this many standard errors is found 80% of the time, if the noise is known.
DETECTABLE = 2.8
#: Each family's draws given its linear predictor, and about the information in one row.
FAMILIES = {
    "normal": (lambda random, eta: random.normal(eta), 1),
    "gamma": (lambda random, eta: random.gamma(2, np.exp(eta) / 2), 2),
    "poisson": (lambda random, eta: random.poisson(3 * np.exp(eta)), 3),
    "binomial": (lambda random, eta: random.binomial(1, special.expit(eta)), 0.2),
    "negative_binomial": (
        lambda random, eta: random.negative_binomial(2, 1 / (1 + 3 * np.exp(eta))),
        1.5,
    ),
    "student_t": (lambda random, eta: eta + random.standard_t(4, len(eta)), 0.7),
    "weibull": (lambda random, eta: np.exp(eta) * random.weibull(1.5, len(eta)), 2.25),
}


def test(table, place):
    """Return whether a row's test rejects, or NaN if it is withheld."""
    p_value = table.columns["p_value"][place]
    return np.nan if np.isnan(p_value) else p_value < LEVEL


def covers(table, place, truth):
    lower, upper = table.columns["lower"][place], table.columns["upper"][place]
    return np.nan if np.isnan(lower) else lower <= truth <= upper


def slopes(table, effect):
    """Check a table whose first slope is truly zero, and whose second is ``effect``."""
    return test(table, 1), test(table, 2), covers(table, 2, effect)


def regression(family, random, rows):
    draw, information = FAMILIES[family]
    X, effect = random.normal(size=(rows, 2)), DETECTABLE / np.sqrt(rows * information)
    model = DistributionalMLERegressor(family).fit(X, draw(random, effect * X[:, 1]))
    return slopes(summary(model), effect)


def censored_times(random, rows):
    X, effect = random.normal(size=(rows, 2)), DETECTABLE / np.sqrt(rows * 1.3)
    time, end = FAMILIES["weibull"][0](random, effect * X[:, 1]), random.uniform(0, 2, rows)
    y = np.column_stack([np.minimum(time, end), time < end])
    return slopes(
        summary(DistributionalMLERegressor("weibull", censoring="right").fit(X, y)), effect
    )


def modelled_noise(columns, slope, random, rows):
    """The log noise has this slope in the first column. The other interval is that slope's."""
    X, effect = random.normal(size=(rows, columns)), DETECTABLE / np.sqrt(rows)
    y = random.normal(effect * X[:, 1], np.exp(slope * X[:, 0]))
    table = summary(HeteroscedasticMLERegressor().fit(X, y))
    return *slopes(table, effect), covers(table, columns + 2, slope)


def two_groups(random, rows):
    """A sixth of the rows have twice the noise. The other interval is that of their ratio."""
    small = np.arange(rows) < rows // 6
    X, y = small[:, None] * 1.0, random.normal(0, 1 + small)
    effect = DETECTABLE * np.sqrt(4 / small.sum() + 1 / np.sum(~small))
    table = summary(HeteroscedasticMLERegressor().fit(X, y))
    # The fit moves with y, so an effect is found if the interval leaves out minus that effect.
    return (
        test(table, 1),
        1 - covers(table, 1, -effect),
        covers(table, 1, 0),
        covers(table, 3, np.log(2)),
    )


def extra_zeros(random, rows):
    """The first column moves only the zeros. The other interval is that effect's."""
    X, effect = random.normal(size=(rows, 6)), DETECTABLE / np.sqrt(rows * 0.7)
    X[:, 0] = np.arange(rows) % 2
    is_count = random.random(rows) > special.expit(1.2 * X[:, 0] - 1)
    y = random.poisson(1.5 * np.exp(effect * X[:, 1])) * is_count
    model = DistributionalMLERegressor("zero_inflated_poisson", features={"zero_prob": "all"})
    table = summary(model.fit(X, y))
    return *slopes(table, effect), covers(table, 8, 1.2)


def floods(shape, random, rows):
    """The interval is the shape's, and the other is that of the 100-year flood."""
    truth = stats.genextreme(-shape, 100, 36)
    model = DistributionalMLERegressor("generalized_extreme_value")
    model.fit(None, truth.rvs(rows, random_state=random))
    level = estimate(model, None, lambda d: d.ppf(0.99))
    return None, None, covers(summary(model), 2, shape), covers(level, 0, truth.ppf(0.99))


def median(random, rows):
    """The noise is normal, and the covariance is HC3."""
    X, effect = random.normal(size=(rows, 2)), DETECTABLE / np.sqrt(rows * 2 / np.pi)
    y = random.normal(effect * X[:, 1])
    model = DistributionalMLERegressor("laplace").fit(X, y)
    return slopes(summary(model, X, y, covariance="HC3"), effect)


def few_groups(std, random, rows):
    """Every other one of six unequal groups is treated. The other interval is one group's."""
    group = np.r_[np.arange(12) % 6, random.choice(6, rows - 12, p=np.arange(1, 7) / 21)]
    effects, effect = std * random.normal(size=6), DETECTABLE / np.sqrt(rows)
    X = np.column_stack([group % 2, random.normal(size=rows), group])
    model = DistributionalMLERegressor(features={"loc": [0, 1, Random(2)]})
    table = summary(model.fit(X, random.normal(effect * X[:, 1] + effects[group])))
    return *slopes(table, effect), covers(table, 3, effects[0])


def blocks(random, rows):
    """As `two_groups`, within ten random blocks."""
    X = np.column_stack([np.arange(rows) < rows // 6, random.permutation(rows) % 10])
    y = random.normal(random.normal(size=10)[X[:, 1]], 1 + X[:, 0])
    model = HeteroscedasticMLERegressor(loc_features=[0, Random(1)], scale_features=[0])
    table = summary(model.fit(X, y))
    return test(table, 1), None, covers(table, 0, 0), covers(table, -1, np.log(2))


def random_term(random, rows):
    """Groups of five 0/1 outcomes do not differ, and that is what is tested."""
    X = np.column_stack([random.normal(size=rows), np.arange(rows) // 5])
    model = DistributionalMLERegressor("binomial", features={"mean": [0, Random(1)]})
    model.fit(X, random.binomial(1, special.expit(X[:, 0] / 2)))
    return test(anova(model), 1), None, covers(summary(model), 1, 0.5)


def factor(random, rows):
    """Four levels have their own noise, and all are tested at once."""
    level = np.repeat(np.arange(4), np.array([1, 2, 3, 4]) * rows // 10)
    X = pd.DataFrame({"level": pd.Categorical(level)})
    y = random.normal(0, np.array([2, 1.5, 1, 1])[level])
    model = HeteroscedasticMLERegressor().fit(X, y)
    return test(anova(model), 0), None, covers(summary(model), 1, 0)


#: Each design's trial, and its numbers of rows.
DESIGNS = {
    **{name: (partial(regression, name), (12, 100)) for name in FAMILIES},
    "weibull, censored": (censored_times, (30,)),
    "constant sigma, modelled by 2 columns": (partial(modelled_noise, 2, 0), (12, 30)),
    "varying sigma, modelled by 2 columns": (partial(modelled_noise, 2, 0.4), (12, 30)),
    "varying sigma, modelled by 8 columns": (partial(modelled_noise, 8, 0.3), (50, 1000)),
    "two groups of unequal noise": (two_groups, (24, 60)),
    "two groups in random blocks": (blocks, (60,)),
    "anova of four levels of unequal noise": (factor, (40,)),
    "extra zeros": (extra_zeros, (200,)),
    "floods, shape 0.5": (partial(floods, 0.5), (35,)),
    "floods, shape 0.1": (partial(floods, 0.1), (35,)),
    "median regression, HC3": (median, (30, 200)),
    "six random groups, std 0.25": (partial(few_groups, 0.25), (100,)),
    "six random groups, std 1": (partial(few_groups, 1), (30,)),
    "anova of a random term, binomial": (random_term, (200,)),
}

heading("Design", "Rows", "Size", "Power", "Coverage", "Other coverage", "Withheld")
for name, (trial, sizes) in DESIGNS.items():
    for rows in sizes if any(word in name for word in sys.argv[1:] or [""]) else ():
        results = [trial(np.random.default_rng([rows, seed]), rows) for seed in range(REPEATS)]
        columns = [np.array(c, float) if c[0] is not None else None for c in zip(*results)]
        shares = ["" if c is None else f"{np.nanmean(c):.1%}" for c in columns]
        withheld = np.mean([np.isnan(c) for c in columns if c is not None], axis=1).max()
        row(name, f"{rows:,}", *shares, *[""] * (4 - len(shares)), f"{withheld:.1%}")
