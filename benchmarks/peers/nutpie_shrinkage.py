"""nutpie on a regression with a shrinkage prior, non-centred, and timed to 400 effective draws."""

import numpy as np
import nutpie
import pymc as pm

from benchmarks.peers.nutpie_mixed import timed


def _horseshoe(count, p0, error, unit):
    """Piironen and Vehtari's appendix C.2: each half-Cauchy is a normal over the root of a gamma."""
    local = pm.HalfNormal("a", shape=count) * pm.InverseGamma("b", 0.5, 0.5, shape=count) ** 0.5
    tau = pm.HalfNormal("c") * pm.InverseGamma("d", 0.5, 0.5) ** 0.5 * p0 / (count - p0) * error
    slab = (2.5 * unit) ** 2 * pm.InverseGamma("e", 2, 2)
    return pm.Normal("z", shape=count) * (1 / (tau * local) ** 2 + 1 / slab) ** -0.5


def compiled(X, y, family, p0=None, scale=None):
    """The horseshoe if `p0` is given, and else Laplace's prior. `X` starts with the constant."""
    means, sds, normal = X[:, 1:].mean(axis=0), X[:, 1:].std(axis=0, ddof=1), family == "gaussian"
    unit = y.std(ddof=1) if normal else 1.0
    with pm.Model() as model:
        noise = unit * pm.HalfCauchy("noise", 1) if normal else 2.0
        if p0:
            slopes = _horseshoe(len(sds), p0, noise / np.sqrt(len(y)), unit)
        else:
            slopes = scale * unit * pm.Laplace("z", 0, 1, shape=len(sds))
        level = normal * y.mean() + 2.5 * unit * pm.Normal("level")
        eta = level + (X[:, 1:] - means) / sds @ slopes
        pm.Deterministic("beta", pm.math.concatenate([[level - slopes @ (means / sds)], slopes / sds]))
        if normal:
            pm.Normal("y", eta, noise, observed=y)
        else:
            pm.Bernoulli("y", logit_p=eta, observed=y.astype(int))
    return nutpie.compile_pymc_model(model, var_names=["beta"])


def prepare(job):
    arrays, prior = job.arrays(), job.plain["prior"]
    model = compiled(arrays["X"], arrays["y"], job.call["family"], **prior)
    # The horseshoe diverges at nutpie's default of 0.8.
    settings = {"target_accept": 0.95} if "p0" in prior else {}
    return lambda seed: timed(model, seed, lambda posterior: posterior["beta"].values, **settings)
