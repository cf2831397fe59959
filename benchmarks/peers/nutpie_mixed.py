"""nutpie on a mixed model with pytulpa's default priors, timed to 400 effective draws.

Those priors are independent on centred and whitened columns, so nutpie samples there, which suits it.
"""

import time

import numpy as np
import nutpie
import pymc as pm
from arviz_stats.base import array_stats

EFFECTIVE, DRAWS = 400, 500


def _fixed(name, X, centre, scale):
    """Give the predictor, and the matrix that takes its coefficients to those of the raw columns."""
    to_raw = np.eye(X.shape[1])
    to_raw[1:, 1:] = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(X[:, 1:].T)))).T
    to_raw[0, 1:] = -X[:, 1:].mean(axis=0) @ to_raw[1:, 1:]
    return X @ to_raw @ pm.Normal(name, centre * np.eye(X.shape[1])[0], scale), to_raw


def _effects(k, codes, Z, scale, centred):
    count, width = int(codes.max()) + 1, Z.shape[1]
    if width == 1:
        sd = pm.HalfCauchy(f"sd{k}", scale, shape=1)
        effects = pm.Normal(f"u{k}", 0, sd if centred else 1, shape=count)
        return (effects if centred else sd * effects)[codes]
    sds = pm.HalfCauchy.dist(scale, shape=width)
    packed = pm.LKJCholeskyCov(f"root{k}", n=width, eta=2, sd_dist=sds, compute_corr=False)
    root = pm.expand_packed_triangular(width, packed)
    pm.Deterministic(f"sd{k}", pm.math.sqrt((root**2).sum(axis=1)))
    if centred:
        effects = pm.MvNormal(f"u{k}", np.zeros(width), chol=root, shape=(count, width))
    else:
        effects = pm.Normal(f"u{k}", shape=(count, width)) @ root.T
    standardised = np.column_stack([Z[:, 0], (Z[:, 1:] - Z[:, 1:].mean(axis=0)) / Z[:, 1:].std(axis=0)])
    return (effects[codes] * standardised).sum(axis=1)


def _build(job):
    arrays, family, maps = job.arrays(), job.call["family"], {}
    y = arrays["y"]
    centre = y.mean() if family == "gaussian" else 0 if family == "binomial" else np.log(y.mean())
    scale = 2.5 * (y.std() if family == "gaussian" else 1)
    eta, maps["beta"] = _fixed("beta", arrays["X"], centre, scale)
    for k in range(len(job.plain["terms"])):
        eta = eta + _effects(k, arrays[f"codes{k}"], arrays[f"Z{k}"], scale, job.options["centred"])
    if family == "gaussian":
        pm.Normal("y", eta, pm.HalfCauchy("sd_noise", y.std(), shape=1), observed=y)
    elif family == "poisson":
        pm.Poisson("y", pm.math.exp(eta), observed=y.astype(int))
    elif "trials" in arrays:
        pm.Binomial("y", arrays["trials"].astype(int), logit_p=eta, observed=y.astype(int))
    elif family == "binomial":
        pm.Bernoulli("y", logit_p=eta, observed=y.astype(int))
    else:
        zeros, maps["zi"] = _fixed("zi", arrays["zi_X"], 0, scale)
        size, kept = pm.HalfCauchy("spread", 1) ** -2, pm.math.sigmoid(-zeros)
        pm.ZeroInflatedNegativeBinomial("y", kept, mu=pm.math.exp(eta), alpha=size, observed=y.astype(int))
    return maps


def prepare(job, build=_build):
    with pm.Model() as model:
        maps = build(job)
    sds = [name for name in model.named_vars if name.startswith("sd")]
    compiled = nutpie.compile_pymc_model(model, var_names=[*maps, *sds])

    def columns(posterior):
        fixed = (posterior[name].values @ maps[name].T for name in maps)
        return np.concatenate([*fixed, *(posterior[name].values for name in sds)], axis=-1)

    return lambda seed: timed(compiled, seed, columns, sum(map(len, maps.values())))


def timed(compiled, seed, columns, n_fixed=None, **settings):
    """Scale one run to 400 effective draws of each of the `columns` of its posterior."""
    began = time.perf_counter()
    trace = nutpie.sample(compiled, draws=DRAWS, chains=2, cores=2, seed=seed, progress_bar=False, **settings)
    seconds, draws = time.perf_counter() - began, columns(trace.posterior)
    size = array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk").min()
    # Warm-up is paid once. Only the time after it, told by the leapfrog steps, is scaled.
    tuning, after = (float(each["n_steps"].sum()) for each in (trace.warmup_sample_stats, trace.sample_stats))
    scaled = seconds * (tuning + after * EFFECTIVE / size) / (tuning + after)
    return {"seconds": scaled, "unscaled": seconds, "ess": size, "mean": draws.mean((0, 1))[:n_fixed]}
