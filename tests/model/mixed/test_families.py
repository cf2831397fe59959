"""Every family and link with a random intercept, against quadrature of its independent density."""

import numpy as np
import pytest
from scipy import special, stats

from pytulpa import prior_half_normal, tulpa
from tests.families.cases import NAMES, draw, named, oracle_log_density

GROUPS, SIZE = 4, 5
# With phi held, these have no parameter besides the effects and their SD.
WITHOUT_OTHERS = [n for n in NAMES if not (n.startswith(("zi ", "ordbeta")) or named(n).categorical)]


@pytest.mark.parametrize("name", WITHOUT_OTHERS)
def test_evidence_of_a_random_intercept(name):
    case = draw(name, particles=1, n=GROUPS * SIZE, weighted=False)
    family, rows, offset = case.family, case.rows, case.eta[0, 0]
    fit = tulpa(
        "y ~ 0 + offset(o) + (1 | g)",
        {"y": rows.y, "o": offset, "g": np.arange(GROUPS).repeat(SIZE)},
        family.name,
        n_trials=rows.trials,
        phi=case.aux[0, 0] if case.aux.size else None,
        phi2=family.phi2,
        re_prior=prior_half_normal(0.5),
        control={"seed": 1},
    )
    edges, sds = np.linspace(-4, 4, 1602), np.arange(0.0025, 2.5, 0.005)
    effects = (edges[1:] + edges[:-1]) / 2
    with np.errstate(all="ignore"):
        each_row = oracle_log_density(family, (offset + effects[:, None])[None], rows, case.aux)
    if family.link == "sqrt":  # whose inverse the oracle would take of a negative eta
        each_row[offset + effects[:, None] <= 0] = -np.inf
    densities = np.exp(each_row.reshape(-1, GROUPS, SIZE).sum(axis=2))
    groups = np.diff(special.ndtr(edges / sds[:, None])) @ np.nan_to_num(densities)
    exact = np.log(0.005 * stats.halfnorm.pdf(sds, scale=0.5) @ groups.prod(axis=1))
    assert abs(fit.log_evidence - exact) < 4 * fit.log_evidence_mcse + 0.01  # a wall cuts through a cell
