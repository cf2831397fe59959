"""The SMC for a `SplitFrame`. Each recorded temperature is reached from its own reference.

Where the reference is close, its draws are an importance sample. Otherwise they cross a geometric bridge.
"""

import dataclasses
import math
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.polynomial.legendre import legvander

from pytulpa.arrays import Floats, Ints
from pytulpa.criteria import pareto_k
from pytulpa.progress import Progress
from pytulpa.samplers.density import Particles
from pytulpa.samplers.smc.control import SmcControl
from pytulpa.samplers.smc.effort import Request
from pytulpa.samplers.smc.limits import excess
from pytulpa.samplers.smc.lineage import Lineage
from pytulpa.samplers.smc.pool import Pool
from pytulpa.samplers.smc.population import Stage, Unvouched
from pytulpa.samplers.smc.record import Estimate, Record, Tabulation
from pytulpa.samplers.smc.split_moves import SplitMover
from pytulpa.samplers.smc.split_population import Given, Points, SplitDensity
from pytulpa.samplers.split_frame import SplitFrame
from pytulpa.samplers.target import Target
from pytulpa.samplers.weights import effective_share, largest_fraction, normalise, systematic

# Shares of the draws whose noise is wider, and by how much, over the root of its size. They bound the weights.
_WIDE_SHARES, _WIDENINGS = np.array([0.92, 0.06, 0.02]), np.array([0.0, 1.5, 4.0])
_CLOSE, _USABLE = (
    0.4,
    0.08,
)  # effective shares: of a reference that needs no refitting, and of one that needs no moves
_HEAVY_TAIL = 0.7  # Pareto's k (Vehtari et al. 2024)
_MOST_HELD = (
    40  # coordinates of the noise, beyond which a fitted reference is no better than the standard one
)
_QUIET, _NOISY = (
    0.7,
    2.5,
)  # variances of the log weights from the noise: harmless, and too much to refit under
_ADAPTING_SECONDS, _ADAPTING_ROUNDS = 1.5, (3, 10)
_MOST_CROSSINGS = 8
_SECONDS = 0.03  # worth spending, for each 1,000 particles, on precision beyond what is vouched for
_EVIDENCE_WANTED = 0.08  # nats, with 1,000 particles
_MOST_TIES = 0.03  # of the draws. They upset Pareto smoothing
_MOST_STORED = 3e7  # coordinates of pooled points
_MOST_STAGES, _FORGOTTEN, _STUCK = 500, 0.35, 0.9  # the last two are correlations across a stage's moves
_MOST_SQUARES = 16


def run_split(
    rng: np.random.Generator,
    target: Target,
    stops: Sequence[float],
    size: int,
    most_moves: int,
    control: SmcControl,
    request: Request,
    progress: Progress,
) -> tuple[tuple[Record, ...], pd.DataFrame]:
    """Give the record at each stop, and the stages."""
    records, stages = [], []

    def report(stage: Stage) -> None:
        stages.append(stage)
        progress.update(
            (len(records) + stage.temperature / stop) / len(stops), f"temperature {stage.temperature:.3g}"
        )
        if control.verbose:
            print(
                f"stage {len(stages)}: temperature {stage.temperature:.4g}, ESS {stage.ess:.0f}, {stage.moves} moves ({stage.kernel}), acceptance {stage.acceptance:.2f}",
                file=sys.stderr,
            )

    for stop in stops:
        frame = target.frame(stop)
        assert isinstance(frame, SplitFrame)
        records.append(
            _Bridge(
                rng, SplitDensity.of(target, frame, stop), size, most_moves, control, request, report
            ).record()
        )
    return tuple(records), pd.DataFrame([dataclasses.asdict(stage) for stage in stages])


class _Crossing(NamedTuple):
    points: Points
    mover: SplitMover
    lineage: Lineage
    evidence: Estimate
    ess: float


def _has_heavy_tail(log_weights: Floats) -> bool:
    """By Pareto's k. Above a half the variance may be infinite, which matters if one weight is much of its estimate."""
    weights = normalise(log_weights)[0]
    if weights.max() * len(weights) < 8:
        return False
    return pareto_k(log_weights) > (0.5 if weights.max() ** 2 > 0.2 * (weights @ weights) else _HEAVY_TAIL)


class _Bridge:
    def __init__(
        self,
        rng: np.random.Generator,
        density: SplitDensity,
        size: int,
        most_moves: int,
        control: SmcControl,
        request: Request,
        report: Callable[[Stage], None],
    ) -> None:
        self._rng, self._density, self._size, self._most_moves = rng, density, size, most_moves
        self._control, self._request, self._report = control, request, report
        # WBIC's error is that of the mean log-likelihood, which is widest when tempered.
        self._sharpen = density.temperature < 1
        self._room = max(int(_MOST_STORED / (size * density.target.dim)), 2)

    @property
    def _pass_seconds(self) -> float:
        return 1000 * self._density.cost

    def record(self) -> Record:
        """Try the frames' own reference, then one refitted to the posterior, and then moves."""
        frames, usable = self._density.frames, max(_USABLE, 1.5 / self._room)
        cliffs = self._can_be_exact and any(frame.needs_exact for frame in frames)
        if any(frame.may_have_tails for frame in frames) and frames[0].n_global <= _MOST_HELD:
            self._density = self._density.with_noise(frames[0].n_noise - frames[0].n_global)
        if not cliffs and (record := self._by_importance(max(_CLOSE, usable))):
            return record
        for _ in range(2):
            refitted = self._refit(cliffs)
            if record := self._by_importance(usable):
                return record
            if not refitted:
                break
        points, log_weights, _ = self._latest
        if np.isfinite(log_weights).sum() < 10:
            raise Unvouched("hardly any of its starting points gave the data a positive density")
        return self._by_moves(*self._cross_enough(points, log_weights))

    @property
    def _can_be_exact(self) -> bool:
        frame = self._density.frames[0]
        return frame.n_exact > 0 and frame.n_noise - frame.n_exact <= _MOST_HELD

    def _refit(self, cliffs: bool) -> bool:
        """Integrate out the noise if it is the trouble, and fit a reference to all that is held. Say if that was done."""
        density, frame = self._density, self._density.frames[0]
        if frame.n_global <= _MOST_HELD:
            density = density.with_noise(frame.n_noise - frame.n_global)
        variance = math.inf if cliffs or density.exact else density.noise_variance(self._rng)
        if (
            variance > (_NOISY if 1000 * frame.exact_cost > _ADAPTING_SECONDS else _QUIET)
            and self._can_be_exact
        ):
            density = dataclasses.replace(density.with_noise(frame.n_exact), exact=True)
        elif variance > _NOISY or not density.n_held:
            return False
        count = min(200 + 50 * density.n_held, 1000)
        rounds = int(np.clip(_ADAPTING_SECONDS / (count * density.cost), *_ADAPTING_ROUNDS))
        self._density = density.adapted(self._rng, count, rounds)
        return True

    def _draw(self) -> tuple[Points, Floats, Floats]:
        """Antithetic pairs from the reference, their log weights, and their control variates."""
        rng, density, count = self._rng, self._density, self._size
        modes, held = density.sample_held(rng, count)
        widths = 1 + _WIDENINGS * (not density.exact) / math.sqrt(density.n_noise + 2)
        scales = rng.choice(widths, count // 2, p=_WIDE_SHARES).repeat(2)
        points = Points(
            modes,
            held,
            np.empty((count, density.n_noise)),
            np.empty((count, density.target.dim)),
            *np.empty((2, count)),
        )
        parts: dict[int, tuple[Ints, Floats]] = {}

        def work(rng: np.random.Generator, which: Ints) -> None:
            z = np.empty((density.n_noise, len(which)))
            z[:, ::2] = rng.standard_normal((len(z), len(which) // 2)) * scales[which[::2]]
            np.negative(z[:, ::2], out=z[:, 1::2])
            given = density.given(modes[which[0]], held[which])
            points.put(which, own := given.evaluate(z))
            parts[which[0]] = which, self._noise_controls(given, own)

        density.in_blocks(rng, modes, work)
        where, columns = map(np.concatenate, zip(*parts.values(), strict=True))
        columns = columns[np.argsort(where)]
        radius, size = columns[:, 0] + density.n_noise, density.n_noise
        layers = np.log(_WIDE_SHARES) - size * np.log(widths) + np.outer(radius / 2, 1 - widths**-2.0)
        log_core = -scipy.special.logsumexp(
            layers, axis=1
        )  # the standard normal's density over the mixture's
        return points, points.log_remainder + log_core, np.column_stack([np.exp(log_core), columns])

    def _noise_controls(self, given: Given, points: Points) -> Floats:
        """With mean zero under the reference; then the one with mean zero under the posterior."""
        squares = np.square(points.noise.T) - 1
        of_prior = np.einsum("ip,ip->p", given.prior_shares(), squares)
        sharpened = given.sharpened(points) if self._sharpen else np.zeros(len(points))
        return np.column_stack([squares.sum(axis=0), of_prior, *squares[-_MOST_SQUARES:], sharpened])

    def _held_controls(self, points: Points) -> Floats:
        """Legendre's polynomials of the ranks, which can follow a step, and indicators of the modes."""
        density, columns = self._density, []
        for number, reference in enumerate(density.references):
            own = (points.mode == number) / density.shares[number]
            u, core = reference.core(points.held, reference.log_density(points.held))
            ranks, count = scipy.special.erf(u / math.sqrt(2)), u.shape[1]
            shapes = legvander(ranks, 8 if count < 3 else 4 if count < 7 else 2)[..., 1:].reshape(
                len(u), -1 if count else 0
            )
            first, second = np.triu_indices(count if count < 7 else 0, 1)
            columns += [
                own * core - 1,
                (own * core)[:, None] * np.hstack([u**2 - 1, shapes, ranks[:, first] * ranks[:, second]]),
            ]
        return np.column_stack(columns)

    def _tabulate(self, thetas: list[Floats], log_liks: list[Floats], pool: Pool) -> Tabulation:
        theta, log_lik = (
            parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in (thetas, log_liks)
        )
        return Tabulation(
            self._density.target, Particles(theta, theta, log_lik, log_lik), pool, self._request.statistic
        )

    def _wanted(self, done: int, table: Tabulation, evidence_error: float, seconds: float) -> int:
        """How many rounds to add. Precision beyond what is vouched for is bought only while it is cheap."""
        needed = max(
            excess(1.15 * table.worst_mean_error, 0.0, self._request.n_draws),
            table.log_lik_error / 0.5 * self._sharpen,
        )
        needed = max(needed, evidence_error / _EVIDENCE_WANTED * math.sqrt(min(self._size / 1000, 1)))
        wished = min(done * table.shortfall(evidence_error, self._size) ** 2, _SECONDS / seconds)
        return math.ceil(min(max(done * needed**2, math.floor(wished)), 3 * done, self._most_moves)) - done

    def _by_importance(self, least: float) -> Record | None:
        """Give up if the draws' effective share is under `least`."""
        first, log_weights, columns = self._latest = self._draw()
        if effective_share(log_weights) < least:
            return None
        thetas, log_liks, held = [first.theta], [first.log_lik], self._held_controls(first)
        more = max(self._control.smc_min_moves - 1, min(self._most_moves - 1, 1))
        while True:
            for _ in range(more):
                points, own, more_columns = self._draw()
                thetas, log_liks = [*thetas, points.theta], [*log_liks, points.log_lik]
                log_weights, columns = np.append(log_weights, own), np.vstack([columns, more_columns])
                held = np.vstack([held, self._held_controls(points)])
            weights, log_mean = normalise(log_weights)
            share, count = effective_share(log_weights), len(thetas)
            if share < least or _has_heavy_tail(log_weights):
                return None
            ties = np.maximum(weights * self._request.n_draws - 1, 0).sum() / self._request.n_draws
            if (more := 1) and ties > _MOST_TIES and count < min(self._room, self._most_moves):
                continue
            core, weights = columns[:, :1], weights * len(weights)
            controls = [
                core - 1,
                weights[:, None] * columns[:, -1:],
                core * columns[:, 1:3],
                core * held,
                core * columns[:, 3:-1],
            ]
            table = self._tabulate(thetas, log_liks, Pool(weights, np.hstack(controls), unit=2))
            evidence = Estimate(
                log_mean + math.log(table.means.mass), table.means.mass_error + 1e-14 * abs(log_mean) + 1e-12
            )
            more = min(
                self._wanted(count, table, evidence.mcse, self._pass_seconds * (1 + self._sharpen)),
                self._room - count,
            )
            if more <= 0:
                break
        if excess(1.1 * table.worst_mean_error, evidence.mcse, self._request.n_draws) > 1:
            return None
        self._report(Stage(self._density.temperature, share * self._size, count, share, "importance"))
        return table.record(self._rng, self._density.temperature, evidence, self._request.n_draws)

    def _cross_enough(self, points: Points, log_weights: Floats) -> _Crossing:
        """Average the evidence over as many independent crossings as its error needs."""
        first = self._cross(points, log_weights)
        wanted = _EVIDENCE_WANTED * math.sqrt(max(1000 / self._size, 1))
        count = min(math.ceil((first.evidence.mcse / wanted) ** 2), _MOST_CROSSINGS)
        estimates = [first.evidence, *(self._cross(*self._draw()[:2]).evidence for _ in range(count - 1))]
        shares, log_mean = normalise(np.array([each.value for each in estimates]))
        spread = ((shares - 1 / len(shares)) ** 2).sum() * len(shares) / max(len(shares) - 1, 1)
        stated = np.mean([each.mcse**2 for each in estimates]) / len(estimates)
        return first._replace(evidence=Estimate(log_mean, math.sqrt(max(spread, stated))))

    def _cross(self, points: Points, log_weights: Floats) -> _Crossing:
        """Raise the remainder's power to one. The last stage is resampled, but not yet moved."""
        rng, mover, lineage = self._rng, SplitMover(self._rng, self._density), Lineage(self._size)
        lineage.descend(
            np.full(self._size, 1 / self._size), np.arange(self._size) // 2 * 2
        )  # pairs are one family
        log_core = np.where(log_weights > -np.inf, log_weights - points.log_remainder, -np.inf)
        share, log_evidence, stuck = 0.0, 0.0, 0
        for _ in range(_MOST_STAGES):
            rise = (1 - share) * (
                fraction := largest_fraction((1 - share) * points.log_remainder, self._control.ess_threshold)
            )
            weights, log_mean = normalise(rise * points.log_remainder + (log_core if share == 0 else 0))
            order = np.argsort(points.log_remainder)
            parents = np.sort(order[systematic(weights[order], self._size, rng.random())])
            lineage.descend(weights, parents)
            points, share, log_evidence, ess = (
                points.take(parents),
                share + rise,
                log_evidence + log_mean,
                1 / float(weights @ weights),
            )
            if fraction == 1:
                return _Crossing(
                    points,
                    mover,
                    lineage,
                    Estimate(log_evidence, math.sqrt(lineage.evidence_variance)),
                    ess,
                )
            rates, memory = self._refresh(mover, points, share)
            self._report(
                Stage(self._density.temperature * share, ess, len(rates), float(np.mean(rates)), "split hmc")
            )
            if (stuck := stuck + 1 if memory > _STUCK else 0) > 2:
                raise Unvouched("the particles stopped mixing")
        raise Unvouched(f"{_MOST_STAGES} stages did not reach the posterior")

    def _refresh(self, mover: SplitMover, points: Points, share: float) -> tuple[list[float], float]:
        """Move until the next weights have forgotten the last."""
        before, rates, memory = (
            scipy.special.ndtri((np.argsort(np.argsort(points.log_remainder)) + 0.5) / len(points)),
            [],
            1.0,
        )
        while len(rates) < self._control.smc_min_moves or (
            memory > _FORGOTTEN and len(rates) < self._most_moves
        ):
            rates.append(mover.move(points, share))
            memory = float(np.corrcoef(before, np.argsort(np.argsort(points.log_remainder)))[0, 1])
        return rates, memory

    def _by_moves(
        self, points: Points, mover: SplitMover, lineage: Lineage, evidence: Estimate, ess: float
    ) -> Record:
        """Keep every state that the particles pass through, once they have forgotten their ancestors."""
        rates, _ = self._refresh(mover, points, 1.0)
        thetas, log_liks, controls, more = [], [], [], 1
        while more > 0:
            for _ in range(more):
                rates += [mover.move(points, 1.0)] if thetas else []
                thetas, log_liks = (
                    [*thetas, points.theta.copy()][-self._room :],
                    [*log_liks, points.log_lik.copy()][-self._room :],
                )
                controls = [*controls, self._sharpened(points)][-self._room :]
            pool = Pool(
                np.ones(self._size * len(thetas)),
                np.concatenate(controls)[:, None],
                families=np.tile(lineage.family, len(thetas)),
            )
            table = self._tabulate(thetas, log_liks, pool)
            more = min(
                self._wanted(len(thetas), table, 0.0, 8 * self._pass_seconds), self._most_moves - len(rates)
            )
        if (ratio := excess(1.1 * table.worst_mean_error, evidence.mcse, self._request.n_draws)) > 1:
            raise Unvouched(
                f"its errors stayed at {evidence.mcse:.2g} in the log evidence and "
                f"{table.worst_mean_error:.2g} posterior SDs in a mean",
                ratio,
            )
        self._report(Stage(self._density.temperature, ess, len(rates), float(np.mean(rates)), "split hmc"))
        return table.record(self._rng, self._density.temperature, evidence, self._request.n_draws)

    def _sharpened(self, points: Points) -> Floats:
        column = np.zeros(len(points))

        def work(_: np.random.Generator, which: Ints) -> None:
            own = points.take(which)
            column[which] = self._density.given(own.mode[0], own.held).sharpened(own)

        if self._sharpen:
            self._density.in_blocks(self._rng, points.mode, work)
        return column
