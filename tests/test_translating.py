"""Each row of docs/translating.md agrees with R and statsmodels, or differs as the page says.

The calls under "Here" are read from the page. translating/write.R made the data and R's answers.
"""

import json
import re
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.discrete.truncated_model import HurdleCountModel
from statsmodels.gam.api import BSplines, GLMGam
from statsmodels.othermod.betareg import BetaModel

import sklearn_mle
from sklearn_mle import families, inference, plot, summary, terms

matplotlib.use("Agg")
TESTS = Path(__file__).resolve().parent
DATA = pd.read_csv(TESTS / "translating" / "data.csv")
R = json.loads((TESTS / "translating" / "answers.json").read_text())
X, WITH_KIND = DATA[["x", "z"]], DATA[["x", "z", "kind"]]
DESIGN = sm.add_constant(X)
N = len(DATA)
#: The rows for which R's exact answers are kept.
FEW = slice(10)

G = sklearn_mle.GaussianMLERegressor
H = partial(sklearn_mle.HeteroscedasticMLERegressor, method="ml")
D = partial(sklearn_mle.DistributionalMLERegressor, method="ml")
close = partial(assert_allclose, rtol=1e-5)


def read_rows():
    """Yield the first call in each row's R cell, whether statsmodels has one, and our calls."""
    page = (TESTS.parent / "docs" / "translating.md").read_text()
    for header, body in re.findall(r"^(\| R \|.*)\n\|[-|]+\n((?:\|.*\n)+)", page, re.MULTILINE):
        for line in body.splitlines():
            r, *others, ours, _ = (cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1])
            assert len(others) == ("statsmodels" in header), line
            call = re.findall("`(.*?)`", r)[0].replace(r"\|", "|")
            yield call, any(others), re.findall("`(.*?)`", ours)


ROWS = list(read_rows())
TESTED = []


def run(call, index=0, template="{}", **names):
    """Evaluate one of our calls in a row, under the method that the page advises."""
    (codes,) = (codes for first, _, codes in ROWS if first == call)
    code = template.format(codes[index])
    has_terms = "Smooth" in code or "Random" in code
    public = {
        name: getattr(module, name)
        for module in (sklearn_mle, families, inference, terms)
        for name in module.__all__
    }
    short = {"G": G, "H": H, "D": D.func if has_terms else D, "plot": plot}
    return eval(code, public | short | names)


def row(call, statsmodels=False):
    """Mark a test as that of a row, and give it `here`, which runs our side of the row."""
    TESTED.append((call, statsmodels))
    return pytest.mark.parametrize("here", [pytest.param(partial(run, call), id="page")])


def test_every_row_of_the_page_has_a_test():
    assert sorted((call, statsmodels) for call, statsmodels, _ in ROWS) == sorted(TESTED)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pytest.importorskip("matplotlib.pyplot").close("all")


def table(model, *data, **options):
    return summary(model, *data, **options).to_frame()


def answers(fit):
    """Return the numbers of one of our fits or of statsmodels', as R's are stored."""
    if hasattr(fit, "params"):
        values = np.asarray(fit.params), np.asarray(fit.bse), fit.llf, fit.aic
    else:
        rows = table(fit)
        values = rows.estimate.to_numpy(), rows.std_error.to_numpy(), fit.log_likelihood_, fit.aic_
    return dict(zip(["coef", "errors", "loglik", "aic"], values))


def assert_agree(model, theirs, **translated):
    """Compare all four numbers, with `translated` in place of the peer's that differ."""
    for name, value in answers(model).items():
        tolerance = 1e-8 if name in ("loglik", "aic") else 1e-4
        assert_allclose(value, (theirs | translated)[name], rtol=tolerance, err_msg=name)


def assert_differ(first, second, by=1e-3):
    assert np.abs(np.divide(first, second) - 1).max() > by


def errors_from(information):
    return np.sqrt(np.diag(np.linalg.inv(information)))


def weighted_errors(weights):
    """Return the errors that follow from each row's information about its linear predictor."""
    design = DESIGN.to_numpy()
    return errors_from(design.T * np.asarray(weights) @ design)


def assert_curves_close(values, theirs, errors):
    assert np.sqrt(np.mean(((np.asarray(values) - theirs) / errors) ** 2)) < 0.5


def assert_smooth_close(model, columns, theirs):
    assert_curves_close(model.predict(columns), theirs["fitted"], theirs["errors"])


def assert_mixed_close(model, theirs):
    """Compare the fixed effects, their errors, and the deviations of the effects and the noise."""
    rows = table(model).set_index(["parameter", "term"])
    fixed = rows.loc[[("loc", "intercept"), ("loc", "x")]]
    noise = np.exp(rows.estimate["scale", "intercept"])
    deviations = [term.std for term in model.terms_ if term.std is not None]
    assert_allclose(fixed.estimate, theirs["coef"], rtol=1e-3)
    assert_allclose(fixed.std_error, theirs["errors"], rtol=1e-2)
    assert_allclose([*deviations, noise], theirs["std"], rtol=1e-2)


@pytest.fixture(scope="module")
def ols():
    return G().fit(X, DATA.normal), sm.OLS(DATA.normal, DESIGN).fit()


def poisson_peer(**options):
    peer = sm.GLM(DATA["count"], DESIGN, sm.families.Poisson(), exposure=DATA.t.to_numpy())
    return peer.fit(tol=1e-12, **options)


EXPOSED = DATA[["x", "z", "t"]], DATA["count"]


@pytest.fixture(scope="module")
def poisson():
    return D("poisson", exposure="t").fit(*EXPOSED), poisson_peer()


@pytest.fixture(scope="module")
def logistic():
    peer = smf.logit("binary ~ x + z + kind", DATA).fit(disp=False)
    return D("binomial").fit(WITH_KIND, DATA.binary), peer


@pytest.fixture(scope="module")
def curve():
    """Return our smooth, and statsmodels' with the penalty that leaves it as many df."""
    model = run('mgcv::gam(y ~ s(x), method = "REML")').fit(DATA[["x"]], DATA.wave)
    splines = BSplines(DATA[["x"]], df=[12], degree=[3])

    def peer(log_alpha):
        return GLMGam(DATA.wave, DESIGN[["const"]], splines, alpha=np.exp(log_alpha)).fit()

    df = 1 + model.terms_[0].effective_df
    return model, peer(optimize.brentq(lambda at: peer(at).edf.sum() - df, -10, 5, xtol=0.01))


@pytest.fixture(scope="module")
def mixed():
    model = run("lme4::lmer(y ~ x + (x || g))").fit(DATA[["x", "g"]], DATA.grouped)
    peer = smf.mixedlm("grouped ~ x", DATA, groups="g", re_formula="1", vc_formula={"s": "0 + x"})
    return model, peer.fit()


# Models


@row("lm(y ~ .)", statsmodels=True)
def test_least_squares_agrees_but_for_statsmodels_aic(here, ols):
    model, peer = here().fit(X, DATA.normal), ols[1]
    assert_agree(model, R["lm"])
    assert_agree(model, answers(peer), aic=peer.aic + 2)


@pytest.mark.parametrize("estimator", [D(), H(scale_features=[])], ids=["D", "H"])
def test_normal_maximum_likelihood_divides_by_all_the_rows(estimator):
    errors = table(estimator.fit(X, DATA.normal)).std_error[:3]
    close(errors, np.sqrt((N - 3) / N) * np.array(R["lm"]["errors"]))


@row("lm(y ~ ., weights = w)", statsmodels=True)
def test_weighted_least_squares_agrees_but_for_statsmodels_aic(here):
    model, peer = here(X=X, y=DATA.normal, w=DATA.w), sm.WLS(DATA.normal, DESIGN, DATA.w).fit()
    assert_agree(model, R["weighted"])
    assert_agree(model, answers(peer), aic=peer.aic + 2)


@row("glm(y ~ . + offset(log(t)), poisson)", statsmodels=True)
def test_poisson_agrees(here):
    model = here().fit(*EXPOSED)
    assert_agree(model, R["poisson"])
    assert_agree(model, answers(poisson_peer()))


@row("glm(cbind(y, n - y) ~ ., binomial)", statsmodels=True)
def test_binomial_agrees(here):
    model = here().fit(DATA[["x", "z", "n"]], DATA.successes)
    outcomes = np.c_[DATA.successes, DATA.n - DATA.successes]
    assert_agree(model, R["binomial"])
    assert_agree(model, answers(sm.GLM(outcomes, DESIGN, sm.families.Binomial()).fit()))


def assert_agree_but_for_information(model, theirs, expected, **translated):
    """Check that R's errors are the `expected` ones, which are near ours and not the same."""
    errors = answers(model)["errors"]
    assert_agree(model, theirs, errors=errors, **translated)
    close(theirs["errors"][:3], expected[:3])
    assert_differ(errors[:3], expected[:3])
    assert_allclose(errors[:3], expected[:3], rtol=0.03)


@row('glm(y ~ ., binomial("probit"))', statsmodels=True)
def test_probit_agrees_but_r_takes_the_expected_information(here):
    model = here().fit(X, DATA.binary)
    assert_agree(model, answers(sm.Probit(DATA.binary, DESIGN).fit(disp=False)))
    mean = model.predict(X)
    expected = weighted_errors(stats.norm.pdf(stats.norm.ppf(mean)) ** 2 / (mean * (1 - mean)))
    assert_agree_but_for_information(model, R["probit"], expected)


@row('glm(y ~ ., Gamma("log"), weights = w)', statsmodels=True)
def test_weighted_gamma_shares_only_its_mean(here):
    columns, y, w, r = DATA[["x", "z", "w"]], DATA.amount, DATA.w, R["gamma"]
    model = here().fit(columns, y)
    peer = sm.GLM(y, DESIGN, sm.families.Gamma(sm.families.links.Log()), var_weights=w).fit()
    ours, mean = answers(model), model.predict(columns)
    dispersion, pearson = np.exp(ours["coef"][3]), np.sum(w * (y / mean - 1) ** 2) / (N - 3)

    def log_density(dispersion):
        return stats.gamma.logpdf(y, 1 / dispersion, scale=mean * dispersion)

    for theirs in r, answers(peer):
        close(ours["coef"][:3], theirs["coef"])
        close(theirs["errors"], weighted_errors(w / pearson))
        assert_differ(ours["errors"][:3], theirs["errors"])
    close(dispersion, r["ml_dispersion"])
    close(ours["errors"][:3], weighted_errors(w * y / mean / dispersion))
    close(ours["loglik"], log_density(dispersion / w).sum())
    close(peer.llf, log_density(pearson / w).sum())
    close(r["loglik"], w @ log_density(r["deviance"] / w.sum()))
    counted = [fit["aic"] / 2 + fit["loglik"] for fit in (ours, answers(peer), r)]
    close(counted, [4, 3, 4])


@row("MASS::glm.nb", statsmodels=True)
def test_negative_binomial_has_the_inverse_of_theta(here):
    model, r = here().fit(X, DATA.dispersed), R["negative_binomial"]
    peer = answers(sm.NegativeBinomial(DATA.dispersed, DESIGN).fit(disp=False, gtol=1e-7))
    *slopes, alpha = peer["coef"]
    errors = peer["errors"] / [1, 1, 1, alpha]
    assert_agree(model, peer, coef=[*slopes, np.log(alpha)], errors=errors)
    mean = model.predict(X)
    expected = weighted_errors(mean / (1 + mean / r["theta"]))
    assert_agree_but_for_information(model, r, expected, coef=[*r["coef"], -np.log(r["theta"])])


@row("pscl::zeroinfl(y ~ . | z)", statsmodels=True)
def test_zero_inflation_agrees_but_statsmodels_errors_take_the_parts_as_independent(here):
    model = here().fit(X, DATA.zeros)
    assert_agree(model, R["zeroinfl"])
    peer = sm.ZeroInflatedPoisson(DATA.zeros, DESIGN, DESIGN[["const", "z"]])
    peer = answers(peer.fit(disp=False, maxiter=200, gtol=1e-7))
    errors = answers(model)["errors"]
    assert_agree(model, peer, coef=np.roll(peer["coef"], -2), errors=errors)
    information = np.linalg.inv(np.asarray(inference.covariance(model)))
    apart = np.r_[errors_from(information[:3, :3]), errors_from(information[3:, 3:])]
    assert_allclose(np.roll(peer["errors"], -2), apart, rtol=1e-4)
    assert (apart < 0.99 * errors).all()


@row("pscl::hurdle", statsmodels=True)
def test_hurdle_has_the_opposite_signs_to_r_and_another_link_than_statsmodels(here):
    model, r = here().fit(X, DATA.zeros), R["hurdle"]
    assert_agree(model, r, coef=np.multiply(r["coef"], [1, 1, 1, -1, -1, -1]))
    ours = answers(model)
    peer = HurdleCountModel(DATA.zeros, DESIGN).fit(disp=False, maxiter=200, gtol=1e-7)
    positive = D("binomial", links={"mean": "cloglog"}).fit(X, DATA.zeros > 0)
    for name in "coef", "errors":
        parts = np.r_[answers(positive)[name], ours[name][:3]]
        assert_allclose(answers(peer)[name], parts, rtol=1e-4)
    assert_differ(ours["loglik"], peer.llf)
    assert_differ(model.predict(X), peer.predict())


@row("betareg", statsmodels=True)
def test_beta_agrees_but_r_takes_the_expected_information(here):
    model, r = here().fit(X, DATA.share), R["beta"]
    assert_agree(model, answers(BetaModel(DATA.share, DESIGN).fit(disp=False, gtol=1e-7)))
    *slopes, precision = r["coef"]
    # Ferrari and Cribari-Neto's information, through the two shapes and their sum.
    mean = model.predict(X)
    change = DESIGN.to_numpy() * (precision * mean * (1 - mean))[:, None]
    first, second = np.c_[change, mean], np.c_[-change, 1 - mean]
    information = first.T * special.polygamma(1, precision * mean) @ first
    information += second.T * special.polygamma(1, precision * (1 - mean)) @ second
    information[3, 3] -= N * special.polygamma(1, precision)
    coef = [*slopes, np.log(precision)]
    assert_agree_but_for_information(model, r, errors_from(information), coef=coef)


@row("quantreg::rq(tau = 0.5)", statsmodels=True)
def test_median_regression_agrees_and_so_do_its_robust_errors(here):
    model, r = here().fit(X, DATA.normal), R["rq"]
    peer = sm.QuantReg(DATA.normal, DESIGN).fit(p_tol=1e-10, max_iter=5000)
    scale = np.abs(DATA.normal - DESIGN @ r["coef"]).mean()
    errors = weighted_errors(np.full(N, scale**-2))
    coef = [*r["coef"], np.log(scale)]
    assert_agree(model, r, coef=coef, errors=[*errors, N**-0.5], aic=r["aic"] + 2)
    assert_allclose(model.coef_, peer.params[1:], rtol=1e-4)
    assert np.isnan(peer.llf)
    robust = table(model, X, DATA.normal, covariance="HC3").std_error.to_numpy()[:3]
    theirs = np.array([r["errors"], peer.bse])
    assert_allclose(robust, theirs.mean(axis=0), rtol=0.2)


@row("survreg(Surv(time, event) ~ .)")
def test_weibull_shape_is_the_inverse_of_survreg_scale(here):
    model, r = here().fit(X, DATA[["time", "event"]]), R["survreg"]
    assert_agree(model, r, coef=[*r["coef"], -np.log(r["scale"])])
    close(model.predict_parameters(X[FEW])["scale"], r["predicted"])
    close(model.predict(X[FEW]), np.multiply(r["predicted"], special.gamma(1 + r["scale"])))


@row("AER::tobit(left = 0)")
def test_tobit_agrees(here):
    r = R["tobit"]
    assert_agree(here().fit(X, DATA.floored), r, coef=[*r["coef"], np.log(r["scale"])])


@row("gamlss(y ~ x, sigma.formula = ~ z)")
def test_modelled_sigma_agrees(here):
    r = R["gamlss"]
    assert_agree(here().fit(X, DATA.spread), r, coef=r["coef"] + r["sigma"])


@row('mgcv::gam(y ~ s(x), method = "REML")', statsmodels=True)
def test_smooth_is_close(here, curve):
    model = here().fit(DATA[["x"]], DATA.wave)
    assert_smooth_close(model, DATA[["x"]], R["gam"])
    assert_smooth_close(model, DATA[["x"]], R["gam"] | {"fitted": curve[1].fittedvalues})


@row("lme4::lmer(y ~ x + (x || g))", statsmodels=True)
def test_random_slopes_are_close(here, mixed):
    model, peer = here().fit(DATA[["x", "g"]], DATA.grouped), mixed[1]
    assert_mixed_close(model, R["lmer"])
    variances = [peer.cov_re.iloc[0, 0], *peer.vcomp, peer.scale]
    theirs = {"coef": peer.fe_params, "errors": peer.bse_fe, "std": np.sqrt(variances)}
    assert_mixed_close(model, theirs)


@row("glmnet::cv.glmnet", statsmodels=True)
@pytest.mark.parametrize(
    ("family", "outcome", "peer"),
    [
        ("normal", "normal", sm.OLS),
        ("poisson", "count", partial(sm.GLM, family=sm.families.Poisson())),
        ("binomial", "binary", partial(sm.GLM, family=sm.families.Binomial())),
    ],
)
def test_lasso_agrees_at_the_same_strength_but_chooses_another(here, family, outcome, peer):
    columns, y, r = DATA[["x", "z", "u", "v"]].to_numpy(), DATA[outcome], R["glmnet"][family]
    factor = N / (y.std(ddof=0) if family == "normal" else 1)
    model = here(family=family).fit(columns, y)
    for chosen in r["lambda"], r["best"]:
        assert_differ(model.alpha_, factor * chosen, by=0.01)
    model.set_params(alpha=factor * r["lambda"]).fit(columns, y)
    close([model.intercept_, *model.coef_], r["coef"])
    peer = peer(y, sm.add_constant(stats.zscore(columns)))
    peer = peer.fit_regularized(alpha=r["lambda"] * np.array([0, 1, 1, 1, 1]))
    assert_allclose(model.coef_ * columns.std(axis=0), peer.params[1:], atol=1e-4)


@row("nls")
def test_curve_agrees(here):
    model = here(function=lambda X, size, rate: size * np.exp(-rate * X["x"]))
    assert_agree(model.fit(DATA[["x"]], DATA.decay), R["nls"])


@row('MASS::fitdistr(y, "gamma")')
def test_one_gamma_agrees_in_other_parameters(here):
    model, r = here(y=DATA.amount), R["fitdistr"]
    shape, rate = r["coef"]
    assert_agree(model, r, coef=np.log([shape / rate, 1 / shape]), errors=answers(model)["errors"])
    jacobian = np.array([[0, -shape], [-rate, -rate]])
    covariance = jacobian @ np.asarray(inference.covariance(model)) @ jacobian.T
    assert_allclose(np.sqrt(np.diag(covariance)), r["errors"], rtol=1e-4)


# Formulas

FEATURES = 'D(features={{"loc": [{}]}})'


def renamed(**columns):
    return pd.DataFrame({new: DATA[old] for new, old in columns.items()})


def assert_agree_with_lm(model, r):
    """Compare a normal `D`, which also lists its scale and divides by all the rows."""
    ours, size = answers(model), len(r["coef"])
    close(ours["coef"][:size], r["coef"])
    close(ours["errors"][:size], np.sqrt((N - size) / N) * np.array(r["errors"]))
    close([ours["loglik"], ours["aic"]], [r["loglik"], r["aic"]], rtol=1e-8)


@row("factor(g)")
@pytest.mark.parametrize("dtype", [str, "category"])
def test_factor_agrees(here, dtype):
    model = here(template=FEATURES).fit(renamed(g="kind").astype(dtype), DATA.normal)
    assert_agree_with_lm(model, R["factor"])


@row("a * b")
def test_interaction_agrees(here):
    model = here(template=FEATURES).fit(renamed(a="x", b="kind"), DATA.normal)
    assert_agree_with_lm(model, R["interaction"])


@row('s(x, bs = "cc")')
def test_cycle_is_close_if_r_is_told_the_period(here):
    columns = renamed(x="month")
    model = here(template=FEATURES).fit(columns, DATA.cycle)
    assert_smooth_close(model, columns, R["cycle"])
    close(*R["cycle"]["ends_without_knots"])
    start, january, december = model.predict(pd.DataFrame({"x": [0, 1, 12]}))
    close(start, december)
    assert january - december == pytest.approx(np.sin(np.pi / 6), abs=0.2)


@row("g + s(x, by = g)")
def test_curves_by_level_are_close(here):
    columns = renamed(x="x", g="kind")
    assert_smooth_close(here(template=FEATURES).fit(columns, DATA.waves), columns, R["by"])


@row("te(x, z)")
def test_surface_is_close_but_its_errors_differ(here):
    model = here(template=FEATURES).fit(X, DATA.surface)
    assert_smooth_close(model, X, R["surface"])
    errors = inference.estimate(model, X).to_frame().std_error
    assert_differ(errors, R["surface"]["errors"], by=1 / 3)


@row("(1 | a/b)")
def test_nested_groups_are_close(here):
    columns = renamed(x="x", a="g").assign(ab=DATA.g + DATA.inner)
    model = here(template='D(features={{"loc": ["x", {}]}})').fit(columns, DATA.nested)
    inner, outer, noise = R["nested"]["std"]
    assert_mixed_close(model, R["nested"] | {"std": [outer, inner, noise]})


@row("0 + ...")
def test_no_intercept_agrees(here):
    assert_agree(here(template="G({})").fit(DATA[["x", "kind"]], DATA.normal), R["no_intercept"])


# After the fit


@row("summary(m)", statsmodels=True)
def test_summary_agrees_and_confint_of_a_glm_is_a_profile(here, ols, poisson):
    r = R["summary"]
    for (model, peer), tests, ends in [
        (ols, r["lm"], r["lm_interval"]),
        (poisson, r["poisson"], r["poisson_wald"]),
    ]:
        ours = here(m=model).to_frame().iloc[:, 2:8]
        theirs = np.c_[peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()]
        assert_allclose(ours, np.c_[tests, ends], rtol=1e-4)
        assert_allclose(ours, theirs, rtol=1e-4)
    profiles = [here(1)(poisson[0], *EXPOSED, term) for term in ("intercept", "x", "z")]
    assert_allclose(profiles, r["poisson_profile"], rtol=1e-4)
    assert_differ(profiles, r["poisson_wald"])


@row("exp(coef(m))")
def test_ratios_agree(here, poisson):
    close(here(m=poisson[0]).to_frame().estimate, R["ratios"])


@row("vcov(m)", statsmodels=True)
def test_covariance_agrees(here, ols, poisson):
    for name, (model, peer) in {"lm": ols, "poisson": poisson}.items():
        assert_allclose(np.asarray(here(m=model)), R["vcov"][name], rtol=1e-4)
        assert_allclose(np.asarray(here(m=model)), peer.cov_params(), rtol=1e-4)


@pytest.fixture(params=["lm", "poisson"])
def sandwich(request):
    """Return the names that the page's call needs, statsmodels' `fit`, and R's errors."""
    if request.param == "lm":
        model, (columns, y), fit = G(), (X, DATA.series), sm.OLS(DATA.series, DESIGN).fit
    else:
        model, (columns, y), fit = D("poisson", exposure="t"), EXPOSED, poisson_peer
    return {"m": model.fit(columns, y), "X": columns, "y": y}, fit, R["sandwich"][request.param]


@row("vcovHC(m)", statsmodels=True)
def test_hc3_agrees_but_statsmodels_glm_gives_hc0(here, sandwich):
    names, fit, r = sandwich
    close(here(**names).to_frame().std_error, r["HC3"])
    close(fit(cov_type="HC3").bse, r["HC0" if fit is poisson_peer else "HC3"])
    for kind in "HC0", "HC1":
        close(table(*names.values(), covariance=kind).std_error, r[kind])


@row("vcovCL(m, g)", statsmodels=True)
def test_clustered_errors_agree_but_r_corrects_a_glm_less(here, sandwich):
    names, fit, r = sandwich
    errors = here(**names, g=DATA.g).to_frame().std_error
    close(errors, r["cluster_HC1"])
    close(errors * (np.sqrt((N - 3) / (N - 1)) if fit is poisson_peer else 1), r["cluster"])
    peer = fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(DATA.g)[0]})
    close(errors, peer.bse)
    close(peer.pvalues, 2 * stats.norm.sf(abs(peer.tvalues)))
    p_values = here(**names, g=DATA.g).to_frame().p_value
    assert_allclose(p_values, 2 * stats.t.sf(abs(peer.tvalues), DATA.g.nunique() - 1), rtol=1e-4)


@row("NeweyWest(m, lag = 4, prewhite = FALSE)", statsmodels=True)
def test_hac_errors_agree_at_given_lags_without_prewhitening(here, sandwich):
    names, fit, r = sandwich
    errors = here(**names).to_frame().std_error
    close(errors, r["HAC"])
    close(errors, fit(cov_type="HAC", cov_kwds={"maxlags": 4}).bse)
    assert_differ(errors, r["prewhitened"])


def test_lags_of_a_correlated_series_are_chosen_by_another_rule_than_rs():
    errors = table(G().fit(X, DATA.series), X, DATA.series, covariance="HAC").std_error
    assert_differ(errors, R["sandwich"]["lm"]["own_lags"])


@row('predict(m, interval = "prediction")', statsmodels=True)
def test_prediction_intervals_agree(here, ols):
    model, peer = ols
    theirs = peer.get_prediction(DESIGN).summary_frame()[["obs_ci_lower", "obs_ci_upper"]]
    close(here(m=model, X=X[FEW]), np.array(R["prediction"])[:, 1:])
    close(here(m=model, X=X), theirs)


@row('predict(m, interval = "confidence")', statsmodels=True)
def test_intervals_of_the_mean_agree(here, ols, poisson):
    ours = here(m=ols[0], X=X).to_frame()
    close(ours[["estimate", "lower", "upper"]][FEW], R["confidence"])
    close(ours[["lower", "upper"]], ols[1].get_prediction(DESIGN).conf_int())
    ends = here(m=poisson[0], X=EXPOSED[0]).to_frame()[["lower", "upper"]]
    link, errors = (np.array(R["link"][name])[:, None] for name in ("fit", "se.fit"))
    close(ends[FEW], np.exp(link + errors * stats.norm.ppf([0.025, 0.975])))
    close(ends, poisson[1].get_prediction(DESIGN, exposure=DATA.t.to_numpy()).conf_int())


@row("car::deltaMethod", statsmodels=True)
def test_delta_method_agrees_but_our_interval_of_a_ratio_is_fiellers(here, ols):
    model, peer = ols
    ratio = here(m=model, function=lambda c: c["x"] / c["z"]).to_frame().iloc[0]
    estimate, error, *ends = R["delta"]
    close([ratio.estimate, ratio.std_error], [estimate, error])
    close(np.mean(ends), estimate)
    close([peer.t_test([0, 1, -end]).pvalue for end in (ratio.lower, ratio.upper)], 0.05, rtol=1e-3)
    ours = here(m=model, function=lambda c: c["x"] + c["z"]).to_frame()
    theirs = peer.t_test("x + z = 0")
    close(
        ours.iloc[0, :5],
        np.r_[theirs.effect, theirs.sd.ravel(), theirs.conf_int()[0], theirs.pvalue],
    )


@row('drop1(m, test = "F")', statsmodels=True)
def test_tests_of_terms_agree_but_r_compares_the_likelihoods_of_a_glm(here, logistic):
    r = R["drop1"]
    linear = G().fit(WITH_KIND, DATA.normal), smf.ols("normal ~ x + z + kind", DATA).fit()
    for model, peer in linear, logistic:
        theirs = peer.wald_test_terms(scalar=True).table.loc[["x", "z", "kind"]]
        ours = here(m=model).to_frame()[["statistic", "p_value"]]
        assert_allclose(ours, theirs[["statistic", "pvalue"]].astype(float), rtol=1e-4)
    close(here(m=linear[0]).to_frame()[["statistic", "p_value"]], r["lm"])
    statistics = here(m=logistic[0]).to_frame().statistic
    close(statistics, r["wald"])
    assert_differ(statistics, r["likelihood_ratio"])
    crossed = D(features={"loc": ["x", "kind", terms.Interaction("x", "kind")]})
    assert len(here(m=crossed.fit(WITH_KIND, DATA.normal)).to_frame()) == 3
    assert r["beside_interaction"] == "x:kind"


@row("anova(small, large)", statsmodels=True)
def test_likelihood_ratio_of_least_squares_takes_its_p_value_from_f(here, ols, logistic):
    ours = here(small=ols[0], large=G().fit(WITH_KIND, DATA.normal))
    peer = smf.ols("normal ~ x + z + kind", DATA).fit()
    statistic, p_value, df = peer.compare_lr_test(ols[1])
    close([ours.statistic, ours.df], [statistic, df])
    close([R["anova"]["lm"], peer.compare_f_test(ols[1])[1]], ours.p_value)
    assert_differ(ours.p_value, p_value)
    assert_differ(ours.statistic, R["anova"]["lm_f"])
    ours = here(small=D("binomial").fit(X, DATA.binary), large=logistic[0])
    close([ours.statistic, ours.p_value], R["anova"]["logistic"])


@row("marginaleffects::avg_slopes", statsmodels=True)
def test_marginal_effects_agree_but_for_statsmodels_factors(here, logistic):
    model, peer = logistic
    ours = here(m=model, X=WITH_KIND).to_frame()
    close(ours.estimate, R["slopes"]["estimate"])
    assert_allclose(ours.std_error, R["slopes"]["errors"], rtol=1e-4)
    for dummy in False, True:
        theirs = peer.get_margeff(dummy=dummy).summary_frame().iloc[:, :2]
        assert_allclose(ours[["estimate", "std_error"]][:2], theirs.loc[["x", "z"]], rtol=1e-4)
        assert_differ(ours.estimate[2:].to_numpy(), theirs["dy/dx"].iloc[:2].to_numpy())


@row("hatvalues", statsmodels=True)
def test_leverage_and_cooks_distance_agree(here, ols, poisson):
    for name, (model, peer), (columns, y) in [
        ("lm", ols, (X, DATA.normal)),
        ("poisson", poisson, EXPOSED),
    ]:
        ours = here(m=model, X=columns, y=y).to_frame()[["leverage", "cooks_distance"]]
        r, theirs = R["influence"][name], peer.get_influence()
        assert_allclose(ours[FEW], np.c_[r["leverage"], r["cook"]], rtol=1e-4)
        assert_allclose(ours, np.c_[theirs.hat_matrix_diag, theirs.cooks_distance[0]], rtol=1e-4)


@row("VarCorr(m)", statsmodels=True)
def test_deviations_of_effects_are_close(here, mixed):
    model, peer = mixed
    deviations = here(m=model).columns["estimate"]
    assert_allclose(deviations, R["lmer"]["std"][:2], rtol=1e-3)
    assert_allclose(deviations[0], np.sqrt(peer.cov_re.iloc[0, 0]), rtol=1e-2)


@row("AIC(m)", statsmodels=True)
def test_criteria_agree_but_statsmodels_does_not_count_sigma(here, ols, poisson):
    for name, (model, peer), uncounted in [("lm", ols, 1), ("poisson", poisson, 0)]:
        ours = [here(0, m=model), here(1, m=model)]
        close(ours, [R[name]["aic"], R[name]["loglik"]], rtol=1e-8)
        close(ours, [peer.aic + 2 * uncounted, peer.llf], rtol=1e-8)


@row("plot(gam)", statsmodels=True)
def test_drawn_effect_is_close_but_statsmodels_adds_the_intercept(here, curve):
    (model, peer), r = curve, R["plot"]
    (effect,) = here(m=model, X=DATA[["x"]]).effects
    ours = np.interp(r["x"], effect.grids[0], effect.values)
    errors = np.divide(r["half_width"], 2)
    assert_curves_close(ours, r["effect"], errors)
    x, drawn = peer.plot_partial(0).axes[0].lines[0].get_data()
    assert_curves_close(ours + DATA.wave.mean(), np.interp(r["x"], x, drawn), errors)


@row("centiles")
def test_centiles_are_a_little_wider_and_residuals_a_little_smaller(here):
    columns, y = DATA[["x"]], DATA.spread
    model = H().fit(columns, y)
    x, curves = here(0).from_estimator(model, columns, y, q=[0.03, 0.5, 0.97]).curves[""]
    low, median, high = (np.interp(DATA.x[FEW], x, values) for values in curves.T)
    their_low, their_median, their_high = np.transpose(R["centiles"])
    close(median, their_median)
    widths = (high - low) / (their_high - their_low)
    shares = here(1).from_estimator(model, columns, y).residuals[""][FEW] / R["worm"]
    assert ((widths > 1) & (widths < 1.05)).all()
    assert ((shares > 0.95) & (shares < 1)).all()
