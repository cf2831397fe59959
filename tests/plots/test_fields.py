"""The plots of a smooth and of a series."""

import numpy as np
from numpy.testing import assert_allclose

import pytulpa as pt


def test_a_smooth_has_its_curve_and_its_working_residuals():
    data = pt.load_data("poisson80")
    fit = pt.tulpa("y ~ s(x)", data, "poisson", control=dict(seed=1))
    ax, eta = fit.plot("smooth"), fit.predict()
    assert_allclose(ax.lines[0].get_xydata(), fit.smooth_effects()[["x", "estimate"]])
    points, partial = ax.collections[1].get_offsets(), eta - eta.mean() + data["y"] / np.exp(eta) - 1
    assert_allclose(points[np.argsort(points[:, 0]), 1], partial[np.argsort(data["x"])], atol=1e-9)


def test_a_series_has_its_data_and_its_forecast():
    data = pt.load_data("nile")
    fit = pt.tulpa("flow ~ 1", data, temporal=pt.temporal_rw1("year"), control=dict(seed=1))
    ax = fit.plot("temporal", ahead=5)
    years, means = ax.lines[0].get_data()
    assert years[-1] == 1975 and len(ax.collections[-1].get_offsets()) == len(data)
    assert_allclose(means, fit.predict({"year": years}))
    assert_allclose(fit.plot("temporal", "trend").lines[0].get_ydata(), fit.temporal()["mean"])
