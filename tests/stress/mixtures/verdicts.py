"""Fits a mixture, and scores the fit against the truth in the Monte Carlo errors of both."""

import numpy as np

import pytulpa as tp
from tests.stress import verdicts
from tests.stress.densities import Prior
from tests.stress.mixtures.model import Made
from tests.stress.posteriors import LEVELS
from tests.stress.verdicts import EFFECTIVE, Gap


def made(value):
    """With the package's priors and fields."""
    if isinstance(value, Prior):
        return getattr(tp, f"prior_{value.name}")(*value.arguments)
    if isinstance(value, Made):
        return getattr(tp, value.name)(*value.arguments, **made(value.keywords))
    if isinstance(value, dict):
        return {key: made(each) for key, each in value.items()}
    return [made(each) for each in value] if isinstance(value, list) else value


def fit(call, **control):
    return verdicts.fit(made(call), **control)


def widened(fitted):
    """Whether a default prior yielded to the data, so that the fit is of another model than the truth."""
    return "widened" in str(tp.prior_summary(fitted))


def hints(fitted):
    return fitted.draws.sample(8, random_state=0).to_dict("records")


def gaps(fitted, truth):
    yield Gap(
        "log evidence", "", fitted.log_evidence - truth.log_evidence, fitted.log_evidence_mcse, truth.error
    )
    stated, rough = fitted.diagnostics().set_index("parameter")["mcse_mean"], 1 / np.sqrt(EFFECTIVE)
    eta = np.asarray(tp.posterior_linpred(fitted))
    eta = eta if eta.ndim == 2 else eta[..., 0]
    for name, quantiles in truth.quantiles.items():
        draws = eta[:, int(name[4:])] if name.startswith("row ") else fitted.draws[name].to_numpy()
        doubt, *doubts = truth.errors[name]
        if name in truth.moments:
            mean, sd, kurtosis = truth.moments[name]
            if name in stated and np.isfinite(fitted.means[name] + stated[name]):
                yield Gap("mean", name, (fitted.means[name] - mean) / sd, stated[name] / sd, doubt)
            yield Gap("draws' SD", name, draws.std() / sd - 1, rough * np.sqrt(kurtosis - 1) / 2, doubt)
        for level, value, own in zip(LEVELS, quantiles, doubts, strict=True):
            gap = (np.mean(draws < value) - level) / np.sqrt(level * (1 - level))
            yield Gap("draws below a quantile", f"{name} {level:.1%}", gap, rough, own)
