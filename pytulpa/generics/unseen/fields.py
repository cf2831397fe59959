"""The nodes of a field that a row has to itself.

Moving such a node moves no other row's predictor, and given everything else the move is normal. Where the
field has constraints, the whole of it moves a little to keep them, and the fixed effects make up for that.
"""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from pytulpa.approximation.latent_prior import LatentPrior
from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.imports import scipy
from pytulpa.model.fields.term import FieldTerm
from pytulpa.model.regression import RegressionModel
from pytulpa.priors.coefficients import NORMAL
from pytulpa.threads import slices

_ROUNDING = 1e-8  # a share of a vector's length that counts as none
_CELLS = 2**22  # of a precision's entries by draws, at one time


@dataclass(frozen=True, eq=False)
class OwnNodes:
    place: Ints  # of each row in `shifts` and `sds`, or -1
    shifts: Floats  # (the term's predictors, draws, own rows)
    sds: Floats  # (draws, own rows)
    mixing: Floats  # (all predictors, the term's): a root of the correlation between them
    predictors: list[int]

    @classmethod
    def of(
        cls, model: RegressionModel, draws: Floats, term: FieldTerm, seen: Bools, leaving: Bools
    ) -> Self | None:
        placement, n_rows = term.place(model.design.variables), len(seen)
        if placement.matrix is not None:
            return None
        index = np.concatenate([nodes for nodes, _ in placement.entries])
        weight = np.concatenate([np.ones(n_rows) if own is None else own for _, own in placement.entries])
        every = np.tile(np.arange(n_rows), len(placement.entries))
        design = scipy.sparse.csr_array((weight, (every, index)), (n_rows, term.field.size))
        design.eliminate_zeros()
        entries = design.tocoo()
        informing = np.bincount(entries.col, seen[entries.row], term.field.size)[entries.col]
        own = informing == (seen & leaving)[entries.row]
        if not own.any():
            return None
        moves = _Moves.of(model, term, design, entries.col[own])
        rows, loadings = entries.row[own][moves.possible], entries.data[own][moves.possible]
        if not len(rows):
            return None
        pull, precision = moves.quadratic(model, draws, term)
        shifts, sds = -loadings * pull / precision, np.abs(loadings) / np.sqrt(precision)
        # Of a row's several nodes, each draw takes the one that is freest under its hyperparameters.
        distinct, first, counts = np.unique(rows, return_index=True, return_counts=True)
        best = np.tile(first, (len(draws), 1))
        for later in range(1, counts.max()):
            rival = first + np.minimum(later, counts - 1)
            best = np.where(sds[:, rival] > np.take_along_axis(sds, best, 1), rival, best)
        place, mixing = np.full(n_rows, -1), np.zeros((len(model.blocks), len(term.predictors)))
        place[distinct], mixing[list(term.predictors)] = np.arange(len(distinct)), term.between
        chosen = np.take_along_axis(shifts, best[None], 2), np.take_along_axis(sds, best, 1)
        return cls(place, *chosen, mixing, list(term.predictors))

    @functools.cached_property
    def has_own(self) -> Bools:
        return self.place >= 0

    def given_others(self, rows: Ints) -> tuple[Floats, Floats]:
        place, own = self.place[rows], self.has_own[rows]
        shifts = np.zeros((len(self.mixing), len(self.sds), len(rows)))
        shifts[self.predictors] = self.shifts[..., place] * own
        return shifts, np.multiply.outer(self.mixing, self.sds[:, place] * own)


@dataclass(frozen=True, eq=False)
class _Moves:
    """Each adds one to a node, takes away `amounts` of the `unseen` shapes, and adds their `fixed` twins."""

    possible: Bools
    nodes: Ints
    amounts: Floats  # (moves, shapes)
    unseen: Floats  # (size, shapes): the fixed effects can undo each of these at every row
    fixed: Floats  # (the predictor's coefficients, shapes)

    @classmethod
    def of(
        cls, model: RegressionModel, term: FieldTerm, design: "scipy.sparse.csr_array", nodes: Ints
    ) -> Self:
        normals, x = term.field.constraints(), model.blocks[min(term.predictors)].matrix(model.design)
        shapes, width = np.empty((term.field.size, 0)), x.shape[1]
        if len(normals):
            shapes = scipy.linalg.orth(np.column_stack([normals.T, np.ones(term.field.size)]))
        if model.family.absorbs_intercept:
            x = np.column_stack([x, np.ones(len(x))])
        units, images = np.fmax(np.linalg.norm(x, axis=0), np.finfo(float).tiny), design @ shapes
        fixed = np.linalg.lstsq(x / units, images, rcond=1e-12)[0] / units[:, None]
        left = images - x @ fixed
        sizes, axes = np.linalg.eigh(left.T @ left)
        undone = axes[:, sizes <= _ROUNDING**1.5 * np.square(images).sum()]
        unseen, broken = shapes @ undone, normals[:, nodes]
        amounts = np.linalg.lstsq(normals @ unseen, broken, rcond=_ROUNDING)[0]
        missed = np.linalg.norm(normals @ unseen @ amounts - broken, axis=0)
        possible = missed <= 100 * _ROUNDING * np.linalg.norm(broken, axis=0)
        return cls(possible, nodes[possible], amounts.T[possible], unseen, fixed[:width] @ undone)

    def quadratic(self, model: RegressionModel, draws: Floats, term: FieldTerm) -> tuple[Floats, Floats]:
        """Minus the log prior's slope along each move, (predictors, draws, moves), and its curvature."""
        values, effects = model.field_draws(draws, term)
        prior = LatentPrior([dataclasses.replace(term, predictors={0: ""})])
        somewhere = term.field.precision(values[:1])[0]
        bends = prior.times(somewhere.repeat(self.unseen.shape[1], axis=1), self.unseen)
        rough = np.flatnonzero(np.abs(bends).max(axis=0, initial=0) > 1e-12 * prior.diagonal(somewhere).max())
        pull = np.empty((len(term.predictors), len(draws), len(self.nodes)))
        precision = np.empty(pull.shape[1:])
        for part in slices(len(draws), max(_CELLS // len(prior.structure.value), 1)):
            coefficients = term.field.precision(values[part])[0]
            for k, block in enumerate(np.hsplit(effects[part], len(pull))):
                pull[k, part] = self._along(prior.times(coefficients, block.T)).T
            curvature = prior.diagonal(coefficients)[self.nodes]
            for j in rough:
                bent = prior.times(coefficients, self.unseen[:, [j]].repeat(coefficients.shape[1], axis=1))
                curvature -= self.amounts[:, [j]] * (bent[self.nodes] + self._along(bent))
            precision[part] = curvature.T
        if self.fixed.size and len(pull) == 1 and min(term.predictors) == 0:
            own = model.prior
            steps = own.root[own.df == NORMAL, : len(self.fixed)] @ self.fixed @ self.amounts.T
            pull += own.scores(model.to_sampled(draws)[:, : len(own.df)])[:, own.df == NORMAL] @ steps
            precision += np.square(steps).sum(axis=0)
        return pull, precision

    def _along(self, vectors: Floats) -> Floats:
        return vectors[self.nodes] - self.amounts @ (self.unseen.T @ vectors)
