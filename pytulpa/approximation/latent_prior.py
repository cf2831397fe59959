"""The latent terms' joint prior: normal effects, with a sparse precision that a few hyperparameters set."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pytulpa.approximation.operators import Operator
from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.imports import scipy
from pytulpa.likelihood.predictor import spans_of
from pytulpa.linalg.pattern import summing
from pytulpa.linalg.subspace import Subspace
from pytulpa.threads import BLOCK_SIZE, slices

_SLACK = 1e-3  # in natural scales: small, so that it takes no digits from the effects
_LARGEST_FORM = 1e14
_DENSE_SHARE = 0.1  # of a matrix's entries, beyond which a product of all is quicker than picking them
_NUDGE = 1e-4  # in an unconstrained hyperparameter


@dataclass(frozen=True, eq=False)
class Structure:
    """One triangle of a precision matrix. Each entry is a `coefficient` times a `value`; repeats add up."""

    first: Ints
    second: Ints
    coefficient: Ints
    value: Floats


class Term(Protocol):
    """What fitting needs of a term. `u`, (particles, n_hyper), is its unconstrained hyperparameters."""

    @property
    def size(self) -> int:
        """The number of effects."""

    @property
    def n_hyper(self) -> int: ...

    @property
    def scales(self) -> Bools:
        """Which hyperparameters are the logs of SDs."""

    @property
    def dense(self) -> bool:
        """Whether its design or its precision is."""

    @property
    def is_field(self) -> bool:
        """Whether its prior links each effect to its neighbours, rather than leaving groups independent."""

    def structure(self) -> Structure: ...

    def constraints(self) -> Floats:
        """Independent rows, (constraints, size), to which the effects are orthogonal."""

    def priority(self) -> Ints:
        """For each effect: the lower, the sooner it is eliminated."""

    def start(self) -> Floats:
        """Hyperparameters under which the effects are half the predictor's natural scale."""

    def log_prior(self, u: Floats) -> Floats: ...

    def precision(self, u: Floats) -> tuple[Floats, Floats]:
        """The structure's coefficients, (coefficients, particles), and the constrained log determinant."""


def _operator(term: Term, u: Floats) -> tuple[Operator, Floats] | None:
    return term.operator(u) if hasattr(term, "operator") else None


class LatentPrior:
    """Terms end to end. Effects are (size, particles)."""

    def __init__(self, terms: Sequence[Term], natural_scale: float = 1.0) -> None:
        self.terms, self.spans = terms, spans_of(term.size for term in terms)
        self.hyper_spans = spans_of(term.n_hyper for term in terms)
        self.n_hyper, self.size = sum(term.n_hyper for term in terms), sum(term.size for term in terms)
        self.scales = np.concatenate([np.empty(0, bool), *(term.scales for term in terms)])
        rows = [term.constraints() for term in terms]
        self.constrained = [span for span, own in zip(self.spans, rows, strict=True) if len(own)]
        self.touched = [
            span.start + np.flatnonzero(own.any(axis=0))
            for span, own in zip(self.spans, rows, strict=True)
            if len(own)
        ]
        self.subspace: Subspace | None = None
        if self.constrained:
            normals = scipy.linalg.block_diag(*(np.linalg.qr(own.T)[0].T for own in rows))
            self.subspace = Subspace(normals, _SLACK * natural_scale)

    @functools.cached_property
    def _counts(self) -> tuple[slice, ...]:
        return spans_of(len(term.precision(term.start()[None])[0]) for term in self.terms)

    @functools.cached_property
    def structure(self) -> Structure:
        parts = [np.empty((4, 0))]
        for term, span, own in zip(
            self.terms, spans_of(t.size for t in self.terms), self._counts, strict=True
        ):
            each = term.structure()
            parts.append(
                np.array(
                    [
                        each.first + span.start,
                        each.second + span.start,
                        each.coefficient + own.start,
                        each.value,
                    ]
                )
            )
        *indices, value = np.concatenate(parts, axis=1)
        first, second, coefficient = (index.astype(np.intp) for index in indices)
        return Structure(first, second, coefficient, value)

    def placing(self, places: Ints) -> tuple[Ints, "scipy.sparse.csr_array"]:
        """The distinct `places` of the structure's entries, and the matrix from the coefficients to them."""
        distinct, which = np.unique(places, return_inverse=True)
        shape = len(distinct), self._counts[-1].stop
        return distinct, scipy.sparse.csr_array(
            (self.structure.value, (which, self.structure.coefficient)), shape
        )

    @functools.cached_property
    def _parts(self) -> tuple["scipy.sparse.csr_array", Ints, Ints, "scipy.sparse.csc_array"]:
        """The diagonal from the coefficients; then the other entries' coefficients, columns and rows."""
        own = self.structure
        _, matrix = self.placing(np.where(own.first == own.second, own.first, self.size))
        off = np.flatnonzero(own.first != own.second)
        rows, columns = np.append(own.first[off], own.second[off]), np.append(own.second[off], own.first[off])
        return (
            matrix[: self.size],
            np.tile(own.coefficient[off], 2),
            columns,
            summing(rows, self.size, np.tile(own.value[off], 2)),
        )

    def precision(self, hyper: Floats) -> tuple[Floats, Floats]:
        """The coefficients, and the log density of the hyperparameters with every effect at zero."""
        parts = [
            term.precision(hyper[:, span]) for term, span in zip(self.terms, self.hyper_spans, strict=True)
        ]
        return np.concatenate([own for own, _ in parts]), self._at_zero(hyper, parts)

    def _at_zero(self, hyper: Floats, parts: Sequence[tuple[object, Floats]]) -> Floats:
        total = np.full(len(hyper), -self.size / 2 * np.log(2 * np.pi))
        if self.subspace:
            total -= len(self.subspace.normals) * np.log(self.subspace.slack)
        for term, span, (_, log_det) in zip(self.terms, self.hyper_spans, parts, strict=True):
            total += term.log_prior(hyper[:, span]) + log_det / 2
        return total

    @functools.cached_property
    def has_operators(self) -> bool:
        """A term may offer ``operator(u)``, which is as `precision`, or None."""
        return any(_operator(term, term.start()[None]) for term in self.terms)

    @functools.cached_property
    def _alone(self) -> list["LatentPrior"]:
        return [LatentPrior([term]) for term in self.terms]

    def applied(self, hyper: Floats) -> tuple[Floats | Operator, Floats]:
        """As `precision`, for callers that need only `diagonal`, `times` and `score`."""
        if not self.has_operators:
            return self.precision(hyper)
        own = zip(self.terms, self._alone, (hyper[:, span] for span in self.hyper_spans), strict=True)
        parts = [_operator(term, u) or alone._bound(*term.precision(u)) for term, alone, u in own]
        return Operator.joined([each for each, _ in parts], self.spans), self._at_zero(hyper, parts)

    def _bound(self, coefficients: Floats, log_det: Floats) -> tuple[Operator, Floats]:
        return Operator(*(functools.partial(f, coefficients) for f in (self.times, self.diagonal))), log_det

    def diagonal(self, coefficients: Floats | Operator) -> Floats:
        return (
            coefficients.diagonal() if isinstance(coefficients, Operator) else self._parts[0] @ coefficients
        )

    @functools.cached_property
    def _by_coefficient(self) -> "dict[int, scipy.sparse.csr_array]":
        """The entries off the diagonal, if their coefficients are fewer than a row has entries."""
        _, which, columns, to_rows = self._parts
        if len(distinct := np.unique(which)) * self.size > len(which):
            return {}
        picks = {k: summing(columns, self.size, 1.0 * (which == k)).T for k in distinct.tolist()}
        return {k: (to_rows @ pick).tocsr() for k, pick in picks.items()}

    def times(self, coefficients: Floats | Operator, effects: Floats) -> Floats:
        if isinstance(coefficients, Operator):
            return coefficients.times(effects)
        _, which, columns, to_rows = self._parts
        product = self.diagonal(coefficients) * effects
        if self._by_coefficient:
            for number, matrix in self._by_coefficient.items():
                product += np.multiply(part := matrix @ effects, coefficients[number], out=part)
        elif len(which):
            product += to_rows @ (coefficients[which] * effects[columns])
        return product

    def score(self, coefficients: Floats | Operator, effects: Floats, others: Floats | float = 0.0) -> Floats:
        """The log density's gradient, plus that of `others`, which see only what meets the constraints."""
        if (space := self.subspace) is None:
            return others - self.times(coefficients, effects)
        across = space.across(effects)
        return space.project(others - self.times(coefficients, effects - across)) - across / space.slack**2

    def log_slack(self, effects: Floats) -> Floats | float:
        """The part of the log density that is of the noise across the constraints."""
        if (space := self.subspace) is None:
            return 0.0
        return (
            -((space.coordinates(effects) / space.slack) ** 2 + np.log(2 * np.pi * space.slack**2)).sum(
                axis=0
            )
            / 2
        )

    def log_density(self, hyper: Floats, effects: Floats) -> Floats:
        coefficients, at_zero = self.applied(hyper)
        if (space := self.subspace) is not None:
            at_zero -= ((space.coordinates(effects) / space.slack) ** 2).sum(axis=0) / 2
            effects = space.project(effects)
        form = np.einsum("ip,ip->p", self.times(coefficients, effects), effects)
        if self.has_operators or len(
            self._parts[1]
        ):  # near a singular covariance, the form may be lost to rounding
            form[np.einsum("ip,ip,ip->p", self.diagonal(coefficients), effects, effects) > _LARGEST_FORM] = (
                np.nan
            )
        return at_zero - form / 2

    def squares(self, effects: Floats) -> Floats:
        """Each coefficient's factor in the quadratic form, summed over `effects`, (size, m, particles)."""
        own, by_particle = self.structure, effects.transpose(2, 0, 1)
        if len(own.first) > _DENSE_SHARE * self.size**2:
            return self._to_coefficients @ (by_particle @ by_particle.mT)[:, own.first, own.second].T
        products = np.empty((len(own.first), effects.shape[2]))
        for part in slices(len(products), BLOCK_SIZE // max(effects[:1].size, 1)):
            np.einsum("emp,emp->ep", effects[own.first[part]], effects[own.second[part]], out=products[part])
        return self._to_coefficients @ products

    @functools.cached_property
    def _to_coefficients(self) -> "scipy.sparse.csc_array":
        own = self.structure
        return summing(own.coefficient, self._counts[-1].stop, own.value * (2 - (own.first == own.second)))

    def hyper_derivatives(
        self, hyper: Floats, squares: Floats, spread: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The log density's gradient, and minus its Hessian's diagonal, at effects with these `squares`.

        `spread` is what the effects' variance adds to the squares, and is counted in the gradient only.
        """
        gradient, curvature = np.empty((2, *hyper.shape))
        for term, span, own in zip(self.terms, self.hyper_spans, self._counts, strict=True):
            if count := term.n_hyper:
                nudges = _NUDGE * np.vstack([np.eye(count), -np.eye(count), np.zeros(count)])
                u = (hyper[:, span] + nudges[:, None]).reshape(-1, count)
                coefficients, log_det = term.precision(u)
                coefficients = coefficients.reshape(-1, len(nudges), len(hyper))
                coefficients = coefficients - coefficients[:, -1:]
                heights = (term.log_prior(u) + log_det / 2).reshape(len(nudges), -1)
                heights = heights - heights[-1] - np.einsum("cnp,cp->np", coefficients, squares[own]) / 2
                curvature[:, span] = -(heights[:count] + heights[count:-1]).T / _NUDGE**2
                if spread is not None:
                    heights -= np.einsum("cnp,cp->np", coefficients, spread[own]) / 2
                gradient[:, span] = (heights[:count] - heights[count:-1]).T / (2 * _NUDGE)
        return gradient, curvature
