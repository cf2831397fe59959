"""One linear predictor's coefficients."""

from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.families.base import Predictor
from pytulpa.formula.design import Columns, Design


@dataclass(frozen=True, eq=False)
class Block:
    predictor: Predictor
    kept: Ints  # the design's columns that have a coefficient: aliased ones do not
    names: tuple[str, ...]
    centre: Floats | None = None  # taken from the columns while sampling, where cutpoints absorb it

    def matrix(self, design: Design) -> Floats:
        matrix = columns_of(self.predictor, design).matrix
        return matrix if len(self.kept) == matrix.shape[1] else np.take(matrix, self.kept, axis=1)


def columns_of(predictor: Predictor, design: Design) -> Columns:
    return design.parts[predictor.part]
