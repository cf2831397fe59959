import numpy as np
import pandas as pd
import pytest

from pytulpa import (
    InputError,
    compare_models,
    load_data,
    loo,
    plot,
    posterior_predict,
    pp_check,
    prior_info_path,
    tulpa,
    waic,
)
from pytulpa.generics.checks.replicates import rows_in_proportion
from tests.model_zoo import table, zoo_fit


def bars_of(ax):
    names = [text.get_text() for text in ax.get_xticklabels()]
    return dict(zip(names, (bar.get_height() for bar in ax.patches), strict=True))


def test_bars_count_every_observation():
    d = load_data("quine")
    bars = bars_of(pp_check(tulpa("Days ~ Eth", d, "poisson"), seed=1))
    assert (bars["0"], sum(bars.values())) == (9, 146)
    for name, height in bars.items():
        ends = name.split("\N{EN DASH}")
        if len(ends) == 2:
            assert height == d["Days"].between(*map(int, ends)).sum()
    assert next(iter(bars_of(pp_check(tulpa("y ~ 1", dict(y=[0] * 9), "poisson"))).items())) == ("0", 9)
    assert bars_of(pp_check(zoo_fit("ordinal"))) == table()["grade"].value_counts().to_dict()


def test_a_weight_is_that_many_simulations():
    d = pd.DataFrame(dict(y=["no", "yes", "yes"], w=[300, 100, 0]))
    ax = pp_check(tulpa("y ~ 1", d, "binomial", weights="w", control=dict(seed=1)), seed=1)
    assert bars_of(ax) == dict(no=300, yes=100)
    # Parameter and sampling error each have variance 400 p (1 - p) = 75.
    limits = ax.collections[0].get_segments()[1][:, 1]
    np.testing.assert_allclose(limits, 100 + 1.645 * np.sqrt(150) * np.array([-1, 1]), atol=4)


@pytest.mark.parametrize("scale", [0.37, 1e3, 1e10])
def test_rows_are_sampled_in_proportion(scale):
    weights = np.tile([0, 1, 3], 1000) * scale
    rows = rows_in_proportion(weights, 4000, np.random.default_rng(1))
    assert len(rows) <= 4000
    np.testing.assert_allclose(np.bincount(rows % 3) / len(rows), [0, 0.25, 0.75], atol=0.03)


def test_statistic_is_of_posterior_predict():
    fit = zoo_fit("poisson")
    ax = pp_check(fit, "stat", stat=np.max, ndraws=200, seed=3)
    share = (posterior_predict(fit, ndraws=200, seed=3).max(axis=1) >= fit.y.max()).mean()
    assert ax.lines[0].get_xdata()[0] == fit.y.max()
    assert f"{share:.0%}" in ax.get_legend().get_texts()[1].get_text()
    assert len(pp_check(zoo_fit("lognormal")).lines) == 51


def test_calibration_finds_a_missing_term():
    rng = np.random.default_rng(1)
    x = rng.normal(size=2000)
    d = dict(x=x, y=1.0 * (x + x * x - 1 + rng.logistic(size=2000) > 0))

    def misses(formula):
        ax = pp_check(tulpa(formula, d, "binomial", mode="laplace"), "intervals", level=0.99, seed=1)
        low, high = np.array(ax.collections[0].get_segments())[..., 1].T
        return np.count_nonzero((ax.lines[0].get_ydata() < low) | (ax.lines[0].get_ydata() > high))

    assert misses("y ~ x + I(x^2)") <= 1 < 4 <= misses("y ~ x")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(type="bars"), "counts and levels"),
        (dict(component="both"), "ratio models"),
        (dict(stat="sd"), 'for type="stat"'),
        (dict(type="stat", stat="means"), "Did you mean"),
        (dict(type="stat", stat=np.sort), "one number"),
        (dict(type="stat", stat=lambda y: np.nan), "finite"),
        (dict(ndraws=0), "ndraws"),
    ],
)
def test_check_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        pp_check(zoo_fit("lognormal"), **arguments)


def test_pareto_k_names_the_outlier():
    d = pd.DataFrame(dict(y=[0, 0.1, -0.1, 0.2, 15]), [*list("abcd"), "$e^^$"])
    result = loo(tulpa("y ~ 1", d, phi=1, control=dict(seed=1)), quiet=True)
    ax = result.plot()
    ax.figure.draw_without_rendering()
    assert r"\$e^^\$" in [text.get_text() for text in ax.texts]
    assert result.pareto_k.iloc[-1] in ax.lines[1].get_ydata()
    with pytest.raises(InputError, match="no Pareto k"):
        plot(waic(zoo_fit("poisson")))


@pytest.mark.parametrize("criterion", ["waic", "wbic", "evidence", "loglik"])
def test_comparison(criterion):
    d, control = load_data("poisson80"), dict(wbic=True, seed=1)
    fits = {formula: tulpa(formula, d, "poisson", control=control) for formula in ("y ~ 1", "y ~ x")}
    ranked = compare_models(fits, criterion=criterion)
    ax = ranked.plot()
    assert [text.get_text() for text in ax.get_yticklabels()] == ["y ~ x", "y ~ 1"]
    assert ("lower" in ax.get_title()) == (ax.lines[1].get_xdata()[1] > 0) == (criterion == "wbic")
    if criterion == "waic":
        ends = ax.collections[0].get_segments()[1][:, 0]
        np.testing.assert_allclose(ends, ranked["delta"][1] + ranked["se_diff"][1] * np.array([-2, 2]))
        assert len(ranked.plot.bar(x="model", y="elpd").patches) == 2
        assert len(ranked.plot(x="model", y="elpd", kind="bar").patches) == 2


def test_other_tables_are_refused():
    with pytest.raises(InputError, match="compare_models"):
        plot(pd.DataFrame(dict(model=["a"])))


def test_information_path():
    path = prior_info_path(tulpa("y ~ x", load_data("poisson80"), "poisson"), sd=[1, 0.1, 10])
    information, evidence, error = path.plot()
    rows = path.table.sort_values("sd")
    np.testing.assert_array_equal(information.lines[0].get_xydata(), rows[["sd", "prior_information"]])
    np.testing.assert_array_equal(evidence.lines[0].get_ydata(), rows["log_evidence"])
    assert error.get_title() == "squared error, fitted rows"
