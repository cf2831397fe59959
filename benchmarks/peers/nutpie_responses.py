"""nutpie on censored, truncated and bounded responses, with pytulpa's default priors.

Each likelihood is written out on the rows of its kind, which is quicker than PyMC's `Censored`.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from benchmarks.peers import nutpie_mixed


def _standard(family):
    """The log density and the log upper tail of w."""
    if family == "weibull":
        return lambda w: w - pt.exp(w), lambda w: -pt.exp(w)
    if family == "loglogistic":
        return lambda w: w - 2 * pt.softplus(w), lambda w: -pt.softplus(w)
    return lambda w: -(w**2) / 2, lambda w: pm.logcdf(pm.Normal.dist(), -w)


def _location_scale(family, table, eta, unit):
    density, tail = _standard(family)
    scale = pm.HalfCauchy("sd_noise", unit, shape=1)

    def w(column, rows):
        values = table[column].to_numpy()[rows]
        return ((values if family == "gaussian" else np.log(values)) - eta[rows]) / scale

    if "s" in table:
        return pm.logp(
            pm.Normal.dist(eta, pt.sqrt(scale**2 + table["s"].to_numpy() ** 2)), table["y"].to_numpy()
        ).sum()
    if "upper" in table:
        return pm.math.logdiffexp(*(tail(w(end, slice(None))) for end in ("lower", "upper"))).sum()
    seen, lost = np.flatnonzero(table["event"]), np.flatnonzero(~table["event"])
    total = (density(w("y", seen)) - pt.log(scale)).sum() + (tail(w("y", lost)).sum() if len(lost) else 0)
    return total - tail(w("start", slice(None))).sum() if "start" in table else total


def _ordered_beta(y, eta):
    cuts = pm.Normal("cuts", 0, 10, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    phi, (zero, one, inside) = (
        pm.HalfCauchy("sd_noise", 1, shape=1) ** -2,
        map(np.flatnonzero, (y == 0, y == 1, y % 1)),
    )
    mean = pt.sigmoid(eta[inside])
    between = pt.log(pt.sigmoid(eta[inside] - cuts[0]) - pt.sigmoid(eta[inside] - cuts[1]))
    total = (between + pm.logp(pm.Beta.dist(mean * phi, (1 - mean) * phi), y[inside])).sum()
    return total - pt.softplus(eta[zero] - cuts[0]).sum() - pt.softplus(cuts[1] - eta[one]).sum()


def _hurdle(y, eta, zeros):
    some, shape = np.flatnonzero(y), pm.HalfCauchy("sd_noise", 1, shape=1) ** -2
    amounts = pm.logp(pm.Gamma.dist(shape, shape * pt.exp(-eta[some])), y[some])
    return amounts.sum() + (zeros * (y == 0) - pt.softplus(zeros)).sum()


def _build(job):
    arrays, table, family, maps = job.arrays(), job.table(), job.call["family"], {}
    y, normal = arrays["y"], family in ("gaussian", "lognormal")
    own = np.log(y) if family == "lognormal" else y
    centre = own.mean() if normal else 0 if family == "ordbeta" else np.log(y[y > 0].mean())
    unit = own.std() if normal else 1
    eta, maps["beta"] = nutpie_mixed._fixed("beta", arrays["X"], centre, 2.5 * unit)
    if "codes0" in arrays:
        eta = eta + nutpie_mixed._effects(
            0, arrays["codes0"], arrays["Z0"], 2.5 * unit, job.options["centred"]
        )
    if family == "gamma":
        zeros, maps["zi"] = nutpie_mixed._fixed("zi", arrays["X"], 0, 2.5)
        pm.Potential("y", _hurdle(y, eta, zeros))
    else:
        pm.Potential(
            "y", _ordered_beta(y, eta) if family == "ordbeta" else _location_scale(family, table, eta, unit)
        )
    return maps


def prepare(job):
    return nutpie_mixed.prepare(job, _build)
