"""The totals of WAIC, LOO and DIC, from one pass in which each block of rows is scored where it is."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.criteria import Criteria, criteria_from_loglik
from pytulpa.criteria.pareto import HIGH_K
from pytulpa.errors import warn
from pytulpa.model.regression import RegressionModel
from pytulpa.partitioned.census import block_rows
from pytulpa.partitioned.model import PartitionedModel, at_rows, require_same_rows


@dataclass(frozen=True, repr=False, eq=False)
class CriteriaTotals(Criteria):
    """`Criteria` with nothing for each row."""

    def __add__(self, other: "CriteriaTotals") -> "CriteriaTotals":
        """Totals add, and the variances behind their standard errors pool (Chan, Golub and LeVeque 1983)."""
        n, changes = self.n_obs + other.n_obs, {}
        for name, ours in vars(self).items():
            if name.startswith("se_"):
                gap = self[name[3:]] / self.n_obs - other[name[3:]] / other.n_obs
                within = sum(
                    (each.n_obs - 1) / each.n_obs * each[name] ** 2
                    for each in (self, other)
                    if each.n_obs > 1
                )
                changes[name] = math.sqrt(n / (n - 1) * (within + gap**2 * self.n_obs * other.n_obs / n))
            elif name != "n_draws" and ours is not None:
                changes[name] = ours + other[name]
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]

    def _high_k_advice(self) -> str:
        return (
            f"{self.n_high_k} of the observations have Pareto k >= {HIGH_K}, where elpd_loo is unreliable. "
            "Look for levels with very few rows, and for rows far from the others."
        )


def criteria_totals(
    model: PartitionedModel, draws: Floats, point: Floats, names: list[Any], r_eff: Any, quiet: bool
) -> CriteriaTotals:
    """`point` is the estimate that DIC plugs in."""
    work = functools.partial(_of_block, model.for_new_rows, draws, point, names, r_eff)
    totals = model.partitions("Scoring the rows").total(work, block_rows(model.design))
    require_same_rows(model.n_obs if model.repeats else model.n_rows, 0 if totals is None else totals.n_obs)
    assert totals is not None
    if totals.n_high_k and not quiet:
        warn(totals._high_k_advice())
    return totals


def _of_block(
    model: RegressionModel,
    draws: Floats,
    point: Floats,
    names: list[Any],
    r_eff: Any,
    frame: pd.DataFrame,
    key: int,
) -> Any:
    if (own := at_rows(model, frame)) is None or not own.rows.weights.any():
        return None
    at_mean = own.loglik(point[None]).read(slice(0, len(own.rows.y)))[0] if "dic" in names else None
    found = criteria_from_loglik(own.loglik(draws), names, at_mean, r_eff=r_eff, quiet=True)
    return CriteriaTotals(**vars(dataclasses.replace(found, pareto_k=None)))
