"""With PYTULPA_SEED_SHIFT set to a whole number, every sampler runs at its seed plus that number.

The shift is made where a sampler asks for its generator. So a fit still reports the seed that it was given,
equal seeds still give equal draws, and the tests' own simulated data do not change.
"""

import os
import sys

import numpy as np

SHIFT = int(os.environ.get("PYTULPA_SEED_SHIFT") or 0)
_SAMPLERS = ("pytulpa.samplers.", "pytulpa.inference.metropolis")
_default_rng = np.random.default_rng


def _shifted_rng(seed=None):
    caller = sys._getframe(1).f_globals.get("__name__", "")
    return _default_rng(seed + SHIFT if isinstance(seed, int) and caller.startswith(_SAMPLERS) else seed)


if SHIFT:
    np.random.default_rng = _shifted_rng
