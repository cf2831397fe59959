import functools
import multiprocessing
import os
import pickle
import warnings
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import pytulpa as pt
from pytulpa.errors import warn
from pytulpa.executors import run_jobs
from pytulpa.threads import default_thread_count
from tests.model_zoo import table

MODELS = {
    "plain": "count ~ x",
    "wide": dict(formula="count ~ x", family="negbin"),
    "quick": dict(formula="count ~ x + (1 | g)", mode="laplace", control=None),
    "typo": "count ~ xx",
    "stuck": dict(formula="count ~ x", mode="laplace", control=dict(max_iter=1, tol=1e-12)),
}


def everything(executor):
    with pytest.warns(pt.TulpaWarning, match=r"(?s)typo: .*xx.*stuck: SamplerError"):
        fits = pt.tulpa_many(MODELS, table(), "poisson", control=dict(seed=7), executor=executor)
    assert list(fits) == ["plain", "wide", "quick"] and list(fits.failures) == ["typo", "stuck"]
    fit = fits["plain"]
    return [
        *(pd.DataFrame(pt.pointwise_loglik(each)) for each in fits.values()),
        pd.DataFrame([fits["quick"].pareto_k]),
        pt.tulpa_kfold(fit, K=3, executor=executor).pointwise.to_frame(),
        pt.tulpa_reloo(
            fit, k_threshold=fit.loo(quiet=True).pareto_k.max(), executor=executor
        ).pointwise.to_frame(),
        pt.prior_info_path(fit, [0.1, 1], executor=executor).table,
    ]


@functools.cache
def here():
    return everything(None)


def complain(fails):
    warn("from the package")
    warnings.warn("from a library", FutureWarning, stacklevel=1)
    return 1 / (not fails)


def check_warnings(executor):
    jobs = {"works": functools.partial(complain, False), "fails": functools.partial(complain, True)}
    with warnings.catch_warnings(record=True, action="always") as heard:
        outcomes = run_jobs("", jobs, executor)
    expected = [("from a library", FutureWarning)] * 2 + [("from the package", pt.TulpaWarning)] * 2
    assert sorted((str(each.message), each.category) for each in heard) == expected
    assert dict(outcomes) == {"works": 1} and isinstance(outcomes.failures["fails"], ZeroDivisionError)


def check(executor):
    check_warnings(executor)
    for got, expected in zip(everything(executor), here(), strict=True):
        pd.testing.assert_frame_equal(got, expected, check_exact=True)
    assert run_jobs("", {"threads": default_thread_count}, executor)["threads"] == 1


def test_threads():
    with ThreadPoolExecutor(2) as executor:
        check(executor)


ELSEWHERE = pytest.mark.skipif(
    "PYTULPA_SEED_SHIFT" in os.environ, reason="other processes do not shift their seeds"
)


@ELSEWHERE
def test_processes_and_one_that_dies():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        check(executor)
        outcomes = run_jobs("", {"first": os.getpid, "dies": functools.partial(os._exit, 1)}, executor)
    assert list(outcomes) == ["first"] and list(outcomes.failures) == ["dies"]


@ELSEWHERE
def test_a_dask_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = dict(
        host="127.0.0.1", dashboard_address=None, scheduler_kwargs=dict(dashboard_address="127.0.0.1:0")
    )
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, local_directory=tmp_path, **loopback
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        check(client.get_executor())
        with pytest.raises(pt.InputTypeError, match=r"client.get_executor\(\)"):
            pt.tulpa_many(["real ~ x"], table(), executor=client)


def test_each_fit_is_that_of_tulpa():
    fits = pt.tulpa_many(
        ["real ~ z", "real ~ x"], table(), weights="w", weights_type="frequency", control=dict(seed=3)
    )
    alone = pt.tulpa("real ~ x", table(), weights="w", weights_type="frequency", control=dict(seed=3))
    assert fits["real ~ x"].draws.equals(alone.draws) and str(fits["real ~ x"]) == str(alone)
    assert pt.compare_models(fits)["model"][0] == "real ~ x" and "real ~ z" in repr(fits)
    assert fits["real ~ z"].update(". ~ . + x").N == 60


class Weighing(Executor):
    """Records the bytes that would cross to a worker and back."""

    def __init__(self):
        self.sizes = []

    def submit(self, job):
        future = Future()
        future.set_result(job())
        self.sizes.append(len(pickle.dumps((job, future.result()))))
        return future


def test_columns_that_no_model_uses_stay_behind():
    data = table().join(pd.DataFrame(np.ones((60, 2000)), table().index).add_prefix("unused"))
    executor = Weighing()
    fit = pt.tulpa_many(["real ~ x"], data, executor=executor)["real ~ x"]
    pt.tulpa_kfold(fit, K=2, executor=executor)
    pt.prior_info_path(fit, 1, executor=executor)
    assert len(executor.sizes) == 5 and max(executor.sizes) < data.memory_usage().sum() / 10


def test_a_failure_is_never_dropped_in_silence():
    with pytest.warns(pt.TulpaWarning, match="real ~ xx"):
        fits = pt.tulpa_many(["real ~ x", "real ~ xx"], table())
    with pytest.raises(KeyError, match="failed"):
        fits["real ~ xx"]
    with pytest.raises(pt.InputError, match="could not be fitted"):
        pt.compare_models(fits)
    assert len(pt.compare_models(dict(fits))) == 1


@pytest.mark.parametrize(
    ("formulas", "arguments", "message"),
    [
        ("real ~ x", {}, "must be a list"),
        ([], {}, "empty"),
        (["real ~ x"] * 2, {}, "repeats"),
        (["real ~ x"], dict(seed=1), "control=dict"),
        (["real ~ x", "real ~ z"], dict(family="gausian"), "gaussian"),
        (dict(a=dict(family="t")), {}, "needs a `formula`"),
    ],
)
def test_bad_arguments(formulas, arguments, message):
    with pytest.raises(pt.TulpaError, match=message):
        pt.tulpa_many(formulas, table(), **arguments)
