"""Runs one job and reports on standard output. It imports little, as the first result is timed."""

import importlib
import json
import re
import sys
import time
from pathlib import Path

import numpy as np

MARK = "BENCH "


class Job:
    """What an adapter is told: the case's files and model, and the suite's options."""

    def __init__(self, path):
        fields = json.loads(Path(path).read_text())
        self.peer, self.options = fields["peer"], fields["options"]
        self.call, self.plain, self.folder = fields["call"], fields["plain"], Path(fields["folder"])

    def table(self):
        import pandas as pd

        return pd.read_pickle(self.folder / "table.pickle")

    def arrays(self):
        return dict(np.load(self.folder / "arrays.npz"))


def emit(event, **fields):
    sys.stdout.write(f"\n{MARK}{json.dumps({'event': event, **fields}, default=lambda x: x.tolist())}\n")
    sys.stdout.flush()


def summarise(result, with_ess):
    draws = result.pop("draws", None)
    if draws is not None:
        result.update(mean=draws.mean((0, 1)), sd=draws.std((0, 1)))
        if with_ess:
            from arviz_stats.base import array_stats

            result["ess"] = array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk").min()
    return result


def peak_gigabytes():
    """Linux only: getrusage would also count the process that started this one."""
    status = Path("/proc/self/status")
    return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024 / 1e9 if status.exists() else None


def main():
    job = Job(sys.argv[1])
    module, _, task = job.peer.partition(".")
    if "source" in job.options:  # another version of pytulpa
        sys.path.insert(0, job.options["source"])
    adapter = importlib.import_module(f"benchmarks.peers.{module}")
    began = time.perf_counter()
    run = getattr(adapter, task or "prepare")(job)
    setup, first = time.perf_counter() - began, time.perf_counter()
    for seed in range(1, job.options["repeats"] + 1):
        if not getattr(adapter, "KEEPS_TIME", False):
            emit("start")
        began = time.perf_counter()
        result = run(seed)
        ended = time.perf_counter()
        emit("end")
        result = {"seconds": ended - began, "setup": setup, "peak": peak_gigabytes(), **result}
        emit("result", **summarise(result, job.options.get("ess")))
        if seed >= job.options.get("least", 1) and (ended - began > 1 or ended - first > 2):
            break


if __name__ == "__main__":
    main()
