"""Precisions that are applied without forming their entries, which a Gaussian process has many of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats


@dataclass(frozen=True, eq=False)
class Operator:
    """For a block of particles. Vectors are (size, particles)."""

    times: Callable[[Floats], Floats]
    diagonal: Callable[[], Floats]

    @classmethod
    def joined(cls, parts: Sequence["Operator"], spans: Sequence[slice]) -> "Operator":
        """Block diagonal."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            lambda x: np.concatenate([part.times(x[span]) for part, span in zip(parts, spans, strict=True)]),
            lambda: np.concatenate([part.diagonal() for part in parts]),
        )
