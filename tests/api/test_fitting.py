"""The main call: what it takes, what it keeps, and what it refuses."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pytulpa as pt
from pytulpa import InputError, InputTypeError, SmcControl, TulpaWarning, load_data, tulpa, wbic
from tests.model_zoo import CALLS, table

COUNTS, CARS = load_data("poisson80"), load_data("mtcars")
SEED = dict(seed=1)


def counts(formula="y ~ x", data=COUNTS, **arguments):
    return tulpa(formula, data, **{"family": "poisson", "control": SEED, **arguments})


def assert_same_evidence(a, b, shift=0.0):
    allowed = 4.5 * np.hypot(a.log_evidence_mcse, b.log_evidence_mcse) + 1e-6
    assert abs(a.log_evidence - b.log_evidence - shift) < allowed < 0.1


def test_the_first_example_prints_rs_line():
    fit = counts(mode="smc", control=dict(wbic=True, n_particles=500, seed=1))
    assert re.fullmatch(r"WBIC  121\.0\d  \(beta = 1 / log\(80\) = 0\.2282, 500 draws\)", str(wbic(fit)))
    assert fit.draws.shape == fit.tempered_draws.shape == (500, 2)
    assert fit.selection_reason == "User-specified backend: smc"


def test_every_kind_of_table_gives_the_same_fit():
    tables = pl.from_pandas(COUNTS), pa.table(COUNTS), COUNTS.to_dict("list"), COUNTS.convert_dtypes()
    for each in tables:
        assert_array_equal(counts(data=each).draws, counts().draws)


def test_control_may_be_a_dataclass():
    assert_array_equal(counts(control=SmcControl(seed=1)).draws, counts().draws)


def test_equal_bounds_fix_the_moves():
    fit = counts(control=dict(smc_min_moves=3, smc_max_moves=3, wbic=True))
    assert fit.stages["moves"].tolist() == [3, 3]


def test_a_higher_threshold_takes_more_stages():
    stages = counts(control=dict(ess_threshold=0.999, seed=1)).stages
    assert len(stages) > len(counts().stages)
    assert stages["temperature"].is_monotonic_increasing and stages["temperature"].iloc[-1] == 1


def test_the_users_data_and_the_fit_never_reach_each_other():
    x, weights, sd = COUNTS.x.to_numpy().copy(), np.ones(80), np.array([3.0, 2.0])
    columns, control = dict(x=x, y=COUNTS.y.to_numpy().copy()), dict(seed=1)
    fit = counts(data=columns, weights=weights, beta_prior=dict(sd=sd), control=control)
    assert_array_equal(x, COUNTS.x)
    assert control == SEED
    density, estimates = fit.pointwise_loglik(), fit.coef()
    x[:], weights[:], sd[:], columns["y"][:] = 0, 5, 0.01, 1
    fit.draws.iloc[:] = 0
    assert_array_equal(fit.pointwise_loglik(), density)
    assert_array_equal(fit.coef(), estimates)
    assert fit.update().log_evidence == fit.log_evidence


def test_a_pickled_fit_scores_alike_in_another_process(tmp_path):
    fit = counts("y ~ poly(x, 2)", control=dict(seed=1, wbic=True))
    path, scores = tmp_path / "fit", "[fit.wbic().wbic, fit.loo().elpd_loo, fit.predict(dict(x=[3])).item()]"
    path.write_bytes(pickle.dumps(fit))
    program = f"import pickle, sys; fit = pickle.load(open(sys.argv[1], 'rb')); print(*{scores})"
    root = Path(pt.__file__).parents[1]
    printed = subprocess.check_output([sys.executable, "-c", program, path], cwd=root, text=True)
    expected = [fit.wbic().wbic, fit.loo().elpd_loo, fit.predict(dict(x=[3])).item()]
    assert_allclose(np.array(printed.split(), float), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "name", ["t", "poisson", "beta_binomial", "beta", "ordinal", "multinomial", "hurdle"]
)
def test_weights_count_repeats(name):
    frame = table()
    frame["w"] -= np.arange(len(frame)) % 7 == 0  # some become zero
    call = {**CALLS[name], "control": dict(seed=1, wbic=True)}
    call["formula"] = call["formula"].replace("bs(x, 4)", "x")  # knots are quantiles of the rows, as in R
    weighted = tulpa(data=frame, weights="w", weights_type="frequency", **call)
    repeated = tulpa(data=frame.loc[frame.index.repeat(frame.w)], **call)
    assert weighted.prior_summary().table.equals(repeated.prior_summary().table)
    assert_same_evidence(weighted, repeated)
    a, b = wbic(weighted), wbic(repeated)
    assert (a.n_obs, a.beta, weighted.nobs()) == (b.n_obs, b.beta, (frame.w > 0).sum())
    assert abs(a.wbic - b.wbic) < 4.5 * np.hypot(a.mcse, b.mcse)
    assert -weighted.pointwise_loglik(tempered=True).sum(axis=1).mean() == pytest.approx(a.wbic)


@pytest.mark.parametrize("mode", ["smc", "hmc", "mala", "mh", "ess", "imh_laplace", "laplace"])
def test_every_mode_keeps_offsets_weights_and_the_default_prior(mode):
    control = None if mode == "laplace" else SEED
    plain = counts(data=pd.concat([COUNTS] * 4))
    moved = counts("y ~ x + offset(0 * x + 7)", weights=4, mode=mode, control=control)
    errors = np.sqrt(np.diag(plain.vcov()))
    assert_allclose((moved.coef() + np.array([7, 0]) - plain.coef()) / errors, 0, atol=0.2)
    assert_allclose(np.sqrt(np.diag(moved.vcov())), errors, rtol=0.15)


def test_aliased_columns_are_dropped_and_named():
    with pytest.warns(TulpaWarning, match=r"Dropped 'I\(2 \* wt\)', 'k'") as caught:
        fit = tulpa("mpg ~ wt + I(2 * wt) + k + hp", CARS.assign(k=3), control=SEED)
    assert caught[0].filename == __file__
    assert fit.fixed_names == ["(Intercept)", "wt", "hp"]
    assert_same_evidence(fit, tulpa("mpg ~ wt + hp", CARS, control=SEED))


def test_a_vector_prior_has_a_place_for_an_aliased_column():
    with pytest.warns(TulpaWarning, match="Dropped"):
        fit = tulpa("mpg ~ wt + I(2 * wt) + hp", CARS, phi=7, beta_prior=dict(sd=[50, 4, 3, 2]))
    assert fit.prior_summary().table["prior"].tolist()[1:3] == ["normal(0, 4)", "normal(0, 2)"]


def test_too_few_rows_drop_nothing():
    assert tulpa("mpg ~ .", CARS.iloc[:5], control=SEED).n_fixed == CARS.shape[1]


def test_no_two_parameters_share_a_name():
    frame = dict(y=CARS.mpg, phi=CARS.wt, a=np.where(CARS.am, "b", "a"), ab=CARS.hp)
    fit = tulpa("y ~ phi + a + ab", frame, control=SEED)
    assert fit.param_names == ["(Intercept)", "phi", "ab", "ab.1", "phi.1"]
    assert fit.phi == pytest.approx(fit.draws["phi.1"].mean())
    assert fit.coef()["phi"] < 0 < fit.phi


def test_omitted_rows_are_recorded():
    frame = CARS.set_axis([f"car {k}" for k in range(32)])
    frame.loc["car 3", "wt"] = np.nan
    with pytest.raises(InputError, match=r"wt \(row 'car 3'\)"):
        tulpa("mpg ~ wt", frame)
    fit = tulpa("mpg ~ wt", frame, na_action="omit", control=SEED)
    assert (fit.omitted.tolist(), fit.nobs()) == (["car 3"], 31)
    assert_array_equal(fit.draws, tulpa("mpg ~ wt", frame.dropna(), control=SEED).draws)


def test_a_size_without_a_mean_is_reported_by_its_median():
    fit = counts(family="neg_binomial_2")
    assert fit.phi == fit.draws["phi"].median() < fit.draws["phi"].mean() / 10
    mean = fit.fitted()
    assert_allclose(fit.residuals(), (COUNTS.y - mean) / np.sqrt(mean + mean**2 / fit.phi))
    spread = tulpa("Days ~ Age", load_data("quine"), "neg_binomial_2", control=SEED)
    assert spread.phi == pytest.approx(spread.draws["phi"].mean())


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (dict(control=dict(n_particle=10)), InputError, "Did you mean 'n_particles'"),
        (dict(control=dict(n_chains=2)), InputError, "not chains"),
        (dict(control=dict(n_mcmc_steps=5)), InputError, "smc_min_moves"),
        (dict(control=dict(n_particles=1)), InputError, "`n_particles`"),
        (dict(control=dict(n_particles=10**9)), InputError, "1,000,000"),
        (dict(control=dict(ess_threshold=1)), InputError, "`ess_threshold`"),
        (dict(control=dict(smc_min_moves=5, smc_max_moves=2)), InputError, "at least `smc_min_moves`"),
        (dict(control=dict(seed=-1)), InputError, "`seed`"),
        (dict(control=dict(seed=1.5)), InputError, "`seed`"),
        (dict(control=dict(wbic="no")), InputTypeError, "True or False"),
        (dict(control=[1]), InputTypeError, "dict or a SmcControl"),
        (dict(control=dict(wbic=True), data=COUNTS.iloc[:2]), InputError, "at least 3"),
        (dict(mode="SMC"), InputError, "Did you mean 'smc'"),
        (dict(mode="vi"), InputError, "nearest is mode='laplace'"),
        (dict(family="normal"), InputError, "Use 'gaussian'"),
        (dict(family="quasipoisson"), InputError, "Use 'neg_binomial_1'"),
        (dict(spatial=1), TypeError, "such as spatial_gp"),
        (dict(n_threads=1), InputError, r"control=dict\(n_threads="),
        (dict(weight=1), InputError, "Did you mean 'weights'"),
        (dict(formula=COUNTS, data="y ~ x"), InputTypeError, "formula comes first"),
        (dict(formula="~ x"), InputError, "no response"),
        (dict(formula="y ~ 0"), InputError, "no parameters"),
        (dict(weights=0), InputError, "Every weight is zero"),
        (dict(n_trials=10), InputError, "offset"),
        (dict(zi_prior=dict(sd=1)), InputError, "`ziformula`"),
        (dict(beta_prior=2.5), InputTypeError, r"dict\(mean=, sd=\)"),
        (dict(beta_prior=dict(mean=1)), InputError, "needs an `sd`"),
        (dict(beta_prior=dict(sd=[1, 2, 3])), InputError, "has 3 values"),
        (dict(beta_prior=dict(xx=pt.prior_normal())), InputError, "Did you mean 'x'"),
        (dict(beta_prior=dict(mean=pd.Series({"x": 1}), sd=[1, 2])), InputError, "'sd' must be one number"),
    ],
)
def test_refusals_come_before_sampling(arguments, error, words, monkeypatch):
    monkeypatch.setattr("pytulpa.inference.smc.run_smc", None)
    with pytest.raises(error, match=words):
        counts(**arguments)


@pytest.mark.parametrize(
    ("codes", "baseline", "names"),
    [
        ([-1, -0.0, 1], 0, ["-1", "1"]),
        ([1e15, 1e15 + 1, 1e15 + 2], 10**15, ["1000000000000001", "1000000000000002"]),
    ],
)
def test_numeric_levels_are_named_as_a_factor_names_them(codes, baseline, names):
    fit = tulpa("y ~ 1", {"y": codes * 5}, "multinomial", "laplace", baseline=baseline)
    assert fit.param_names == [f"{name}:(Intercept)" for name in names]


def test_a_huge_prior_scale_is_described_as_given():
    fit = counts(mode="laplace", beta_prior=dict(sd=1e200))
    assert fit.model.prior.describe() == ["normal(0, 1e+200)"] * 2


def test_update_warns_of_a_named_prior_however_its_term_goes():
    fit = tulpa("real ~ x + (1 | g)", table(), "gaussian", "laplace", re_prior={"g": pt.prior_half_normal()})
    with pytest.warns(TulpaWarning, match="has no 'g'"):
        fit.update(". ~ x")
    trend = dict(temporal=pt.temporal_rw2("carb"), beta_prior={"rw2(carb).linear": pt.prior_normal(0, 5)})
    with pytest.warns(TulpaWarning, match=r"has no 'rw2\(carb\).linear'"):
        assert tulpa("mpg ~ wt", CARS, mode="laplace", **trend).update(temporal=None).beta_prior is None


def test_update_warns_where_a_vector_falls_on_other_terms():
    fit = tulpa("real ~ x + z", table(), beta_prior=dict(mean=0, sd=[9, 8, 7]))
    fit.update(". ~ I(2 * x) + z")
    with pytest.warns(TulpaWarning, match=r"z was normal\(0, 7\) and is now normal\(0, 8\)"):
        fit.update(". ~ . - x + I(2 * x)")
    held = tulpa("real ~ (1 | g) + (1 | f)", table(), sigma_re=[0.5, 2])
    with pytest.warns(TulpaWarning, match=r"sigma_re\[g] was held at 0.5 and is now held at 2"):
        held.update(". ~ (1 | f) + (1 | g)")


def test_update_drops_the_priors_of_terms_that_have_gone():
    own, shared = pt.prior_normal(0, 3), pt.prior_half_student_t(3, 2)
    priors = dict(beta_prior={"x": own, "z": own}, re_prior={".": shared, "eta": 3})
    fit = tulpa("real ~ x + z + (x | g)", table(), control=SEED, **priors)
    smaller = fit.update(". ~ . - (x | g) + (1 | g)")
    assert smaller.draws.equals(
        tulpa(smaller.formula, table(), control=SEED, **priors | {"re_prior": shared}).draws
    )
    with pytest.warns(TulpaWarning, match="has no 'z', so its prior is dropped"):
        least = fit.update(". ~ x")
    assert least.draws.equals(tulpa("real ~ x", table(), control=SEED, beta_prior={"x": own}).draws)
    by_label = smaller.update(". ~ . + (1 | f)", re_prior={"sigma_re[f]": shared})
    with pytest.warns(TulpaWarning, match="has no 'f'"):
        by_label.update(". ~ . - (1 | f)")
    with pytest.raises(InputError, match="names 'z', which is not") as error:
        fit.update(". ~ x", beta_prior={"z": own})
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)
