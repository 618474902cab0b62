"""Forecasts of real series, coverage under errors that persist, and the speed of time terms.

``series`` takes about two minutes, ``coverage`` one, and the others under half a minute each.
``speed`` needs statsmodels, and ``automatic`` statsforecast.
"""

import resource
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import duration, heading, ratio, row, run, seconds
from scipy import signal, stats

from sklearn_mle import DistributionalMLERegressor, predict_total, summary
from sklearn_mle.terms import Autoregressive, Trend

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "shared"))
from series import all_series, score

#: The periods that the peers are told, by the number of hours between rows.
PERIODS = {1: [24, 168], 24: [7], 168: [52], 730: [12], 2190: [4]}


def one_line(X, y):
    return DistributionalMLERegressor("auto", terms="auto").fit(X, y)


def with_terms(terms, X, y, **options):
    return DistributionalMLERegressor(features={"loc": terms}, **options).fit(X, y)


def persisting(generator, size, correlation):
    shocks = generator.normal(size=size + 100)
    return signal.lfilter([1], [1, -correlation], shocks)[100:]


def series():
    heading("Series", "Rows", "Pinball loss over ETS's", "90% intervals cover")
    scores = []
    for name, X, y, horizon, peers in all_series():
        scores.append(list(score(one_line, X, y, horizon, peers).values()))
        row(name, f"{len(y):,}", f"{scores[-1][0]:.2f}", f"{scores[-1][1]:.0%}")
    losses, covered = np.transpose(scores)
    row("All", "", f"{stats.gmean(losses):.3f}", f"{covered.mean():.1%}")


def coverage(count=300):
    heading("Correlation", "90% intervals of a total cover", "95% intervals of a slope cover")
    for correlation in (0.5, 0.9):
        covered = []
        for seed in range(count):
            generator = np.random.default_rng(seed)
            X = pd.DataFrame({"day": np.arange(430), "x": persisting(generator, 430, 0.9)})
            y = generator.normal(X.x + persisting(generator, 430, correlation), 0.5)
            model = with_terms(["x", Autoregressive("day")], X[:400], y[:400])
            low, high = predict_total(model, X[400:], n_draws=500).interval(0.9)[0]
            table = summary(model).columns
            covered.append([low < y[400:].sum() < high, table["lower"][1] < 1 < table["upper"][1]])
        row(correlation, *(f"{share:.1%}" for share in np.mean(covered, axis=0)))


def speed():
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    heading("Times", "Ours", "Over `UnobservedComponents`")
    for count in (300, 3000, 30_000):
        generator, X = np.random.default_rng(0), np.arange(count)[:, None]
        y = generator.normal(generator.normal(0, 0.3, count).cumsum())
        y += persisting(generator, count, 0.7)
        terms = [Trend(0, order=1), Autoregressive(0)]
        ours = seconds(partial(with_terms, terms, X, y, method="reml"), 0.5)
        peer = UnobservedComponents(y, "llevel", autoregressive=1)
        row(f"{count:,}", duration(ours), ratio(seconds(partial(peer.fit, disp=False), 0.5), ours))


def automatic():
    from statsforecast.models import MSTL, AutoETS

    heading("Series", "Ours", "Over `AutoETS` or `MSTL`")
    times = []
    for name, X, y, *_ in all_series():
        hours = X.iloc[:, 0].diff().median() / pd.Timedelta(hours=1)
        periods = PERIODS[min(PERIODS, key=lambda gap: abs(gap - hours))]
        peer = MSTL(periods) if max(periods) > 12 else AutoETS(periods[0])
        times.append([seconds(partial(peer.fit, y), 0.3), seconds(partial(one_line, X, y), 0.3)])
        row(name, duration(times[-1][1]), ratio(*times[-1]))
    row("All", duration(np.sum(times, axis=0)[1]), ratio(*np.sum(times, axis=0)))


def panel():
    """Run this by itself, since the peak is the whole process's."""
    generator, (shop, day) = np.random.default_rng(0), np.divmod(np.arange(1_000_000), 1000)
    y = generator.normal(generator.normal(0, 0.3, (1000, 1000)).cumsum(axis=1).ravel())
    X, start = pd.DataFrame({"shop": shop, "day": day}), time.perf_counter()
    with_terms([Trend("day", by="shop")], X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    heading("Rows", "Time", "Peak memory")
    row("1,000 series of 1,000 days", duration(time.perf_counter() - start), f"{peak:.2f} GB")


if __name__ == "__main__":
    run(panel, series, coverage, speed, automatic)
