"""The SMC for a `SweptTarget`: from the priors to the quadratic's posterior, and from there to the true one.

Where the quadratic would hide some of the mass, as near separation, the likelihood itself is tempered.
"""

import dataclasses
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, Ints
from pytulpa.progress import Progress
from pytulpa.samplers.density import Particles
from pytulpa.samplers.kernels.sweep import Scores, Sweeper
from pytulpa.samplers.mixture import fit_mixture
from pytulpa.samplers.smc.control import SmcControl
from pytulpa.samplers.smc.effort import Request
from pytulpa.samplers.smc.limits import excess
from pytulpa.samplers.smc.lineage import Lineage
from pytulpa.samplers.smc.pool import Pool
from pytulpa.samplers.smc.population import Stage, Unvouched
from pytulpa.samplers.smc.record import Estimate, Record, Tabulation
from pytulpa.samplers.smc.swept_population import OnTarget
from pytulpa.samplers.split_frame import SplitFrame
from pytulpa.samplers.swept import Quadratic, SweptReference, SweptTarget
from pytulpa.samplers.weights import effective_share, largest_fraction, normalise, systematic
from pytulpa.threads import BLOCK_SIZE, slices

_MOST_STAGES, _FORGOTTEN, _STUCK = 1000, 0.5, 0.9  # the last two are correlations across a stage's moves
_SWEEP_SECONDS, _MOST_COPIES = 0.004, 8  # cheap sweeps get a larger population, for a more precise evidence
_SECONDS = 0.05  # worth spending, for each 1,000 particles, on precision beyond what is vouched for
_USABLE, _HEAVIEST = 0.7, 10  # the least effective share of an importance sample, and its largest weight
_SHORTER = 0.4  # this power of `ess_threshold` gives the least error in the evidence for the sweeps spent
_FEW_SCALES, _MOST_SCALES, _MOST_SOLVED, _FEWEST_EFFECTIVE = 16, 32, 200, 200
_SELECTION = 1.4  # choosing the draws can add as much error again, where there are many skewed scores
_PATIENT_MOVES, _PATIENT_SECONDS = 16, 0.4  # in a stage; and for one pass over the particles in each
_AHEAD, _EMPHASIS = 2.0, 1.3
_PILOT_SIZE, _MOST_STORED = 100, 3e7


class _Cloud(Protocol):
    """Particles that follow a density times a factor to the `power`."""

    kernel: str

    def pending(self) -> Floats:
        """The factor's log."""

    def resample(self, parents: Ints) -> None: ...

    def move(self, power: float) -> float:
        """Give the acceptance rate."""

    def slow(self) -> Floats:
        """Quantities, (k, particles), that must change before the particles count as moved."""

    def points(self, temperature: float) -> tuple[Floats, Floats]:
        """theta and the log-likelihood."""


class _OnQuadratic:
    kernel = "gibbs"

    def __init__(self, sweeper: Sweeper, state: Scores, reference: SweptReference | None = None) -> None:
        self._sweeper, self.state, self._reference = sweeper, state, reference
        self._heights = sweeper.height(state)

    def pending(self) -> Floats:
        return np.fmax(self._heights, -np.inf)

    def resample(self, parents: Ints) -> None:
        self.state, self._heights = self.state.take(parents), self._heights[parents]

    def move(self, power: float) -> float:
        self._heights = self._sweeper.sweep(self.state, power)
        return 1.0

    def slow(self) -> Floats:
        return self.pending()[None]

    def points(self, temperature: float) -> tuple[Floats, Floats]:
        assert self._reference is not None
        fixed = self.state.values.T @ self._reference.directions + self._reference.origin
        return np.hstack([fixed, self.state.own.T]), self.pending() / temperature


def pilot(quadratic: Quadratic, noise: float) -> Floats:
    """Rough draws, (scores, particles), from the priors times the quadratic. The same each time."""
    rng = np.random.default_rng(0)
    sweeper = Sweeper(rng, quadratic)
    cloud = _OnQuadratic(sweeper, sweeper.from_prior(_PILOT_SIZE, noise))
    _Path(rng, _PILOT_SIZE, SmcControl(ess_threshold=0.05), 1, lambda _: None, careful=False).cross(cloud)
    for _ in range(3):
        cloud.move(1.0)
    return cloud.state.values


class _Path:
    """Raises a cloud's power to one, and keeps the evidence and the lineages."""

    def __init__(
        self,
        rng: np.random.Generator,
        size: int,
        control: SmcControl,
        most_moves: int,
        report: Callable[[Stage], None],
        careful: bool = True,
    ) -> None:
        self._rng, self._size, self._control, self._most_moves = rng, size, control, most_moves
        self._report, self._careful = report, careful
        self.lineage, self._log_evidence, self.ess = Lineage(size), 0.0, float(size)
        self.least_moves = control.smc_min_moves

    @property
    def evidence(self) -> Estimate:
        return Estimate(self._log_evidence, math.sqrt(self.lineage.evidence_variance))

    def cross(self, cloud: _Cloud, first: Floats | float = 0.0) -> None:
        """The last stage is resampled, but not yet moved. `first` is the log weights to begin with."""
        power, stuck = 0.0, 0
        for _ in range(_MOST_STAGES):
            if np.isfinite(pending := (1 - power) * cloud.pending()).sum() < 10:
                raise Unvouched("hardly any of its starting points gave the data a positive density")
            fraction = largest_fraction(pending, self._control.ess_threshold**_SHORTER)
            weights, log_mean = normalise(fraction * pending + first)
            order = np.argsort(pending)
            parents = order[systematic(weights[order], self._size, self._rng.random())]
            self.lineage.descend(weights, parents)
            cloud.resample(parents)
            self._log_evidence += log_mean
            rise = fraction * (1 - power)
            self.ess, power, first = 1 / float(weights @ weights), power + rise, 0.0
            if fraction == 1:
                return
            rates, memory = self.refresh(cloud, power, rise=rise)
            self._report(Stage(power, self.ess, len(rates), float(np.mean(rates)), cloud.kernel))
            if (stuck := stuck + 1 if memory > _STUCK and self._careful else 0) > 2:
                raise Unvouched("the particles stopped mixing")
        raise Unvouched(f"{_MOST_STAGES} stages did not reach the posterior")

    def refresh(
        self, cloud: _Cloud, power: float, share: float = 1.0, rise: float = 0.0
    ) -> tuple[list[float], float]:
        """Move until the particles forget, or have made this `share` of a stage's moves.

        The weights of a further `rise` must be forgotten too. A few particles that have found a strong effect
        can hold most of those, and hardly show in the ranks.
        """

        def marks() -> Floats:
            weights = normalise(_AHEAD * rise * cloud.pending())[0] if rise else np.zeros(self._size)
            scaled = (weights - weights.mean()) / max(float(weights.std()), 1e-12)
            return np.vstack([_standard_ranks(cloud.slow()), _EMPHASIS * scaled])

        before, memory = marks(), 1.0
        rates: list[float] = []
        while len(rates) < self.least_moves or (
            memory > _FORGOTTEN and len(rates) < share * self._most_moves
        ):
            rates.append(cloud.move(power))
            memory = float((before * marks()).mean(axis=1).max())
        return rates, memory


def _standard_ranks(values: Floats) -> Floats:
    """A row that is constant, but for rounding, has nothing to forget."""
    ranks = (np.argsort(np.argsort(values)) + 0.5) / values.shape[1] - 0.5
    return math.sqrt(12) * ranks * (np.ptp(values, axis=1, keepdims=True) > 1e-6)


def run_swept(
    rng: np.random.Generator,
    target: SweptTarget,
    stops: Sequence[float],
    size: int,
    most_moves: int,
    control: SmcControl,
    request: Request,
    progress: Progress,
) -> tuple[tuple[Record, ...], pd.DataFrame]:
    """Give the record at each stop, which is reached from the priors on its own, and the stages."""
    records: list[Record] = []
    stages = []

    def report(stage: Stage) -> None:
        stages.append(stage := dataclasses.replace(stage, temperature=stage.temperature * stop))
        climbed = 1 / (1 - math.log(stage.temperature / stop))
        progress.update((len(records) + climbed) / len(stops), f"temperature {stage.temperature:.3g}")
        if control.verbose:
            print(stage.in_words(len(stages)), file=sys.stderr)

    wanted = request if target.has_prior_density else Request(request.n_draws)
    for stop in stops:
        record = _Run(rng, target, stop, size, most_moves, control, wanted, report).record()
        unknown = dataclasses.replace(record, statistic=Estimate(math.nan, math.nan))
        records.append(record if target.has_prior_density else unknown)
    return tuple(records), pd.DataFrame([dataclasses.asdict(stage) for stage in stages])


@dataclass(frozen=True, eq=False)
class _Run:
    rng: np.random.Generator
    target: SweptTarget
    stop: float
    size: int
    most_moves: int
    control: SmcControl
    request: Request
    report: Callable[[Stage], None]

    def _path(self, size: int) -> _Path:
        return _Path(self.rng, size, self.control, self.most_moves, self.report)

    def record(self) -> Record:
        reference = self.target.reference(self.stop)
        sweeper, rest = Sweeper(self.rng, reference.quadratic), reference.rest
        size = self.size * min(max(int(_SWEEP_SECONDS / (1000 * sweeper.cost)), 1), _MOST_COPIES)
        noise = None if rest is None else float(rest.noise(reference.origin[None])[0])
        first, path = _OnQuadratic(sweeper, sweeper.from_prior(size, noise), reference), self._path(size)
        path.cross(first)
        self.report(Stage(1.0, path.ess, len(path.refresh(first, 1.0, 0.1)[0]), 1.0, first.kernel))
        so_far = self._sharpened(path.evidence, sweeper, first.state, noise)
        if rest is None:
            return self._by_moves(first, path, so_far, sweeper.cost, moved=True)
        seconds = self.target.cost + 2e-7 * self.target.dim
        count = min(2 * size, self.size * min(max(int(_SECONDS / (1000 * seconds)), 2), _MOST_COPIES))
        states = [first.state.take(np.arange(size))]
        if count > size:
            path.refresh(first, 1.0, 0.1)
            states.append(first.state)
        chosen = self.rng.permutation(size * len(states))[:count]
        second = OnTarget(
            self.rng, self.target, self.stop, reference, sweeper, Scores.joined(states).take(chosen)
        )
        onward = self._path(self.size)
        if second.hides_mass():
            so_far, start = Estimate(0.0, 0.0), sweeper.from_prior(self.size, noise)
            second = OnTarget(self.rng, self.target, self.stop, reference, sweeper, start, trusted=False)
            if rest.confounded and isinstance(rest.frame, SplitFrame):
                # A mode in which the scores take a term's place is entered too seldom to show in the memory.
                affordable = int(_PATIENT_SECONDS / (1000 * (seconds + rest.frame.cost)))
                onward.least_moves = max(onward.least_moves, min(affordable, _PATIENT_MOVES, self.most_moves))
        elif record := self._by_importance(second, path.lineage.family[chosen % size], so_far):
            return record
        second.resample(np.arange(self.size))
        onward.cross(second, second.log_weights[: self.size])
        return self._by_moves(second, onward, _product(so_far, onward.evidence), 4 * seconds)

    def _sharpened(self, by_path: Estimate, sweeper: Sweeper, state: Scores, noise: float | None) -> Estimate:
        """Where the scales are few, importance sampling of them alone gives a far better evidence."""
        scales, size = sweeper.scales(state), sweeper.size
        count = min(
            int(_SECONDS * self.size / 1000 / (1e-6 + 5e-9 * size**2 + 2e-10 * size**3)), 8 * self.size
        )
        count = max(count, self.size) if scales.shape[1] <= _FEW_SCALES and size <= _MOST_SOLVED else count
        if len(sweeper.normal) < size or scales.shape[1] > _MOST_SCALES or count < self.size:
            return by_path
        proposal = fit_mixture(self.rng, scales, np.ones(len(scales)), several=False).widened()
        draws = proposal.sample(self.rng, 2 * count)[::2]
        parts = [
            sweeper.log_marginal(draws[part], noise) for part in slices(count, 4 * BLOCK_SIZE // size**2 + 16)
        ]
        log_weights = np.concatenate(parts) - proposal.log_density(draws)
        if (share := effective_share(log_weights)) * count < _FEWEST_EFFECTIVE:
            return by_path
        own = Estimate(normalise(log_weights)[1], math.sqrt(max(1 / share - 1, 1e-12) / count))
        # Either can miss mass, and neither invents it. The path does so where strong effects set in abruptly.
        gap = (own.value - by_path.value) / math.hypot(own.mcse, by_path.mcse)
        return own if gap > 4 or (gap > -4 and own.mcse < by_path.mcse) else by_path

    def _tabulate(self, theta: Floats, log_lik: Floats, weights: Floats, families: Ints) -> Tabulation:
        pool = Pool(weights, np.empty((len(weights), 0)), families=families)
        return Tabulation(
            self.target, Particles(theta, theta, log_lik, log_lik), pool, self.request.statistic
        )

    def _by_importance(self, cloud: OnTarget, families: Ints, so_far: Estimate) -> Record | None:
        log_weights = cloud.pending() + cloud.log_weights
        if (share := effective_share(log_weights)) < _USABLE:
            return None
        weights, log_mean = normalise(log_weights)
        if weights.max() * len(weights) > _HEAVIEST:
            return None
        table = self._tabulate(*cloud.points(self.stop), weights * len(weights), families)
        evidence = _product(so_far, Estimate(log_mean, table.means.mass_error))
        if excess(_SELECTION * table.worst_mean_error, evidence.mcse, self.request.n_draws) > 1:
            return None
        self.report(Stage(1.0, share * len(weights), 1, share, "importance"))
        return self._chosen(table, evidence)

    def _by_moves(
        self, cloud: _Cloud, path: _Path, evidence: Estimate, seconds: float, moved: bool = False
    ) -> Record:
        """Keep states that the particles pass through, a few moves apart."""
        states, rates, more, family = [cloud.points(self.stop)] * moved, [], 2 - moved, path.lineage.family
        room = max(int(_MOST_STORED / (len(family) * self.target.dim)), 2)
        while more > 0:
            for _ in range(more):
                rates += path.refresh(cloud, 1.0, 0.1)[0]
                states = [*states, cloud.points(self.stop)][-room:]
            theta, log_lik = map(np.concatenate, zip(*states, strict=True))
            table = self._tabulate(theta, log_lik, np.ones(len(theta)), np.tile(family, len(states)))
            needed = excess(_SELECTION * table.worst_mean_error, 0.0, self.request.n_draws)
            affordable = _SECONDS * self.size / 1000 / (seconds * len(family) * len(rates) / len(states))
            wished = min(len(states) * table.shortfall(0.0, self.size) ** 2, affordable)
            more = math.ceil(min(max(len(states) * needed**2, math.floor(wished)), 3 * len(states)))
            more = (more - len(states)) * (len(rates) < 4 * self.most_moves)
        if (ratio := excess(1.1 * table.worst_mean_error, evidence.mcse, self.request.n_draws)) > 1:
            raise Unvouched(
                f"its errors stayed at {evidence.mcse:.2g} in the log evidence and "
                f"{table.worst_mean_error:.2g} posterior SDs in a mean",
                ratio,
            )
        self.report(Stage(1.0, path.ess, len(rates), float(np.mean(rates)), cloud.kernel))
        return self._chosen(table, evidence)

    def _chosen(self, table: Tabulation, evidence: Estimate) -> Record:
        """Choosing the draws again costs far less than sampling again."""
        for _ in range(4):
            record = table.record(self.rng, self.stop, evidence, self.request.n_draws)
            if excess(np.fmax.reduce(record.summary_mcse, initial=0), 0.0, self.request.n_draws) <= 1:
                break
        return record


def _product(first: Estimate, second: Estimate) -> Estimate:
    return Estimate(first.value + second.value, math.hypot(first.mcse, second.mcse))
