"""A second truth for a dense `Model`: independent runs of likelihood tempering from the prior.

It is slow, and needs no normal fit. So it reaches the tails beside a cliff, where `solver` misses mass.
"""

import numpy as np
from scipy import optimize, special

from tests.stress.mixtures.solver import BATCH, quantities, summarise

_SIZE, _RUNS, _SWEEPS, _STATES = 6 * BATCH, 8, 40, 4
_EFFECTIVE, _STEPS_A_SWEEP = 0.8, 8


class _Particles:
    """The outer parameters u, and the standard normals z."""

    def __init__(self, model, rng):
        self.model, self.rng, self.power = model, rng, 0.0
        self.u = np.column_stack([self._from_the_prior(outer) for outer in model.outers])
        self.given = self._given(self.u)
        self.z = rng.standard_normal((_SIZE, self.given[-1].shape[-1]))
        self.log_lik = self._log_lik(self.given, self.z)

    def _from_the_prior(self, outer):
        grid = outer.centres[0] + np.sinh(np.linspace(-9, 9, 400_001))
        chances = special.softmax(np.fmax(outer.log_prior(grid), -np.inf) + np.log(np.gradient(grid)))
        return np.interp(self.rng.random(_SIZE), chances.cumsum(), grid)

    def _given(self, u):
        h, log_prior = self.model.at(u)
        h = np.nan_to_num(h).clip(-1e9, 1e9)
        return h, np.fmax(log_prior, -np.inf), *self.model.linear(h)[:2]

    def _eta(self, given, z):
        return (given[2] + (given[3] @ z[:, None, :, None])[..., 0])[:, None]

    def _log_lik(self, given, z):
        total = self.model.rows(np.moveaxis(self._eta(given, z), 2, 0), given[0])[:, 0].sum(axis=1)
        return np.where(np.isfinite(total), total, -np.inf)

    def _sizes(self, lowest, highest):
        return 10 ** self.rng.uniform(lowest, highest, (_SIZE, 1))

    def _some(self, shape):
        return self.rng.random(shape) < self._sizes(-1.3, 0.3)

    def _offer(self, given, z, gain):
        log_lik = self._log_lik(given, z)
        gain += self.power * (log_lik - self.log_lik) + (np.vecdot(self.z, self.z) - np.vecdot(z, z)) / 2
        taken = gain > np.log(self.rng.random(_SIZE))
        self.z[taken], self.log_lik[taken] = z[taken], log_lik[taken]
        return taken

    def sweep(self):
        rng, shape = self.rng, self.z.shape
        for step in range(_STEPS_A_SWEEP):
            across = self.z[rng.permutation(_SIZE)] - self.z[rng.permutation(_SIZE)]
            direction = rng.standard_normal(shape) if step % 2 else across
            self._offer(self.given, self.z + self._sizes(-1.7, 0.2) * self._some(shape) * direction, 0.0)
        steps = self.u.std(axis=0) * self._sizes(-1.3, 0.2) * self._some(self.u.shape)
        given = self._given(u := self.u + steps * rng.standard_normal(self.u.shape))
        # Half of the particles keep z, and the others keep the size of each z's effect.
        before, after = (np.square(each[3]).sum(axis=(1, 2)) + 1e-300 for each in (self.given, given))
        ratios = np.where(rng.random((_SIZE, 1)) < 0.5, np.sqrt(before / after), 1)
        taken = self._offer(given, self.z * ratios, given[1] - self.given[1] + np.log(ratios).sum(axis=1))
        for own, new in zip((self.u, *self.given), (u, *given), strict=True):
            own[taken] = new[taken]

    def heat(self):
        """Raise the power and resample. Give the log of the mean weight."""
        possible, left = np.isfinite(self.log_lik), 1 - self.power

        def spare(log_rise):
            weights = special.softmax(np.exp(log_rise) * self.log_lik[possible])
            return 1 / (weights @ weights) - _EFFECTIVE * possible.sum()

        rise = left if spare(np.log(left)) > 0 else np.exp(optimize.brentq(spare, -740, np.log(left)))
        logs = np.where(possible, rise * self.log_lik, -np.inf)
        places = (np.arange(_SIZE) + self.rng.random()) / _SIZE
        kept = np.searchsorted(special.softmax(logs).cumsum()[:-1], places)
        self.u, self.z, self.log_lik, *self.given = (
            each[kept] for each in (self.u, self.z, self.log_lik, *self.given)
        )
        self.power = 1.0 if rise == left else self.power + rise
        return special.logsumexp(logs) - np.log(_SIZE)

    def found(self):
        report = self.model.linear(self.given[0])[2]
        return quantities(self.model, report, self.z[:, None], self._eta(self.given, self.z))


def _run(model, rng):
    particles, log_evidence, states = _Particles(model, rng), 0.0, []
    while len(states) < 2 * _STATES:
        if particles.power < 1:
            log_evidence += particles.heat()
        for _ in range(_SWEEPS if particles.power > 0.005 else 2):
            particles.sweep()
        states += [particles.found()] if particles.power == 1 else []
    found = {name: np.reshape([each[name] for each in states[_STATES:]], (BATCH, -1)) for name in states[0]}
    count = _SIZE * _STATES // BATCH
    return np.full((BATCH, count), log_evidence - np.log(count)), found


def anneal(model, seed):
    """Its errors are between the runs."""
    with np.errstate(all="ignore"):
        return summarise([_run(model, rng) for rng in np.random.default_rng(seed).spawn(_RUNS)])
