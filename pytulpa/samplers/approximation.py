"""What ``mode="laplace"`` asks of a target."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats


@dataclass(frozen=True, eq=False)
class Approximation:
    """A stand-in for the posterior of theta."""

    peak: Floats
    draw: Callable[[np.random.Generator, int], tuple[Floats, Floats]]  # points, and their log density
    log_evidence: float
    converged: bool
    root: Floats  # rows of changes in theta, whose outer products sum to the fixed effects' covariance
    mass_elsewhere: float  # the posterior's share in other modes
