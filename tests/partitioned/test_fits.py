"""A fit to a Dask table is the fit to its rows in memory, and serves or refuses each generic."""

import copy
import dataclasses
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback

import pytulpa as pt
from pytulpa.api.partitioned import _GENERICS, _NEED_NO_ROWS
from pytulpa.errors import InputError, InputTypeError
from pytulpa.inference.smc import infer_by_smc
from pytulpa.inference.tall import NeedsAllRows
from pytulpa.model.build import build_model
from pytulpa.partitioned import fitting
from pytulpa.threads import thread_pool
from tests.model_zoo import table as small_table
from tests.partitioned.tables import assert_same_posterior, counts, in_parts

ROWS, CUTS = counts(24_000), [0, 0, 1, 9_000, 9_000, 20_000, 24_000]
FORMULA, CONTROL = "y ~ scale(x) + z + g + offset(log(exposure))", dict(seed=1, wbic=True, n_particles=1000)


READS = []


def noted_half(k):
    READS.append(k)
    return ROWS.iloc[k::2]


@pytest.fixture(autouse=True, scope="module")
def no_threads():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def fit(no_threads):
    return pt.tulpa(FORMULA, in_parts(ROWS, CUTS), "poisson", control=CONTROL)


@pytest.fixture(scope="module")
def twin(fit):
    """The same draws, with the rows in memory."""
    return pt.Fit(build_model(fit.model.spec, ROWS), fit.inference, fit.backend, "auto", "")


def test_the_posterior_is_that_of_all_rows(fit, twin):
    with thread_pool(1):
        exact = dataclasses.replace(
            twin, inference=infer_by_smc(twin.model, fit.control, twin.model.target())
        )
    assert_same_posterior(fit, exact)
    assert fit.N == pt.nobs(fit) == 24_000 and "24000" in str(fit.summary())


@pytest.mark.parametrize(
    "call",
    [
        dict(formula="real ~ poly(scale(x), 2) + g"),
        dict(formula="real ~ x", dispformula="~ log(z)", weights="exposure", weights_type="precision"),
        dict(formula="pmin(y, 3) ~ x + z", family="ordinal"),
    ],
    ids=lambda call: call["formula"],
)
def test_other_models_take_at_most_six_passes(call):
    READS.clear()
    table = dd.from_map(noted_half, [0, 1], meta=ROWS.iloc[:0])
    control = dict(seed=2, n_particles=1000)
    assert_same_posterior(
        pt.tulpa(data=table, control=control, **call), pt.tulpa(data=ROWS, control=control, **call)
    )
    assert 3 <= READS.count(0) <= 6


def test_all_rows_are_the_sample_if_they_must_be_and_may_be(monkeypatch):
    def cannot(*arguments, **options):
        raise NeedsAllRows("It has two modes.")

    monkeypatch.setattr(fitting, "infer_from_summaries", cannot)
    call = dict(formula="real ~ scale(x)", control=CONTROL)
    assert_same_posterior(pt.tulpa(data=in_parts(ROWS, CUTS), **call), pt.tulpa(data=ROWS, **call))
    monkeypatch.setattr(fitting, "_MOST_GATHERED", 24_000)
    with pytest.raises(pt.SamplerError, match="cannot stand for the rows of this Dask table\\. It has two"):
        pt.tulpa(data=in_parts(ROWS, CUTS), **call)


def test_a_small_table_is_fitted_whole_and_scores_whole_weights_as_repeats():
    rows = small_table().assign(w=lambda d: np.append(d.w[:-1], 2.5))
    call = dict(formula="count ~ x", family="poisson", weights="w", weights_type="frequency", control=CONTROL)
    fit, other = pt.tulpa(data=in_parts(rows, [0, 1, 30, 60]), **call), pt.tulpa(data=rows, **call)
    assert_same_posterior(fit, other)
    assert fit.waic().n_obs == other.waic().n_obs == 60


def test_totals_of_the_criteria_are_those_in_memory(fit, twin):
    few = dataclasses.replace(fit.inference, sample=fit.inference.sample[::5])
    ours, theirs = (dataclasses.replace(each, inference=few).tulpa_criteria() for each in (fit, twin))
    for name, value in vars(theirs).items():
        assert name == "pareto_k" or value is None or ours[name] == pytest.approx(value, rel=1e-6), name
    totals = dataclasses.replace(fit, inference=few).loo()
    assert totals.elpd_loo == pytest.approx(ours.elpd_loo) and totals.pointwise is None
    assert "elpd_loo" in str(totals)


def test_prior_info_even_if_the_prior_moves_the_posterior_far():
    call = dict(formula="y ~ x", family="poisson", beta_prior=dict(mean=0, sd=0.01), control=dict(seed=3))
    ours, theirs = (pt.tulpa(data=data, **call).prior_info() for data in (in_parts(ROWS, CUTS), ROWS))
    for name in ("prior_information", "likelihood_information"):
        error = np.hypot(ours[f"{name}_mcse"], theirs[f"{name}_mcse"])
        assert abs(ours[name] - theirs[name]) < 5 * error + 0.02


def test_predictions_are_lazy_and_equal(fit, twin):
    rows, tasks = ROWS.iloc[::240].assign(z=lambda d: d.z.mask(d.index == 480)), []
    new = in_parts(rows.drop(columns="y"), [0, 0, 40, 100])
    with Callback(pretask=lambda key, *_: tasks.append(key)):
        own, lazy, of_twin = fit.predict(), fit.predict(new, "response", se_fit=True), twin.predict(new)
    assert not tasks and isinstance(own, dd.Series) and lazy.npartitions == 3
    pd.testing.assert_series_equal(own.compute(), twin.predict())
    pd.testing.assert_frame_equal(lazy.compute(), twin.predict(rows, "response", se_fit=True))
    pd.testing.assert_series_equal(of_twin.compute(), fit.predict(rows))
    with pytest.raises(InputError, match="no column 'z'"):
        fit.predict(new.drop(columns="z"))


def test_lazy_predictions_of_levels_and_groups():
    rows, control = small_table(), dict(seed=1, n_particles=200)
    new = in_parts(rows, [0, 25, 60])
    levels = pt.tulpa("grade ~ x", rows, "ordinal", control=control)
    lazy = levels.predict(new, "response", se_fit=True)
    assert list(lazy.columns[:4]) == ["fit.low", "fit.mid", "fit.high", "se.fit"]
    np.testing.assert_allclose(lazy.compute(), levels.predict(rows, "response", se_fit=True))
    groups = pt.tulpa("real ~ x + (1 | g)", rows, control=control)
    np.testing.assert_allclose(groups.predict(new).compute(), groups.predict())


def test_saving_and_giving_the_table_again(fit, tmp_path):
    fit.save(path := tmp_path / "counts.tulpa")
    assert path.stat().st_size < ROWS.memory_usage().sum() / 2
    for loaded in (pt.load_fit(path), pickle.loads(pickle.dumps(fit))):
        assert str(loaded.summary()) == str(fit.summary()) and loaded.wbic().wbic == fit.wbic().wbic
        pd.testing.assert_series_equal(loaded.predict(ROWS[-99:]), fit.predict(ROWS[-99:]))
        with pytest.raises(InputError, match=r"load_fit\(path, data=table\)"):
            loaded.waic()
    whole = pt.load_fit(path, data=in_parts(ROWS[::-1], [0, 7000, 24_000]))
    np.testing.assert_allclose(whole.predict().compute().sort_index(), copy.deepcopy(fit).predict().compute())
    for changed in (ROWS.assign(y=np.append(ROWS.y[:-1], 99)), ROWS.assign(z=ROWS.z + 0.01)):
        with pytest.raises(InputError, match="not the table that was fitted"):
            pt.load_fit(path, data=in_parts(changed, CUTS))


def test_models_are_compared_by_evidence(fit, twin):
    smaller = fit.update(". ~ . - z")
    assert smaller.N == 24_000
    assert pt.compare_models(a=smaller, b=fit, criterion="evidence").model.tolist() == ["b", "a"]
    other = pt.tulpa("I(y + 1) ~ x", in_parts(ROWS, CUTS), "poisson", control=CONTROL)
    for rival, criterion, message in [
        (smaller, "loo", 'criterion="evidence"'),
        (other, "wbic", "different rows, responses"),
        (twin, "evidence", "not fitted to a Dask table"),
    ]:
        with pytest.raises(InputError, match=message):
            pt.compare_models(fit, rival, criterion=criterion)


def test_each_generic_works_or_refuses_by_name(fit):
    served = {"predict", "plot", "waic", "loo", "cpo", "tulpa_criteria", *_NEED_NO_ROWS}
    for name in _GENERICS.keys() - served:
        with pytest.raises(InputError, match=rf"^{name}\(\) needs all the fitted rows"):
            getattr(fit, name)()
    for name in set(_NEED_NO_ROWS) - {"save", "update", "hypothesis", "bayes_factor", "dic"}:
        assert getattr(fit, name)() is not None
    assert fit.posterior_predict(ROWS[:3], ndraws=5).shape == (5, 3)
    for refused in (
        lambda: fit.loo(pointwise=True),
        lambda: fit.waic(group="g"),
        lambda: fit.plot("predictions"),
    ):
        with pytest.raises(InputError, match="needs all the fitted rows"):
            refused()
    with pytest.raises(InputTypeError, match="is a Dask table"):
        fit.posterior_predict(in_parts(ROWS, CUTS))
