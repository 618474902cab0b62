"""Coverage of profile intervals and size of likelihood-ratio tests, on few rows."""

import numpy as np
from common import heading, row, run

from sklearn_mle import CurveMLERegressor, DistributionalMLERegressor, GaussianMLERegressor
from sklearn_mle.inference import likelihood_ratio_test, profile_interval

REPEATS, SLOPE = 2000, 0.5
#: Each family's draws, given its first parameter on the link scale.
DRAWS = {
    "normal": lambda g, eta: g.normal(eta),
    "lognormal": lambda g, eta: g.lognormal(eta),
    "gamma": lambda g, eta: g.gamma(3, np.exp(eta) / 3),
    "inverse_gaussian": lambda g, eta: g.wald(np.exp(eta), 5),
    "logistic": lambda g, eta: g.logistic(eta),
    "weibull": lambda g, eta: np.exp(eta) * g.weibull(2, len(eta)),
    "poisson": lambda g, eta: g.poisson(np.exp(eta + 2)),
}


def linear(family, **options):
    def fit(X, y, weight):
        return DistributionalMLERegressor(family, method="ml", **options).fit(X, y)

    return fit, lambda g, eta, weight: DRAWS[family](g, eta), False


def least_squares(X, y, weight):
    return GaussianMLERegressor().fit(X, y, weight)


#: For each model: how it is fitted, how y is drawn, and whether rows are weighted.
LINES = {
    "Least squares": (least_squares, lambda g, eta, weight: g.normal(eta), False),
    "Weighted least squares": (least_squares, lambda g, eta, w: g.normal(eta, w**-0.5), True),
    **{family: linear(family) for family in DRAWS},
    "normal, sigma modelled on one column": linear("normal", features={"scale": [0]}),
}


def decay(X, size, rate):
    return size * np.exp(-rate * X[:, 0])


def decay_to_floor(X, size, rate, floor):
    return decay(X, size, rate) + floor


def simulate(rows, columns, draw, weighted, seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns))
    weight = generator.uniform(0.2, 5, rows) if weighted else None
    return X, draw(generator, SLOPE * X[:, 0], weight), weight


def simulate_decay(rows, seed):
    X = np.linspace(0, 5, rows)[:, None]
    return X, np.random.default_rng(seed).normal(decay(X, 3, SLOPE), 0.2)


def report(label, outcomes):
    """Print the share among the samples that gave an answer."""
    kept = [outcome for outcome in outcomes if outcome is not None]
    row(label, f"{np.mean(kept):.1%}", len(kept))


def covers(model, X, y, term, weight=None):
    if not model.converged_:
        return None
    lower, upper = profile_interval(model, X, y, term, sample_weight=weight)
    return lower <= SLOPE <= upper


def rejects(*models):
    try:
        return likelihood_ratio_test(*models).p_value < 0.05
    except ValueError:  # a fit has not converged, or is at a lower maximum than its special case
        return None


def coverage():
    heading("95% profile interval, 8 rows, 2 columns", "Covers", "Fits")
    samples = (simulate_decay(8, seed) for seed in range(REPEATS))
    curve = CurveMLERegressor(decay_to_floor, p0=[3, SLOPE, 0])
    report("Curve: a decay's rate", [covers(curve.fit(X, y), X, y, "rate") for X, y in samples])
    for label, (fit, *model) in LINES.items():
        samples = (simulate(8, 2, *model, seed) for seed in range(REPEATS))
        report(label, [covers(fit(X, y, w), X, y, "x0", w) for X, y, w in samples])


def size():
    heading("5% test of 3 columns among 4, 12 rows", "True nulls rejected", "Fits")
    samples = (simulate_decay(12, seed) for seed in range(REPEATS))
    small = CurveMLERegressor(decay, p0=[3, SLOPE])
    large = CurveMLERegressor(decay_to_floor, p0=[3, SLOPE, 0])
    report("Curve: a decay's floor", [rejects(small.fit(*s), large.fit(*s)) for s in samples])
    for label, (fit, *model) in LINES.items():
        samples = (simulate(12, 4, *model, seed) for seed in range(REPEATS))
        report(label, [rejects(fit(X[:, :1], y, w), fit(X, y, w)) for X, y, w in samples])


if __name__ == "__main__":
    run(coverage, size)
