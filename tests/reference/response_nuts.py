"""Writes response_nuts.json: the default priors restated in PyMC. It needs the `bench` extra."""

import json
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats

HERE = Path(__file__).parent
DATA = HERE.parent.parent / "data"


def fixed(columns, centre, scale):
    """The predictor's mean and its whitened slopes are independent normals."""
    root = np.linalg.cholesky(np.linalg.inv(np.atleast_2d(np.cov(columns.T))))
    slopes = root @ pm.Normal("whitened", 0, 2.5 * scale, shape=len(root))
    intercept = pm.Normal("level", centre, 2.5 * scale) - columns.mean(axis=0) @ slopes
    return pm.math.concatenate([intercept[None], slopes]), intercept + columns @ slopes


def kidney():
    data = pd.read_csv(DATA / "kidney.csv")
    time, event = data["time"].to_numpy(float), data["status"].to_numpy()
    beta, eta = fixed(data[["age", "sex"]].to_numpy(float), np.log(time.mean()), 1)
    sd, shape = pm.HalfCauchy("sd", 2.5), 1 / pm.HalfCauchy("spread", 1)
    eta = eta + sd * pm.Normal("z", shape=38)[data["id"].to_numpy() - 1]
    pm.Censored(
        "y", pm.Weibull.dist(shape, pm.math.exp(eta)), None, np.where(event, np.inf, time), observed=time
    )
    return pm.math.concatenate([beta, shape[None], sd[None]])


def bcg():
    data = pd.read_csv(DATA / "bcg.csv")
    y = np.log(data.eval("BCGTB / BCGVacc / (NoVaccTB / NoVacc)")).to_numpy()
    variance = data.eval("1 / BCGTB - 1 / BCGVacc + 1 / NoVaccTB - 1 / NoVacc").to_numpy()
    beta, eta = fixed(data[["Latitude"]].to_numpy(float), y.mean(), y.std(ddof=1))
    sd = pm.HalfCauchy("sd", 2.5 * y.std(ddof=1))
    pm.Normal("y", eta, pm.math.sqrt(variance + sd**2), observed=y)
    return pm.math.concatenate([beta, sd[None]])


def summary(build):
    with pm.Model() as model:
        pm.Deterministic("reported", build())
    compiled = nutpie.compile_pymc_model(model, var_names=["reported"])
    trace = nutpie.sample(
        compiled, draws=10_000, chains=2, cores=1, seed=1, target_accept=0.95, progress_bar=False
    )
    draws = trace.posterior["reported"].values
    errors = array_stats.mcse(draws, chain_axis=0, draw_axis=1)
    return {"mean": draws.mean((0, 1)).tolist(), "sd": draws.std((0, 1)).tolist(), "error": errors.tolist()}


if __name__ == "__main__":
    (HERE / "response_nuts.json").write_text(
        json.dumps({f.__name__: summary(f) for f in (kidney, bcg)}, indent=1)
    )
