"""Random effects, ``(columns | factor)``: each level's effects are normal, with one covariance."""

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np

from pytulpa.approximation.latent_prior import Structure
from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.formula.design import GroupTerm
from pytulpa.likelihood.predictor import Effect
from pytulpa.linalg import stacks
from pytulpa.model.terms import covariance
from pytulpa.priors import Prior, Unconstrained


@dataclass(frozen=True, eq=False)
class GroupedTerm:
    """Effects lie level by level, then by predictor, then by column.

    `values` is the SDs, unless they are held, and the correlations, as reported. `u` is the same,
    unconstrained, for the columns that samplers use: the raw ones times `basis`, which takes from each those
    that are marginal to it. A slope on years is then no harder than one on centred years.
    """

    factor: str
    levels: tuple[str, ...]
    columns: tuple[str, ...]
    correlated: bool
    priors: tuple[Prior, ...]  # of each SD; none if they are held
    held: tuple[float, ...]
    from_data: bool
    eta: float  # LKJ's shape
    guesses: tuple[float, ...]  # SDs to start a search from
    predictors: dict[int, str]  # those that it adds to, and their prefixes. A multinomial has several
    basis: Floats | None = None
    standardised: bool = False  # the priors are on the columns times `basis`, not on the raw ones

    dense = is_field = False

    @property
    def label(self) -> str:
        return self.factor if len(self.predictors) > 1 else "".join([*self.predictors.values(), self.factor])

    @property
    def width(self) -> int:
        """The effects of one level."""
        return len(self.predictors) * len(self.columns)

    @property
    def size(self) -> int:
        return self.width * len(self.levels)

    @functools.cached_property
    def pairs(self) -> covariance.Pairs:
        return [(i, j) for i in range(len(self.columns)) for j in range(i)] if self.correlated else []

    @property
    def n_hyper(self) -> int:
        return len(self.priors) + len(self.pairs)

    def _stems(self, label: str) -> list[str]:
        return [label if name == "(Intercept)" else f"{label}.{name}" for name in self.columns]

    @property
    def stems(self) -> list[str]:
        """Of the names of one level's effects."""
        return [stem for prefix in self.predictors.values() for stem in self._stems(prefix + self.factor)]

    @property
    def sd_names(self) -> list[str]:
        return [f"sigma_re[{stem}]" for stem in self._stems(self.label)]

    @property
    def hyper_names(self) -> list[str]:
        stems = self._stems(self.label)
        return self.sd_names[: len(self.priors)] + [f"cor_re[{stems[j]},{stems[i]}]" for i, j in self.pairs]

    @property
    def effect_names(self) -> list[str]:
        stems = self.stems
        return [f"{stem}[{level}]" for level in self.levels for stem in stems]

    def describe(self) -> list[tuple[str, str, bool]]:
        where = ", for centred columns" if self.standardised else ""
        words = [" ".join(str(prior).split()) + where for prior in self.priors]
        words += [f"held at {sd:.6g}" for sd in self.held]
        rows = [(name, text, self.from_data) for name, text in zip(self.sd_names, words, strict=True)]
        return rows + [
            (name, f"LKJ({self.eta:g}){where}", False) for name in self.hyper_names[len(self.priors) :]
        ]

    def design(self, group: GroupTerm, start: int, sampled: bool = False) -> list[Effect]:
        """For effects that begin at `start`, as reported or as `sampled`."""
        matrix = group.matrix @ self.basis if sampled and self.basis is not None else group.matrix
        first = start + self.width * group.codes.astype(np.intp)
        return [
            Effect(first + number * len(self.columns) + j, None if (x == 1).all() else x, predictor)
            for number, predictor in enumerate(self.predictors)
            for j, x in enumerate(matrix.T)
        ]

    def sds(self, values: Floats) -> Floats:
        """Give (particles, columns), whether sampled or held."""
        return np.tile(self.held, (len(values), 1)) if self.held else values[:, : len(self.columns)]

    def correlations(self, values: Floats) -> Floats:
        """Give the matrices, (columns, columns, particles)."""
        matrices = np.repeat(np.eye(len(self.columns))[:, :, None], len(values), axis=2)
        for (i, j), column in zip(self.pairs, values.T[len(self.priors) :], strict=True):
            matrices[i, j] = matrices[j, i] = column
        return matrices

    def root_of_values(self, values: Floats) -> Floats:
        """Of the covariance of one level's reported effects, (width, width, particles)."""
        return self._for_predictors(np.linalg.cholesky(self._between), self._raw_root(values))

    def _raw_root(self, values: Floats) -> Floats:
        return self.sds(values).T[:, None] * stacks.cholesky(self.correlations(values)[..., None])[0][..., 0]

    @property
    def _between(self) -> Floats:
        """A response's levels have independent effects, so contrasts with the baseline correlate by 1/2."""
        return (np.eye(len(self.predictors)) + 1) / 2

    def _for_predictors(self, between: Floats, within: Floats) -> Floats:
        return within if len(between) == 1 else np.kron(between[..., None], within)

    def _split(self, u: Floats) -> tuple[Floats, Floats]:
        """The SDs and the angles."""
        sds = [Unconstrained(prior).constrain(u[:, j]) for j, prior in enumerate(self.priors)]
        return np.transpose(sds) if sds else self.sds(u), u[:, len(sds) :]

    def _joined(self, sds: Floats, angles: Floats) -> Floats:
        free = (Unconstrained(prior).unconstrain(sd) for prior, sd in zip(self.priors, sds.T, strict=False))
        return np.column_stack([*free, angles])

    def _root(self, u: Floats) -> Floats:
        sds, angles = self._split(u)
        return sds.T[:, None] * covariance.correlation_root(angles, self.pairs, len(self.columns))

    def _rebased(self, root: Floats, inverse: bool = False) -> Floats:
        """`u` for the raw columns from a root for the samplers', or the reverse."""
        if self.basis is not None:
            root = np.einsum("ij,jkp->ikp", np.linalg.inv(self.basis) if inverse else self.basis, root)
        return self._joined(*covariance.sds_and_angles(root, self.pairs))

    def to_stated(self, u: Floats) -> Floats:
        return u if self.basis is None else self._rebased(self._root(u))

    @property
    def restated(self) -> bool:
        return self.basis is not None and not self.standardised

    def from_stated(self, stated: Floats) -> tuple[Floats, Floats]:
        u = self._rebased(self._root(stated), inverse=True)
        return u, -self._log_volume_ratio(u, stated)

    def stated_median(self) -> Floats:
        sds = [prior.quantile(np.full(1, 0.5)) for prior in self.priors]
        return self._joined(np.transpose(sds), np.zeros((1, len(self.pairs))))[0]

    def _log_volume_ratio(self, u: Floats, raw: Floats) -> Floats:
        """The log Jacobian from `u` to `raw`. The basis has determinant one."""
        own, other = (covariance.log_volume(*self._split(each), self.pairs) for each in (u, raw))
        return own - other

    def values(self, u: Floats) -> Floats:
        sds, angles = self._split(self.to_stated(u))
        root = covariance.correlation_root(angles, self.pairs, len(self.columns))
        correlations = [(root[i] * root[j]).sum(axis=0) for i, j in self.pairs]
        return np.column_stack([sds[:, : len(self.priors)], *correlations])

    def unconstrain(self, values: Floats) -> Floats:
        return self._rebased(self._raw_root(values), inverse=True)

    def reported_effects(self, effects: Floats, inverse: bool = False) -> Floats:
        """From the samplers' effects, (particles, size), or back."""
        if self.basis is None:
            return effects
        basis = np.linalg.inv(self.basis) if inverse else self.basis
        return (effects.reshape(-1, len(basis)) @ basis.T).reshape(effects.shape)

    def log_jacobian(self, u: Floats) -> Floats:
        """What a log density gains on the scale of the raw columns' `u`, and of standardised effects."""
        gain = -self.precision(u)[1] / 2
        return gain if self.basis is None else gain - self._log_volume_ratio(u, self.to_stated(u))

    def stated_log_prior(self, values: Floats) -> Floats:
        """Up to a constant, of the SDs and correlations that the priors are on."""
        if self.standardised:
            values = dataclasses.replace(self, basis=None).values(self.unconstrain(values))
        total = (self.eta - 1) * np.linalg.slogdet(self.correlations(values).T)[1]
        return total + sum(prior.log_density(sd) for prior, sd in zip(self.priors, values.T, strict=False))

    @property
    def scales(self) -> Bools:
        return np.arange(self.n_hyper) < len(self.priors)

    def structure(self) -> Structure:
        within = np.tri(len(self.columns)) if self.correlated else np.eye(len(self.columns))
        i, j = np.nonzero(np.tril(np.kron(self._between, within + within.T)))
        first = self.width * np.arange(len(self.levels))[:, None]
        coefficient = np.tile(i * self.width + j, len(self.levels))
        return Structure((first + i).ravel(), (first + j).ravel(), coefficient, np.ones(len(coefficient)))

    def constraints(self) -> Floats:
        return np.empty((0, self.size))

    def priority(self) -> Ints:
        """Factors with more levels are further in."""
        return np.full(self.size, -len(self.levels))

    def start(self) -> Floats:
        u = np.zeros(self.n_hyper)
        for j, free in enumerate(map(Unconstrained, self.priors)):
            # A prior on the raw columns says nothing of these SDs, one by one.
            ends = np.array([0.0, 1.0] if self.restated else [1e-6, 1 - 1e-6])
            u[j] = free.unconstrain(np.clip(self.guesses[j], *free.prior.quantile(ends)))
        return u

    def log_prior(self, u: Floats) -> Floats:
        stated = self.to_stated(u) if self.restated else u
        total = np.zeros(len(u)) if stated is u else self._log_volume_ratio(u, stated)
        for j, prior in enumerate(self.priors):
            total += Unconstrained(prior).log_density(stated[:, j])
        if self.pairs:
            total += covariance.lkj_log_density(stated[:, len(self.priors) :], self._shapes)
        return total

    @functools.cached_property
    def _shapes(self) -> Floats:
        return covariance.lkj_shapes(self.pairs, len(self.columns), self.eta)

    def precision(self, u: Floats) -> tuple[Floats, Floats]:
        if self.width == 1:
            precision = self._split(u)[0].T ** -2.0
            return precision, len(self.levels) * np.log(precision[0])
        root, count = self._root(u), len(self.predictors)
        # Nearer singular than this, the quadratic form would be rounding error.
        root[:, :, (stacks.diagonal(root) < 1e-7 * np.linalg.norm(root, axis=1)).any(axis=0)] = np.nan
        inverse = stacks.solve(root[..., None], np.eye(len(root))[..., None, None])[..., 0]
        precision = self._for_predictors(
            np.linalg.inv(self._between), np.einsum("kip,kjp->ijp", inverse, inverse)
        )
        between = math.log(count + 1) - count * math.log(2)
        log_det = -2 * count * np.log(stacks.diagonal(root)).sum(axis=0) - len(root) * between
        return precision.reshape(self.width**2, -1), len(self.levels) * log_det

    def sample(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Draws of `u` from the prior, and of the samplers' effects given it."""
        sds = [Unconstrained(prior).sample(rng, count) for prior in self.priors]
        angles = [np.log(np.divide(*rng.standard_gamma(shape, (2, count)))) / 2 for shape in self._shapes]
        u = np.reshape([*sds, *angles], (self.n_hyper, count)).T
        if self.restated:
            u = self.from_stated(u)[0]
        root = self._for_predictors(np.linalg.cholesky(self._between), self._root(u))
        return u, (rng.standard_normal((count, len(self.levels), self.width)) @ root.T).reshape(count, -1)
