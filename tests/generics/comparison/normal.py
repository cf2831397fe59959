"""Normal models with held variances, whose predictions have a closed form."""

import numpy as np
import pandas as pd
from scipy import stats

import pytulpa as pt

ROWS, PRIOR_SD = 60, 3


def layout():
    rng, row = np.random.default_rng(0), np.arange(ROWS)
    columns = dict(
        row=row, pair=row // 2, g=row // 10, h=row % 5, some=np.minimum(row, 20), first=row % 10 == 0
    )
    return pd.DataFrame(dict(x=rng.normal(size=ROWS), **columns)).astype(dict(first=float))


def normal_model(terms, sd, noise, **more):
    """Fit held SDs to data from the model. Give the fit, its data, and the covariance of its predictor."""
    data = layout().assign(one=1.0)
    cover = np.full((ROWS, ROWS), float(PRIOR_SD**2))
    for column, factor in terms:
        cover += sd**2 * np.outer(data[column], data[column]) * np.equal.outer(*[data[factor].to_numpy()] * 2)
    data["y"] = np.linalg.cholesky(cover + noise**2 * np.eye(ROWS)) @ np.random.default_rng(1).normal(
        size=ROWS
    )
    bars = [f"({'1' if column == 'one' else f'0 + {column}'} | {factor})" for column, factor in terms]
    call = dict(phi=noise**2, sigma_re=sd, beta_prior=dict(sd=PRIOR_SD), control=dict(seed=1), **more)
    return pt.tulpa(f"y ~ 1 + {' + '.join(bars)}", data, **call), data, cover


def predictive(y, cover, noise, folds, weights=1):
    """Each row's distribution given the other folds."""
    folds, (mean, variance) = np.asarray(folds), np.empty((2, len(y)))
    joint = cover + np.diag(noise**2 / np.broadcast_to(weights, len(y)))
    for fold in np.unique(folds):
        out = folds == fold
        gain = np.linalg.solve(joint[np.ix_(~out, ~out)], cover[np.ix_(~out, out)]).T
        mean[out] = gain @ np.asarray(y)[~out]
        variance[out] = np.diag(cover)[out] - np.vecdot(gain, cover[np.ix_(out, ~out)])
    return stats.norm(mean, np.sqrt(variance + noise**2))


OWN = {
    "every row": [("one", "row")],
    "a slope a row": [("one", "row"), ("x", "row")],
    "rows within groups": [("one", "row"), ("first", "g")],
}
