"""nutpie on a cyclic second-order walk and on an AR(1), both non-centred, which suits their weak data."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from benchmarks.peers import nutpie_mixed


def _build(job):
    table, ((kind, arguments),) = job.table(), job.plain.items()
    size, (limit, chance) = len(table), arguments["prior_sigma"]
    level, sd = pm.Normal("beta", 0, 2.5, shape=1), pm.Exponential("sd", -np.log(chance) / limit, shape=1)
    if kind == "temporal_rw2":
        step = np.roll(np.eye(size), 1, axis=1) - np.eye(size)
        roots, axes = np.linalg.eigh(step.T @ step)
        field = sd * pt.dot(axes[:, 1:] / roots[1:], pm.Normal("z", shape=size - 1))
        pm.Binomial("y", table["years"].to_numpy(), logit_p=level + field, observed=table["rainy"].to_numpy())
    else:
        rho, z = pm.Uniform("rho", -1, 1), pm.Normal("z", shape=size)
        field, reach = pt.set_subtensor(z[0], z[0] / pt.sqrt(1 - rho**2)), 1
        while reach < size:  # the recursion, by doubling
            field, reach = pt.inc_subtensor(field[reach:], rho**reach * field[:-reach]), 2 * reach
        pm.Poisson("y", pt.exp(level + sd * field), observed=table["count"].to_numpy())
    return {"beta": np.eye(1)}


def prepare(job):
    return nutpie_mixed.prepare(job, _build)
