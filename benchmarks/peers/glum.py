"""glum's unpenalised point estimate, from the table's columns, which is faster than from a formula."""

from glum import GeneralizedLinearRegressor


def prepare(job):
    table = job.table()

    def run(seed):
        model = GeneralizedLinearRegressor(family=job.call["family"], alpha=0, drop_first=True)
        model.fit(table.drop(columns="y"), table["y"])
        return {"mean": [model.intercept_, *model.coef_]}

    return run
