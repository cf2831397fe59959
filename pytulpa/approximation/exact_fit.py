"""With rows to spare and no residual, the likelihood grows without bound as the dispersion vanishes."""

import numpy as np

from pytulpa.approximation.joint import Joint
from pytulpa.arrays import Floats
from pytulpa.errors import InputError

_RUNAWAY = 15.0  # the change in an unconstrained dispersion


def refuse_exact_fit(joint: Joint, unconverged: Floats | None = None) -> None:
    """A sum of squares shows it beforehand. In other families it shows in where a search is `unconverged`."""
    if not joint.has_dispersion:
        return
    if unconverged is None:
        exact = joint.least_squares and _leaves_no_residual(joint)
    else:
        exact = not joint.least_squares and abs(unconverged - joint.start)[joint.own.start] > _RUNAWAY
    if exact:
        cause, check = "predictors", "is not among them"
        if joint.latent.terms:
            cause, check = "fixed and random effects", "varies within groups"
        # A likelihood that is not log-concave can all but ignore the other rows.
        where = "" if joint.likelihood.family.log_concave else " in some or all rows"
        raise InputError(
            f"The {cause} reproduce the response exactly{where}, so its dispersion cannot be estimated. "
            f"Check that the response {check}, or hold the dispersion with `phi`."
        )


def refuse_exact_events(joint: Joint) -> None:
    """For sweeps, which move the effects with the coefficients along fixed lines.

    Coefficients that can pass through every uncensored row make a funnel of their own, off those lines.
    """
    rows = joint.likelihood.source.rows
    lower, upper = rows.interval
    bounded = int(np.isfinite(upper - lower).sum())
    if joint.has_dispersion and joint.latent.terms and bounded <= joint.size and bounded < len(rows.y):
        raise InputError(
            f"Only {bounded} rows are not censored, and the {joint.size} coefficients can fit them exactly. "
            "Under shrinkage or bounded priors, the dispersion cannot then be estimated beside random "
            "effects or fields. Hold it with `phi`, or drop those terms."
        )


def _leaves_no_residual(joint: Joint) -> bool:
    """Judged on the compressed rows that no effect reaches."""
    predictor, y = joint.likelihood.predictor, joint.likelihood.rows.y
    within = ~np.any([np.zeros(len(y), bool), *(each.loading != 0 for each in predictor.effects)], axis=0)
    matrix = np.hstack([block[2] for block in predictor.blocks])
    left, sizes, _ = np.linalg.svd(matrix[within], full_matrices=False)
    left = left[:, sizes > 1e-10 * np.linalg.norm(matrix)]
    spare = len(joint.likelihood.source.rows.y) - (~within).sum() - left.shape[1]
    if (
        spare < 1
        or not within.any()
        or np.linalg.norm(y[within] - left @ (y[within] @ left)) > 1e-14 * np.linalg.norm(y)
    ):
        return False
    return bool(joint.auxiliary.log_prior(np.array([[-100.0]]))[0] > -1e4)  # or the prior rules it out
