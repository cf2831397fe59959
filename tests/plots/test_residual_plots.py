"""The pictures of checks show the numbers behind them."""

import numpy as np
import pytest

import pytulpa as pt
from tests.model_zoo import table, zoo_fit


def test_a_rootogram_hangs_the_observed_from_the_expected():
    d = pt.load_data("poisson80")
    fit = pt.tulpa("y ~ x", d, "poisson", control=dict(seed=1))
    ax = fit.pp_check("rootogram", seed=1)
    bars, expected = ax.containers[0], ax.lines[0].get_ydata()
    assert [bar.get_height() ** 2 for bar in bars[:3]] == pytest.approx(np.bincount(d["y"])[:3])
    assert [bar.get_y() + bar.get_height() for bar in bars] == pytest.approx(expected)
    assert expected[0] ** 2 == pytest.approx(
        np.exp(-fit.posterior_linpred(transform=True)).mean(0).sum(), rel=0.04
    )


@pytest.mark.parametrize("kind", ["dens_overlay", "rootogram", "stat", "scatter", "intervals"])
def test_each_group_has_a_panel_of_its_own_rows(kind):
    axes = zoo_fit("poisson").pp_check(kind, group="f", seed=1)
    assert [ax.get_title() for ax in axes] == ["f = a", "f = b", "f = c"]
    if kind == "stat":
        means = table().groupby("f")["count"].mean()
        assert [ax.lines[0].get_xdata()[0] for ax in axes] == pytest.approx(means.tolist())


def test_groups_may_be_labels_and_stay_text():
    fit, labels = zoo_fit("ordinal"), np.resize(["$a_$", "<b>"], 60)
    axes = fit.pp_check("scatter", group=labels)
    axes[0].figure.canvas.draw()
    assert [ax.get_title() for ax in axes] == [r"\$a_\$", "<b>"]
    for group, words in (("x", "60 levels"), ("ff", "Did you mean 'f'"), ([None, "a"] * 30, "missing")):
        with pytest.raises(pt.InputError, match=words):
            fit.pp_check(group=group)


@pytest.mark.parametrize("name", ["poisson", "ordinal", "truncated_poisson"])
def test_check_model(name):
    fit = zoo_fit(name)
    check = fit.check_model(["x", "z"])
    assert check.ks_p == fit.test_uniformity().p_value
    assert check.disp_ratio == fit.test_dispersion().statistic
    assert check.moran.statistic == fit.moran_i(["x", "z"]).statistic
    assert check.axes[3].lines[1].get_ydata()[1] == fit.moran_i(["x", "z"], "knn", 5).statistic
    assert len(fit.check_model().axes) == 3


def test_variogram_and_ranks():
    fit = zoo_fit("poisson")
    variogram, calibration = fit.tulpa_variogram(["x", "z"]), fit.sbc(5)
    np.testing.assert_allclose(variogram.plot().collections[0].get_offsets(), variogram[["dist", "gamma"]])
    axes = pt.plot(calibration)
    assert [ax.get_title() for ax in axes] == list(calibration.pit)
    assert axes[1].lines[0].get_ydata()[500] == pytest.approx((calibration.pit["x"] <= 0.5).mean() - 0.5)
