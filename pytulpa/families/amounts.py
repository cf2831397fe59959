"""What the families of continuous amounts above zero share."""

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.single import PositiveMean, SinglePredictor


class AboveZero(SinglePredictor):
    support = "above 0"
    ends = (0.0, np.inf)

    def _in_support(self, y: Floats) -> Bools:
        return (y > 0) & (y < np.inf)

    def _support_fix(self, y: Floats) -> str:
        fix = (
            "For exact zeros, add ziformula='~ 1' or use family='tweedie'. "
            "If they only fell below a limit, use cens()."
        )
        return fix if (y == 0).all() else ""


class Amounts(AboveZero, PositiveMean):
    """z = log(mu)."""
