"""The normal approximation of each kind of target."""

import dataclasses
import math

import numpy as np
import scipy

from pytulpa.errors import InputError
from pytulpa.model.base import ModelTarget
from pytulpa.model.glm_target import GlmTarget
from pytulpa.samplers.approximation import Approximable, Approximation
from pytulpa.samplers.density import Density
from pytulpa.samplers.frame import AffineFrame
from pytulpa.samplers.newton import find_mode


def approximate(target: ModelTarget, tol: float, max_iter: int) -> Approximation:
    if isinstance(target, Approximable):
        return target.approximation(tol, max_iter)
    if isinstance(target, GlmTarget):
        return _at_the_mode(target, tol, max_iter)
    return _from_the_frame(target)


def _at_the_mode(target: GlmTarget, tol: float, max_iter: int) -> Approximation:
    feasible = np.isfinite(target.log_lik(target.start[None])).all()
    start = target.start if feasible else target.frames.modes(1.0)[0].point
    first = find_mode(target, start, 1.0, tol=tol, max_iter=max_iter)
    modes = dataclasses.replace(target, start=first.point).frames.modes(1.0)
    # Newton's method doubles its digits at each step, so one more is cheap precision.
    mode = find_mode(target, modes[0].point, 1.0, tol=0, max_iter=1)
    shape = mode.shape
    loadings = target.basis.stretch(shape.root[:, : target.size])
    return Approximation(
        AffineFrame(shape),
        mode.log_mass,
        first.converged and modes[0].converged,
        loadings.T @ loadings if target.recoding is None else None,
        float(scipy.special.softmax([other.log_mass for other in modes])[1:].sum()),
    )


def _from_the_frame(target: ModelTarget) -> Approximation:
    frame = target.frame(1.0)
    if frame is None:
        raise InputError('This model has no mode that a normal can be fitted at. Use mode="smc".')
    density = Density(target, frame)
    height = float(density.log_posterior(density.evaluate(np.zeros((1, target.dim))))[0])
    return Approximation(frame, height + target.dim / 2 * math.log(2 * math.pi), math.isfinite(height))
