"""The observed response, made comparable with simulated ones."""

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.model.regression import RegressionModel


def completed_response(
    model: RegressionModel, rows: Ints, sample: Floats, rng: np.random.Generator
) -> Floats:
    """That of these fitted rows, which may repeat. Censored ones are imputed at one posterior draw.

    Under the model the completed data are then distributed as a replicate is (Gelman et al., 2005).
    """
    own = model.rows.take(rows)
    if not own.censored.any():
        return own.y
    draw = sample[rng.integers(len(sample))][None]
    with np.errstate(all="ignore"):
        eta = model.predictor().take(rows).evaluate(model.coefficients(draw))
        return model.family.completed(eta, own, model.aux(draw), rng)[0]
