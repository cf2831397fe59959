"""A Poisson fit to Parquet files on a local Dask cluster, whose workers cannot hold the table.

python -m benchmarks.cluster [--rows 50000000]
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd

import pytulpa as tp
from benchmarks.report import table as markdown
from benchmarks.worker import peak_gigabytes

COLUMNS, LEVELS = [f"x{j}" for j in range(1, 10)], ["a", "b", "c", "d"]
TRUTH = np.array([0.5, *np.linspace(-0.2, 0.2, len(COLUMNS)), 0.1, 0.2, 0.3])
PARTITION_ROWS, WORKERS, WORKER_GIGABYTES = 1_000_000, 2, 1


def write(path, rows, seed):
    """Give the bytes that these rows take in memory."""
    rng = np.random.default_rng(seed)
    x, level = rng.standard_normal((len(COLUMNS), rows)), rng.integers(len(LEVELS), size=rows)
    eta = TRUTH[0] + TRUTH[1:10] @ x + np.append(0, TRUTH[10:])[level]
    part = pd.DataFrame(x.T, columns=COLUMNS).assign(
        g=pd.Series(LEVELS).take(level).array, y=rng.poisson(np.exp(eta))
    )
    part.to_parquet(path, use_dictionary=["g", "y"])
    return part.memory_usage(deep=True).sum()


def counted(part, log):
    with open(log, "a") as file:
        file.write(".")
    return part


def measure(client, folder, n_rows):
    count, log = math.ceil(n_rows / PARTITION_ROWS), folder / "reads"
    paths = [folder / f"part.{k}.parquet" for k in range(count)]
    size = sum(dask.compute(*(dask.delayed(write)(path, n_rows // count, k) for k, path in enumerate(paths))))
    data = dd.read_parquet(paths)
    data = data.map_partitions(counted, log, meta=data)

    def timed(what, work):
        log.write_text("")
        began, spent = time.perf_counter(), cpu_seconds()
        result = work()
        seconds, cpu = time.perf_counter() - began, cpu_seconds() - spent
        passes = len(log.read_text()) / data.npartitions
        steps.append(
            {"Step": what, "Passes": f"{passes:g}", "Seconds": f"{seconds:.1f}", "CPU seconds": f"{cpu:.1f}"}
        )
        return result

    def cpu_seconds():
        return time.process_time() + sum(client.run(time.process_time).values())

    steps, formula = [], f"y ~ {' + '.join(COLUMNS)} + g"
    fit = timed(
        "`tulpa`, with WBIC", lambda: tp.tulpa(formula, data, "poisson", control=dict(wbic=True, seed=1))
    )
    passes = steps[0]["Passes"]
    loo = timed("`loo`", fit.loo)
    timed("the mean of `predict`", lambda: fit.predict(type="response").mean().compute())
    timed("`prior_info`", fit.prior_info)
    facts = [
        ("rows", f"{fit.N:,}", ""),
        ("passes of the fit", passes, "at most 6"),
        ("client's peak GB, with the scheduler", f"{peak_gigabytes():.2f}", "under 1"),
        ("table's GB in memory", f"{size / 1e9:.2f}", f"over the workers' {WORKERS} x {WORKER_GIGABYTES}"),
        ("largest worker's peak GB", f"{max(client.run(peak_gigabytes).values()):.2f}", ""),
        (
            "largest error of a coefficient, in SDs",
            f"{(abs(fit.coef() - TRUTH) / fit.draws.std()).max():.1f}",
            "",
        ),
        ("MCSE of the log evidence; of WBIC", f"{fit.log_evidence_mcse:.2g}; {fit.wbic().mcse:.2g}", ""),
        ("`p_loo`", f"{loo.p_loo:.1f}", f"near {len(TRUTH)}"),
    ]
    print(markdown(steps), end="\n\n")
    print(markdown([dict(zip(("Measure", "Measured", "Target"), fact, strict=True)) for fact in facts]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    n_rows = parser.parse_args().rows
    with (
        tempfile.TemporaryDirectory() as folder,
        distributed.LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=f"{WORKER_GIGABYTES}GB",
            local_directory=folder,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=dict(dashboard_address="127.0.0.1:0"),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        measure(client, Path(folder), n_rows)


if __name__ == "__main__":
    main()
