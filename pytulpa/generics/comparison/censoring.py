"""Whether two fits hide the same part of the same response."""

from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.model.regression import RegressionModel


@dataclass(frozen=True, eq=False)
class Censoring:
    """The censored rows' bounds, (2, those rows), in two forms. Agreement in either is enough."""

    censored: Bools
    stated: Floats  # by the formula, and the same under any family
    effective: Floats  # by the family, and the same under any spelling

    @classmethod
    def of(cls, model: RegressionModel, used: Bools) -> "Censoring":
        assert model.design.response is not None
        given, chosen = model.design.response.censoring, used & model.rows.censored
        stated = effective = np.array(model.rows.interval)[:, chosen]
        if given is not None:
            # A count of at least 5 is one above 4.
            stated = np.array([given.lower - (given.closed and model.family.discrete), given.upper])[
                :, chosen
            ]
        return cls(chosen[used], stated, effective)

    def agrees(self, other: "Censoring") -> bool:
        pairs = (self.stated, other.stated), (self.effective, other.effective)
        return np.array_equal(self.censored, other.censored) and any(
            np.allclose(ours, theirs, rtol=1e-12, atol=0) for ours, theirs in pairs
        )
