"""The residual SD is a parameter wherever one is named."""

import numpy as np
import pytest
from matplotlib import pyplot as plt

import pytulpa as pt

plt.switch_backend("Agg")
CARS = pt.load_data("mtcars")


@pytest.mark.parametrize("mode", ["smc", "hmc", "laplace"])
def test_sigma_is_the_root_of_phi(mode):
    fit = pt.tulpa("mpg ~ wt", CARS, mode=mode, control=dict(seed=1))
    limits = fit.confint(["sigma", "wt", "phi"])
    np.testing.assert_allclose(limits.loc["sigma"] ** 2, limits.loc["phi"], rtol=1e-4)
    assert limits.loc["wt"].equals(fit.confint().loc["wt"])
    assert list(fit.diagnostics(["sigma", "wt"])["parameter"]) == ["sigma", "wt"]
    for kind in ("density", "prior", "trace")[: 2 if mode == "laplace" else 3]:
        assert fit.plot(kind, "sigma").get_title() == "sigma"
    assert fit.plot("pairs", ["wt", "sigma"])[1, 1].get_xlabel() == "sigma"
    shown = fit.plot("intervals", "sigma").collections[0].get_segments()[0][:, 0]
    np.testing.assert_allclose(shown, limits.loc["sigma"])
    plt.close("all")


def test_a_column_keeps_its_name_and_a_fit_without_sigma_says_why():
    fit = pt.tulpa("mpg ~ sigma", CARS.assign(sigma=CARS["wt"]))
    assert fit.confint("sigma").max(axis=None) < 0 < fit.confint("sigma.1").min(axis=None)
    others = {"held": dict(phi=9), "dispformula": dict(dispformula="~ wt"), "is 'phi'": dict(family="gamma")}
    for words, arguments in others.items():
        with pytest.raises(pt.InputError, match=words):
            pt.tulpa("mpg ~ wt", CARS, mode="laplace", **arguments).confint("sigma")
