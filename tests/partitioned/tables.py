"""Dask tables with partitions of chosen sizes, and what their fits must agree on."""

import itertools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd


def in_parts(rows, cuts):
    """Equal cuts give an empty partition."""
    parts = [dask.delayed(rows.iloc[start:stop]) for start, stop in itertools.pairwise(cuts)]
    return dd.from_delayed(parts, meta=rows.iloc[:0], verify_meta=False)


def counts(n_rows, seed=0):
    """Counts with an offset, a skewed column, and a level that only the last rows have."""
    rng = np.random.default_rng(seed)
    x, z, exposure = rng.normal(size=n_rows), rng.lognormal(0, 0.5, n_rows), rng.uniform(1, 3, n_rows)
    g = np.append(rng.choice(["b", "c", "d"], n_rows - 60), ["rare"] * 60)
    mean = exposure * np.exp(0.3 * x - 0.2 * z + 0.4 * (g == "c") + (g == "rare"))
    return pd.DataFrame(
        dict(y=rng.poisson(mean), x=x, z=z, g=g, exposure=exposure, real=x + z * rng.normal(size=n_rows))
    )


def assert_same_posterior(fit, other):
    """Within five Monte Carlo errors, beside the 0.02 nats of evidence that tall data are allowed."""
    sds, n_draws = other.draws.std(), min(len(fit.draws), len(other.draws))
    assert fit.param_names == other.param_names
    assert (np.abs(fit.means - other.means) / sds).max() < 5 * np.sqrt(2 / n_draws)
    assert np.abs(np.log(fit.draws.std() / sds)).max() < 5 / np.sqrt(n_draws)
    error = np.hypot(fit.log_evidence_mcse, other.log_evidence_mcse)
    assert abs(fit.log_evidence - other.log_evidence) < 5 * error + 0.02
    if fit.tempered_beta is not None:
        ours, theirs = fit.wbic(), other.wbic()
        assert ours.n_obs == theirs.n_obs
        assert abs(ours.wbic - theirs.wbic) < 5 * np.hypot(ours.mcse, theirs.mcse)
