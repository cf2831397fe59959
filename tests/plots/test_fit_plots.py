import functools
import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.text import Text
from scipy import stats

from pytulpa import InputError, InputTypeError, confint, load_data, plot, pp_check, predict, tulpa
from pytulpa.plots.canvas import literal
from pytulpa.plots.smoothing import Smoother, window
from tests.model_zoo import CALLS, zoo_fit


@functools.cache
def cars(mode="smc"):
    control = {} if mode == "laplace" else dict(seed=1)
    return tulpa("mpg ~ wt + hp + factor(cyl)", load_data("mtcars"), mode=mode, control=control)


@functools.cache
def sleep():
    return tulpa("Reaction ~ Days + (Days | Subject)", load_data("sleepstudy").iloc[:80], mode="laplace")


def labels(texts):
    return [text.get_text() for text in texts]


def band_of(ax):
    corners = pd.DataFrame(ax.collections[0].get_paths()[0].vertices)
    return corners.groupby(0)[1].agg(["min", "max"]).to_numpy()


@pytest.mark.parametrize("truth", [stats.norm(3e8, 1e-3), stats.cauchy(), stats.expon(), stats.uniform()])
def test_density_follows_the_truth(truth):
    values = truth.ppf((np.arange(4000) + 0.5) / 4000)
    smoother = Smoother.of(values, log=False)
    exact = truth.pdf(smoother.grid)
    assert np.abs(smoother.density(values) - exact).max() < 0.12 * exact.max()
    assert np.ptp(window(values)) < 2 * np.ptp(truth.interval(0.95))


def test_density_keeps_modes_apart():
    values = np.add.outer([-5, 5], stats.norm(0, 0.1).ppf((np.arange(500) + 0.5) / 500)).ravel()
    smoother = Smoother.of(values, log=False)
    assert smoother.density(values).max() == pytest.approx(stats.norm(0, 0.1).pdf(0) / 2, rel=0.2)


@pytest.mark.parametrize("mode", ["smc", "laplace"])
def test_densities_are_of_their_parameters(mode):
    fit = cars(mode)
    axes = fit.plot()
    assert [ax.get_title() for ax in axes] == fit.param_names
    for ax, name in zip(axes, fit.fixed_names, strict=False):
        x, density = ax.lines[0].get_data()
        assert np.trapezoid(density, x) == pytest.approx(1, abs=0.02)
        assert np.average(x, weights=density) == pytest.approx(
            fit.means[name], abs=0.1 * fit.vcov()[name][name] ** 0.5
        )


def test_intervals_are_those_of_confint():
    ax = plot(cars(), "intervals", level=0.8)
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], confint(cars(), level=0.8))
    assert labels(ax.get_yticklabels()) == cars().fixed_names
    assert ax.get_xlim()[1] < 5  # the intercept of 36 does not set the scale
    assert labels(plot(cars(), "intervals", "factor").get_yticklabels()) == ["factor(cyl)6", "factor(cyl)8"]


def test_prior_is_the_one_given():
    fit = tulpa("y ~ x", load_data("poisson80"), "poisson", beta_prior=dict(mean=1, sd=0.2))
    x, density = plot(fit, "prior", "x").lines[0].get_data()
    np.testing.assert_allclose(density, stats.norm(1, 0.2).pdf(x), atol=0.12)


def test_pairs_traces_and_tempering():
    fit = tulpa("y ~ x", load_data("poisson80"), "poisson", mode="hmc", control=dict(seed=1))
    np.testing.assert_array_equal(plot(fit, "pairs")[1, 0].lines[0].get_xydata(), fit.draws)
    chains = plot(fit, "trace", "x").lines
    assert len(chains) == fit.n_chains
    np.testing.assert_array_equal(chains[1].get_ydata(), fit.draws["x"][fit.chain_id == 2])
    assert "not a chain" in plot(cars(), "trace", "wt").get_xlabel()
    smc = zoo_fit("poisson")
    np.testing.assert_array_equal(plot(smc, "tempering")[0].lines[0].get_ydata(), smc.stages["temperature"])


def test_random_effects_keep_their_levels():
    ax = plot(sleep(), "ranef", "Subject.Days")
    names = [f"Subject.Days[{level}]" for level in labels(ax.get_yticklabels())]
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], confint(sleep(), names))
    assert (np.diff(ax.lines[1].get_xdata()) <= 0).all()
    assert len(plot(sleep(), "ranef")) == 2
    assert len(plot(sleep(), "prior")) == 6


def test_predictions_are_those_of_predict():
    ax = plot(cars(), "predictions", "wt", at=dict(cyl=4), level=0.8)
    x, y = ax.lines[0].get_data()
    expected = predict(cars(), dict(wt=x, hp=[123] * len(x), cyl=[4] * len(x)), se_fit=True, level=0.8)
    np.testing.assert_allclose(y, expected["fit"])
    np.testing.assert_allclose(band_of(ax), expected[["lower", "upper"]])
    assert ax.get_title() == "at hp=123, cyl=4"
    assert labels(plot(cars(), "predictions", "cyl").get_xticklabels()) == ["4", "6", "8"]


def test_predictions_for_groups_and_for_the_population():
    ax = plot(sleep(), "predictions", "Days", by="Subject")
    x, y = ax.lines[1].get_data()
    subject = labels(ax.get_legend().get_texts())[1]
    np.testing.assert_allclose(y, predict(sleep(), dict(Days=x, Subject=[subject] * len(x))))
    np.testing.assert_allclose(
        plot(sleep(), "predictions").lines[0].get_ydata(), predict(sleep(), dict(Days=x), re_form="NA")
    )


def test_predictions_over_dates_logicals_and_omitted_rows():
    rng = np.random.default_rng(1)
    d = pd.DataFrame(dict(day=pd.date_range("2020-01-01", periods=30), flag=rng.random(30) < 0.5))
    d = d.assign(y=rng.normal(size=30), n=pd.array([None, *range(29)], "Int64") ** 2)
    day, flag, n = plot(tulpa("y ~ day + flag + n", d, na_action="omit"), "predictions")
    assert day.lines[0].get_xdata()[0] == np.datetime64("2020-01-02")
    assert labels(flag.get_xticklabels()) == ["FALSE", "TRUE"]
    assert len(n.collections[1].get_offsets()) == d["flag"][1:].value_counts().max()


@pytest.mark.parametrize("name", CALLS)
def test_every_family_has_predictions_and_a_check(name):
    for ax in np.ravel(plot(zoo_fit(name), "predictions")):
        assert ax.lines
        assert all(np.isfinite(line.get_ydata()).all() for line in ax.lines)
    for kind in ("dens_overlay", "scatter", "intervals", "stat"):
        ax = pp_check(zoo_fit(name), kind, ndraws=20, seed=1)
        assert np.isfinite(ax.dataLim.get_points()).all()


@pytest.mark.parametrize("kind", ["density", "intervals"])
def test_forty_long_names_do_not_collide(kind):
    names = [f"a rather long name for a measured quantity, number {k}" for k in range(39)]
    d = pd.DataFrame(np.random.default_rng(1).normal(size=(100, 40)), columns=["y", *names])
    axes = np.ravel(plot(tulpa("y ~ .", d, mode="laplace"), kind))
    figure = axes[0].figure
    figure.draw_without_rendering()
    texts = [ax.title for ax in axes] if kind == "density" else [*axes[0].get_yticklabels(), *axes[0].texts]
    boxes = [text.get_window_extent() for text in texts]
    assert len(set(labels(texts))) >= 40
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.get_points())


def test_names_stay_text():
    rng = np.random.default_rng(1)
    levels = ["_$\\nosuch$", "$a^^b$"]
    d = pd.DataFrame({"$y^^$": rng.normal(size=20), "$x__$": rng.normal(size=20), "$f^^$": levels * 10})
    fit = tulpa("`$y^^$` ~ `$x__$` + `$f^^$`", d)
    drawn = [plot(fit, kind, fit.fixed_names[1:]) for kind in ("density", "intervals", "pairs", "prior")]
    drawn += [plot(fit, "predictions"), pp_check(fit), plot(fit, "predictions", by="$f^^$")]
    for axes in drawn:
        figure = np.ravel(axes)[0].figure
        figure.draw_without_rendering()  # as mathematics, each name is a syntax error
        assert any(r"\$" in text.get_text() for text in figure.findobj(Text))
    assert {text.replace(r"\$", "$") for text in labels(drawn[-1].get_legend().get_texts())} == set(levels)
    assert literal("a" * 500 + "z", 10, 2).splitlines() == ["aaaaaaaaa\N{HORIZONTAL ELLIPSIS}", "aaaaaaaaz"]


def test_given_axes_are_used():
    figure, axes = plt.subplots(2, 2)
    assert list(plot(cars(), term=["wt", "hp"], ax=axes)) == list(axes[0])
    assert pp_check(cars(), ax=axes[1, 0]) is axes[1, 0]
    assert plt.get_fignums() == [figure.number]
    with pytest.raises(InputError, match="6 panels"):
        plot(cars(), ax=axes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(type="densty"), "Did you mean 'density'"),
        (dict(type="smooth"), "a smooth in its formula"),
        (dict(term="wtt"), "Did you mean 'wt'"),
        (dict(term=[]), "empty"),
        (dict(term=1), "by name"),
        (dict(levl=0.9), "Did you mean 'level'"),
        (dict(level=95), "between 0 and 1"),
        (dict(ax="left"), "Axes"),
        (dict(type="pairs", term="wt"), "2 to 10"),
        (dict(type="ranef"), "has none"),
        (dict(type="predictions", term="mpg"), "one of 'wt'"),
        (dict(type="predictions", term="wt", by="wt"), "different columns"),
        (dict(type="predictions", at=dict(hp=[1, 2])), "one value"),
        (dict(type="predictions", at=dict(cyl=5)), "never saw"),
    ],
)
def test_refusals_leave_no_figure(arguments, message):
    with pytest.raises((InputError, InputTypeError), match=message):
        plot(cars(), **arguments)
    assert plt.get_fignums() == []


def test_what_a_fit_lacks_is_refused():
    for kind in ("trace", "tempering"):
        with pytest.raises(InputError, match="mode="):
            plot(cars("laplace"), kind)
    with pytest.raises(InputError, match="improper"):
        plot(tulpa("mpg ~ wt", load_data("mtcars"), beta_prior=dict(mean=0, sd=np.inf)), "prior")
    with pytest.raises(InputTypeError, match="got list"):
        plot([1, 2])


def test_a_model_of_group_effects_alone():
    fit = tulpa("am ~ 0 + (1 | cyl)", load_data("mtcars"), "binomial", "laplace", sigma_re=1)
    assert [ax.get_title() for ax in plot(fit)] == ["cyl[4]", "cyl[6]", "cyl[8]"]
    assert len(plot(fit, "intervals").get_yticks()) == 3


def test_slow_modules_are_not_imported_until_needed():
    slow = {"matplotlib", "xarray", "formulaic", "scipy.special", "scipy.linalg", "scipy.sparse"}
    code = f"import sys, pytulpa; sys.exit(bool({slow} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_missing_matplotlib_names_the_extra(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib", None)
        with pytest.raises(ImportError, match="`plot` extra: pip install matplotlib"):
            plot(cars())
