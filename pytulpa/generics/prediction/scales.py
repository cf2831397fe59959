"""What can be predicted from a model's linear predictors: a mean, or one part of the distribution."""

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.errors import InputError, check_choice
from pytulpa.families.special import expit
from pytulpa.model.regression import RegressionModel

# The part whose predictor each scale chiefly follows. The names are glmmTMB's.
PART_OF = {"link": "mu", "response": "mu", "conditional": "mu", "zprob": "zi", "disp": "disp"}
_PROBES = (0.1, 1.0, -1.0)  # every link has some of these in its domain


def check_scale(model: RegressionModel, scale: str, *others: str) -> None:
    check_choice("type", scale, [*PART_OF, "survival", "hazard", "quantile", *others])
    if scale == "disp" and model.family.dispersion is None:
        raise InputError(f'type="disp" needs a family with a dispersion, and {model.family.name!r} has none.')


def places(model: RegressionModel, part: str) -> list[int]:
    """Where a part's predictors are on the first axis of eta."""
    return [place for place, block in enumerate(model.blocks) if block.predictor.part == part]


def on_scale(
    model: RegressionModel, scale: str, eta: Floats, aux: Floats, size: Floats | None = None
) -> Floats:
    """Turn eta, (predictors, draws, rows), into (draws, rows, width)."""
    own = places(model, PART_OF[scale])
    if scale == "link":
        return np.moveaxis(eta[own[0] : own[-1] + 1], 0, -1)
    if scale == "zprob":
        return np.atleast_3d(expit(eta[own[0]]) if own else np.zeros(eta.shape[1:]))
    if scale == "disp":
        return np.atleast_3d(np.exp(eta[own].sum(axis=0) + log_dispersion(model, aux)))
    if scale == "conditional":
        eta = eta.copy()
        eta[places(model, "zi")] = -np.inf
    return np.atleast_3d(model.family.mean(eta, aux, size))


def log_dispersion(model: RegressionModel, aux: Floats) -> Floats:
    """What all rows share of the log of what `phi_prior` is on, (draws, 1)."""
    assert model.family.dispersion is not None
    return np.log(model.family.phi_in(aux)).sum(axis=1, keepdims=True) / model.family.dispersion.stated_power


def follows_bounds(model: RegressionModel, scale: str) -> bool:
    return scale in ("response", "conditional") and bool(model.bound_columns)


def parts_behind(model: RegressionModel, scale: str) -> set[str]:
    """The parts that a scale depends on. A lognormal mean uses the dispersion, but a normal one not."""
    found = {PART_OF[scale]}
    if follows_bounds(model, scale):
        return set(model.family.parts) - ({"zi"} if scale == "conditional" else set())
    for part in set(model.family.parts) - found:
        aux, eta = model.aux(np.ones((1, len(model.names)))), np.tile(_PROBES, (len(model.blocks), 1, 1))
        moved = eta.copy()
        moved[places(model, part)] += 1
        with np.errstate(all="ignore"):
            before, after = (on_scale(model, scale, each, aux) for each in (eta, moved))
        if not np.array_equal(before, after, equal_nan=True):
            found.add(part)
    return found


def follows_one_predictor(model: RegressionModel, scale: str, aux: Floats) -> bool:
    """Whether a scale is a function of one predictor alone, so that its quantiles are that predictor's."""
    part = PART_OF[scale]
    if len(places(model, part)) != 1 or model.family.categorical or parts_behind(model, scale) != {part}:
        return False
    if follows_bounds(model, scale):
        return False
    with np.errstate(all="ignore"):
        values = on_scale(model, scale, np.tile(_PROBES, (len(model.blocks), len(aux), 1)), aux)
    return np.array_equal(values, np.broadcast_to(values[0], values.shape), equal_nan=True)
