"""Prediction intervals, some of the random effects, and the tables of estimates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pytulpa as pt
from tests.model_zoo import table, zoo_fit


@pytest.fixture(scope="module")
def mixed():
    return pt.tulpa("real ~ x + (1 + z | g) + (1 | f)", table(), control=dict(seed=1, n_particles=200))


def test_a_prediction_interval_holds_a_new_response():
    fit, new = zoo_fit("dispersion"), pd.DataFrame({"x": [0, 2], "z": 1.0, "f": "b"})
    result, d = fit.predict(new, interval="prediction", level=0.9), fit.draws
    sd = np.exp(d["disp_(Intercept)"] + d["disp_z"] + d["disp_fb"]).to_numpy()[:, None]
    for limit, tail in (("lower", 0.05), ("upper", 0.95)):
        below = stats.norm.cdf(result[limit], fit.posterior_epred(new), sd).mean(axis=0)
        assert_allclose(below, tail, atol=4.5 * np.sqrt(0.05 * 0.95 / 20_000))
    pd.testing.assert_frame_equal(fit.predict(new, interval="confidence"), fit.predict(new, se_fit=True))


def test_prediction_intervals_of_counts_and_shares():
    counts = zoo_fit("poisson").predict(interval="prediction")
    assert_allclose(counts["fit"], zoo_fit("poisson").fitted())
    assert (counts[["lower", "upper"]] % 1 == 0).all(axis=None)
    new = {"x": 0, "f": "a", "trials": [1, 10**6]}
    shares, mean = (
        zoo_fit("binomial").predict(new, "response", True, interval=kind)
        for kind in ("prediction", "quantile")
    )
    assert shares.loc[0, ["lower", "upper"]].tolist() == [0, 1]
    assert_allclose(shares.loc[1], mean.loc[1], atol=0.01)
    with pytest.raises(pt.InputError, match="posterior_predict"):
        zoo_fit("ordinal").predict(interval="prediction")


@pytest.mark.parametrize(
    ("re_form", "kept", "columns"),
    [
        ("~ (1 | f)", ["f[b]"], ["f"]),
        ("~ (1 | g)", ["g[B]"], ["g"]),
        ("~ (0 + z | g) + (1 | f)", ["g.z[B]", "f[b]"], ["z", "g", "f"]),
        ("~ (z | g)", ["g[B]", "g.z[B]"], ["z", "g"]),
    ],
)
def test_some_random_effects(mixed, re_form, kept, columns):
    new = pd.DataFrame({"x": [0], "z": 1, "g": "B", "f": "b"})[["x", *columns]]
    expected = mixed.draws[["(Intercept)", *kept]].sum(axis=1)
    assert_allclose(mixed.posterior_linpred(new, re_form=re_form)[:, 0], expected)
    assert_allclose(mixed.predict(re_form=re_form), mixed.predict(table(), re_form=re_form))


def test_each_groups_coefficients(mixed):
    own, means = mixed.coef(groups=True), mixed.means
    assert list(own) == ["g", "f"] and list(own["g"]) == ["(Intercept)", "x", "z"]
    assert_allclose(own["g"].loc["C"], [means["(Intercept)"] + means["g[C]"], means["x"], means["g.z[C]"]])


def test_tidy(mixed):
    every = mixed.tidy(0.9, effects=["fixed", "ran_pars", "ran_vals"]).set_index("term")
    draws = mixed.draws.assign(sigma=np.sqrt(mixed.draws["phi"])).drop(columns="phi")
    assert set(every.index) == set(draws)
    assert_allclose(every["estimate"], draws[every.index].mean())
    assert_allclose(every["conf.high"], draws[every.index].quantile(0.95))
    ratios = mixed.tidy(0.9, True, ["fixed", "ran_pars"]).set_index("term")
    assert ratios.loc["x", "conf.low"] == pytest.approx(np.exp(every.loc["x", "conf.low"]))
    assert ratios.loc["sigma"].equals(every.loc["sigma"])
    assert list(zoo_fit("ordinal").tidy(effects="auxiliary")["term"]) == ["low|mid", "mid|high"]


def test_model_table(mixed):
    odd = "a_b & <i>$5%\\"
    other = pt.tulpa(
        "count ~ `a_b & <i>$5%\\\\` + x", table().assign(**{odd: lambda d: 1e4 * d.z}), "poisson", "laplace"
    )
    result = pt.model_table(mixed, **{odd: other})
    cells, low, high = result.table, *mixed.confint("x").iloc[0]
    assert cells.loc["x"].tolist() == [f"{fit.coef()['x']:.3f}" for fit in (mixed, other)]
    assert cells.iloc[3, 0] == f"[{low:.3f}, {high:.3f}]"
    assert float(cells.iloc[4, 1]) == pytest.approx(other.coef().iloc[1], rel=0.06)
    assert cells.loc["Groups: g"].tolist() == ["6", ""] and "Laplace" in cells.loc["Log evidence", odd]
    assert odd in str(result) and "<i>" not in result.to_html()
    assert r"a\_b \& \textless{}i\textgreater{}\$5\%\textbackslash{}" in pt.model_table(
        {odd: other}, output="latex"
    )
    renamed = pt.model_table(mixed, other, coef_map={"sigma": "Noise", "x": "Dose"}, statistic="std.error")
    assert list(renamed.table.index[:5]) == ["Noise", "", "Dose", "", "Family"]
    with pytest.raises(pt.InputError, match="no model has"):
        pt.model_table(mixed, coef_map=["y"])
