"""Write a small saved fit of each kind, with what it gives, in the current format.

Run ``python -m tests.storage.make_files`` when the format's version rises. A file that exists is never
written again: it is the proof that later releases open it.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd

import pytulpa as pt
from pytulpa.storage.archive import VERSION
from tests.model_zoo import table
from tests.storage.kinds import custom_fit

NUMBER = r"-?\d+\.?\d*(?:e[+-]?\d+)?"
NEW_ROWS = {"x": [-1.0, 0.3], "z": [0.5, 2.0], "f": ["b", "c"], "g": ["B", "E"], "exposure": [1.0, 2.5]}


def fits():
    dated = table().set_axis(pd.date_range("2024-01-01", periods=60, tz="UTC"))
    dated.iloc[5, 0] = np.nan
    few = dict(seed=1, n_particles=200, wbic=True)
    formula = "count ~ ns(x, 2) + scale(z) + f + offset(log(exposure))"
    chains = dict(seed=1, n_chains=2, n_iter=500, warmup=300)
    return {
        "smc": pt.tulpa(formula, dated, "neg_binomial_2", "smc", weights="w", na_action="omit", control=few),
        "chains": pt.tulpa("grade ~ x", table(), "ordinal", "hmc", control=chains),
        "laplace": pt.tulpa(
            "sparse ~ poly(x, 2)", table(), "poisson", "laplace", ziformula="~ 1", beta_prior=dict(sd=2.5)
        ),
        "mixed": pt.tulpa("real ~ x + (x | g)", table(), mode="smc", control=few),
        "custom": custom_fit(200),
        "slopes": pt.tulpa("count ~ x + (I(z + 10) | g)", table(), "poisson", "smc", control=few),
        "mixed_laplace": pt.tulpa("count ~ x + (1 | g) + (1 | f)", table(), "neg_binomial_2", "laplace"),
        "slopes_laplace": pt.tulpa("real ~ x + (I(x + 3) | g)", table(), mode="laplace"),
        "zero_inflated": pt.tulpa("sparse ~ x", table(), "nb2", "smc", ziformula="~ z", control=few),
        "zero_inflated_dot": pt.tulpa(
            "sparse ~ x", table()[["sparse", "x", "z"]], "tpoisson", "laplace", ziformula="~ . + z"
        ),
        "ordinal": pt.tulpa("grade ~ I(x + 5) + f", table(), "ordinal_probit", "smc", control=few),
        "ordinal_laplace": pt.tulpa("grade ~ I(x + 5)", table(), "ordinal", "laplace"),
        "multinomial": pt.tulpa("grade ~ x", table(), "multinomial", "laplace", baseline="mid"),
        "fractional_weights": pt.tulpa(
            "real ~ x", table(), mode="smc", weights="exposure", weights_type="frequency", control=few
        ),
        "dispersion": pt.tulpa(
            "real ~ x",
            table(),
            mode="smc",
            dispformula="~ . + f",
            weights="w",
            weights_type="precision",
            control=few,
        ),
        "sampling_weights": pt.tulpa(
            "count ~ x",
            table(),
            "poisson",
            "smc",
            weights="exposure",
            weights_type="sampling",
            control=few | dict(wbic=False),
        ),
    }


def results(fit):
    priors = fit.prior_summary().table
    found = {
        "means": fit.means,
        "log_lik": fit.pointwise_loglik().mean(axis=0)[:6],
        "log_prior": fit.log_prior().mean(),
        "logLik": [] if fit.model.why_no_evidence else float(fit.logLik()),
        "wbic": [] if fit.tempered_beta is None else float(fit.wbic()),
        "predict": fit.predict(NEW_ROWS, type="response", se_fit=True) if "formula" in fit else [],
        "estimates": fit.summary().coefficients.select_dtypes("number").iloc[:, :4],
        "log_lik_totals": fit.pointwise_loglik().sum(axis=1)[:6],
        "prior_numbers": [float(x) for words in priors["prior"] for x in re.findall(NUMBER, words)],
        "prior_from_data": priors["from_data"].astype(int),
        "importance": [fit.pareto_k, fit.inference.psis.is_ess] if "pareto_k" in fit else [],
    }
    return {name: np.ravel(values).tolist() for name, values in found.items()}


if __name__ == "__main__":
    folder = Path(__file__).parent / f"format_{VERSION}"
    folder.mkdir(exist_ok=True)
    for name, fit in fits().items():
        if not (folder / f"{name}.tulpa").exists():
            fit.save(folder / f"{name}.tulpa")
            (folder / f"{name}.json").write_text(json.dumps(results(fit)) + "\n")
