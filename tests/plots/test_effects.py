"""Pictures of effects show the table's numbers, under its labels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pytulpa as pt
from tests.model_zoo import table, zoo_fit


def test_comparisons_are_a_forest_about_no_effect():
    result = zoo_fit("ordinal").avg_comparisons("f", comparison="ratio")
    ax = pt.plot(result)
    points, mark = ax.lines
    assert_allclose(points.get_xdata(), result["estimate"])
    assert_allclose(
        [segment[:, 0] for segment in ax.collections[0].get_segments()], result[["conf.low", "conf.high"]]
    )
    assert list(mark.get_xdata()) == [1, 1] and ax.get_title() == "f"
    assert ax.get_yticklabels()[0].get_text() == "mean(b) / mean(a), group = low"
    assert ax.get_xlim()[0] < result["conf.low"].min() and ax.get_xlim()[1] > result["conf.high"].max()


def test_means_have_colours_and_panels():
    x = np.linspace(-1, 1, 20)
    result = zoo_fit("gaussian").emmeans(["x", "f", "z"], at={"x": x, "z": [0, 1]})
    axes = result.plot()
    assert [ax.get_title() for ax in axes] == ["z = 0", "z = 1"]
    assert_allclose(axes[1].lines[2].get_xydata(), result.query("f == 'c' and z == 1")[["x", "estimate"]])
    assert len(result.plot(x="x", y="pd").lines) == 1  # with its own arguments, it is pandas' plot


@pytest.mark.parametrize("compared", [False, True])
def test_labels_are_not_mathematics(compared):
    data = table().assign(f=lambda d: d.f.map({"a": r"$\bad{$", "b": "_b", "c": "c"}))
    means = pt.tulpa("real ~ f", data, mode="laplace").emmeans("f")
    ax = pt.plot(means.pairs() if compared else means)
    ax.figure.canvas.draw()
    assert any(
        "bad" in label.get_text() for label in (ax.get_yticklabels() if compared else ax.get_xticklabels())
    )


def test_comparisons_over_a_number_are_a_curve():
    fit = zoo_fit("gaussian")
    result = fit.avg_comparisons({"f": ["a", "c"]}, "z", newdata=fit.datagrid(z=np.linspace(-1, 1, 9)))
    ax = result.plot()
    assert_allclose(ax.lines[0].get_xydata(), result[["z", "estimate"]])
    assert ax.get_title() == "f, c - a" and list(ax.lines[1].get_ydata()) == [0, 0]


def test_numbered_groups_are_a_forest_not_a_curve():
    fit = pt.tulpa("real ~ (1 | study)", table().assign(study=lambda d: np.arange(len(d)) % 15))
    result = fit.avg_predictions(by="study")
    ax = result.plot()
    assert ax.get_ylabel() == "study"
    assert_allclose(ax.lines[0].get_xdata(), result["estimate"])


@pytest.mark.parametrize(("family", "drawn"), [("gaussian", ["x"]), ("lognormal", ["x", "z"])])
def test_only_predictors_of_the_mean_are_drawn_unasked(family, drawn):
    fit = pt.tulpa("amount ~ x", table(), family, dispformula="~ z", mode="laplace")
    assert [ax.get_xlabel() for ax in np.atleast_1d(fit.plot("predictions"))] == drawn
