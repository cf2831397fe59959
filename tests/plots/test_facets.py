"""Prediction plots have a panel for each group, and draw only the rows that belong to a curve."""

import numpy as np
import pandas as pd
import pytest

from pytulpa import InputError, load_data, plot, predict, tulpa
from tests.model_zoo import zoo_fit


@pytest.fixture(scope="module")
def plants():
    rng = np.random.default_rng(1)
    d = pd.DataFrame(dict(plant=np.repeat(np.arange(12), 6), dose=np.tile([1, 2, 4, 8, 16, 32], 12)))
    d = d.assign(
        kind=np.where(d["plant"] < 6, "a", "b"), cold=d["plant"] % 3 == 0, day=rng.integers(5, size=72)
    )
    d["y"] = np.log(d["dose"]) - 3 * d["cold"] + rng.normal(size=12)[d["plant"]] + rng.normal(0, 0.3, 72)
    return d, tulpa("y ~ log(dose) * kind + cold + (1 | plant) + (1 | day)", d, mode="laplace")


def dots(ax):
    return sorted(ax.collections[-1].get_offsets()[:, 1])


def test_only_the_rows_at_the_held_values_are_drawn(plants):
    d, fit = plants
    assert dots(plot(fit, "predictions", "dose", by="kind")) == sorted(d.query("not cold")["y"])
    assert dots(plot(fit, "predictions", "kind", at=dict(dose=8))) == sorted(
        d.query("dose == 8 and not cold")["y"]
    )
    axes = plot(fit, "predictions", "dose", by=["kind", "cold"])
    assert [ax.get_title() for ax in axes] == ["cold=FALSE", "cold=TRUE"]
    assert dots(axes[1]) == sorted(d.query("cold")["y"]) and len(axes[1].lines) == 2
    assert axes[0].get_ylim() == axes[1].get_ylim()


def test_a_group_brings_its_own_treatment_and_no_other_factors_effects(plants):
    d, fit = plants
    axes = plot(fit, "predictions", "dose", by="plant")
    assert [ax.get_title() for ax in axes] == [f"plant={k}" for k in range(12)]
    x, y = axes[9].lines[0].get_data()
    rows = pd.DataFrame(dict(dose=x, plant=9, kind="b", cold=True))
    np.testing.assert_allclose(y, predict(fit, rows, re_form="~ (1 | plant)"))
    assert dots(axes[9]) == sorted(d.query("plant == 9")["y"])


def test_a_continuous_column_that_is_asked_for_picks_the_nearest_rows():
    cars = load_data("mtcars")
    ax = plot(tulpa("mpg ~ hp + wt", cars, mode="laplace"), "predictions", "hp", at=dict(wt=1.5))
    assert dots(ax) == sorted(cars.nsmallest(11, "wt")["mpg"])


def test_a_categorical_response_has_panels_by_level():
    axes = plot(zoo_fit("ordinal"), "predictions", "x", by="f")
    assert [(ax.get_title(), len(ax.lines)) for ax in axes] == [("f=a", 3), ("f=b", 3), ("f=c", 3)]


@pytest.mark.parametrize("points", [True, False])
def test_a_bands_far_end_does_not_set_the_axis(points):
    d = dict(x=[*np.linspace(0, 1, 20), 6], y=[*np.resize([1, 3, 2, 4], 20), 3])
    ax = plot(tulpa("y ~ poly(x, 3)", d, "poisson", mode="laplace"), "predictions", points=points)
    band, curve = ax.collections[0].get_paths()[0].vertices[:, 1], ax.lines[0].get_ydata()
    assert ax.get_ylim()[1] < band.max() / 3
    assert ax.get_ylim()[1] > (4 if points else curve.max())


def test_many_groups():
    rng = np.random.default_rng(1)
    d = pd.DataFrame(dict(g=np.repeat(np.arange(150), 3), x=rng.normal(size=450)))
    fit = tulpa("y ~ x + (1 | g)", d.assign(y=d["x"] + rng.normal(0, 3, 150)[d["g"]] + rng.normal(size=450)))
    ax, medians = plot(fit, "ranef"), fit.draws.filter(regex=r"^g\[").median()
    named = [f"g[{text.get_text()}]" for text in ax.get_yticklabels()]
    assert (named[0], named[-1]) == (medians.idxmax(), medians.idxmin()) and ax.get_ylabel().startswith(
        "g: 20 of 150"
    )
    with pytest.raises(InputError, match="150 panels"):
        plot(fit, "predictions", by="g")


@pytest.fixture(scope="module")
def timed():
    steps = np.arange(60)
    data = pd.DataFrame({"x": np.sin(steps), "wait": pd.to_timedelta(steps * 7 % 60, "h")})
    data["month"], data["y"] = pd.period_range("2001-01", periods=60, freq="M"), steps + np.cos(steps)
    return tulpa("y ~ x + wait + month", data, mode="laplace"), data


def test_durations_run_along_the_axis_in_days(timed):
    fit = timed[0]
    days, curve = fit.plot("predictions", "wait").lines[0].get_data()
    assert (days[0], days[-1]) == (0, pytest.approx(59 / 24))
    assert (curve[-1] - curve[0]) / days[-1] == pytest.approx(fit.coef()["wait"])


def test_a_held_period_picks_the_nearest_rows(timed):
    fit, data = timed
    ax = fit.plot("predictions", "x", at={"month": data["month"][0]})
    assert sorted(ax.collections[-1].get_offsets()[:, 1]) == pytest.approx(sorted(data["y"][:20]))
