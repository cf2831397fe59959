"""The joint prior of the regression coefficients."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints, qr_root
from pytulpa.imports import scipy
from pytulpa.priors.base import Prior
from pytulpa.priors.real import LOG_ROOT_TWO_PI, Normal, prior_normal, prior_student_t
from pytulpa.priors.special import Special

FLAT, NORMAL, SPECIAL = 0.0, math.inf, -1.0  # as degrees of freedom
WIDENED = ", widened"  # ends the description of a default that yielded to the data


@dataclass(frozen=True, eq=False)
class CoefficientPrior:
    """The scores ``beta @ root.T - shift`` are independent: standard normal, Student-t or flat.

    Any that are `special` are independent of those. Only the `stand_in` has curvature and draws for them.
    """

    root: Floats  # (p, p)
    shift: Floats
    df: Floats
    log_det: float  # of `root`
    from_data: Bools  # the coefficients that have the default prior
    yielded: tuple[int, ...] = ()  # the places of those whose default was widened for informative data
    special: tuple[Special, ...] = ()

    @classmethod
    def independent(cls, location: Floats, scale: Floats, df: Floats) -> "CoefficientPrior":
        flat = np.isinf(scale)
        scale = np.where(flat, 1.0, scale)
        log_det = -float(np.log(scale).sum())
        return cls(np.diag(1 / scale), location / scale, np.where(flat, FLAT, df), log_det, flat & False)

    @classmethod
    def of_special(cls, root: Floats, shift: Floats, special: Sequence[Special]) -> "CoefficientPrior":
        df, log_det = np.full(len(root), SPECIAL), float(np.linalg.slogdet(root)[1])
        return cls(root, shift, df, log_det, np.zeros(len(root), bool), special=tuple(special))

    @classmethod
    def stacked(cls, priors: Sequence["CoefficientPrior"]) -> "CoefficientPrior":
        if len(priors) == 1:
            return priors[0]
        starts = list(itertools.accumulate((len(prior.df) for prior in priors), initial=0))
        places = np.split(np.arange(starts[-1]), starts[1:-1])
        return cls(
            scipy.linalg.block_diag(*(prior.root for prior in priors)),
            np.concatenate([prior.shift for prior in priors]),
            np.concatenate([prior.df for prior in priors]),
            sum(prior.log_det for prior in priors),
            np.concatenate([prior.from_data for prior in priors]),
            tuple(start + j for start, prior in zip(starts, priors, strict=False) for j in prior.yielded),
            tuple(each for own, prior in zip(places, priors, strict=True) for each in prior._moved(own)),
        )

    def _moved(self, places: Ints) -> tuple[Special, ...]:
        """`special`, when each score goes to its entry of `places`, or is dropped if that is negative."""
        moved = (dataclasses.replace(each, which=places[each.which]) for each in self.special)
        return tuple(each for each in moved if each.which.min() >= 0)

    def take(self, span: slice) -> "CoefficientPrior":
        """The prior of a run of coefficients that are independent of the others."""
        root, places = self.root[span, span], range(len(self.df))[span]
        yielded = tuple(places.index(j) for j in self.yielded if j in places)
        log_det = float(np.linalg.slogdet(root)[1])
        special = self._moved(np.array([places.index(j) if j in places else -1 for j in range(len(self.df))]))
        return CoefficientPrior(
            root, self.shift[span], self.df[span], log_det, self.from_data[span], yielded, special
        )

    @property
    def stand_in(self) -> "CoefficientPrior":
        """The same, but with standard normals for the special scores."""
        if not self.special:
            return self
        return dataclasses.replace(self, df=np.where(self.df == SPECIAL, NORMAL, self.df), special=())

    @property
    def proper(self) -> bool:
        return bool((self.df != FLAT).all())

    @property
    def heavy(self) -> Bools:
        return (self.df > FLAT) & (self.df != NORMAL)

    @functools.cached_property
    def _parts(self) -> list[tuple[Ints | slice, Prior]]:
        kinds = sorted(set(self.df.tolist()))
        return [
            (
                slice(None) if len(kinds) == 1 else np.flatnonzero(self.df == df),
                prior_normal(0, 1) if df == NORMAL else prior_student_t(df, 0, 1),
            )
            for df in kinds
            if df > FLAT
        ]

    def scores(self, beta: Floats, which: Ints | slice = slice(None)) -> Floats:
        return beta @ self.root[which].T - self.shift[which]

    def from_scores(self, scores: Floats) -> Floats:
        return np.linalg.solve(self.root, (scores + self.shift).T).T

    def log_density(self, beta: Floats, noise: Floats | None = None) -> Floats:
        """Of each row of `beta`. A flat coefficient has density one. `noise` is as `special` takes it."""
        total, noise = np.full(len(beta), self.log_det), np.ones(len(beta)) if noise is None else noise
        for which, standard in self._parts:
            scores = self.scores(beta, which)
            if isinstance(standard, Normal):  # one pass over the scores, not five
                total -= np.einsum("ij,ij->i", scores, scores) / 2 + scores.shape[1] * LOG_ROOT_TWO_PI
            else:
                total += np.einsum("ij->i", standard.log_density(scores))
        for each in self.special:
            total += each.log_density(self.scores(beta, each.which).T, noise)
        return total

    @functools.cached_property
    def _quadratic(self) -> tuple[Floats, Floats] | None:
        """The gradient at zero and the precision, if every score is normal: one product, not two."""
        return (self.shift @ self.root, self.root.T @ self.root) if (self.df == NORMAL).all() else None

    def gradient(self, beta: Floats) -> Floats:
        if self._quadratic is not None:
            return self._quadratic[0] - beta @ self._quadratic[1]
        total = np.zeros(beta.shape)
        for which, standard in self._parts:
            total += standard.score(self.scores(beta, which)) @ self.root[which]
        for each in self.special:
            total += each.slope(self.scores(beta, each.which).T).T @ self.root[each.which]
        return total

    def precision(self, beta: Floats, majorised: bool = False) -> Floats:
        """Minus the Hessian, (particles, p, p), or (1, p, p) if it is constant.

        If `majorised`, each heavy tail is replaced by the normal that touches it there, which is concave.
        """
        curvature, heavy = (self.df == NORMAL).astype(float)[None], self.heavy
        if heavy.any():
            df, square, curvature = (
                self.df[heavy],
                self.scores(beta)[:, heavy] ** 2,
                curvature.repeat(len(beta), 0),
            )
            curvature[:, heavy] = (
                (df + 1) / (df + square) * (1 if majorised else (df - square) / (df + square))
            )
        return self.root.T @ (curvature[..., None] * self.root)

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Draw from a proper prior."""
        scores = rng.random((count, len(self.df)))
        for which, standard in self._parts:
            scores[:, which] = standard.quantile(scores[:, which])
        return self.from_scores(scores)

    def in_basis(self, basis: Floats, log_det: float) -> "CoefficientPrior":
        """The prior of theta, where ``beta = theta @ basis``."""
        return dataclasses.replace(self, root=self.root @ basis.T, log_det=self.log_det + log_det)

    def widened(self, factor: Floats | float) -> "CoefficientPrior":
        """Stretch the heavy-tailed coefficients' scales."""
        return self.stretched(np.where(self.heavy, factor, 1.0))

    def stretched(self, factors: Floats) -> "CoefficientPrior":
        """Multiply each score's scale by its factor."""
        shrink = 1 / factors
        log_det = self.log_det + float(np.log(shrink).sum())
        return dataclasses.replace(
            self, root=self.root * shrink[:, None], shift=self.shift * shrink, log_det=log_det
        )

    def overridden(self, which: Ints, given: "CoefficientPrior") -> "CoefficientPrior":
        """Put `given` on the coefficients `which`. The rest keep this normal prior, conditional on them."""
        size = len(self.df)
        rest = np.setdiff1d(np.arange(size), which)
        order = np.append(rest, which)
        augmented = np.column_stack([self.root[:, order], self.shift])
        rotated = qr_root(augmented)[: len(rest)]
        root, shift, df = np.zeros((size, size)), np.zeros(size), self.df.copy()
        root[np.ix_(rest, order)], shift[rest] = rotated[:, :-1], rotated[:, -1]
        root[np.ix_(which, which)], shift[which], df[which] = given.root, given.shift, given.df
        log_det = given.log_det + float(np.log(np.abs(rotated.diagonal())).sum())
        return CoefficientPrior(
            root, shift, df, log_det, np.isin(np.arange(size), rest), special=given._moved(which)
        )

    def marginals(self) -> tuple[Floats, Floats]:
        """Each coefficient's location and scale: its mean and SD if normal, and an infinite scale if flat."""
        inverse = np.linalg.inv(self.root)
        return inverse @ self.shift, np.where(self.df == FLAT, np.inf, np.hypot.reduce(inverse, axis=1))

    def describe(self) -> list[str]:
        """Each coefficient's margin in words."""
        words = list(map(_in_words, *self.marginals(), np.where(self.from_data, NORMAL, self.df)))
        for each in self.special:
            for j in each.which:
                words[j] = each.words
        for j in self.yielded:
            words[j] += WIDENED
        return words


def _in_words(location: float, scale: float, df: float) -> str:
    if df == FLAT or math.isinf(scale):
        return "flat"
    arguments = f"{location if abs(location) > 1e-9 * scale else 0:.4g}, {scale:.4g}"
    if df == NORMAL:
        return f"normal({arguments})"
    return f"cauchy({arguments})" if df == 1 else f"student_t({df:g}, {arguments})"
