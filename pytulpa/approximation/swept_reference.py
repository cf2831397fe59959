"""The quadratic that stands in for the likelihood of the scores that have special priors."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pytulpa.approximation.exact_fit import refuse_exact_events
from pytulpa.approximation.frames import NO_MODE, Frames
from pytulpa.approximation.joint import Joint
from pytulpa.approximation.modes import search_modes
from pytulpa.arrays import Floats, Ints, qr_root
from pytulpa.errors import SamplerError
from pytulpa.families.dispersion import Held
from pytulpa.imports import scipy
from pytulpa.likelihood.tiles import Likelihood
from pytulpa.priors.coefficients import FLAT, NORMAL, CoefficientPrior
from pytulpa.priors.special import ScaleMixture, Special
from pytulpa.samplers.shape import Shape
from pytulpa.samplers.smc.swept_bridge import pilot
from pytulpa.samplers.swept import Quadratic, Rest, SweptReference

_MOST_REFITS = 4
_WIDE, _ALLOWED = 30.0, 3.0  # scores
_UNDONE = 0.1  # the share of a change's sum of squares that is left
_FLAT = 1e-10  # a share of the posterior's curvature that is rounding

FramesOf = Callable[[Joint], Frames]


def swept_reference(
    joint: Joint, special: Sequence[Special], temperature: float, frames_of: FramesOf
) -> SweptReference:
    """`joint` has standard normals in place of the `special` priors."""
    refuse_exact_events(joint)
    mixtures = all(isinstance(each, ScaleMixture) for each in special)
    if joint.least_squares and mixtures and not joint.latent.terms and (joint.prior.df == NORMAL).all():
        return _exact(joint, special, temperature)
    which = np.concatenate([each.which for each in special])
    _, quadratic, directions, centre = matched_normals(joint, special, temperature, frames_of)
    return SweptReference(
        quadratic, directions, centre, _rest(joint, which, centre, directions, temperature, frames_of)
    )


class Matched(NamedTuple):
    frames: Frames
    quadratic: Quadratic
    directions: Floats  # the latent values' regression on the scores
    centre: Floats  # theta at the scores' mean


def matched_normals(
    joint: Joint, special: Sequence[Special], temperature: float, frames_of: FramesOf
) -> Matched:
    """Fit under normal priors that put the scores where rough draws under the `special` ones lie."""
    which = np.concatenate([each.which for each in special])
    frames, location, variance = frames_of(joint), np.zeros(len(which)), np.ones(len(which))
    if not frames.unimodal and (wider := _data_variances(joint, which, temperature)).max() > 1:
        variance = np.maximum(wider, 1)
        frames = frames_of(
            joint.replace(prior=_with_normals(joint.prior, which, location, np.sqrt(variance)))
        )
    for _ in range(_MOST_REFITS):
        theta, directions, precision = _normal_fit(frames, joint, which, temperature)
        scores = joint.prior.scores(theta[: joint.size])[which]
        quadratic = _quadratic(special, scores, precision, location, variance)
        draws = pilot(quadratic, float(noise_at(joint, theta[None])[0]))
        draws = np.clip(draws.T, *np.quantile(draws, [0.05, 0.95], axis=1))  # the tails may be Cauchy's
        mean, sd = draws.mean(axis=0), np.maximum(draws.std(axis=0), 1e-100)
        if (
            np.mean(((mean - scores) / sd) ** 2 + np.log(np.linalg.inv(precision).diagonal() / sd**2) ** 2)
            < 1
        ):
            break
        variance = 1 / np.maximum(sd**-2 - quadratic.gram.diagonal(), 1 / (mean**2 + sd**2))
        location = mean + variance * (quadratic.gram @ mean - quadratic.linear)
        frames = frames_of(
            joint.replace(prior=_with_normals(joint.prior, which, location, np.sqrt(variance)))
        )
    return Matched(frames, quadratic, directions, theta + (mean - scores) @ directions)


def _data_variances(joint: Joint, which: Ints, temperature: float) -> Floats:
    """Wide enough to allow what the data alone say of the scores. A normal's tails could erase that mode."""
    wide = _with_normals(joint.prior, which, np.zeros(len(which)), np.full(len(which), _WIDE))
    mode = search_modes(joint.replace(prior=wide).without_terms(), temperature)[0]
    return np.nan_to_num(joint.prior.scores(mode.point[: joint.size], which) / _ALLOWED) ** 2


def noise_at(joint: Joint, theta: Floats) -> Floats:
    ones = np.ones(len(theta))
    return np.sqrt(joint.aux(theta)[:, 0]) * ones if joint.least_squares else ones


def _exact(joint: Joint, special: Sequence[Special], temperature: float) -> SweptReference:
    """For a normal response the quadratic is the likelihood, and every coefficient is swept."""
    likelihood, taken = joint.likelihood, np.concatenate([each.which for each in special])
    others = np.setdiff1d(np.arange(joint.size), taken)
    directions = np.linalg.inv(joint.prior.root).T[np.append(taken, others)]
    origin = joint.prior.from_scores(np.zeros(joint.size))
    residuals = likelihood.rows.y - likelihood.predictor.evaluate(origin[None])[0, 0]
    columns = np.column_stack([likelihood.predictor.matrices[0] @ directions.T, residuals])
    root = qr_root(columns * np.sqrt(temperature * likelihood.rows.weights)[:, None])
    return SweptReference(
        Quadratic(
            (*special, *([ScaleMixture(others, "")] if len(others) else [])),
            root[:, :-1],
            root[:, -1],
            joint.auxiliary,
            temperature * float(likelihood.source.rows.weights.sum()),
            temperature * float(likelihood.source.constant(np.ones((1, 1)))[0]),
        ),
        directions,
        origin,
    )


def _with_normals(prior: CoefficientPrior, which: Ints, location: Floats, sd: Floats) -> CoefficientPrior:
    root, shift = prior.root.copy(), prior.shift.copy()
    root[which], shift[which] = root[which] / sd[:, None], (shift[which] + location) / sd
    return dataclasses.replace(prior, root=root, shift=shift, log_det=prior.log_det - float(np.log(sd).sum()))


def _normal_fit(
    frames: Frames, like: Joint, which: Ints, temperature: float
) -> tuple[Floats, Floats, Floats]:
    """Give the mean, the latent values' regression on some scores of `like`, and those scores' precision."""
    rows = np.pad(like.prior.root[which], ((0, 0), (0, like.n_latent - like.size)))
    if (like.smooth or like.latent.terms) and (modes := frames.hyper_modes(temperature)):
        joint, fit = modes[0].joint, modes[0].fit
        terms = joint.latent.precision(fit.theta[:, joint.own.stop :])[0] if joint.latent.terms else None
        fixed = joint.prior.precision(fit.theta[:, : joint.size], majorised=True).T
        factor = joint.algebra.factorise(joint.algebra.add_prior(fit.information.T.copy(), fixed, terms))
        theta, across = fit.theta[0], factor.colour(factor.pull_back(rows.T.copy()))
    elif not like.latent.terms:
        shape = frames.modes(temperature)[0].shape
        root = shape.root[:, : like.n_latent]
        theta, across = shape.mean, root.T @ (root @ rows.T)
    else:
        raise SamplerError(NO_MODE)
    precision = np.linalg.inv(rows @ across)
    return theta, np.pad(precision @ across.T, ((0, 0), (0, like.dim - like.n_latent))), precision


def _quadratic(
    special: Sequence[Special], mean: Floats, precision: Floats, location: Floats, variance: Floats
) -> Quadratic:
    """Divide a normal fit by its priors. Where that leaves no curvature the quadratic is flat."""
    sizes = np.sqrt(precision.diagonal())
    values, vectors = np.linalg.eigh((precision - np.diag(1 / variance)) / sizes / sizes[:, None])
    roots, vectors = np.sqrt(values[values > _FLAT]), vectors[:, values > _FLAT].T
    root = roots[:, None] * vectors * sizes
    aim = root @ mean + vectors @ ((mean - location) / variance / sizes) / roots
    return Quadratic(tuple(special), root, aim, Held(1.0))


def _rest(
    joint: Joint, which: Ints, centre: Floats, directions: Floats, temperature: float, frames_of: FramesOf
) -> Rest:
    """The frame of the model whose scores are held at the `centre`'s."""
    size, prior, likelihood = joint.size, joint.prior, joint.likelihood
    predictor, fixed, bases = likelihood.predictor, centre[:size], []
    for span in predictor.spans:
        rows = prior.root[which, span]
        rows = rows[rows.any(axis=1)]
        bases.append(np.linalg.qr(rows.T, mode="complete").Q[:, len(rows) :].T)
    free, others = scipy.linalg.block_diag(*bases), np.setdiff1d(np.arange(size), which)
    offsets = predictor.with_effects((), 0).evaluate(fixed[None])[:, 0]
    matrices = tuple(matrix @ basis.T for matrix, basis in zip(predictor.matrices, bases, strict=True))
    root, start = prior.root[others] @ free.T, np.append(np.zeros(len(free)), joint.start[size:])
    start[joint.own.start - len(which) : joint.own.stop - len(which)] = centre[joint.own]
    given = joint.replace(
        likelihood=Likelihood(
            likelihood.family,
            dataclasses.replace(predictor, matrices=matrices, offsets=tuple(offsets)),
            likelihood.rows,
            likelihood.source,
        ),
        prior=CoefficientPrior(
            root, -prior.scores(fixed)[others], prior.df[others], 0.0, prior.from_data[others]
        ),
        basis=Shape.standard(len(free)),
        start=start,
        _algebra=[],
    )
    origin = np.append(fixed, np.zeros(joint.dim - size))
    constant = np.linalg.slogdet(np.vstack([directions[:, :size], free]))[1]
    df = np.where(np.isin(np.arange(size), which), FLAT, prior.df)
    flat = joint.replace(prior=dataclasses.replace(prior, df=df, log_det=prior.log_det + constant))
    across = np.ascontiguousarray(directions[:, : joint.n_latent].T)

    def lift(own: Floats) -> Floats:
        return np.hstack([own[:, : len(free)] @ free, own[:, len(free) :]]) + origin

    def gradient(theta: Floats, damping: Floats) -> Floats:
        return flat.latent_gradient(theta, temperature, rough=True) * damping[:, : joint.n_latent] @ across

    frame = frames_of(given).at(temperature) if given.dim else None
    damping, noise = _damping(joint, centre, directions, temperature), functools.partial(noise_at, joint)
    scores, confounded = prior.scores(fixed, which), _is_confounded(joint, centre, directions)
    return Rest(frame, given.dim, scores, lift, damping, flat.log_prior, gradient, noise, confounded)


def _curvatures(joint: Joint, centre: Floats, directions: Floats) -> Floats:
    """The size of the log-likelihood's, along each of the `directions` from the `centre`."""
    eta = joint.eta(np.vstack([centre, centre + directions]))
    information = joint.likelihood.derivatives(eta[:, :1], joint.aux(centre[None]))[1]
    moves = eta[:, 1:] - eta[:, :1]
    return np.abs(np.einsum("jkr,jtr,ktr->t", information[:, :, 0], moves, moves))


def _is_confounded(joint: Joint, centre: Floats, directions: Floats) -> bool:
    """Whether the terms' effects undo most of some score's change in the predictors."""
    if not joint.latent.terms:
        return False
    alone = directions.copy()
    alone[:, joint.effects] = 0
    left, whole = (_curvatures(joint, centre, each) for each in (directions, alone))
    return bool((left < _UNDONE * whole).any())


def _damping(
    joint: Joint, centre: Floats, directions: Floats, temperature: float
) -> Callable[[Floats], Floats]:
    """How much of their shift with the scores the terms' effects take, at other hyperparameters.

    Effects whose SD is near zero can take none, and forcing it on them would make a funnel. Each term is
    treated as a ridge regression along the main direction of its shift.
    """
    latent = joint.latent
    if not latent.terms:
        return lambda theta: np.ones((len(theta), 1))
    shifts, members = np.zeros((2, len(latent.terms), joint.dim))
    for shift, member, span in zip(shifts, members, latent.spans, strict=True):
        member[joint.effects][span] = 1
        shift[member > 0] = np.linalg.svd(directions[:, member > 0], full_matrices=False).Vh[0]
    of_data = temperature * _curvatures(joint, centre, shifts)

    def stiffness(theta: Floats) -> Floats:
        own = shifts.sum(axis=0)[joint.effects, None].repeat(len(theta), axis=1)
        of_prior = (
            latent.times(latent.applied(theta[:, joint.own.stop :])[0], own).T @ shifts[:, joint.effects].T
        )
        return np.abs(of_prior) + of_data

    usual = stiffness(centre[None])
    return lambda theta: np.nan_to_num(usual / stiffness(theta)) @ members + (1 - members.sum(axis=0))
