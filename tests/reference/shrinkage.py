"""Long runs of NUTS under shrinkage priors. `python -m tests.reference.shrinkage` needs nutpie."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent


def sparse(rows, columns, family="gaussian"):
    """Five of the columns matter, and neighbours have correlation 1/2. RandomState's stream is frozen."""
    state = np.random.RandomState(2017)
    x = state.standard_normal((rows, columns))
    for j in range(1, columns):
        x[:, j] = 0.5 * x[:, j - 1] + 0.75**0.5 * x[:, j]
    eta = 0.3 + x[:, :: columns // 5] @ [2, -1.5, 1, -0.6, 0.4]
    y = eta + state.standard_normal(rows) if family == "gaussian" else 1.0 * (eta > state.logistic(size=rows))
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def uscrime():
    """Each column but the indicator is logged, as in Raftery, Madigan and Hoeting (1997)."""
    table = pd.read_csv(HERE / "data" / "uscrime.csv")
    return np.log(table + (table.columns == "So")).assign(So=table["So"])


CASES = {
    "uscrime": (uscrime, "gaussian", {"p0": 5}),
    "wide": (lambda: sparse(100, 200), "gaussian", {"p0": 5}),
    "wide_binary": (lambda: sparse(100, 200, "binomial"), "binomial", {"p0": 5}),
    "uscrime_laplace": (uscrime, "gaussian", {"scale": 0.2}),
    "wide_laplace": (lambda: sparse(100, 200), "gaussian", {"scale": 0.05}),
}


def main():
    import nutpie
    from arviz_stats.base import array_stats

    from benchmarks.peers.nutpie_shrinkage import compiled

    found = {}
    for name, (data, family, prior) in CASES.items():
        table = data()
        X = np.column_stack([np.ones(len(table)), table.drop(columns="y")])
        model = compiled(X, table["y"].to_numpy(), family, **prior)
        settings = {"chains": 2, "cores": 1, "seed": 1, "target_accept": 0.97, "progress_bar": False}
        trace = nutpie.sample(model, draws=10_000 if len(table) < 100 else 4000, tune=600, **settings)
        draws = trace.posterior["beta"].values
        figures = {
            "mean": draws.mean((0, 1)),
            "sd": draws.std((0, 1)),
            "lower": np.quantile(draws, 0.05, (0, 1)),
            "upper": np.quantile(draws, 0.95, (0, 1)),
            "ess": array_stats.ess(draws, chain_axis=0, draw_axis=1, method="mean"),
        }
        found[name] = {key: [float(f"{x:.5g}") for x in values] for key, values in figures.items()}
        found[name]["divergences"] = int(trace.sample_stats["diverging"].sum())
        (HERE / "shrinkage.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    main()
