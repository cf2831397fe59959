"""The normal approximation at a mode."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytulpa.approximation.newton import Mode
from pytulpa.arrays import Floats
from pytulpa.samplers.frame import AffineFrame
from pytulpa.samplers.mixture import Mixture
from pytulpa.samplers.shape import Shape


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalFrame(AffineFrame):
    """Knows the prior's part of the curvature, so its controls can mimic the likelihood's part."""

    prior_share: Floats  # the prior's precision in z

    def after(self, first: Shape) -> "LocalFrame":
        return LocalFrame(self.shape.after(first), prior_share=first.root @ self.prior_share @ first.root.T)

    def controls(self, z: Floats) -> Floats:
        prior_part = np.einsum("ij,ij->i", z @ self.prior_share, z) - np.trace(self.prior_share)
        return np.column_stack([super().controls(z), prior_part])

    @functools.cached_property
    def _prior_field(self) -> Floats:
        """`prior_share` as a map of displacements in theta."""
        return self.shape.stretch(self.shape.push_forward(self.prior_share).T)

    def stein_controls(self, theta: Floats, gradient: Floats) -> Floats:
        field = (theta - self.shape.mean) @ self._prior_field
        prior_part = np.einsum("ij,ij->i", field, gradient) + np.trace(self.prior_share)
        return np.column_stack([prior_part, super().stein_controls(theta, gradient)])


def local_frame(modes: Sequence[Mode], prior_precision: Floats) -> LocalFrame:
    """Standardise at the first mode. The others join the reference, each with a share too large to lose."""
    shape = modes[0].shape
    on_coefficients = shape.root[:, : len(prior_precision)]
    share = on_coefficients @ prior_precision @ on_coefficients.T
    if len(modes) == 1:
        return LocalFrame(shape, prior_share=share)
    least = min(0.2, 1 / len(modes))  # so that many faint modes together take no more than the first
    weights = np.maximum(np.exp([mode.log_mass - modes[0].log_mass for mode in modes]), least)
    shapes = tuple(Shape(shape.whiten(mode.point), mode.shape.root @ modes[0].factor) for mode in modes)
    return LocalFrame(shape, Mixture(shapes, tuple(weights / weights.sum())), prior_share=share)
