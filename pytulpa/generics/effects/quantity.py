"""What is predicted for each row: one of `predict`'s types."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.generics.prediction.cases import Cases
from pytulpa.generics.prediction.curves import Curve
from pytulpa.generics.prediction.scales import check_scale, follows_bounds, on_scale, parts_behind
from pytulpa.model.regression import RegressionModel


@dataclass(frozen=True, eq=False)
class Quantity:
    model: RegressionModel
    type: str
    curve: Curve | None

    @classmethod
    def of(cls, model: RegressionModel, type: str, times: Any, p: Any) -> "Quantity":
        if (curve := Curve.of(model, type, "quantile", times=times, p=p)) is None:
            check_scale(model, type)
        return cls(model, type, curve)

    @functools.cached_property
    def parts(self) -> set[str]:
        """Those that it depends on."""
        return set(self.model.family.parts) if self.curve else parts_behind(self.model, self.type)

    @property
    def bound_columns(self) -> list[str]:
        return self.model.bound_columns if self.curve or follows_bounds(self.model, self.type) else []

    @functools.cached_property
    def levels(self) -> pd.Series | None:
        """What it has a value for each of, if anything. A response's levels are marginaleffects' `group`."""
        if self.curve:
            return pd.Series(self.curve.points, name=self.curve.label)
        levels = Cases(self.model, self.model.design, False, None).columns(self.type)
        return None if levels is None else pd.Series(pd.Categorical(levels, levels), name="group")

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels)

    def values(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        """Turn eta, (predictors, draws, rows), into (draws, rows, width)."""
        if self.curve:
            return np.stack(list(self.curve.values(self.model, eta, aux, size)), axis=-1)
        return on_scale(self.model, self.type, eta, aux, size)

    def labelled(self, labels: pd.DataFrame) -> pd.DataFrame:
        """Repeat the rows for each of the `levels`, which get a column."""
        if self.levels is None:
            return labels.reset_index(drop=True)
        repeated = pd.concat([labels] * self.width, ignore_index=True)
        return pd.concat([repeated, self.levels.repeat(len(labels)).reset_index(drop=True)], axis=1)

    @property
    def name(self) -> str:
        """In a few words."""
        assert self.model.design.response is not None
        label, family = self.model.design.response.label, self.model.family
        if self.type == "link":
            same = family.link == "identity" and not family.on_logs
            return label if same else f"linear predictor of {label}"
        others = {
            "zprob": "probability of an extra zero",
            "disp": f"dispersion of {label}",
            "survival": "probability of survival",
            "hazard": "hazard",
            "quantile": f"quantile of {label}",
        }
        if self.type in others:
            return others[self.type]
        if label.startswith("cbind(") and family.takes_trials:
            label = "probability of success"
        elif family.categorical or family.takes_trials:
            success = f" = {family.levels[-1]}" if family.levels and not family.categorical else ""
            label = f"probability of {label}{success}"
        return (
            f"{label} without extra zeros" if self.type == "conditional" and "zi" in family.parts else label
        )
