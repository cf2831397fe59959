"""Fields in space. `field_of` makes a case's `spatial` argument, which its `call` cannot hold as text."""

import json

import numpy as np
import pandas as pd

from benchmarks.cases import PRIOR, REFERENCE, Case, reader

EXACT = json.loads((REFERENCE / "spatial.json").read_text())


def _new_york():
    table = reader("nyc_traffic.csv")()
    return table.assign(population=table["population"].clip(lower=10))


BESIDE_NUTPIE = {
    case.name: case
    for case in [
        Case(
            "sids",
            reader("nc_sids.csv"),
            dict(
                formula="SID74 ~ I(NWBIR74 / BIR74) + offset(log(BIR74 / 500)) + spatial(area)",
                family="poisson",
                beta_prior=PRIOR,
            ),
            dict(rhs="I(NWBIR74 / BIR74)", y="SID74", exposure="BIR74 / 500", edges="nc_sids_edges.csv"),
            EXACT["sids_bym2"]["exact"],
        ),
        Case(
            "new_york",
            _new_york,
            dict(
                formula="events ~ offset(log(population)) + spatial(area)", family="poisson", beta_prior=PRIOR
            ),
            dict(rhs="1", y="events", exposure="population", edges="nyc_traffic_edges.csv"),
        ),
        Case(
            "meuse",
            reader("meuse.csv"),
            dict(formula="I(log(zinc) - 6) ~ sqrt(dist)", beta_prior=PRIOR),
            dict(rhs="np.sqrt(dist)", y="log(zinc) - 6"),
            EXACT["meuse_gp"]["exact"],
        ),
    ]
}


def simulated(side, on_grid, family):
    """An exponential process with a lengthscale of a tenth of the square, as a sum of random waves."""

    def data():
        rng, count = np.random.default_rng(0), side * side
        sites = np.indices((side, side)).reshape(2, -1).T / side if on_grid else rng.random((count, 2))
        waves = 10 * rng.standard_normal((2000, 2)) / np.abs(rng.standard_normal((2000, 1)))
        field = sum(np.cos(sites @ wave + rng.uniform(0, 2 * np.pi)) for wave in waves) / np.sqrt(1000)
        table = pd.DataFrame(sites, columns=["x", "y"]).assign(
            area=np.arange(count), z=rng.normal(size=count)
        )
        eta = 1 + 0.3 * table["z"] + 0.7 * field
        return table.assign(
            response=rng.poisson(np.exp(eta)) if family == "poisson" else rng.normal(eta, 0.4)
        )

    name = f"{side * side:,} {'areas' if on_grid else 'sites'}, {family}"
    call = dict(formula="response ~ z" + " + spatial(area)" * on_grid, family=family)
    return Case(name, data, call, dict(side=side) if on_grid else {})


def edges_of(plain):
    """Counting from 0."""
    if "edges" in plain:
        return reader(plain["edges"])().to_numpy() - 1
    areas = np.arange(plain["side"] ** 2).reshape(plain["side"], -1)
    return np.column_stack([np.append(areas[1:], areas[:, 1:]), np.append(areas[:-1], areas[:, :-1])])


def field_of(plain):
    import pytulpa as pt

    if "edges" in plain:
        return dict(spatial=pt.spatial_bym2(pt.adjacency(edges_of(plain) + 1), prior_sigma=(3, 0.01)))
    if "side" in plain:
        return dict(spatial=pt.spatial_bym2(pt.adjacency(edges_of(plain))))
    if "rhs" in plain:
        return dict(
            spatial=pt.spatial_gp("~ x + y", prior_sigma=(1, 0.01)), phi_prior=pt.prior_half_normal(1)
        )
    return dict(spatial=pt.spatial_gp("~ x + y"))
