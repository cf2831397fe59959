"""The global search over the hyperparameters, with the latent values integrated out.

Given the hyperparameters, a log-concave model has one mode, so others can lie only in the hyperparameters.
Each SD therefore starts from complete pooling and from none, whatever its prior says. Fellner and Schall's
update is monotone, so those starts reach the innermost and the outermost mode. Newton's method finishes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytulpa.approximation.boundary import balance_barrier, with_barrier
from pytulpa.approximation.charts import StatedChart
from pytulpa.approximation.conditional import Normals, best_fits, can_tilt, is_exactly_normal, laplace_fits
from pytulpa.approximation.joint import Joint
from pytulpa.approximation.modes import NEGLIGIBLE, search_modes
from pytulpa.approximation.newton import climb
from pytulpa.approximation.starts import feasible_start
from pytulpa.arrays import Floats, niederreiter_points

# Changes in the log of an SD that starts at half the predictor's natural scale.
_UNPOOLED, _POOLED, _LITTLE_NOISE = 3.0, -3.5, -5.0
_LESS_NOISE, _MOST_STAND_INS = 1.3, 4
_MOST_UPDATES, _LONGEST_UPDATE, _SMALL_UPDATE, _SAME_PLACE = 14, 2.5, 0.12, 0.4
_SEARCH_SECONDS = 0.3  # for one update of all the starts, beyond which the SDs start high or low all together
_ROUGH = 0.5  # nats: how near the mode the latent values need be, to update the hyperparameters
_FALL = 5.0  # nats, beyond which an update is taken back
_LEAST_CURVATURE = 0.25  # a log SD's prior is almost straight in its tails
_ABSURD = 100.0  # times the joint density's curvature
_LONGEST_STEP, _STEPS = 1.5, (np.ones(1), np.full(1, 0.4), np.full(1, 0.1))
_NEAR_ENOUGH, _MOST_STEPS = 0.2, 30  # nats. A frame need not be centred on the mode
_COMPASS_STEPS, _COMPASS_SECONDS = np.array([0.05, 0.2, 0.7, 2.0, 5.0]), 1e-3  # the second is for one fit
_DISTINCT, _MARGIN = 3.0, 3.0  # nats between two ends; and log SDs about them all
_FEW_STEPS = 12  # of Newton's method, for a point that may be hopeless
_WAYPOINTS, _SCATTER_SECONDS = 7, 0.1
_SCATTERED, _MOST_SCATTERED, _MOST_PEAKS = 30, 300, 10  # the first is for one hyperparameter
_SEARCH_POWER = 0.2  # of the barrier, while it is not known which rows bind


@dataclass(frozen=True, eq=False)
class HyperMode:
    joint: Joint  # with a barrier, if the link's boundary binds
    fit: Normals  # of one row
    precision: Floats  # of the hyperparameters
    converged: bool
    steps: int  # of Newton's method

    @property
    def hyper(self) -> Floats:
        return self.fit.theta[0, self.joint.n_latent :]

    @property
    def log_mass(self) -> float:
        """Laplace's approximation to the log evidence."""
        return float(self.fit.heights[0] - np.linalg.slogdet(self.precision / (2 * np.pi))[1] / 2)

    def explains(self, theta: Floats, reach: float) -> bool:
        """Whether the hyperparameters and fixed effects of `theta` are within `reach` SDs of these."""
        gap = theta - self.fit.theta[0]
        hyper, fixed = gap[self.joint.n_latent :], gap[self.joint.dense] @ self.fit.dense_factor[0]
        return bool(hyper @ self.precision @ hyper + fixed @ fixed < reach**2 * max(len(hyper) / 2, 1))


def scan(joint: Joint, temperature: float) -> list[Normals]:
    """A point near each mode, however little mass it holds, the highest first."""
    barred = searchable(joint, temperature)
    ends = rest_from(barred, search_starts(joint, temperature), temperature)
    if any(_stands_apart(barred, end, ends[0], temperature) for end in reversed(ends)):
        # Where there are two modes, there may be more between and beside them.
        ends = rest_from(barred, _scattered_starts(barred, ends, temperature), temperature, known=ends)
    if len(ends) > 1 and _fit_cost(joint) < _COMPASS_SECONDS and (chart := StatedChart.of(joint)).parts:
        # A tight prior on raw columns bends the way to a mode, which the updates above cannot follow.
        ends += [_compass_search(barred, chart, end, temperature) for end in ends]
    return sorted(ends, key=lambda fit: -fit.heights[0])


def _fit_cost(joint: Joint) -> float:
    return joint.algebra.pattern.cost + 40 * joint.cost


def _stands_apart(joint: Joint, end: Normals, best: Normals, temperature: float) -> bool:
    """Whether the straight way up from `end` has a dip. Without one, its start only stopped short."""
    if end.heights[0] > best.heights[0] - _DISTINCT:
        return False
    between = end.theta + np.linspace(0, 1, _WAYPOINTS + 2)[1:-1, None] * (best.theta - end.theta)
    heights = np.concatenate(
        [end.heights, laplace_fits(joint, between, temperature, _ROUGH, _FEW_STEPS).heights, best.heights]
    )
    return not (np.diff(heights) > -_ROUGH).all()


def _scattered_starts(joint: Joint, ends: list[Normals], temperature: float) -> Floats:
    """The local peaks among points spread over a box about the `ends` (topographical search)."""
    size, known = joint.n_latent, np.vstack([end.theta for end in ends])
    dim, corners = joint.dim - size, np.vstack([known, joint.start])[:, size:]
    cost = _fit_cost(joint) * (1 if is_exactly_normal(joint) else _FEW_STEPS)
    count = int(min(_SCATTERED * dim * dim, _MOST_SCATTERED, _SCATTER_SECONDS / cost))
    if count < 4 * dim + 2:
        return known[:0]
    low, high = corners.min(axis=0) - _MARGIN, corners.max(axis=0) + _MARGIN
    unit = niederreiter_points(np.arange(float(count)), dim)
    hyper = low + unit * (high - low)
    starts = known[np.linalg.norm(hyper[:, None] - known[:, size:], axis=2).argmin(axis=1)]
    starts[:, size:] = hyper
    fits = laplace_fits(joint, starts, temperature, _ROUGH, _FEW_STEPS)
    neighbours = np.argsort(np.linalg.norm(unit[:, None] - unit, axis=2), axis=1)[:, 1 : dim + 2]
    peaks = np.flatnonzero(fits.heights > fits.heights[neighbours].max(axis=1))
    return fits.theta[peaks[np.argsort(-fits.heights[peaks])[:_MOST_PEAKS]]]


def _compass_search(joint: Joint, chart: StatedChart, fit: Normals, temperature: float) -> Normals:
    """Take the best move along any one of the `chart`'s axes, for as long as that gains."""
    size = joint.n_latent
    moves = np.kron(np.eye(joint.dim - size), np.append(_COMPASS_STEPS, -_COMPASS_STEPS)[:, None])
    for _ in range(2 * _MOST_STEPS):
        hyper = fit.theta[0, size:]
        points = chart.forward(np.vstack([chart.inverse(hyper[None]) + moves, chart.starts(hyper)]))[0]
        starts = np.column_stack([fit.theta[:, :size].repeat(len(points), axis=0), points])
        fits = laplace_fits(joint, starts, temperature, _ROUGH)
        if not fits.heights.max() > fit.heights[0] + _NEAR_ENOUGH:
            break
        fit = fits.take([int(fits.heights.argmax())])
    return fit


def searchable(joint: Joint, temperature: float) -> Joint:
    return joint if joint.smooth else with_barrier(joint, _SEARCH_POWER, temperature)


def hyper_modes(joint: Joint, ends: list[Normals], temperature: float) -> list[HyperMode]:
    """From the ends of a scan, the modes that hold mass, the largest first."""
    modes: list[HyperMode] = []
    for end in ends:
        hopeless = end.heights[0] < ends[0].heights[0] - 2 * NEGLIGIBLE
        if not hopeless and not any(mode.explains(end.theta[0], 3) for mode in modes):
            mode = _finish(joint, end, temperature)
            if mode.fit.heights[0] > -np.inf and not any(
                other.explains(mode.fit.theta[0], 2) for other in modes
            ):
                modes.append(mode)
    modes.sort(key=lambda mode: -mode.log_mass)
    modes += _without_noise(joint, modes, temperature)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - NEGLIGIBLE]


def _without_noise(joint: Joint, modes: list[HyperMode], temperature: float) -> list[HyperMode]:
    """Stand-ins for modes, along the plateau where the effects take the dispersion's place.

    Unless the response is normal, fits along a mode's straight axes say nothing of that plateau.
    """
    absorbs = 2 * joint.latent.size > len(joint.likelihood.source.rows.y)
    absorbs |= len(joint.scales) == 1 and not joint.likelihood.family.log_concave
    if not (modes and joint.has_dispersion and absorbs and joint.smooth) or is_exactly_normal(joint):
        return []
    found, theta = list[HyperMode](), modes[0].fit.theta
    for _ in range(_MOST_STAND_INS):
        ends = rest_from(
            joint, theta - _LESS_NOISE * np.eye(1, joint.dim, joint.own.start), temperature, held=1
        )
        if not ends or ends[0].heights[0] < modes[0].fit.heights[0] - NEGLIGIBLE / 2:
            break
        theta = ends[0].theta
        if not any(mode.explains(theta[0], 2) for mode in modes):
            found.append(_finish(joint, ends[0], temperature, most_steps=0))
            found[-1].precision[0, 0] += 2 * np.pi / _LESS_NOISE**2  # it stands for its own stretch alone
    return found


def search_starts(joint: Joint, temperature: float) -> Floats:
    plain, bases = joint.without_terms(), joint.start[None]
    if not (joint.log_concave and joint.smooth):
        points = [mode.point for mode in search_modes(plain, temperature)] * (not joint.log_concave)
        if not joint.smooth:  # a mode may lie on the boundary
            points = [feasible_start(plain)]
        bases = np.tile(joint.start, (len(points), 1))
        bases[:, : joint.size], bases[:, joint.own] = np.hsplit(np.array(points), [joint.size])
    sds = joint.own.stop + np.flatnonzero(joint.latent.scales)
    high = np.vstack([np.ones(len(sds)), np.zeros(len(sds)), np.eye(len(sds)), 1 - np.eye(len(sds))])
    affordable = len(high) * _fit_cost(joint) < _SEARCH_SECONDS
    high = np.unique(high if affordable else high[:2], axis=0) if len(sds) else high[:1]
    starts = np.tile(bases[0], (len(high), 1))
    starts[:, sds] += np.where(high, _UNPOOLED, _POOLED)
    scores = joint.prior.scores(bases[0, : joint.size])[joint.prior.df > 0]
    in_conflict = scores @ scores > joint.size + 8
    if joint.has_dispersion and joint.least_squares:
        # Pooling depends on the SDs' ratio to the noise. Wide noise can also absorb a prior's conflict.
        starts[:, joint.own.start] += _LITTLE_NOISE * high.any(axis=1)
        # Effects can absorb any conflict with the coefficients' prior, if the noise is small beside them.
        starts[:, sds] += _UNPOOLED * high
        if in_conflict:
            starts = np.vstack(
                [starts, starts[0] + np.log(scores @ scores) * 2 * np.eye(joint.dim)[joint.own.start]]
            )
    if len(sds) and in_conflict:
        # So can effects that are as large as the conflict.
        starts = np.vstack([starts, starts[len(high) - 1]])
        starts[-1, sds] += _UNPOOLED + np.log(scores @ scores) / 2
    return np.vstack([starts, bases[1:]])


def rest_from(
    joint: Joint,
    theta: Floats,
    temperature: float,
    known: Sequence[Normals] = (),
    held: int = 0,
) -> list[Normals]:
    """Follow each start until it rests or meets a higher one. Give where they end, the highest first.

    The first `held` hyperparameters stay as they are.
    """
    ends = list(known)
    hyper = slice(joint.n_latent, None)
    damping, last = np.ones_like(theta[:, hyper]), np.zeros_like(theta[:, hyper])
    before, most_freedom = list[Normals](), joint.n_latent + joint.likelihood.source.rows.weights.sum()
    for update in range(3 * _MOST_UPDATES * bool(len(theta))):
        found = laplace_fits(joint, theta, temperature, _ROUGH, _FEW_STEPS)
        fits = [found.take([j]) for j in range(len(theta))]
        # The update ignores how the latent mode moves, and can carry it into a funnel's neck.
        for j, fit in enumerate(before):
            if fits[j].heights[0] < fit.heights[0] - _FALL:
                fits[j], damping[j] = fit, damping[j] / 3
        heights, gradient, curvature = (
            np.concatenate([getattr(fit, name) for fit in fits])
            for name in ("heights", "gradient", "curvature")
        )
        # For a log SD the gradient is the effects' sum of squares less their degrees of freedom.
        gain = np.maximum(np.abs(curvature) / 2, gradient) + 0.05
        steps = np.log(gain / (gain - gradient)) / 2
        # Only a prior's light tail is steeper than that can be, and the update would creep down it.
        steps -= np.log(np.maximum(-gradient / most_freedom, 1)) / 4
        steps = np.clip(steps, -_LONGEST_UPDATE, _LONGEST_UPDATE)
        damping /= 1 + (steps * last < -0.5 * last**2)
        last = steps * damping
        last[:, :held] = 0
        going: list[int] = []
        for j in np.argsort(-heights)[: np.isfinite(heights).sum()]:
            if not any(_meets(joint, fits[j], other) for other in (*ends, *(fits[k] for k in going))):
                # An end is judged by its height, so one that is still climbing fast gets more time.
                limit = 3 if before and heights[j] > before[j].heights[0] + 1 else 1
                moving = np.abs(last[j]).max(initial=0) > _SMALL_UPDATE or limit > 1
                going += [j] if moving and update + 1 < limit * _MOST_UPDATES else []
                ends += [] if j in going else [fits[j]]
        if not going:
            break
        before, damping, last = [fits[j] for j in going], damping[going], last[going]
        theta = np.concatenate([fit.theta for fit in before])
        theta[:, hyper] += last
    return sorted(ends, key=lambda fit: -fit.heights[0])


def _meets(joint: Joint, fit: Normals, other: Normals) -> bool:
    gap = (fit.theta - other.theta)[0]
    near = np.abs(gap[joint.n_latent :]).max(initial=0) < _SAME_PLACE
    return bool(near and (joint.log_concave or np.linalg.norm(gap[joint.dense] @ other.dense_factor[0]) < 2))


def _finish(joint: Joint, start: Normals, temperature: float, most_steps: int = _MOST_STEPS) -> HyperMode:
    """Newton's method, with the Hessian from differences of the gradient."""
    if not joint.smooth:

        def fit(barred: Joint, theta: Floats) -> tuple[Floats, Floats]:
            found = laplace_fits(barred, theta, temperature)
            return found.theta, found.crowding[0]

        barred, theta, binds = balance_barrier(joint, start.theta, temperature, fit)
        joint, start = barred if binds else joint, laplace_fits(barred, theta, temperature)
    elif start.information.shape[1] != joint.algebra.pattern.n_entries and can_tilt(joint):
        start = laplace_fits(joint, start.theta, temperature)
    latest, fits = [start], {}

    def height(points: Floats) -> Floats:
        fits[points.tobytes()] = found = best_fits(joint, latest[0], points, temperature)
        return found.heights

    def expand(points: Floats) -> tuple[Floats, Floats, Floats]:
        latest[0] = here = fits[points.tobytes()]
        nudges = np.minimum((np.abs(here.curvature[0]) + 1) ** -0.5, 0.3)
        around = (
            best_fits(joint, here, points + np.diag(nudges), temperature).gradient
            if len(nudges)
            else np.empty((0, 0))
        )
        hessian = (around - here.gradient) / nudges[:, None]
        # Integrating the latent values out flattens the density, so far more curvature is a failed fit's.
        hessian = np.where(
            np.abs(hessian) * np.outer(nudges, nudges) < _ABSURD, hessian, -np.diag(nudges**-2)
        )
        values, vectors = np.linalg.eigh(hessian + hessian.T)
        precision = vectors * np.maximum(np.abs(values) / 2, _LEAST_CURVATURE) @ vectors.T
        step = np.linalg.solve(precision, np.nan_to_num(here.gradient[0]))
        return (
            step[None] / max(np.abs(step).max(initial=0) / _LONGEST_STEP, 1),
            here.gradient @ step / 2,
            precision,
        )

    found = climb(height, expand, start.theta[:, joint.n_latent :], _NEAR_ENOUGH, most_steps, _STEPS)
    return HyperMode(joint, latest[0], found.expansion, bool(found.converged[0]), found.steps)
