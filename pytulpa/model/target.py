"""A regression as a sampler sees it, and the way from the sampler's coordinates to the draws."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.approximation.frames import Frames
from pytulpa.approximation.joint import Joint
from pytulpa.approximation.latent_prior import LatentPrior
from pytulpa.arrays import Floats, qr_root
from pytulpa.errors import InputError
from pytulpa.families import resolve_family
from pytulpa.families.base import Auxiliary, Family
from pytulpa.families.rows import Rows
from pytulpa.imports import scipy
from pytulpa.likelihood.compress import least_squares_rows, merged_rows
from pytulpa.likelihood.gathered import gathered_if_faster
from pytulpa.likelihood.predictor import LinearPredictor, spans_of
from pytulpa.likelihood.tiles import Likelihood, Source
from pytulpa.linalg.geometry import Geometry, aliased_columns
from pytulpa.model.base import ModelTarget
from pytulpa.model.block import Block
from pytulpa.model.terms.layout import LatentTerms
from pytulpa.priors.coefficients import FLAT, CoefficientPrior
from pytulpa.samplers.approximation import Approximation
from pytulpa.samplers.frame import Frame
from pytulpa.samplers.shape import Shape

# The SMC measures its error on no more of the fixed effects, and of the random ones, than these.
SUMMARISED_FIXED, _SUMMARISED_EFFECTS = 100, 4

Recoding = tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]  # to the draws, and back


def build_joint(
    family: Family,
    predictor: LinearPredictor,
    rows: Rows,
    blocks: Sequence[Block],
    prior: CoefficientPrior,
    auxiliary: Auxiliary,
    latent: LatentPrior,
) -> Joint:
    """Compress the rows, and turn each block's columns to a basis where they are near orthonormal."""
    if not rows.weights.all():
        predictor, rows = predictor.take(rows.weights > 0), rows.take(rows.weights > 0)
    squares = family.least_squares(rows)
    source = Source(family, rows, squares is not None)
    if squares is None:
        predictor, rows = merged_rows(family, predictor, rows)
    matrices, bases, starts = [], [], []
    for block, matrix, span in zip(blocks, predictor.matrices, predictor.spans, strict=True):
        matrix = matrix if block.centre is None else matrix - block.centre
        geometry = Geometry.of(matrix, rows.weights)
        informative = prior.root[span, span][prior.df[span] != FLAT]
        bases.append(_basis(np.vstack([geometry.columns / block.predictor.scale, informative])))
        matrices.append(matrix)
        constant = geometry.constant * block.predictor.start
        starts.append(np.linalg.lstsq(geometry.columns @ bases[-1].T, constant, rcond=1e-12)[0])
    raw = predictor.matrices[0]
    predictor = dataclasses.replace(predictor, matrices=tuple(matrices))
    if squares is not None:
        predictor, rows = least_squares_rows(predictor, *squares)
    turned = (matrix @ own.T for matrix, own in zip(predictor.matrices, bases, strict=True))
    predictor = dataclasses.replace(predictor, matrices=tuple(turned))
    basis = Shape(
        np.zeros(predictor.n_fixed), bases[0] if len(bases) == 1 else scipy.linalg.block_diag(*bases)
    )
    if squares is None:
        likelihood = Likelihood(family, predictor, rows, source)
        if blocks[0].centre is None and not predictor.n_effects:
            likelihood = gathered_if_faster(likelihood, raw, basis.root)
    else:
        likelihood = Likelihood(resolve_family("gaussian"), predictor, rows, source)
    start = np.concatenate(
        [*starts, np.zeros(latent.size), auxiliary.start(), *(term.start() for term in latent.terms)]
    )
    scales = np.array([block.predictor.scale for block in blocks])
    return Joint(
        likelihood, prior.in_basis(basis.root, basis.log_det), auxiliary, latent, basis, start, scales
    )


def _basis(stacked: Floats) -> Floats:
    """Rows that combine the columns of `stacked` into orthonormal ones."""
    root = qr_root(stacked)
    if len(root) < root.shape[1] or (not root.diagonal().all() and aliased_columns(root).any()):
        raise InputError(
            "The data cannot identify every coefficient that has a flat prior, so there is no posterior. "
            "Give those a finite `sd`."
        )
    return np.linalg.inv(root).T


@dataclass(frozen=True, eq=False)
class RegressionTarget(ModelTarget):
    joint: Joint
    random: LatentTerms[Any]  # the random effects, then the smooths and fields
    centre: Floats | None  # taken from the columns while sampling, where cutpoints absorb it
    recoding: Recoding

    has_gradient = True

    def __post_init__(self) -> None:
        joint = self.joint
        # Every effect adds noise to WBIC, which is itself nats from the evidence where there are many.
        goal = 0.15 if joint.latent.terms else self.log_lik_goal
        vars(self).update(dim=joint.dim, cost=joint.cost, smooth=joint.smooth, log_lik_goal=goal)

    def log_prior(self, theta: Floats) -> Floats:
        return self.joint.log_prior(theta)

    def log_lik(self, theta: Floats) -> Floats:
        return self.joint.log_lik(theta)

    def gradient(self, theta: Floats, temperature: float, rough: bool = False) -> Floats:
        return self.joint.gradient(theta, temperature, rough)

    def leading_gradient(self, theta: Floats, temperature: float) -> Floats:
        return self.joint.latent_gradient(theta, temperature)

    def sample_prior(self, rng: np.random.Generator, count: int) -> Floats:
        fixed, own = self.joint.prior.sample(rng, count), self.joint.auxiliary.sample(rng, count)
        terms = [term.sample(rng, count) for term in self.random.terms]
        theta = np.column_stack([fixed, *(effects for _, effects in terms), own, *(u for u, _ in terms)])
        return self.joint.with_slack(rng, theta)

    @functools.cached_property
    def frames(self) -> Frames:
        # With the target itself they would be a cycle, which keeps the rows until the collector next runs.
        return Frames(self.joint, copy.copy(self))

    def frame(self, temperature: float) -> Frame | None:
        return self.frames.at(temperature)

    def approximation(self, tol: float, max_iter: int) -> Approximation:
        return self.frames.approximation(tol, max_iter)

    @property
    def may_hide_mass(self) -> bool:  # type: ignore[override]
        return self.joint.prior.proper and not self.frames.unimodal

    def _hyper(self, theta: Floats) -> list[Floats]:
        return [term.values(u) for term, u in self.random.by_term(theta[:, self.joint.own.stop :])]

    def summaries(self, theta: Floats) -> Floats:
        joint, effects = self.joint, np.empty((len(theta), 0))
        if self.random:
            first = self.random.terms[0]
            count = min(first.size, first.width * _SUMMARISED_EFFECTS)
            effects = theta[:, joint.size : joint.size + count]
            if space := joint.latent.subspace:
                effects = effects - space.coordinates(theta[:, joint.effects].T).T @ space.normals[:, :count]
            effects = first.reported_effects(effects)[:, :_SUMMARISED_EFFECTS]
        fixed = joint.basis.stretch(theta[:, : joint.size])[:, :SUMMARISED_FIXED]
        return np.column_stack([fixed, theta[:, joint.own], *self._hyper(theta), effects])

    def _plain(self, theta: Floats) -> list[Floats]:
        beta = self.joint.basis.stretch(theta[:, : self.joint.size])
        return [beta, self.joint.aux(theta) + self._shift(beta)] if self.joint.auxiliary.names else [beta]

    def report_fixed(self, theta: Floats) -> Floats:
        return self.recoding[0](np.column_stack(self._plain(theta)))

    def report(self, theta: Floats) -> Floats:
        spans = zip(self.random.terms, self.random.effect_spans, strict=True)
        sampled = self.joint.coefficients(theta)[:, self.joint.effects]
        effects = (term.reported_effects(sampled[:, span]) for term, span in spans)
        return self.recoding[0](np.column_stack([*self._plain(theta), *self._hyper(theta), *effects]))

    def locate(self, draws: Floats) -> Floats:
        joint, random = self.joint, self.random
        ends = np.cumsum([joint.size, len(joint.auxiliary.names), random.n_hyper])
        beta, aux, values, effects = np.hsplit(self.recoding[1](draws), ends)
        # A field may be sampled in fewer coordinates than it has nodes.
        spans = zip(random.terms, spans_of(len(term.effect_names) for term in random.terms), strict=True)
        theta = np.column_stack(
            [
                joint.basis.whiten(beta),
                *(term.reported_effects(effects[:, span], inverse=True) for term, span in spans),
                joint.auxiliary.unconstrain(aux - self._shift(beta)),
                *(term.unconstrain(own) for term, own in random.by_term(values)),
            ]
        )
        return joint.with_slack(np.random.default_rng(0), theta)

    def log_jacobian(self, theta: Floats) -> Floats:
        terms = self.random.by_term(theta[:, self.joint.own.stop :])
        of_terms = sum(term.log_jacobian(u) for term, u in terms)
        slack = self.joint.latent.log_slack(theta[:, self.joint.effects].T)
        return np.asarray(of_terms - self.joint.basis.log_det - slack)

    def _shift(self, beta: Floats) -> Floats | float:
        return 0.0 if self.centre is None else (beta @ self.centre)[:, None]
