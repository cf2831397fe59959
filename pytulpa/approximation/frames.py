"""A model's modes and frames, at each temperature that is asked for."""

import math

import numpy as np

from pytulpa.approximation.conditional import Normals
from pytulpa.approximation.dense_frames import dense_frame
from pytulpa.approximation.exact_fit import refuse_exact_fit
from pytulpa.approximation.joint import Joint
from pytulpa.approximation.modes import climb_from, distinct_modes, search_modes
from pytulpa.approximation.nested import NestedFrame
from pytulpa.approximation.newton import Mode, find_modes
from pytulpa.approximation.over_dispersion import over_dispersion
from pytulpa.approximation.search import HyperMode, hyper_modes, scan
from pytulpa.arrays import Floats
from pytulpa.errors import SamplerError
from pytulpa.imports import scipy
from pytulpa.samplers.approximation import Approximation
from pytulpa.samplers.frame import AffineFrame, Frame
from pytulpa.samplers.target import Target

_MOST_ADAPTED = 100  # dimensions. A covariance takes ten particles for each, so none is learnt beyond this
NO_MODE = (
    "The search found no mode. Either the family's link rules out every start, or the coefficients fit some "
    "rows exactly as the dispersion vanishes. Check the link, use fewer coefficients, or give `phi_prior` "
    "no mass near zero noise."
)


class Frames:
    """Each search starts also from the modes of the last."""

    def __init__(self, joint: Joint, target: Target) -> None:
        self._joint, self._target = joint, target
        self._modes: dict[float, list[Mode]] = {}
        self._scans: dict[float, list[Normals]] = {}
        self._hyper_modes: dict[float, list[HyperMode]] = {}
        self._frames: dict[float, Frame] = {}
        self._approximations: dict[int, Approximation] = {}  # on their frame they would be a cycle
        refuse_exact_fit(joint)

    @property
    def unimodal(self) -> bool:
        """A dispersion can trade off against the coefficients, however concave each row is in them."""
        joint = self._joint
        return joint.log_concave and (joint.least_squares or not joint.has_dispersion)

    @property
    def nested(self) -> bool:
        """Whether the frames are fitted given the hyperparameters."""
        joint = self._joint
        large = joint.dim >= _MOST_ADAPTED and joint.log_concave and joint.smooth and not joint.least_squares
        return bool(joint.latent.terms) or large

    def modes(self, temperature: float) -> list[Mode]:
        """Of the joint density of a model without latent terms, the largest first."""
        if temperature not in self._modes:
            known = [mode.point for modes in list(self._modes.values())[-1:] for mode in modes]
            # The full search is for the temperatures that are recorded, which are the first and the last.
            if self._searched_enough(temperature):
                modes = distinct_modes(climb_from(self._joint, np.array(known), temperature))
            else:
                modes = search_modes(self._joint, temperature, known)
            if not modes[0].converged:
                refuse_exact_fit(self._joint, modes[0].point)
            self._modes[temperature] = modes
        return self._modes[temperature]

    def _searched_enough(self, temperature: float) -> bool:
        return temperature < 1 and any(other < 1 for other in self._modes)

    def scan(self, temperature: float) -> list[Normals]:
        if temperature not in self._scans:
            self._scans[temperature] = scan(self._joint, temperature)
        return self._scans[temperature]

    def hyper_modes(self, temperature: float) -> list[HyperMode]:
        if temperature not in self._hyper_modes:
            self._hyper_modes[temperature] = modes = hyper_modes(
                self._joint, self.scan(temperature), temperature
            )
            if modes and not modes[0].converged:
                refuse_exact_fit(self._joint, modes[0].fit.theta[0])
        return self._hyper_modes[temperature]

    def _nested_frame(self, modes: list[HyperMode], temperature: float) -> NestedFrame:
        if not modes:
            raise SamplerError(NO_MODE)
        return (
            NestedFrame(self._joint, modes, temperature)
            .with_stated_chart(self.scan(temperature))
            .with_prior_tails()
            .with_pinned_dispersions()
        )

    def at(self, temperature: float) -> Frame:
        if temperature not in self._frames:
            if self.nested:
                self._frames[temperature] = self._nested_frame(self.hyper_modes(temperature), temperature)
            else:
                modes = self.modes(temperature)
                passing = temperature < 1 and any(other < 1 for other in self._frames)
                self._frames[temperature] = dense_frame(
                    self._joint, self._target, modes, temperature, self.unimodal, passing
                )
        return self._frames[temperature]

    def approximation(self, tol: float, max_iter: int) -> Approximation:
        """Laplace's. Without latent terms it is the normal at the joint mode, or given a dispersion."""
        joint = self._joint
        if joint.latent.terms:
            if max_iter not in self._approximations:
                frame = self.at(1.0)
                assert isinstance(frame, NestedFrame)
                self._approximations[max_iter] = frame.approximation(max_iter)
            return self._approximations[max_iter]
        modes = self.modes(1.0)
        near = find_modes(joint, modes[0].point[None], 1.0, tol=tol, max_iter=max_iter)[0]
        # Newton's method doubles its digits at each step, so one more is cheap precision.
        mode = find_modes(joint, near.point[None], 1.0, tol=0, max_iter=1)[0]
        integrated = over_dispersion(joint, mode) if len(modes) == 1 and mode.converged else None
        transport, root = integrated or (AffineFrame(mode.shape), mode.shape.root)

        def draw(rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
            half = rng.standard_normal((count // 2, joint.dim))
            z = np.concatenate([half, -half])
            theta, log_det = transport.forward(z)
            return theta, -(np.vecdot(z, z) + joint.dim * math.log(2 * math.pi)) / 2 - log_det

        converged = near.converged and modes[0].steps + near.steps <= max_iter
        elsewhere = float(scipy.special.softmax([other.log_mass for other in modes])[1:].sum())
        return Approximation(mode.point, draw, mode.log_mass, converged, root, elsewhere)
