"""Writes mrp.json: python -m tests.reference.mrp. It needs mrp.csv, and does not use pytulpa.

The log SDs are drawn from a lattice under a quadratic log-likelihood, and the coefficients and
effects from their normal given those. The weights then restore the true likelihood.
"""

import json

import numpy as np
from scipy import linalg, special

from tests.data import REFERENCE, read
from tests.stress import grid
from tests.stress.densities import Prior

FIXED, SCALE = ["female", "collegeed"], 2.5
NODES, PAIRS = 50_000, 4  # draws of the SDs, and pairs of opposite effects for each
GROUPS = ["state", "racef", "agec", "racef:collegeed", "agec:collegeed"]


def main():
    table = read("mrp")
    cells = table.groupby([*FIXED, *GROUPS[:3]])["votetrump"].agg(["sum", "size"]).reset_index()
    wins, trials = cells["sum"].to_numpy(), cells["size"].to_numpy()
    names, blocks, owner = ["(Intercept)", *FIXED], [np.ones(len(cells)), cells[FIXED]], []
    for k, group in enumerate(GROUPS):
        labels = cells[group.split(":")].astype(str).agg(":".join, axis=1)
        levels, codes = np.unique(labels, return_inverse=True)
        names += [f"{group}[{level}]" for level in levels]
        owner += [k] * len(levels)
        blocks.append(np.eye(len(levels))[codes])
    design, rows = np.column_stack(blocks), np.column_stack([np.ones(len(table)), table[FIXED]])

    def precision(logs):
        """The default prior's: that of the fixed effects is their columns' mean cross products."""
        found = np.diag(np.concatenate([np.zeros(3), np.exp(-2 * np.clip(logs, -30, 30))[owner]]))
        found[:3, :3] = rows.T @ rows / len(rows) / SCALE**2
        return found

    eta = np.zeros(len(cells))
    for _ in range(10):
        chance = special.expit(eta)
        curvature = trials * chance * (1 - chance)
        information, pull = (
            design.T * curvature @ design,
            design.T @ (curvature * eta + wins - trials * chance),
        )
        centre = np.linalg.solve(information + precision(np.array([-1.3, 0, -1, -1, -1.5])), pull)
        eta = design @ centre
    score = wins @ design
    level = (score - pull) @ centre - trials @ np.logaddexp(0, eta) + centre @ information @ centre / 2

    def given(logs):
        root = np.linalg.cholesky(information + precision(logs))
        return root, linalg.solve_triangular(root, pull, lower=True, check_finite=False)

    def height(points):
        parts = [
            half @ half / 2 - np.log(np.diag(root)).sum()
            for root, half in map(given, np.maximum(points, -14))
        ]
        prior = Prior("half_cauchy", (SCALE,)).of_log(points).sum(axis=1)
        return parts + prior - np.maximum(points, -14)[:, owner].sum(axis=1)

    def bounded(points):
        return np.where(points.max(axis=1) < 6, height(np.minimum(points, 6)), -np.inf)

    lattice = grid.lattice(bounded, grid.find_modes(bounded, np.full((1, 5), -1.0), np.full(5, 0.3)), 1.2)
    chances = special.softmax(0.8 * lattice.log_weights)  # flattened, so that the tails are well drawn
    chosen = np.searchsorted(chances.cumsum(), (np.arange(NODES) + 0.5) / NODES)
    nodes = grid.Nodes(lattice.points[chosen], lattice.log_weights[chosen] - np.log(chances[chosen]))
    rng, sums, totals = np.random.default_rng(0), 0.0, []
    single, counts = design.astype(np.float32), trials.astype(np.float32)
    for logs, log_weight in zip(nodes.points, nodes.log_weights - nodes.log_total, strict=True):
        if np.isfinite(log_weight):
            root, half = given(np.maximum(logs, -14))
            noise = rng.normal(size=(len(half), PAIRS))
            x = linalg.solve_triangular(
                root.T, half[:, None] + np.hstack([noise, -noise]), check_finite=False
            )
            softplus = np.log1p(np.exp(np.minimum(single @ x.astype(np.float32), 80)))
            remainder = (score - pull) @ x - counts @ softplus + (x * (information @ x)).sum(axis=0) / 2
            weights = np.exp(log_weight + remainder - level)
            values = np.vstack([x, np.repeat(logs[:, None], 2 * PAIRS, axis=1)])
            sums += np.cumprod([np.ones_like(values), *[values] * 4], axis=0) @ weights
            totals.append(weights.sum())
    _, mean, second, third, fourth = sums / sums[0]
    variance = second - mean**2
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    moments = np.column_stack([mean, np.sqrt(variance), kurtosis]).round(6).tolist()
    weights = np.array(totals) / sum(totals)
    names += [f"log sigma_re[{group}]" for group in GROUPS]
    found = {
        "effective_draws": round(1 / (weights @ weights)),
        "moments": dict(zip(names, moments, strict=True)),
    }
    (REFERENCE / "mrp.json").write_text(json.dumps(found).replace('], "', '],\n "') + "\n")


if __name__ == "__main__":
    main()
