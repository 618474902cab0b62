"""Data as users hold it gives the clean result, or a message that names the cause."""

from contextlib import nullcontext
from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_selector
from sklearn.exceptions import DataConversionWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_mle import (
    CurveMLERegressor,
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
)

from ..zoo import line

GENERATOR = np.random.default_rng(0)
X = np.c_[GENERATOR.integers(0, 50, (90, 2)), GENERATOR.random(90) < 0.3].astype(float)
Y = GENERATOR.poisson(np.exp(1 + X[:, 0] / 30)) + 1.0
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
every_estimator = pytest.mark.parametrize(
    "estimator",
    [
        GaussianMLERegressor(),
        HeteroscedasticMLERegressor(),
        DistributionalMLERegressor("gamma", offset=2),
        CurveMLERegressor(line),
    ],
    ids=lambda estimator: type(estimator).__name__,
)


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


FORMS = {
    "list": X.tolist(),
    "integer": X.astype(np.int64),
    "small integer": X.astype(np.uint8),
    "float32": X.astype(np.float32),
    "object": X.astype(object),
    "fortran": np.asfortranarray(X),
    "strided": X.repeat(2, axis=1)[:, ::2],
    "read-only": read_only(X),
    "mixed frame": FRAME.astype({"a": int, "b": np.float32, "c": bool}),
    "nullable": FRAME.astype({"a": "Int64", "b": "Float64", "c": "boolean"}),
    "arrow": FRAME.astype({"a": "int64[pyarrow]", "b": "double[pyarrow]", "c": "bool[pyarrow]"}),
    "shuffled index": FRAME.set_axis(GENERATOR.permutation(90)),
    "unnamed frame": pd.DataFrame(X),
    "polars": pl.from_pandas(FRAME.astype({"a": int, "c": bool})),
    "csr": sparse.csr_matrix(X),
    "csc": sparse.csc_array(X.astype(np.int8)),
    "coo": sparse.coo_array(X),
    "sparse frame": FRAME.astype(pd.SparseDtype(float, 0)),
    "sparse frame of ones": FRAME.astype(pd.SparseDtype(float, 1)),
    "sparse frame of gaps": FRAME.astype(pd.SparseDtype(float)),
    "sparse frame of flags": FRAME.astype(
        {"a": pd.SparseDtype(int, 7), "b": pd.SparseDtype(int), "c": pd.SparseDtype(bool, True)}
    ),
    "xarray": xarray.DataArray(X),
}


def contents(given):
    """Return every value that a container holds, with its labels and its storage."""
    if sparse.issparse(given):
        stored = given.coords if given.format == "coo" else (given.indices, given.indptr)
        return [given.data.tolist(), *(part.tolist() for part in stored), given.dtype]
    if isinstance(given, pd.DataFrame):
        return [given.to_dict("split"), list(given.dtypes)]
    if isinstance(given, pl.DataFrame):
        return [given.rows(), given.schema]
    return [np.asarray(given).tolist(), np.asarray(given).dtype]


@every_estimator
@pytest.mark.parametrize("form", FORMS)
def test_any_container_gives_the_arrays_result(estimator, form):
    given, before = FORMS[form], contents(deepcopy(FORMS[form]))
    if isinstance(estimator, CurveMLERegressor) and form.startswith(
        ("csr", "csc", "coo", "sparse")
    ):
        with pytest.raises(TypeError, match="sparse"):
            clone(estimator).fit(given, Y)
        return
    expected, model = (
        clone(estimator).fit(X, Y),
        clone(estimator).fit(given, pd.Series(Y, dtype="Int64")),
    )
    assert_allclose(model.predict(given), expected.predict(X), 1e-7)
    assert_allclose(model.predict_interval(given), expected.predict_interval(X), 1e-7)
    assert contents(given) == before


@every_estimator
def test_y_and_the_weights_are_left_unchanged(estimator):
    weight = np.linspace(0, 2, len(Y))
    given = X.copy(), Y.copy(), weight.copy()
    clone(estimator).fit(*given).score(*given)
    for after, before in zip(given, (X, Y, weight)):
        assert_array_equal(after, before)


def test_what_a_sparse_frame_leaves_out_may_be_missing():
    gaps = FRAME.assign(b=np.where(X[:, 0] > 40, np.nan, 1)).astype(pd.SparseDtype(float))
    with pytest.raises(ValueError, match=r"NaN.*'b'"):
        GaussianMLERegressor().fit(gaps, Y)


def test_boolean_X_is_counted_not_combined():
    flags = 0.5 * X.max(axis=0) < X
    for given in (flags, sparse.csr_array(flags)):
        assert_allclose(
            GaussianMLERegressor().fit(given, Y).coef_,
            GaussianMLERegressor().fit(1.0 * flags, Y).coef_,
        )


@every_estimator
@pytest.mark.filterwarnings("error")
def test_y_as_a_column_does_not_broadcast(estimator):
    expected = clone(estimator).fit(X, Y).predict_dist(X).logpdf(Y)
    column, several = Y[:, None], isinstance(estimator, GaussianMLERegressor)

    def warns():
        return nullcontext() if several else pytest.warns(DataConversionWarning)

    with warns():
        model = clone(estimator).fit(X, pd.DataFrame({"y": Y}))
    assert_allclose(model.predict_dist(X).logpdf(column), expected, strict=True)
    with warns():
        errors = model.summary(X, column, covariance="HC3").columns["std_error"]
    assert_allclose(errors, model.summary(X, Y, covariance="HC3").columns["std_error"])
    assert np.isfinite(errors[0])


@every_estimator
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": FRAME.assign(b=np.where(X[:, 0] > 40, np.nan, 1))}, "NaN.*'b'"),
        ({"X": FRAME.assign(b=np.where(X[:, 0] > 40, np.inf, 1))}, "infinity.*'b'"),
        ({"X": FRAME.assign(b=pd.array([None] + [1] * 89, "Int64"))}, "NaN.*'b'"),
        ({"X": pl.from_pandas(FRAME).with_columns(b=pl.Series([None] + [1] * 89))}, "NaN.*'b'"),
        ({"X": FRAME.astype({"b": str})}, "'b'"),
        ({"X": np.ma.masked_greater(X, 40)}, "masked"),
        ({"y": np.where(Y > 9, np.nan, Y)}, "y contains NaN"),
        ({"y": ["a"] * 90}, "y must be numbers"),
        ({"y": Y[1:]}, "90 rows"),
        ({"sample_weight": Y - 3}, "sample_weight.*negative"),
        ({"sample_weight": Y * np.nan}, "sample_weight"),
    ],
)
def test_bad_data_is_named(estimator, change, message):
    with pytest.raises(ValueError, match=message):
        clone(estimator).fit(**{"X": FRAME, "y": Y} | change)


@pytest.mark.parametrize("column", ["text", pd.Categorical([1, 2] * 45), pd.Timestamp("2020")])
def test_a_curve_takes_only_numbers(column):
    with pytest.raises(ValueError, match=r"'b'.*OneHotEncoder.*dates"):
        CurveMLERegressor(line).fit(FRAME.assign(b=column), Y)


@every_estimator
def test_bad_prediction_input_is_named(estimator):
    model = clone(estimator).fit(FRAME, Y)
    for call in (model.predict, model.predict_interval, model.predict_parameters):
        with pytest.raises(ValueError, match=r"(?s)same order.*'a', 'b', 'c'"):
            call(FRAME[["b", "a", "c"]])
        with pytest.raises(ValueError, match=r"infinity.*'b'"):
            call(FRAME.assign(b=np.inf))
    with pytest.raises(ValueError, match=r"coverage.*0\.9"):
        model.predict_interval(FRAME, coverage=90)
    quantiles = model.predict_quantile(FRAME[:2], [0.1, 0.9])
    assert_array_equal(quantiles[:, 1], model.predict_quantile(FRAME[:2], 0.9), strict=True)


@pytest.mark.parametrize("order", ["C", "F"])
def test_nan_is_seen_in_a_column_with_a_zero_coefficient(order):
    padded = np.c_[X, np.zeros((90, 2))]
    model = GaussianMLERegressor().fit(padded, Y)
    padded[50, 4] = np.nan
    with pytest.raises(ValueError, match="x4"):
        model.predict(np.asarray(padded, order=order))


@pytest.mark.parametrize(
    "selection",
    [
        ["b", "c"],
        [2, -2],
        [False, True, True],
        slice(1, None),
        slice("b", "c"),
        FRAME.columns[1:],
        make_column_selector("b|c"),
    ],
)
def test_columns_are_selected_as_column_transformer_does(selection):
    model = HeteroscedasticMLERegressor(loc_features="a", scale_features=selection).fit(FRAME, Y)
    assert (model.coef_ != 0).tolist() == [True, False, False]
    assert (model.scale_coef_ != 0).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": {"scale": ["z"]}}, "'z'.*'a', 'b', 'c'"),
        ({"features": {"scale": [7]}}, "column 7"),
        ({"features": {"sigma": "all"}}, "'loc', 'scale'"),
        ({"family": "gauss"}, "one of.*'normal'"),
        ({"family": "beta"}, r"y must be in \(0, 1\)"),
        ({"family": "poisson", "exposure": "c"}, "exposure must be positive"),
        ({"family": "poisson", "exposure": Y}, "one column of X"),
        ({"exposure": "a"}, "needs a log link"),
        ({"links": {"loc": "exp"}}, "Unknown link"),
        ({"censoring": (5, 1)}, "censoring.*low below high"),
        ({"censoring": "interval"}, r"shape \(n, 2\)"),
        ({"truncation": (3, None)}, "truncation limits"),
        ({"method": "REML"}, "'method'"),
        ({"alpha": -1}, "'alpha'"),
        ({"hidden_layer_sizes": (4,), "method": "ml"}, "method='ml' would have no effect"),
        ({"hidden_layer_sizes": 4, "l1_ratio": 1}, "networks have no lasso"),
        ({"hidden_layer_sizes": (4,), "forgetting": 0.1}, "networks have no partial_fit"),
        ({"terms": "auto", "l1_ratio": 0.5}, "l1_ratio=0.5 would have no effect"),
        ({"terms": "auto", "scale_alpha": 0}, "Leave it at 'auto'"),
        ({"terms": "auto", "forgetting": 0.1}, "terms='auto' has no partial_fit"),
        ({"l1_ratio": 1, "forgetting": 0.1}, "the lasso has no partial_fit"),
        ({"family": "auto", "forgetting": 0.1}, "family='auto' has no partial_fit"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        DistributionalMLERegressor(**options).fit(FRAME, Y)


def test_interval_targets_are_checked_and_have_no_r2():
    model = DistributionalMLERegressor(censoring="interval")
    with pytest.raises(ValueError, match="lower bound above"):
        model.fit(X, np.c_[Y, Y - 1])
    with pytest.raises(ValueError, match="log_likelihood_scorer"):
        model.fit(X, np.c_[Y, Y + 1]).score(X, np.c_[Y, Y + 1])


@pytest.mark.parametrize("selection", [["a"], make_column_selector("a")])
def test_names_after_a_step_that_drops_them_point_to_set_output(selection):
    pipeline = make_pipeline(
        StandardScaler(), HeteroscedasticMLERegressor(scale_features=selection)
    )
    with pytest.raises(ValueError, match="set_output"):
        pipeline.fit(FRAME, Y)
    assert pipeline.set_output(transform="pandas").fit(FRAME, Y)[-1].scale_coef_[0] != 0
