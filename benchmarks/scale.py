"""Large and wide data. Sections: wide, cluster."""

import time

import dask
import dask.array as da
import numpy as np
from common import duration, heading, peak_bytes, ratio, row, run, timed_fit
from dask_glm import algorithms, families
from distributed import Client, LocalCluster, get_task_stream
from scipy import sparse
from sklearn.linear_model import LinearRegression, PoissonRegressor

from sklearn_mle import DistributionalMLERegressor, GaussianMLERegressor


def wide():
    heading("1,000,000 x 50,000 one-hot", "Fit", "Peak memory", "scikit-learn", "at tol")
    generator, sizes = np.random.default_rng(0), [40_000, 9_000, 900, 100]
    codes = [
        generator.choice(size, 10**6, p=(p := 1 / np.arange(size, 6 * size, 5)) / p.sum())
        for size in sizes
    ]
    columns = (np.column_stack(codes) + np.cumsum([0, *sizes[:-1]])).ravel()
    X = sparse.csr_array((np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, 4)))
    signal = 2 + X @ generator.normal(0, 0.2, X.shape[1])
    for name, y, ours, peer, density in [
        (
            "Gaussian",
            generator.normal(signal),
            GaussianMLERegressor(),
            LinearRegression(),
            lambda y, mean: -0.5 * (y - mean) ** 2,
        ),
        (
            "Poisson",
            generator.poisson(np.exp(signal)),
            DistributionalMLERegressor("poisson"),
            PoissonRegressor(alpha=0, max_iter=5000),
            lambda y, mean: y * np.log(mean) - mean,
        ),
    ]:
        seconds, memory = timed_fit(ours, X, y), peak_bytes(lambda: ours.fit(X, y))
        for tol in (1e-4, 1e-6, 1e-8):
            theirs = timed_fit(peer.set_params(tol=tol), X, y)
            if (gap := np.sum(density(y, ours.predict(X)) - density(y, peer.predict(X)))) < 0.01:
                break
        cells = duration(seconds), f"{memory / 1e6:.0f} MB", ratio(theirs, seconds)
        row(name, *cells, f"{tol:g}" + f", still {gap:.2g} lower" * bool(gap >= 0.01))


ROWS, COLUMNS, CHUNK, WORKER_BYTES = 30_000_000, 20, 100_000, 800e6


def chunk(index):
    """Stands for a read from storage: ones, features, and then the counts."""
    generator = np.random.default_rng(index)
    values = generator.random((COLUMNS + 2, CHUNK)).T
    values[:, 0] = 1
    values[:, -1] = generator.poisson(np.exp(values[:, :-1] @ np.linspace(0.3, -0.3, COLUMNS + 1)))
    return values


def cluster():
    parts = [dask.delayed(chunk)(index) for index in range(ROWS // CHUNK)]
    data = da.concatenate([da.from_delayed(part, (CHUNK, COLUMNS + 2), float) for part in parts])
    X, y = data[:, :-1], data[:, -1]
    print(f"\n{X[:, 1:].nbytes / 1e9:.1f} GB on two workers of {WORKER_BYTES / 1e9:.2f} GB each")
    heading("Poisson fit", "Time", "Passes", "Log-likelihood below ours", "Sums made per pass")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, memory_limit=WORKER_BYTES, silence_logs=50, **options) as workers,
        Client(workers),
    ):

        def ours():
            model = DistributionalMLERegressor("poisson").fit(X[:, 1:], y)
            return np.append(model.intercept_, model.coef_)

        best = None
        for name, fit in [
            ("sklearn_mle", ours),
            (
                "dask-glm, Newton",
                lambda: algorithms.newton(X, y, family=families.Poisson, tol=1e-5, normalize=False),
            ),
        ]:
            with get_task_stream() as stream:
                start = time.perf_counter()
                coefficients = fit()
                elapsed = time.perf_counter() - start
            eta = X @ np.asarray(coefficients)
            value = (y * eta - da.exp(eta)).sum().compute()
            best = value if best is None else best
            passes = sum("chunk" in str(task["key"]) for task in stream.data) / len(parts)
            sent = sum(t["nbytes"] for t in stream.data if str(t["key"]).startswith("_run"))
            cells = (
                f"{passes:.1f}",
                f"{best - value:.1g}",
                f"{sent / passes / 1e3:.0f} kB" if sent else "-",
            )
            row(name, duration(elapsed), *cells)


if __name__ == "__main__":
    run(wide, cluster)
