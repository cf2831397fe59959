"""Means and their errors from weighted points, sharpened by control variates."""

from dataclasses import dataclass, replace

import numpy as np

from pytulpa.arrays import Floats, Ints

_UNITS_A_CONTROL = 20
_MOST_CORRECTION = 4.0  # plain standard errors: a sound correction goes further once in 16,000 times
_CANCELLED = 1e-8  # a control that shrinks so much within its units is rounding, which has no known mean


@dataclass(frozen=True, eq=False)
class Pool:
    """Points that, so weighted, follow one density.

    Consecutive runs of `unit` points belong together, as an antithetic pair does. Units are independent,
    unless `families` labels those that are related. A `defensive` pool's proposal now and then draws so far
    out that the weight is zero, the first control is -1, and the others are zero.
    """

    weights: Floats  # with mean one
    controls: Floats  # (points, k): each column's unweighted expectation is zero
    unit: int = 1
    families: Ints | None = None
    defensive: bool = False


@dataclass(frozen=True, eq=False)
class Means:
    values: Floats
    errors: Floats
    mass: float  # the corrected mean of the weights
    mass_error: float  # relative


def pool_means(pool: Pool, values: Floats) -> Means:
    """Estimate the weighted mean of each column of `values`, (points, k).

    The controls never move an estimate further than the plain weighted mean's own error allows.
    """
    centre = pool.weights @ values / len(values)
    terms = np.column_stack([pool.weights, pool.weights[:, None] * (values - centre)])
    terms = _by_unit(terms, pool.unit)
    plain = _ratio(terms, centre, pool.families)
    controls = _usable_controls(pool)[:, : len(terms) // _UNITS_A_CONTROL]
    if not controls.size:
        return plain
    corrected, slopes = _without_controls(terms, controls)
    sharp = _ratio(corrected, centre, pool.families)
    if pool.defensive:
        # Such rare draws can be most of a nearly normal density's error, so allow for one that is unseen.
        plain, sharp = _with_unseen(plain, 0.0, len(terms)), _with_unseen(sharp, slopes[0, 0], len(terms))
    # Every other estimate is a ratio to the mass, so a wild mass would make their errors look small.
    if not abs(sharp.mass / plain.mass - 1) <= _MOST_CORRECTION * plain.mass_error + 1e-6:
        return plain
    # A control with wild values can do harm, which its leave-one-out error usually shows.
    near = np.abs(sharp.values - plain.values) <= _MOST_CORRECTION * plain.errors
    better = near & (sharp.errors < plain.errors)
    mass = sharp if sharp.mass_error < plain.mass_error else plain
    return Means(
        np.where(better, sharp.values, plain.values),
        np.where(better, sharp.errors, plain.errors),
        mass.mass,
        mass.mass_error,
    )


def _with_unseen(means: Means, term: float, count: int) -> Means:
    return replace(means, mass_error=float(np.hypot(means.mass_error, (term / means.mass - 1) / count)))


def _usable_controls(pool: Pool) -> Floats:
    """By unit. An odd function cancels in an antithetic pair."""
    controls = _by_unit(pool.controls, pool.unit)
    before, after = (np.einsum("ij,ij->j", columns, columns) for columns in (pool.controls, controls))
    return controls[:, np.isfinite(before) & (after > _CANCELLED**2 * before)]


def _by_unit(values: Floats, unit: int) -> Floats:
    return values if unit == 1 else sum(values[start::unit] for start in range(unit)) / unit  # type: ignore[return-value]


def _without_controls(terms: Floats, controls: Floats) -> tuple[Floats, Floats]:
    """Take from each unit its regression on the controls, fitted to the other units so as to add no bias.

    Also give the slopes, (controls, terms).
    """
    count, sizes = len(terms), np.maximum(np.sqrt(np.einsum("ij,ij->j", controls, controls)), 1e-300)
    controls = controls / sizes
    centred = controls - controls.mean(axis=0)
    solved = centred @ np.linalg.inv(centred.T @ centred + 1e-11 * np.eye(controls.shape[1]))
    slopes = solved.T @ terms
    residuals = terms - terms.mean(axis=0) - centred @ slopes
    leverage = 1 / count + np.einsum("ij,ij->i", solved, centred)
    own_part = np.einsum("ij,ij->i", solved, controls) / np.maximum(1 - leverage, 1e-12)
    return terms - controls @ slopes + own_part[:, None] * residuals, slopes / sizes[:, None]


def _ratio(terms: Floats, centre: Floats, families: Ints | None) -> Means:
    totals = terms.mean(axis=0)
    mass, shift = totals[0], totals[1:] / totals[0]
    influence = terms - terms[:, :1] * np.append(0, shift)
    influence[:, 0] -= mass
    if families is not None:
        order = np.argsort(families, kind="stable")
        influence = np.add.reduceat(influence[order], np.flatnonzero(np.diff(families[order], prepend=-1)))
    replicates = len(influence)
    variance = np.einsum("ij,ij->j", influence, influence) * replicates / max(replicates - 3, 1)
    errors = np.sqrt(variance) / (len(terms) * mass)
    return Means(centre + shift, np.abs(errors[1:]), float(mass), float(errors[0]))
