import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pytulpa as pt
from pytulpa.criteria import relative_efficiency
from tests.data import read
from tests.model_zoo import CALLS, table, zoo_fit

WIDE = dict(mean=0, sd=10)


def normal_mean(y, **more):
    data = y if isinstance(y, pd.DataFrame) else dict(y=y)
    return pt.tulpa("y ~ 1", data, phi=1, beta_prior=WIDE, **{"control": dict(seed=1, wbic=True), **more})


def test_three_criteria_on_three_scales():
    fit = normal_mean([-1, 0, 1, 2, 3], control=dict(seed=1, wbic=True, n_particles=8000))
    result = pt.loo(fit, quiet=True)
    assert result.elpd_loo == pytest.approx(-11.3982, abs=0.15)
    assert result.se_elpd_loo == pytest.approx(2.6133, abs=0.1)
    assert pt.compare_models(fit, criterion="wbic")["wbic"][0] == pytest.approx(10.3969, abs=0.05)
    assert pt.compare_models(fit, criterion="evidence")["log_evidence"][0] == pytest.approx(
        -12.7080, abs=1e-3
    )


@pytest.mark.parametrize("name", CALLS)
def test_a_fit_scores_as_its_matrix_does(name):
    fit = zoo_fit(name)
    weights = fit.obs_weights.to_numpy() if fit.weights_type == "frequency" else np.ones(fit.N)
    expanded = np.repeat(pt.pointwise_loglik(fit) / weights, weights.astype(int), axis=1)
    own, plain = (pt.tulpa_criteria(x, pointwise=True, quiet=True) for x in (fit, expanded))
    for field in ("elpd_loo", "se_elpd_loo", "waic", "p_waic", "lpml", "dbar", "n_obs"):
        assert own[field] == pytest.approx(plain[field])
    assert own.pointwise.index.equals(table().index)
    assert np.isfinite(own.dic)
    pit = fit.tulpa_pit()
    assert pit.equals(pt.tulpa_pit(fit)) and pit.between(0, 1).all() and pit.index.equals(table().index)


def test_each_generic_gives_its_part():
    fit = zoo_fit("poisson")
    whole = fit.tulpa_criteria(quiet=True)
    assert fit.waic().waic == pytest.approx(whole.waic)
    assert fit.loo(quiet=True).looic == whole.looic
    assert fit.cpo(quiet=True).lpml == whole.lpml
    assert fit.dic().dic == pytest.approx(whole.dic)
    assert np.isnan(pt.dic(pt.pointwise_loglik(fit)).dic)


def test_dic_plugs_in_the_mean():
    y = np.array([-1, 0, 1, 2, 3])
    fit = normal_mean(y)
    result = pt.dic(fit)
    assert result.dhat == pytest.approx(-2 * stats.norm.logpdf(y, fit.draws.mean().iloc[0]).sum())
    assert result.p_dic == pytest.approx(5 / 5.01, abs=0.05)


def test_a_high_k_row_is_named_with_the_next_step():
    fit = normal_mean(pd.DataFrame(dict(y=[0, 0.1, -0.1, 0.2, 15]), index=[*"abcd", "odd one"]))
    with pytest.warns(pt.TulpaWarning, match="'odd one'.*tulpa_reloo"):
        result = pt.loo(fit)
    assert "'odd one'" in str(result) and result.pareto_k.idxmax() == "odd one"
    table = pt.compare_models(lone=fit)
    assert "'odd one'" in str(table) and table["elpd"][0] == pt.tulpa_reloo(fit).elpd_loo
    with pytest.warns(pt.TulpaWarning, match="'matrix'.*4.*unreliable"):
        pt.compare_models(matrix=pt.pointwise_loglik(fit))


def test_ties_get_no_reassuring_k_and_a_constant_is_exact():
    matrix = np.column_stack([np.repeat(np.linspace(-3, -1, 20), 200), np.full(4000, -2.0)])
    result = pt.loo(matrix, quiet=True)
    assert not result.pareto_k[0] < 0.7
    assert result.pointwise["elpd_loo"][1] == pytest.approx(-2, abs=1e-12)


def test_groups_by_column_name_follow_omitted_rows():
    data = table()
    data.iloc[3, data.columns.get_loc("x")] = np.nan
    fit = pt.tulpa("real ~ x", data, na_action="omit", control=dict(seed=1))
    sums = pd.DataFrame(pt.pointwise_loglik(fit).T).groupby(data["g"].drop(data.index[3]).to_numpy()).sum()
    expected = pt.waic(sums.T).waic
    for group in ("g", data["g"], list(data["g"]), data["g"].drop(data.index[3])):
        assert pt.waic(fit, group=group).waic == pytest.approx(expected)
    with pytest.raises(pt.InputError, match="Did you mean 'exposure'"):
        pt.waic(fit, group="exposur")
    with pytest.raises(pt.InputError, match="another order"):
        pt.waic(fit, group=data["g"].iloc[::-1])


def test_chains_supply_their_efficiency():
    fit = pt.tulpa("y ~ x", read("poisson80"), "poisson", "mh", control=dict(seed=1))
    matrix = pt.pointwise_loglik(fit)
    expected = pt.loo(matrix, r_eff=relative_efficiency(matrix, fit.n_chains), quiet=True)
    np.testing.assert_allclose(pt.loo(fit, quiet=True).pareto_k, expected.pareto_k)
    assert not np.allclose(expected.pareto_k, pt.loo(matrix, quiet=True).pareto_k)


def test_a_fit_is_scored_in_blocks():
    rng = np.random.default_rng(0)
    fit = pt.tulpa("y ~ x", dict(x=rng.normal(size=20_000), y=rng.normal(size=20_000)), control=dict(seed=1))
    tracemalloc.start()
    pt.tulpa_criteria(fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 20_000 * 1000 / 4


def test_pit_of_a_fit_is_the_leave_one_out_distribution_function():
    y = np.random.default_rng(0).normal(size=30)
    variance = 1 / (29 + 0.01)
    exact = stats.norm.cdf(y, (y.sum() - y) * variance, np.sqrt(1 + variance))
    np.testing.assert_allclose(pt.tulpa_pit(normal_mean(y)), exact, atol=0.003)
    with pytest.raises(pt.InputError, match="supplies its own"):
        pt.tulpa_pit(normal_mean(y), cdf_lower=exact)


def test_pit_of_counts_is_uniform():
    y = np.random.default_rng(0).poisson(0.7, 1500)
    pit = pt.tulpa("y ~ 1", dict(y=y), "poisson", control=dict(seed=1, n_particles=200)).tulpa_pit()
    assert stats.kstest(pit, "uniform").pvalue > 1e-3


def test_pit_spreads_the_exact_zeros_of_an_amount():
    rng = np.random.default_rng(0)
    y = rng.gamma(rng.poisson(0.7, 400), 1.0)
    pit = pt.tulpa("y ~ 1", dict(y=y), "tweedie", phi2=1.5, control=dict(seed=1, n_particles=200)).tulpa_pit()
    assert stats.kstest(pit, "uniform").pvalue > 1e-3


def test_power_scaling_finds_conflict_and_weak_data():
    def diagnose(y, sd):
        fit = pt.tulpa("y ~ 1", dict(y=y), phi=1, beta_prior=dict(mean=0, sd=sd), control=dict(seed=1))
        return pt.tulpa_powerscale_sensitivity(fit, dict(y=y)).iloc[0]

    assert diagnose([4, 5, 6], 100)["diagnosis"] == "-"
    assert diagnose([4, 5, 6], 0.5)["diagnosis"] == "prior-data conflict"
    assert diagnose([0.1, -0.1], 0.05)["diagnosis"] == "strong prior / weak likelihood"
    assert diagnose([4, 5, 6], np.inf)["prior"] == pytest.approx(0, abs=1e-6)


def test_power_scaling_covers_other_parameters():
    calls = [
        dict(formula="real ~ x", phi_prior=pt.prior_half_normal(0.1)),
        dict(formula="real ~ x + (x | g)", re_prior=dict(sigma_re_scale=0.01)),
    ]
    for call, name in zip(calls, ["phi", "sigma_re[g]"], strict=True):
        result = pt.tulpa(data=table(), control=dict(seed=1), **call).tulpa_powerscale_sensitivity()
        assert list(result) == ["variable", "prior", "hyperparameter", "likelihood", "diagnosis"]
        assert result.set_index("variable").loc[name, "hyperparameter"] > 0.05
    assert zoo_fit("ordinal").tulpa_powerscale_sensitivity()["hyperparameter"].between(1e-6, 0.05).all()
