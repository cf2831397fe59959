"""nutpie on non-centred BYM2, and on a normal response with its Gaussian process integrated out."""

import numpy as np
import pymc as pm
from scipy.spatial.distance import cdist

from benchmarks.peers import nutpie_mixed
from benchmarks.spatial_cases import edges_of


def _bym2(edges, size):
    W = np.zeros((size, size))
    W[*edges.T] = W[*edges.T[::-1]] = 1
    variances = np.linalg.inv(np.diag(W.sum(axis=0)) - W + 1 / size).diagonal() - 1 / size
    u = pm.ZeroSumNormal("u", 1e3, shape=size)
    pm.Potential("icar", -((u[edges[:, 0]] - u[edges[:, 1]]) ** 2).sum() / 2)
    sd, rho = pm.Exponential("sd", np.log(100) / 3, shape=1), pm.Uniform("sd_share", shape=1)
    structured = pm.math.sqrt(rho / np.exp(np.log(variances).mean())) * u
    return sd * (structured + pm.math.sqrt(1 - rho) * pm.Normal("v", shape=size))


def _build(job):
    arrays, table = job.arrays(), job.table()
    y, X = arrays["y"], arrays["X"]
    eta = X @ pm.Normal("beta", 0, 2.5, shape=X.shape[1])
    if "edges" in job.plain:
        mean = table.eval(job.plain["exposure"]).to_numpy() * pm.math.exp(
            eta + _bym2(edges_of(job.plain), len(y))
        )
        pm.Poisson("y", mean, observed=y.astype(int))
    else:
        sites = table[["x", "y"]].to_numpy(float)
        decay = pm.Exponential("sd_decay", np.log(2), shape=1) * 10 / np.hypot(*np.ptp(sites, axis=0))
        sd, noise = pm.Exponential("sd", np.log(100), shape=1), pm.HalfNormal("sd_noise", 1, shape=1)
        covariance = sd**2 * pm.math.exp(-decay * cdist(sites, sites)) + noise**2 * np.eye(len(y))
        pm.MvNormal("y", eta, covariance, observed=y)
    return {"beta": np.eye(X.shape[1])}


def prepare(job):
    return nutpie_mixed.prepare(job, _build)
