"""What the families of a factor response share."""

from abc import abstractmethod
from dataclasses import replace
from typing import Self

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.errors import InputError, listing
from pytulpa.families.base import Family
from pytulpa.families.reading import level_codes, require, response_of, single_column, weights_of
from pytulpa.families.rows import Rows, per_rows
from pytulpa.formula.design import Design
from pytulpa.formula.values import number_label

MOST_LEVELS = 200


@per_rows
def codes_of(rows: Rows) -> Ints:
    return rows.y.astype(np.intp)


@per_rows
def indicators_of(rows: Rows, levels: int) -> Floats:
    """(levels, rows)."""
    return (np.arange(levels)[:, None] == codes_of(rows)).astype(rows.y.dtype)


class Categorical(Family):
    categorical = True

    @property
    def fitted_levels(self) -> tuple[str, ...]:
        assert self.levels is not None, "bind() comes first"
        return self.levels

    @abstractmethod
    def _probabilities(self, eta: Floats, aux: Floats) -> Floats:
        """(levels, particles, rows)."""

    def bind(self, design: Design) -> Self:
        response, values = response_of(design), single_column(self, design)
        levels = response.levels
        if levels is None:
            rule = (
                f"The {self.name} family needs the response {response.label!r} to be levels or whole numbers"
            )
            require(design, values % 1 == 0, values, rule, "Wrap it in ordered() if each value is a level.")
            levels = tuple(map(number_label, np.unique(values)))
        if not 2 <= len(levels) <= MOST_LEVELS:
            raise InputError(
                f"The {self.name} family needs a response of 2 to {MOST_LEVELS} levels; {response.label!r} "
                f"has {len(levels):,}: {listing(levels)}."
            )
        return replace(self, levels=levels)

    def read(self, design: Design) -> Rows:
        single_column(self, design)
        return Rows(level_codes(design, self.fitted_levels), weights_of(design))

    def observed(self, rows: Rows) -> Floats:
        return indicators_of(rows, len(self.fitted_levels)).T.copy()

    def mean(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        return np.moveaxis(self._probabilities(eta, aux), 0, -1)

    def variance(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        probabilities = self.mean(eta, aux)
        return probabilities * (1 - probabilities)
