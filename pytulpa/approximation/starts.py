"""Starts for the search for modes, where the posterior need not be log-concave."""

from collections.abc import Sequence

import numpy as np

from pytulpa.approximation.joint import Joint
from pytulpa.approximation.newton import Mode, find_modes
from pytulpa.arrays import Floats
from pytulpa.errors import InputError
from pytulpa.likelihood.tiles import Likelihood

_SUBSETS = 200
_QUICK, _THOROUGH = (10, 0.25), (40, 1e-3)  # starts, and their least separation over the median one
_ROWS, _ROWS_A_COEFFICIENT = 300, 10  # in the sample of rows that starts are tried on
_REACH = 6.0  # natural scales: where a row's density has no peak, it is taken to be this far out
_NARROWER = np.array([0.0, 1.5, 3.0, 5.0])  # the dispersions at which a start is judged, in logs
_DOUBT = 4.0  # standard errors
_IN_THE_TAIL = 2.0  # prior scales
_MOST_EXCHANGES, _MOST_CLIMBED = 400, 24


def feasible_start(joint: Joint) -> Floats:
    """A point at which every row has a positive density."""
    centre = np.append(joint.prior.from_scores(np.zeros(joint.size)), joint.start[joint.size :])
    for start in (joint.start, centre):
        if np.isfinite(joint.log_lik(start[None])).all():
            return start
    rng = np.random.default_rng(0)
    steps = rng.standard_normal((2000, joint.dim)) * 10 ** rng.uniform(-2, 2, (2000, 1))
    points = joint.start + steps * (np.arange(joint.dim) < joint.size)
    heights = joint.log_density(points, 1.0)
    if not np.isfinite(heights).any():
        raise InputError(
            f"No coefficients were found that give every row a valid mean in the "
            f"{joint.likelihood.source.family.name} family. Add an intercept, check that any offset is on "
            "the link's scale, or use the family's default link."
        )
    return points[np.argmax(heights)]


def subset_starts(joint: Joint, start: Floats, temperature: float, thorough: bool = False) -> Floats:
    """Fit small random subsets of the rows exactly, as in Rousseeuw's robust regression.

    The starts are the best few that lie well apart. A `thorough` search takes many, however close.
    """
    rng, whole = np.random.default_rng(0), joint.likelihood
    count = min(_ROWS + _ROWS_A_COEFFICIENT * joint.size, whole.predictor.n_rows)
    chosen = np.sort(rng.choice(whole.predictor.n_rows, count, replace=False))
    rows = whole.rows.take(chosen)
    rows = rows.with_columns(weights=rows.weights * whole.rows.weights.sum() / rows.weights.sum())
    sample = joint.replace(likelihood=Likelihood(whole.family, whole.predictor.take(chosen), rows))
    predictor, points = sample.likelihood.predictor, np.tile(start, (_SUBSETS, 1))
    for k, (matrix, span) in enumerate(zip(predictor.matrices, predictor.spans, strict=True)):
        if width := matrix.shape[1]:
            subsets = rng.integers(count, size=(_SUBSETS, width))
            columns, goals = matrix[subsets] / joint.scales[k], _row_peaks(sample, start, k)[subsets]
            # A slight ridge serves the subsets that miss a factor's level.
            points[:, span] += np.linalg.solve(
                columns.mT @ columns + 1e-4 * np.eye(width), columns.mT @ goals[..., None]
            )[..., 0]
    tried = np.tile(points, (len(_NARROWER) if joint.has_dispersion else 1, 1, 1))
    if joint.has_dispersion:
        tried[..., -1] -= _NARROWER[:, None] * _towards_noise(sample, start)
    heights = sample.log_density(tried.reshape(-1, joint.dim), temperature).reshape(len(tried), -1)
    # The best for each dispersion, since a narrow one picks out planes that few rows lie on.
    most, apart = _THOROUGH if thorough else _QUICK
    points = np.concatenate(
        [_best_apart(*each, most // len(tried) + 1, apart) for each in zip(tried, heights, strict=True)]
    )
    if count == whole.predictor.n_rows or not len(points):
        return points
    modes: list[Mode] = []
    for mode in sorted(
        find_modes(sample, np.vstack([start, points]), temperature, tol=0.5, max_iter=30),
        key=lambda mode: -mode.height,
    ):
        if all(np.linalg.norm((mode.point - other.point) @ other.factor) > 3 for other in modes):
            modes.append(mode)
    return np.array([mode.point for mode in in_contention(sample, modes, temperature)])


def in_contention(sample: Joint, modes: Sequence[Mode], temperature: float) -> list[Mode]:
    """Of a weighted sample's modes, highest first, those that could be the highest on all rows."""
    likelihood, points = sample.likelihood, np.array([mode.point for mode in modes])
    weights = likelihood.rows.weights
    densities = likelihood.family.log_density(sample.eta(points), likelihood.rows, sample.aux(points))
    gaps = densities - densities[0]
    gaps -= (gaps @ weights / weights.sum())[:, None]
    # Rows that the sample lacks may differ by a nat, even if its own agree.
    errors = temperature * np.sqrt(np.fmax(gaps**2, 1) @ weights**2)
    pairs = zip(modes, errors, strict=True)
    return [mode for mode, error in pairs if mode.height > modes[0].height - _DOUBT * error]


def _best_apart(points: Floats, heights: Floats, count: int, apart: float) -> Floats:
    """The highest points, passing over any that lie beside a higher one."""
    chosen: list[Floats] = []
    points, near = points[np.argsort(-heights)[: np.isfinite(heights).sum()]], None
    while len(points) and len(chosen) < count:
        chosen.append(points[0])
        distances = np.linalg.norm(points - points[0], axis=1)
        near = apart * np.median(distances) if near is None else near
        points = points[distances > near]
    return np.reshape(chosen, (-1, points.shape[1]))


def _row_peaks(joint: Joint, start: Floats, k: int) -> Floats:
    """How far predictor k must move for each row's density to peak, in natural scales, by finer grids."""
    likelihood, eta, aux = joint.likelihood, joint.eta(start[None]), joint.aux(start[None])
    peaks, grid = np.zeros(eta.shape[2]), np.linspace(-_REACH, _REACH, 9)
    for width in 0.25 ** np.arange(5):
        moves, moved = np.clip(peaks + width * grid[:, None], -_REACH, _REACH), eta.repeat(len(grid), axis=1)
        moved[k] += joint.scales[k] * moves
        best = np.fmax(likelihood.family.log_density(moved, likelihood.rows, aux), -np.inf).argmax(axis=0)
        peaks = moves[best, np.arange(len(best))]
    return peaks


def _towards_noise(joint: Joint, start: Floats) -> float:
    """The sign of a change in the unconstrained dispersion that widens the response."""
    points = start + np.outer([0, 1], np.eye(joint.dim)[-1])
    curvatures = joint.likelihood.derivatives(joint.eta(points), joint.aux(points))[1]
    before, after = np.abs(curvatures[0, 0]).max(axis=1)
    return 1.0 if after < before else -1.0


def exchanged_starts(joint: Joint, modes: Sequence[Mode], temperature: float) -> list[Floats]:
    """Under heavy-tailed priors, let each other coefficient carry an effect that one carries now.

    A heavy tail is a normal whose precision falls as the coefficient leaves the centre. Two of those are
    exchanged, or one is raised or lowered, and the likelihood's quadratic gives the new point.
    """
    prior, size, found = joint.prior, joint.size, []
    heavy = np.flatnonzero(prior.heavy)
    for mode in modes:
        beta, scores = mode.point[:size], prior.scores(mode.point[:size])
        now = np.ones(size)
        now[heavy] = (prior.df[heavy] + 1) / (prior.df[heavy] + scores[heavy] ** 2)
        now[prior.df == 0] = 0
        far = heavy[np.abs(scores[heavy]) > _IN_THE_TAIL]
        pairs = [(i, j) for i in (*far, None) for j in (*heavy, None) if i != j]
        stiffness = np.tile(now, (len(pairs), 1))
        for row, (held, freed) in zip(stiffness, pairs, strict=True):
            row[[] if held is None else held] = 1e3
            row[[] if freed is None else freed] = 1e-8
        stiffness = stiffness[
            np.random.default_rng(0).permutation(len(pairs))[: min(_MOST_EXCHANGES, 2**24 // size**2 + 1)]
        ]
        aux = joint.aux(mode.point[None])
        information = temperature * joint.likelihood.information(beta[None], aux)
        slope = temperature * joint.likelihood.gradient(beta[None], aux) - stiffness * scores @ prior.root
        precision = information + prior.root.T @ (stiffness[..., None] * prior.root) + 1e-12 * np.eye(size)
        points = np.tile(mode.point, (len(stiffness), 1))
        points[:, :size] += np.linalg.solve(precision, slope[..., None])[..., 0]
        found.append(points[np.linalg.norm((points - mode.point) @ mode.factor, axis=1) > 2])
    if not found or not len(points := np.concatenate(found)):
        return []
    heights = joint.log_density(points, temperature)
    return [points[j] for j in np.argsort(-heights)[:_MOST_CLIMBED] if heights[j] > modes[0].height - 30]
