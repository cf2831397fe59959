"""A field as the user asks for it, before there are data."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pytulpa.arrays import Floats, variance_divisor
from pytulpa.errors import InputError, InputTypeError, listing
from pytulpa.formula.values import as_factor, odd_first, used_levels
from pytulpa.formula.variables import Variable, Variables
from pytulpa.model.fields.base import MOST_CONSTRAINED, Field
from pytulpa.model.fields.combined import Centred, Scaled
from pytulpa.model.fields.staggered import by_group
from pytulpa.priors import Prior, as_prior, prior_pc
from pytulpa.priors.positive import folded_name

_MOST_SUMS = 1000  # over a field's groups. Each is a fixed effect too, and those are dense

RECORDS: dict[str, type["Record"]] = {}


class Record:
    """A frozen dataclass that a saved fit can hold: of numbers, text, tuples, arrays, priors and records.

    Loading calls the class with its fields, so its checks belong in ``__post_init__``.
    """

    def __init_subclass__(cls) -> None:
        RECORDS[cls.__name__] = cls


@dataclass(frozen=True, eq=False)
class Context:
    """The fitted rows, and what else a field may be built from."""

    variables: Variables
    weights: Floats
    area: Variable | None = None  # of the formula's spatial()
    built: dict[str, dict[str, Field]] = dataclasses.field(default_factory=dict)  # by argument and label

    def numbers(self, variable: Variable, role: str) -> Floats:
        """Give a variable that must be one column of numbers or dates."""
        value = self.variables[variable]
        if value.has_levels:
            raise InputTypeError(
                f"{variable.label} is {role}, so must be numbers; got {listing(odd_first(value.levels), 3)}."
            )
        if value.data.size != len(self.weights):
            raise InputError(f"{variable.label} is {role}, so must be one column.")
        return value.data.reshape(-1)

    def mean_and_sd(self, x: Floats) -> tuple[float, float]:
        """Over the rows, as R's ``scale`` has them."""
        total, mean = float(self.weights.sum()), float(np.average(x, weights=self.weights))
        return mean, float(np.sqrt(self.weights @ (x - mean) ** 2 / variance_divisor(total))) or 1.0

    def levels(self, variable: Variable) -> tuple[str, ...]:
        return used_levels(as_factor(self.variables[variable]))

    def replicated(self, field: Field, group: Variable | None) -> Field:
        if group is None:
            return field
        levels = self.levels(group)
        sums = len(levels) * len(field.constraints())
        copies = by_group(field, group, levels, self.variables) if sums <= _MOST_SUMS else None
        if copies is None or sums * copies.size > MOST_CONSTRAINED:
            raise InputError(
                f"A centred field for each of the {len(levels):,} levels of {group.label} is too large: it "
                f"has {sums:,} constraints. The limits are {_MOST_SUMS:,}, and {MOST_CONSTRAINED:,} for "
                "those times the nodes. Use fewer groups, or temporal_ar1() with a random intercept."
            )
        return copies

    def varying(self, field: Field, column: Variable | None, group: Variable | None = None) -> Field:
        """A varying coefficient: the field, centred, times a column. None stands for the intercept."""
        field = self.replicated(field if field.centred else Centred(field), group)
        if column is None:
            return field
        x = self.numbers(column, "given a varying coefficient")
        size = float(np.sqrt(np.average(x**2, weights=self.weights)))
        return Scaled(field, column, size or 1.0)


class FieldSpec(Record, ABC):
    """What `spatial`, `temporal` and `spatiotemporal` take. Constructors such as `temporal_rw1` give one."""

    argument: ClassVar[str]  # the one that takes it
    takes_area: ClassVar[bool] = False  # whether the formula's spatial() can name its column

    @abstractmethod
    def variables(self) -> list[Variable]:
        """All that it reads from the data."""

    @abstractmethod
    def build(self, context: Context) -> dict[str, Field]:
        """Give its fields by label, such as "rw1(year)"."""


def sd_prior(prior_sigma: Any, U: Any = None, alpha: Any = None) -> Prior | None:
    """Read `prior_sigma`, or R's `sigma_prior_U` and `sigma_prior_alpha`. None stands for the default."""
    if U is not None or alpha is not None:
        if prior_sigma is not None:
            raise InputError("Pass either `prior_sigma`, or `sigma_prior_U` and `sigma_prior_alpha`.")
        return prior_pc(1.0 if U is None else U, 0.01 if alpha is None else alpha)
    if prior_sigma is None:
        return None
    if isinstance(prior_sigma, list | tuple | np.ndarray) and len(prior_sigma) == 2:
        return prior_pc(*prior_sigma)
    if isinstance(prior_sigma, list | tuple | np.ndarray | int | float | str):
        raise InputError(
            "`prior_sigma` must be (U, alpha), for P(SD > U) = alpha, or a prior such as "
            f"prior_half_normal(1); got {prior_sigma!r}."
        )
    prior = as_prior(prior_sigma, "prior_sigma")
    if prior.support[0] < 0 or not prior.proper:
        raise InputError(
            f"`prior_sigma` is a prior on an SD, so it must be proper, with no mass below zero; got {prior}. "
            f"Use prior_pc() or {folded_name(prior)}()."
        )
    return prior
