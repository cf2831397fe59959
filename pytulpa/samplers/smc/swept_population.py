"""Particles of a `SweptTarget`, on the way from its reference or its priors to the true posterior."""

import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.samplers.frame import Frame
from pytulpa.samplers.kernels.accept import accept
from pytulpa.samplers.kernels.sweep import Move, Scores, Sweeper
from pytulpa.samplers.mixture import Mixture
from pytulpa.samplers.shape import Shape
from pytulpa.samplers.split_frame import SplitFrame
from pytulpa.samplers.swept import SweptReference, SweptTarget

_LOOSE_SHARES = {True: 0.15, False: 0.5}  # of moves that heed the quadratic less, by whether it is trusted
_LEAST_HEED = 0.02
_FAITHFUL, _LEAPFROGS = 0.85, 5  # below this acceptance of the quadratic's proposals, trajectories are added
_MOST_GROUPS, _MOST_WALKED, _REPEATS = 16, 8, 5
_SCALINGS, _STRETCH_STEP = 3, 0.25  # the quickest to forget, on a logistic regression of 100 x 200
_PROBES, _STRETCHES = 100, (1.5, 3.0, 8.0)
_ALIVE, _HIDDEN = -8.0, 2.0  # nats: a fall that leaves mass, and an error in it that hides that mass


@dataclass(eq=False)
class _Whole:
    """What goes with the scores. Rows are particles."""

    z: Floats
    base: Floats  # theta where the scores are at their centre
    damping: Floats
    log_frame: Floats  # the frame's log Jacobian, less the log of its reference
    log_lik: Floats
    true: Floats  # the log of the target over the scores' priors and the frame's reference
    height: Floats  # the quadratic's, which stands in for that

    def take(self, which: Ints) -> "_Whole":
        return _Whole(*(values[which] for values in vars(self).values()))

    def put(self, where: Bools, other: "_Whole") -> None:
        for own, new in zip(vars(self).values(), vars(other).values(), strict=True):
            own[where] = new[where]


@dataclass(eq=False)
class _Block:
    """Coordinates of the frame that move together."""

    span: slice
    reference: Mixture
    stride: float = 1.0

    def fresh(self, rng: np.random.Generator, count: int) -> Floats:
        return self.reference.sample(rng, 2 * count)[::2]


def _blocks(frame: Frame | None, dim: int) -> list[_Block]:
    """Hyperparameters have their own reference, and need longer steps than the many effects could take."""
    if isinstance(frame, SplitFrame) and not frame.rivals and 0 < frame.n_noise < dim:
        noise = _Block(slice(frame.n_noise), Mixture((Shape.standard(frame.n_noise),)))
        return [noise, _Block(slice(frame.n_noise, dim), frame.held_reference)]
    return [_Block(slice(dim), frame.reference(dim))] if frame else []


class OnTarget:
    """The quadratic's moves become proposals, and the other parameters move in their frame.

    At power zero the scores follow their priors, times the quadratic if that is `trusted`.
    """

    kernel = "gibbs proposals"

    def __init__(
        self,
        rng: np.random.Generator,
        target: SweptTarget,
        temperature: float,
        reference: SweptReference,
        sweeper: Sweeper,
        state: Scores,
        trusted: bool = True,
    ) -> None:
        assert reference.rest is not None
        self._rng, self._target, self._temperature, self._sweeper = rng, target, temperature, sweeper
        self._rest, self._directions, self._trusted = reference.rest, reference.directions, trusted
        self._blocks = _blocks(self._rest.frame, self._rest.dim)
        self._groups, self._step = 1, 0.5 * sweeper.size**-0.25
        self.state, self._whole = state, self._evaluate(state, *self._place(self._fresh(len(state.noise))))
        # The shared scales' priors follow the true noise from here on.
        noise = self._rest.noise(self._whole.base)
        self.log_weights = sweeper.log_shared(state, noise) - sweeper.log_shared(state, state.noise)
        state.noise = noise

    def _fresh(self, count: int) -> Floats:
        return np.hstack([np.empty((count, 0)), *(block.fresh(self._rng, count) for block in self._blocks)])

    def _log_reference(self, z: Floats) -> Floats:
        return sum((each.reference.log_density(z[:, each.span]) for each in self._blocks), np.zeros(len(z)))

    def _place(self, z: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        own, log_det = self._rest.frame.forward(z) if self._rest.frame else (z, np.zeros(len(z)))
        base = self._rest.lift(own)
        return z, base, self._rest.damping(base), log_det - self._log_reference(z)

    def _theta(self, values: Floats, base: Floats, damping: Floats) -> Floats:
        theta = (values.T - self._rest.centre) @ self._directions
        theta *= damping
        return np.add(theta, base, out=theta)

    def _evaluate(self, state: Scores, z: Floats, base: Floats, damping: Floats, log_frame: Floats) -> _Whole:
        theta = self._theta(state.values, base, damping)
        log_lik = self._target.log_lik(theta)
        true = self._rest.log_prior(theta) + self._temperature * log_lik + log_frame
        true[~np.isfinite(true)] = -np.inf
        return _Whole(z, base, damping, log_frame, log_lik, true, self._sweeper.height(state))

    def hides_mass(self) -> bool:
        """Whether the likelihood holds up, away from zero or the centre, where the quadratic falls."""
        state, old = self.state.take(np.arange(_PROBES)), self._whole.take(np.arange(_PROBES))
        values = state.values
        for centre in (0.0, np.median(values, axis=1, keepdims=True)):
            for stretch in _STRETCHES:
                state.values = centre + stretch * (values - centre)
                new = self._evaluate(state, old.z, old.base, old.damping, old.log_frame)
                fall = new.true - old.true
                possible = self._sweeper.log_stated(state.values) > -np.inf
                hidden = possible & (fall > _ALIVE) & (fall - (new.height - old.height) > _HIDDEN)
                if (hidden & np.isfinite(old.true)).mean() > 0.05:
                    return True
        return False

    def pending(self) -> Floats:
        return self._whole.true - self._whole.height if self._trusted else self._whole.true

    def resample(self, parents: Ints) -> None:
        self.state, self._whole = self.state.take(parents), self._whole.take(parents)

    def slow(self) -> Floats:
        return np.vstack([self.pending(), self._whole.log_lik, self.state.shared[:1]])

    def points(self, temperature: float) -> tuple[Floats, Floats]:
        whole = self._whole
        return self._theta(self.state.values, whole.base, whole.damping), whole.log_lik.copy()

    def move(self, power: float) -> float:
        sweeper = self._sweeper
        sweeper.tune(self.state)
        rate = float(np.mean([self._move_scores(moves, power) for moves in sweeper.moves(self._groups)]))
        if len(sweeper.normal) and (rate < _FAITHFUL or self._groups > 1):
            self._leap(power)
        # Near separation the shared scale and the fit pin each other, and the quadratic knows nothing of it.
        for _ in range(_SCALINGS if len(self.state.shared) and not self._trusted else 0):
            steps = _STRETCH_STEP * self._rng.standard_normal(len(self._whole.z))
            self._decide(sweeper.flowed(self.state, power), 0 * steps, power)
            self._decide(*sweeper.stretched(self.state, steps), power)
        if rate < 0.25 or rate > 0.6:
            wanted = 2 * self._groups if rate < 0.25 else self._groups // 2
            self._groups = min(max(wanted, 1), _MOST_GROUPS, sweeper.size)
        sweeper.rescale(self.state)
        for block in self._blocks * (_REPEATS if self._rest.confounded and not self._trusted else 1):
            self._move_rest(block, power)
        return rate

    def _heed(self, power: float) -> tuple[Floats, Bools]:
        """Each particle's power on the quadratic, and where it is not lowered to reach the tails."""
        usual = self._rng.random(count := len(self._whole.z)) > _LOOSE_SHARES[self._trusted]
        return np.where(usual, 1, _LEAST_HEED ** self._rng.random(count)) * max(power, self._trusted), usual

    def _decide(
        self, state: Scores, gain: Floats, power: float, heed: Floats | float = 0.0, new: _Whole | None = None
    ) -> Bools:
        """On proposals that, but for `gain`, are reversible under the priors times quadratic ** heed."""
        old = self._whole
        new = new or self._evaluate(state, old.z, old.base, old.damping, old.log_frame)
        gain = (
            gain
            + power * (new.true - old.true)
            + (self._trusted * (1 - power) - heed) * (new.height - old.height)
        )
        taken = accept(self._rng, gain)
        self.state.put(taken, state)
        old.put(taken, new)
        return taken

    def _move_scores(self, moves: list[Move], power: float) -> float:
        heed, usual = self._heed(power)
        taken = self._decide(self._sweeper.proposed(self.state, moves, heed), 0 * heed, power, heed)
        return float(taken[usual].mean())

    def _force(self, values: Floats, power: float) -> Floats:
        """The gradient in the scores, without their priors."""
        whole, quadratic = self._whole, self._sweeper.quadratic
        force = self._rest.gradient(self._theta(values, whole.base, whole.damping), whole.damping).T
        if self._trusted and power < 1:
            return power * force + (1 - power) * (quadratic.linear[:, None] - quadratic.gram @ values)
        return power * force

    def _leap(self, power: float) -> None:
        """A Hamiltonian trajectory of the scores given their scales, where the quadratic guides poorly."""
        rng, base = self._rng, self._whole.base
        state, (heed, usual) = self.state.take(np.arange(len(base))), self._heed(power)
        values, (precision, variance) = state.values, self._sweeper.precisions(state, heed)
        steps = self._step * rng.uniform(0.5, 1.5, len(base)) * np.sqrt(variance)

        def kick() -> Floats:
            return steps * (self._force(values, power) - precision * values)

        momentum = rng.standard_normal(values.shape)
        energy = (momentum**2 + precision * values**2).sum(axis=0)
        momentum += kick() / 2
        for remaining in reversed(range(_LEAPFROGS)):
            values += steps * momentum
            momentum += kick() * (1 if remaining else 0.5)
        taken = self._decide(state, (energy - (momentum**2 + precision * values**2).sum(axis=0)) / 2, power)
        self._step *= math.exp(1.5 * (taken[usual].mean() - 0.75))

    def _move_rest(self, block: _Block, power: float) -> None:
        """Independent draws, and local steps: a random walk in few dimensions, or else Crank-Nicolson's."""
        rng, whole, count = self._rng, self._whole.z.copy(), len(self._whole.z)
        old = self._whole.z[:, block.span]
        local, noise = rng.random(count) < (0.8 if block.stride < 1 else 0.5), rng.standard_normal(old.shape)
        if old.shape[1] <= _MOST_WALKED:
            z, pull = old + block.stride * 4 ** rng.random((count, 1)) / math.sqrt(old.shape[1]) * noise, 0.0
        else:
            stride = block.stride * rng.uniform(0.5, 1, (count, 1))
            z, pull = np.sqrt(1 - stride**2) * old + stride * noise, 0.5
        z[~local] = block.fresh(rng, int((~local).sum()))
        whole[:, block.span], state = z, self.state.take(np.arange(count))
        new = self._evaluate(state, *self._place(whole))
        state.noise = self._rest.noise(new.base)
        gain = self._sweeper.log_shared(state, state.noise) - self._sweeper.log_shared(
            state, self.state.noise
        )
        after, before = (block.reference.log_density(x) + pull * np.vecdot(x, x) for x in (z, old))
        taken = self._decide(state, gain + local * (after - before), power, new=new)
        block.stride = min(block.stride * math.exp(2 * (taken[local].mean() - 0.35)), 1.0)
