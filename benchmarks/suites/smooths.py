"""Smooths, and fields in time."""

import functools

import numpy as np
import pandas as pd

from benchmarks.cases import PRIOR, Case, reader

# `plain` names a constructor of pytulpa's, with its arguments.
SERIES = {
    "tokyo": Case(
        "tokyo",
        reader("tokyo_rain.csv"),
        {"formula": "cbind(rainy, years - rainy) ~ 1", "family": "binomial", "beta_prior": PRIOR},
        {"temporal_rw2": {"time_var": "day", "cyclic": True, "prior_sigma": [0.05, 0.01]}},
    ),
    "discoveries": Case(
        "discoveries",
        reader("discoveries.csv"),
        {"formula": "count ~ 1", "family": "poisson", "beta_prior": PRIOR},
        {"temporal_ar1": {"time_var": "year", "prior_sigma": [3, 0.01]}},
    ),
}


def additive(rows, seed=0):
    """Gu and Wahba's four functions, as in mgcv's gamSim: the last is flat."""
    rng = np.random.default_rng(seed)
    a, b, c, d = rng.uniform(size=(4, rows))
    f = 2 * np.sin(np.pi * a) + np.exp(2 * b) + 2e5 * c**11 * (1 - c) ** 6 + 1e4 * c**3 * (1 - c) ** 10
    return pd.DataFrame(dict(a=a, b=b, c=c, d=d, y=rng.normal(f, 2), count=rng.poisson(np.exp(f / 5))))


def _walk(steps):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"t": np.arange(steps), "y": rng.normal(rng.normal(0, 0.1, steps).cumsum())})


def _beside_mgcv(bench, report):
    call = {"formula": "count ~ s(a) + s(b) + s(c) + s(d)", "family": "poisson"}
    case = Case("four smooths", functools.partial(additive, max(bench.size(5000), 200)), call)
    ours = bench.run("pytulpa_series", case)
    report.add(case, "pytulpa", ours)
    for name, splines in (("mgcv, with the same 30 P-splines", 30), ("mgcv, with its default 10", 0)):
        report.add(case, name, theirs := bench.run("mgcv.R", case, splines=splines))
        report.speedup(case, name, ours, theirs, 1)


def _growth(bench, report):
    outcomes = []
    for steps in (bench.size(100_000) // 10, bench.size(100_000)):
        plain = {"temporal_rw1": {"time_var": "t"}}
        case = Case(f"walk of {steps:,}", functools.partial(_walk, steps), {"formula": "y ~ 1"}, plain)
        outcomes.append(bench.run("pytulpa_series", case, repeats=1))
        report.add(case, "pytulpa", outcomes[-1], memory=True)
    few, many = outcomes
    report.target("Ten times the steps: times the time", many.seconds / few.seconds, most=12)
    report.target("Ten times the steps: times the memory", many.median("peak") / few.median("peak"), most=10)


def smooths(bench, report):
    """Series beside compiled nutpie's time to 400 effective draws, smooths beside mgcv, and long walks."""
    for case in map(SERIES.get, bench.pick(SERIES)):
        ours, theirs = bench.run("pytulpa_series", case), bench.run("nutpie_series", case, 60)
        report.add(case, "pytulpa", ours)
        report.add(case, "nutpie", theirs, like=ours)
        report.speedup(case, "compiled nutpie", ours, theirs, 2)
    if bench.pick(["mgcv"]):
        _beside_mgcv(bench, report)
    if bench.pick(["walks"]):
        _growth(bench, report)
