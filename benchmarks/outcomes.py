"""Families for every kind of y. Sections: coverage, exposures, choice, speed.

The last needs ``Rscript`` on the path, with gamlss, glmmTMB and mgcv, and lifelines.
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from common import duration, heading, ratio, row, run, shape

from sklearn_mle import DistributionalMLERegressor
from sklearn_mle.families import Hurdle, Tweedie

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT), str(ROOT.parent / "shared")]

from tests.zoo import ZOO, estimator, family_of, oracle, simulate  # noqa: E402

ALL = "y ~ x0 + x1 + x2 + x3 + x4"
SHARES = ALL.replace("y", "cbind(y, 20 - y)")


def gamlss(family, formula=ALL):
    return f"gamlss({formula}, family = {family}, data = d, trace = FALSE, n.cyc = 200)"


def glmmtmb(family, formula=ALL, zeros="~0"):
    return f"glmmTMB({formula}, d, {family}, ziformula = {zeros})"


def statsmodels_inflated(X, y):
    import statsmodels.api as sm

    sm.ZeroInflatedNegativeBinomialP(y, sm.add_constant(X)).fit(disp=0, maxiter=200)


def statsmodels_hurdle(X, y):
    # Its own hurdle gives the zeros a whole count model, which is slower than these two parts.
    import statsmodels.api as sm

    sm.Logit(y == 0, np.ones(len(y))).fit(disp=0)
    sm.TruncatedLFNegativeBinomialP(y[y > 0], sm.add_constant(X[y > 0])).fit(disp=0, maxiter=200)


def lifelines(X, y):
    from lifelines import LogLogisticAFTFitter

    LogLogisticAFTFitter().fit(pd.DataFrame(X).assign(y=y[:, 0], event=y[:, 1]), "y", "event")


#: For each family, its peers: a function of X and y, or a call in R on the frame d.
PEERS = {
    "zero_inflated_negative_binomial": {
        "statsmodels": statsmodels_inflated,
        "glmmTMB": glmmtmb("nbinom2", zeros="~1"),
        "gamlss": gamlss("ZINBI"),
    },
    "hurdle_negative_binomial": {
        "statsmodels": statsmodels_hurdle,
        "glmmTMB": glmmtmb("truncated_nbinom2", zeros="~1"),
        "gamlss": gamlss("ZANBI"),
    },
    "hurdle_gamma": {"glmmTMB": glmmtmb("ziGamma('log')", zeros="~1"), "gamlss": gamlss("ZAGA")},
    "beta_binomial": {"glmmTMB": glmmtmb("betabinomial", SHARES), "gamlss": gamlss("BB", SHARES)},
    "loglogistic": {"lifelines": lifelines},
    "box_cox_t": {"gamlss": gamlss("BCTo")},
    "generalized_extreme_value": {"mgcv": f"gam(list({ALL}, ~1, ~1), family = gevlss, data = d)"},
    "generalized_pareto": {"gamlss": gamlss("PARETO2")},
    "tweedie_auto": {"glmmTMB": glmmtmb("tweedie")},
}
#: On many rows, R is stopped once it has taken so many times as long as this package.
PATIENCE = 12
#: A peer that takes so many times as long as the fastest on few rows is not run on many.
OUTCLASSED = 3


def plain(name, **options):
    """Return an estimator in which only the first parameter follows X."""
    return DistributionalMLERegressor(ZOO[name].family or name, **options)


def processor_time(call, runs=3):
    times = []
    for _ in range(runs):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def coverage(seeds=60):
    heading("Family", "90% intervals at 80 x 5", "With the second parameter modelled", "Converged")
    for name in PEERS:
        results = []
        for model, second in ((plain(name), 0.0), (estimator(name), 0.3)):
            for seed in range(seeds):
                X, y, _ = simulate(name, 380, 5, seed, second)
                covered = model.fit(X[:80], y[:80]).predict_dist(X[80:]).covers(y[80:])
                results.append([covered.mean(), model.converged_])
        (constant, _), (modelled, _) = means = np.reshape(results, (2, seeds, 2)).mean(axis=1)
        row(name, f"{constant:.1%}", f"{modelled:.1%}", f"{means[:, 1].mean():.1%}")


def exposures(seeds=400):
    heading("Tweedie pure premium", "True error of a slope", "Mean reported error")
    models = {"sample_weight": plain("tweedie"), "precision": plain("tweedie", precision=1)}
    results = {name: [] for name in models}
    for seed in range(seeds):
        generator = np.random.default_rng(seed)
        x, exposure = generator.normal(size=1000), generator.uniform(0.02, 1, 1000)
        y = oracle("tweedie", [5 + 0.3 * x, np.log(100 / exposure)]).rvs(1000, generator)
        models["sample_weight"].fit(x[:, None], y, exposure)
        models["precision"].fit(np.c_[x, exposure], y)
        for name, model in models.items():
            results[name].append([model.coef_[0], model.summary().columns["std_error"][1]])
    for name, values in results.items():
        row(name, f"{np.std(values, axis=0)[0]:.4f}", f"{np.mean(values, axis=0)[1]:.4f}")


def choice(seeds=5):
    heading("True family", "Loss a row", "Time over the slowest candidate's", "Chosen")
    for name in ZOO:
        losses, times, chosen = [], [], Counter()
        trials = {"trials": 5} if family_of(name).has_trials else {}
        for seed in range(seeds):
            X, y, _ = simulate(name, 4000, 5, seed)
            X = np.c_[X, np.full(len(y), 20)] if trials else X
            auto, train = DistributionalMLERegressor("auto", **trials), (X[:1000], y[:1000])
            spent = processor_time(lambda: auto.fit(*train), 1 if seed else 2)
            true = estimator(name, **trials).fit(*train)
            scores = [m.predict_dist(X[1000:]).logpdf(y[1000:]).mean() for m in (true, auto)]
            losses.append(scores[0] - scores[1])
            chosen[auto.family_.name] += 1
            if seed < 2:
                rivals = [DistributionalMLERegressor(f, **trials) for f in candidates(auto)]
                times.append(spent / max(processor_time(lambda: m.fit(*train), 2) for m in rivals))
        picks = ", ".join(f"{family} {count}" for family, count in chosen.most_common())
        row(name, f"{np.mean(losses):.4f}", f"{np.mean(times):.1f}x", picks)


def candidates(auto):
    for name in (name for name in auto.family_ranking_ if not name.startswith("clipped")):
        base = name.removeprefix("hurdle_")
        yield Tweedie("auto") if name == "tweedie" else name if base == name else Hurdle(base)


def time_in_r(package, call, X, y, limit):
    """Return the processor time of a call: the best of two on few rows, and infinite if stopped."""
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(file.name, index=False)
        script = f"""
            suppressMessages(library({package})); d <- read.csv("{file.name}")
            once <- function() {{
                start <- proc.time(); setTimeLimit(cpu = {limit}, transient = TRUE)
                fit <- try({call}, silent = TRUE); setTimeLimit()
                spent <- sum((proc.time() - start)[1:2])
                if (spent >= {limit}) Inf else if (inherits(fit, "try-error")) NaN else spent
            }}
            cat("\\n", min(replicate(if (nrow(d) > 1000) 1 else 2, once())))"""
        result = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True)
    return float(result.stdout.split()[-1])


def speed():
    heading("Family", "Shape", "This package", "Fastest peer", "Its time", "Speed-up")
    for name, peers in PEERS.items():
        for rows in (1000, 100_000):
            X, y, _ = simulate(name, rows, 5, second=0.0)
            model = plain(name)
            if name == "loglogistic":
                end = np.random.default_rng(0).exponential(10, rows)
                model, y = plain(name, censoring="right"), np.c_[np.minimum(y, end), y < end]
            ours = processor_time(lambda: model.fit(X, y))
            limit = PATIENCE * ours if rows > 1000 else 10
            times = {
                peer: processor_time(lambda: call(X, y), 1 if rows > 1000 else 3)
                if callable(call)
                else time_in_r(peer, call, X, y, limit)
                for peer, call in peers.items()
            }
            bounds = {peer: limit if t == np.inf else t for peer, t in times.items() if t > 0}
            peer = min(bounds, key=bounds.get)
            over = "over " * (times[peer] == np.inf)
            figures = over + duration(bounds[peer]), over + ratio(bounds[peer], ours)
            row(name, shape(rows, 5), duration(ours), "any" if over else peer, *figures)
            peers = {p: peers[p] for p, t in bounds.items() if t < OUTCLASSED * bounds[peer]}


if __name__ == "__main__":
    run(coverage, exposures, choice, speed)
