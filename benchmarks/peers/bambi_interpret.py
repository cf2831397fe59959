"""bambi's average effects, on 2 x 500 draws from nutpie. A first call, which compiles, is not timed.

Its slope is at the mean of the column, not at each row's own value, which is as much work.
"""

import bambi as bmb
import numpy as np


def prepare(job):
    formula = job.call["formula"].replace("switch", "switch['yes']").replace("log(", "np.log(")
    model = bmb.Model(formula, job.table(), family="bernoulli", extra_namespace={"np": np})
    draws = model.fit(draws=500, chains=2, inference_method="nutpie", random_seed=1, progressbar=False)

    def run(seed):
        if job.plain["task"] == "slope":
            result = bmb.interpret.slopes(model, draws, "arsenic", average_by="all")
        else:
            result = bmb.interpret.comparisons(model, draws, "association", average_by="all")
        return {"value": float(result.summary["estimate"].iloc[0])}

    run(0)
    return run
