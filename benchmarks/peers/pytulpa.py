"""pytulpa, through its public interface. The whole call is timed, formula and all."""

import time

import numpy as np

import pytulpa
from benchmarks.peers.custom_models import MODELS


def _pay_for_lazy_imports(mode):
    pytulpa.tulpa("y ~ x", pytulpa.load_data("poisson80"), "poisson", mode, control={"seed": 0})


def _draws(fit, job):
    """The fixed effects and then the random effects' SDs, by chain."""
    if job.options.get("slopes_only"):
        names = job.plain["slopes"]
    else:
        names = [*fit.fixed_names, *(name for name in fit.draws if name.startswith("sigma_re"))]
    draws = fit.draws[names].to_numpy()
    if not job.options.get("ess"):
        return draws[None]
    chain = np.asarray(fit.chain_id)
    return np.stack([draws[chain == each] for each in np.unique(chain)])


def prepare(job):
    table, mode, control = job.table(), job.options.get("mode", "smc"), job.options.get("control", {})
    _pay_for_lazy_imports("smc" if mode == "laplace" else mode)

    def run(seed):
        if mode == "laplace":
            fit = pytulpa.tulpa(data=table, mode=mode, **job.call)
            return {"mean": np.asarray(fit.coef()), "sd": np.sqrt(np.diag(fit.vcov()))}
        settings = {"seed": seed, **({"wbic": True} if mode == "smc" else {}), **control}
        fit = pytulpa.tulpa(data=table, mode=mode, control=settings, **job.call)
        if mode != "smc":
            return {"draws": _draws(fit, job)}
        wbic = {"wbic": fit.wbic().wbic} if settings["wbic"] else {}
        return {"draws": _draws(fit, job), "log_evidence": fit.log_evidence, **wbic}

    return run


def _timed(**call):
    began = time.perf_counter()
    return pytulpa.tulpa(**call), time.perf_counter() - began


def _pay_for_mixed_imports():
    pytulpa.tulpa("y ~ lbase + (1 | subject)", pytulpa.load_data("epil").head(40), "poisson")


def shrunk(job):
    """The default call, but for a shrinkage prior, which a case can hold only as its arguments."""
    prior = job.plain["prior"]
    job.call["beta_prior"] = (pytulpa.prior_horseshoe if "p0" in prior else pytulpa.prior_laplace)(**prior)
    return default_call(job)


def default_call(job):
    """With no mode named. Its effective draws are the fewest of any parameter, by its own errors."""
    table = job.table()
    _pay_for_mixed_imports()

    def run(seed):
        fit, seconds = _timed(
            data=table, control={"seed": seed, **job.options.get("control", {})}, **job.call
        )
        found = {"seconds": seconds, "mode": fit.backend, "mean": np.asarray(fit.coef())}
        found["sd"] = np.sqrt(np.diag(fit.vcov()))
        if fit.backend == "smc":
            sizes = (fit.draws.std().to_numpy() / fit.diagnostics()["mcse_mean"].to_numpy()) ** 2
            found |= {"mcse": fit.log_evidence_mcse, "ess": np.nanmin(sizes)}
        return found

    return run


def sweep(job):
    from benchmarks.mixed_cases import swept

    _pay_for_mixed_imports()

    def run(seed):
        design, sizes, sds = (job.plain[key] for key in ("design", "groups", "sds"))
        calls = [[swept(design, groups, sd) for sd in sds] for groups in sizes]
        return {"times": [[_timed(**call, control={"seed": seed})[1] for call in row] for row in calls]}

    return run


def custom(job):
    y, (log_lik, priors) = job.arrays()["y"], MODELS[job.plain["model"]]
    prior = {name: getattr(pytulpa, f"prior_{kind}")(*numbers) for name, (kind, *numbers) in priors.items()}
    _pay_for_lazy_imports("smc")

    def run(seed):
        fit = pytulpa.tulpa_smc_fit(
            lambda theta: log_lik(y, **{name: theta[name][:, None] for name in prior}),
            prior,
            control={"wbic": True, "seed": seed},
        )
        return {"log_evidence": fit.log_evidence, "wbic": fit.wbic().wbic}

    return run


def model_matrix(job):
    table = job.table()
    return lambda seed: {"value": pytulpa.model_matrix(job.call["formula"], table).shape[1]}


def predict(job):
    table = job.table()
    fit = pytulpa.tulpa(data=table.head(2000), control={"seed": 1}, **job.call)

    def run(seed):
        fit.predict(newdata=table, type="response", se_fit=True)
        return {}

    return run


def loo(job):
    matrix = np.fromfile(job.folder / "matrix.bin").reshape(job.plain["shape"])
    pytulpa.loo(matrix[:, :10])
    return lambda seed: {"value": pytulpa.loo(matrix).elpd_loo}


def streamed_loo(job):
    from benchmarks.simulated import normal_log_likelihood

    draws, rows = job.plain["shape"]
    log_lik = pytulpa.tulpa_loglik(normal_log_likelihood(draws, rows), n_obs=rows, n_draws=draws)
    return lambda seed: {"value": pytulpa.loo(log_lik).elpd_loo}


def sd_to_gamma(job):
    from benchmarks.peers.minimisation import paper_grid, timed_recovery

    return lambda seed: timed_recovery(pytulpa.sd_to_gamma, *paper_grid(job.options["side"]))
