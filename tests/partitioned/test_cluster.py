"""On a real cluster of two processes, one of which dies during the fit."""

import os
import subprocess
import sys

import dask.dataframe as dd
import distributed
import numpy as np

import pytulpa as pt
from tests.partitioned.tables import assert_same_posterior, counts

FORMULA, CONTROL = "y ~ poly(x, 2) + z + g + offset(log(exposure))", dict(seed=1, wbic=True, n_particles=1000)


def test_a_fit_survives_a_worker(tmp_path):
    rows, cuts = counts(60_000), [0, 0, 20_000, 20_000, 45_000, 60_000]
    for k in range(5):
        rows[cuts[k] : cuts[k + 1]].to_parquet(tmp_path / f"part.{k}.parquet")
    table, log = dd.read_parquet(tmp_path), tmp_path / "reads"

    def dies_at_the_third_read(part):
        if (part.g == "rare").any():
            with open(log, "a") as file:
                file.write(f"{os.getpid()}\n")
            if len(log.read_text().split()) == 3:
                os._exit(1)
        return part

    loopback = dict(
        host="127.0.0.1", dashboard_address=None, scheduler_kwargs=dict(dashboard_address="127.0.0.1:0")
    )
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, local_directory=tmp_path / "work", **loopback
        ) as cluster,
        distributed.Client(cluster),
    ):
        fit = pt.tulpa(
            FORMULA, table.map_partitions(dies_at_the_third_read, meta=table), "poisson", control=CONTROL
        )
        readers = log.read_text().split()
        predicted, waic = fit.predict(table).compute(), fit.waic()
    assert str(os.getpid()) not in readers and readers[2] not in readers[3:]
    assert (
        4 <= len(readers) <= 6 + 1 + 1
    )  # a read that is lost with the worker, and at worst one that it held
    assert "grare" in fit.param_names and waic.n_obs == 60_000
    np.testing.assert_allclose(predicted, fit.predict(rows))
    assert_same_posterior(fit, pt.tulpa(FORMULA, rows, "poisson", control=CONTROL))
    # Each block's sample is seeded by its place, so neither the death nor the scheduler changes the fit.
    assert fit.draws.equals(pt.tulpa(FORMULA, table, "poisson", control=CONTROL).draws)


def test_dask_is_not_imported_without_a_dask_table():
    script = "import sys, pytulpa as pt; pt.tulpa('mpg ~ wt', pt.load_data('mtcars')).predict()"
    script += "; print('dask' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
