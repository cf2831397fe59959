import numpy as np

import pytulpa as pt
from tests.model_zoo import table


def test_a_smooths_points_are_its_curve_plus_the_working_residuals():
    d = table()
    fit = pt.tulpa("count ~ s(x, k = 6)", d, "poisson", control=dict(seed=1))
    x, y = max((each.get_offsets() for each in fit.plot("smooth").collections), key=len).T
    eta = fit.posterior_linpred().mean(axis=0)
    wanted = eta - fit.coef()["(Intercept)"] + d["count"].to_numpy() / np.exp(eta) - 1
    np.testing.assert_allclose(y[np.argsort(x)], wanted[np.argsort(d["x"].to_numpy())], atol=1e-6)
