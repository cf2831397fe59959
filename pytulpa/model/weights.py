"""What `weights` mean: repeats of a row, its precision, or the inverse of its chance of being sampled."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.errors import InputError, check_choice
from pytulpa.families.base import Family
from pytulpa.families.rows import Rows
from pytulpa.formula.design import Design

TYPES = ("frequency", "precision", "sampling")
_NEAR_ONE = 0.1  # weights that average within this of one give much the same fit as any of the types


@dataclass(frozen=True)
class Weighting:
    """How a model reads the weights of its own rows, and of new ones."""

    type: str = "frequency"
    scale: float = 1.0  # of sampling weights, so that the fitted rows' sum to their effective number
    fractional_repeats: bool = False  # criteria split rows of any weight, as in fits saved in format 1

    def read(self, family: Family, design: Design) -> Rows:
        return self.scaled(family.read(design))

    def scaled(self, rows: Rows) -> Rows:
        if self.type != "sampling":
            return rows
        # Equal weights must become exactly one.
        weights = rows.weights * self.scale
        return rows.with_columns(weights=np.where(np.abs(weights - 1) < 1e-12, 1.0, weights))

    def are_repeats(self, weights: Floats) -> bool:
        """Whether criteria leave out one repeat of a row, rather than all of it."""
        return self.fractional_repeats or _whole(weights)


def check_weights_type(weights_type: Any, weights: Any) -> None:
    if weights_type is not None:
        check_choice("weights_type", weights_type, TYPES)
        if weights is None:
            raise InputError("`weights_type` says what `weights` mean, but there are none. Pass `weights`.")


@dataclass(frozen=True)
class WeightSums:
    """All that settles what the weights mean. It adds over blocks of rows."""

    count: int
    positive: int
    total: float
    norm: float  # the root of the sum of squares
    whole: bool
    as_given: bool  # the family did not take them for trials

    @classmethod
    def of(cls, design: Design, rows: Rows) -> "WeightSums":
        weights = rows.weights
        if design.weights is None:
            return cls(
                len(weights), int(np.count_nonzero(weights)), weights.sum(), weights.sum() ** 0.5, True, True
            )
        largest = float(weights.max(initial=0)) or 1.0
        norm, as_given = largest * np.linalg.norm(weights / largest), np.array_equal(weights, design.weights)
        return cls(
            len(weights), int(np.count_nonzero(weights)), weights.sum(), norm, _whole(weights), as_given
        )

    def __add__(self, other: "WeightSums") -> "WeightSums":
        return WeightSums(
            self.count + other.count,
            self.positive + other.positive,
            self.total + other.total,
            math.hypot(self.norm, other.norm),
            self.whole and other.whole,
            self.as_given and other.as_given,
        )


def weighting_of(
    weights_type: str | None, family: Family, rows: Rows, sums: WeightSums, phi_is_held: bool
) -> Weighting:
    """Settle the type, from the rows as the family read them. Refuse to guess where the types disagree."""
    if not sums.positive:
        raise InputError("Every weight is zero, so there are no data to fit.")
    if weights_type == "sampling":
        if not sums.as_given:
            raise InputError(
                "The response is a proportion without `n_trials`, so `weights` are its trials and cannot be "
                "sampling weights. Pass the trials as `n_trials`."
            )
        return Weighting(weights_type, float(sums.total / sums.norm / sums.norm))  # Kish (1965)
    if weights_type is not None:
        return Weighting(weights_type)
    # A weight of zero drops its row under every type.
    means = sums.total / sums.count, sums.total / sums.positive
    if any(abs(mean - 1) <= _NEAR_ONE + 1e-12 for mean in means):
        return Weighting()
    takes_precision = not family.discrete and family.dispersion is not None and rows.precision is None
    if sums.whole and (phi_is_held or not takes_precision):
        return Weighting()
    precision = (
        "" if not takes_precision else '"precision" if they divide a row\'s variance, as in lm and glm; '
    )
    raise InputError(
        f"The weights average {means[1]:.3g}, so the uncertainty depends on what they mean. "
        f'Pass `weights_type`: "frequency" if they count repeats of a row; {precision}"sampling" if they '
        "come from a survey."
    )


def _whole(weights: Floats) -> bool:
    return bool((weights % 1 == 0).all())
