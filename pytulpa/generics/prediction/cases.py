"""The rows that a model is asked about, and the pass over them in blocks that every prediction makes."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.errors import InputError, warn
from pytulpa.formula.design import Design
from pytulpa.formula.functions.table import describe_rows
from pytulpa.model.predictor import LinearPredictor
from pytulpa.model.regression import RegressionModel
from pytulpa.threads import BLOCK_SIZE, map_blocks, slices, thread_pool

MOST_CELLS = 2**28  # in a result that has every draw of every row: 2.1 GB


@dataclass(frozen=True, eq=False)
class Cases:
    """The fitted rows or new ones. Without `groups`, the random effects are zero."""

    model: RegressionModel
    design: Design
    groups: bool
    trials: Floats | None

    @classmethod
    def of(
        cls, model: RegressionModel, newdata: Any = None, groups: bool = True, n_trials: Any = 1
    ) -> "Cases":
        """With ``n_trials=None``, new rows take their trials from the column that the fit named, if any."""
        if newdata is None:
            return cls(model, model.design, groups, model.rows.size)
        design = model.recipe.apply(newdata, groups=groups, weights=1, n_trials=n_trials)
        return cls(model, design, groups, design.n_trials if model.family.takes_trials else None)

    def __len__(self) -> int:
        return len(self.design.index)

    @functools.cached_property
    def predictor(self) -> LinearPredictor:
        return self.model.predictor(self.design, self.groups)

    def coefficients(self, draws: Floats, rng: np.random.Generator | None = None) -> Floats:
        """New groups are drawn with `rng`, and without one have their mean effect, zero."""
        return self.model.coefficients(draws, self.design, self.groups, rng)

    def trials_at(self, rows: slice) -> Floats | None:
        return None if self.trials is None else self.trials[rows]

    def block_rows(self, n_draws: int) -> int:
        """How many rows' draws fit in cache. It never depends on the threads, so neither do results."""
        return max(2 * BLOCK_SIZE // (n_draws * len(self.model.blocks)), 8)

    def fill(self, work: Callable[[slice], Floats], depth: int, width: int, n_draws: int) -> Floats:
        """Join the blocks that `work` gives into (depth, rows, width), with NaN in the incomplete rows."""
        result = np.empty((depth, len(self), width))
        undefined = np.zeros(len(self), bool)

        def place(rows: slice) -> None:
            block = work(rows).reshape(depth, -1, width)
            result[:, rows], undefined[rows] = block, np.isnan(block).any(axis=(0, 2))

        with thread_pool(), np.errstate(all="ignore"):
            list(map_blocks(place, slices(len(self), self.block_rows(n_draws))))
        if self.design.incomplete is not None:
            result[:, self.design.incomplete] = np.nan
            undefined &= ~self.design.incomplete
        if undefined.any():
            warn(
                f"The result has NaN in {describe_rows(self.design.index, undefined)}: there the linear "
                f"predictor can leave the range in which the {self.model.family.name} family is defined."
            )
        return result

    def columns(self, scale: str) -> tuple[str, ...] | None:
        """The levels that each have a value on the "link" or "response" scale, if there are several."""
        family = self.model.family
        if scale == "response":
            return family.levels if family.categorical else None
        prefixes = [b.predictor.prefix for b in self.model.blocks if b.predictor.part == "mu"]
        return tuple(prefix.removesuffix(":") for prefix in prefixes) if any(prefixes) else None

    def width(self, scale: str) -> int:
        return len(self.columns(scale) or [None])

    def on_scale(self, scale: str, eta: Floats, aux: Floats, trials: Floats | None = None) -> Floats:
        """Give (draws, rows, width). The link scale leaves out the predictor of zero inflation."""
        if scale == "link":
            return np.moveaxis(eta[: self.width(scale)], 0, -1)
        return np.atleast_3d(self.model.family.mean(eta, aux, trials))

    def at_point(self, point: Floats, scale: str, with_trials: bool = False) -> Floats:
        """Give (rows, width) at one value of the parameters, (1, parameters)."""
        predictor, coefficients, aux = self.predictor, self.coefficients(point), self.model.aux(point)

        def work(rows: slice) -> Floats:
            trials = self.trials_at(rows) if with_trials else None
            return self.on_scale(scale, predictor.take(rows).evaluate(coefficients), aux, trials)

        return self.fill(work, 1, self.width(scale), n_draws=4)[0]

    def labelled(self, values: Floats, columns: Sequence[str] | None) -> pd.Series | pd.DataFrame:
        if columns is None:
            return pd.Series(values[:, 0], self.design.index, copy=False)
        return pd.DataFrame(values, self.design.index, list(columns), copy=False)


def wants_groups(re_form: Any) -> bool:
    """Read R's ``re_form``: None keeps every random effect, and the spellings of NA keep none."""
    if re_form is None:
        return True
    if isinstance(re_form, str) and "".join(re_form.split()) in ("NA", "~0", "~-1"):
        return False
    if re_form is pd.NA or re_form is False or (isinstance(re_form, float) and math.isnan(re_form)):
        return False
    raise InputError(
        f'`re_form` must be None, for every random effect, or "NA" (also nan or "~0"), for none; '
        f"got {re_form!r}."
    )


def check_cells(argument: str, n_draws: int, per_draw: int) -> None:
    """Refuse a result with every draw of every row, if it is too large."""
    if n_draws * per_draw > MOST_CELLS:
        raise InputError(
            f"{n_draws:,} draws of {per_draw:,} values would take {8e-9 * n_draws * per_draw:.1f} GB, above "
            f"the limit of {8e-9 * MOST_CELLS:.1f} GB. Pass {argument}={MOST_CELLS // per_draw} or fewer, or "
            "fewer rows at a time. For intervals, predict(se_fit=True) has no such limit."
        )
