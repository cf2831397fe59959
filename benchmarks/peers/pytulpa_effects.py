"""pytulpa's average effects."""

import pytulpa


def prepare(job):
    fit = pytulpa.tulpa(data=job.table(), control={"seed": 1}, **job.call)

    def run(seed):
        result = (
            fit.avg_slopes("arsenic") if job.plain["task"] == "slope" else fit.avg_comparisons("association")
        )
        return {"value": result["estimate"][0]}

    run(0)
    return run


def many_rows(job):
    table = job.table()
    fit = pytulpa.tulpa(data=table.head(2000), control={"seed": 1}, **job.call)
    return lambda seed: {"value": fit.avg_slopes("x", "f", newdata=table)["estimate"][0]}
