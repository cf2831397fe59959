"""What follows a fit to tall data."""

import pytulpa

STEPS = {
    "waic": lambda fit: fit.waic().elpd_waic,
    "loo": lambda fit: fit.loo().elpd_loo,
    "predict": lambda fit: fit.predict(se_fit=True)["upper"].mean(),
}


def prepare(job):
    fit = pytulpa.tulpa(data=job.table(), control={"seed": 1}, **job.call)
    return lambda seed: {"value": STEPS[job.options["step"]](fit)}
