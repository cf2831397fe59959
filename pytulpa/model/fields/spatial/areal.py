"""Fields over the areas of a graph (Besag, York and Mollie 1991; Riebler et al. 2016)."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pytulpa.approximation.latent_prior import Structure
from pytulpa.arrays import Floats, Ints
from pytulpa.formula.values import as_factor
from pytulpa.formula.variables import Variable, Variables
from pytulpa.imports import scipy
from pytulpa.model.fields.base import Field, Hyper, Placement, structure_of
from pytulpa.model.fields.spatial.laplacian import Laplacian
from pytulpa.priors import Prior

_GAP = 1e-15  # that rho keeps from 0 and 1, to which it can round


@dataclass(frozen=True, eq=False)
class Areal(Field):
    area: Variable
    laplacian: Laplacian  # of a graph with labels
    prior: Prior | None

    @property
    def hypers(self) -> tuple[Hyper, ...]:
        return (Hyper("sigma", self.prior),)

    @property
    def labels(self) -> list[str]:
        return list(self.laplacian.graph.labels or ())

    @property
    def size(self) -> int:
        return self.laplacian.graph.size

    def describe(self) -> str:
        parts, islands = len(self.laplacian.roots), int((self.laplacian.sizes == 1).sum())
        words = f"{len(self.labels):,} areas"
        if self.centred and parts > 1:
            words += f" in {parts} components, which share one level"
        return words + f"; {islands} with no neighbours" * bool(islands)

    def node_names(self) -> list[str]:
        return self.labels

    def areas(self, variables: Variables) -> Ints:
        """Each row's node."""
        factor = as_factor(variables[self.area])
        used, codes = np.unique(factor.data, return_inverse=True)
        return self.laplacian.graph.nodes([factor.levels[code] for code in used], self.area.label)[codes]

    def at(self, areas: Ints) -> Placement:
        return Placement(((areas, None),))

    def place(self, variables: Variables) -> Placement:
        return self.at(self.areas(variables))

    def units(self) -> tuple[pd.DataFrame, Placement]:
        return pd.DataFrame({"label": self.labels}), self.at(np.arange(len(self.labels)))


class Intrinsic(Areal):
    """The precision is (D - W) / s^2, and each component sums to zero."""

    centred = True

    def structure(self) -> Structure:
        return structure_of(self.laplacian.matrix())

    def constraints(self) -> Floats:
        return self.laplacian.null_space

    def precision(self, values: Floats) -> tuple[Floats, Floats]:
        return values.T**-2.0, self.laplacian.log_det - 2 * self.laplacian.rank * np.log(values[:, 0])

    def typical_sds(self, values: Floats) -> float:
        return self.laplacian.typical_sd

    def coloured(self, standard: Floats) -> Floats:
        return self.laplacian.coloured(standard)

    def sample(self, rng: np.random.Generator, values: Floats) -> Floats:
        return values * self.coloured(rng.standard_normal((len(values), self.size)))


@dataclass(frozen=True, eq=False)
class Unstructured(Areal):
    """Independent areas. If `centred`, each component of the graph sums to zero."""

    centred: bool = False

    def structure(self) -> Structure:
        return structure_of(scipy.sparse.eye_array(self.size))

    def constraints(self) -> Floats:
        return self.laplacian.null_space if self.centred else super().constraints()

    def precision(self, values: Floats) -> tuple[Floats, Floats]:
        return values.T**-2.0, -2 * (self.laplacian.rank if self.centred else self.size) * np.log(
            values[:, 0]
        )

    def typical_sds(self, values: Floats) -> float:
        return 1.0

    def coloured(self, standard: Floats) -> Floats:
        return self.laplacian.less_means(standard) if self.centred else standard

    sample = Intrinsic.sample


@dataclass(frozen=True, eq=False)
class _WithRho(Areal):
    rho_prior: Prior

    @property
    def hypers(self) -> tuple[Hyper, ...]:
        return Hyper("sigma", self.prior), Hyper("rho", self.rho_prior)

    def _split(self, values: Floats) -> tuple[Floats, Floats]:
        return values[:, 0], np.clip(values[:, 1], _GAP, 1 - _GAP)


class Proper(_WithRho):
    """The precision is (D - rho W) / s^2."""

    def structure(self) -> Structure:
        return structure_of(scipy.sparse.diags_array(self.laplacian.degrees), -self.laplacian.graph.matrix)

    def precision(self, values: Floats) -> tuple[Floats, Floats]:
        sd, rho = self._split(values)
        log_det = self.laplacian.proper_log_det(np.log1p(-rho)) - 2 * self.size * np.log(sd)
        return np.array([sd**-2.0, rho / sd**2]), log_det

    def typical_sds(self, values: Floats) -> Floats:
        return self.laplacian.proper_typical_sd(np.log1p(-self._split(values)[1]))[:, None]

    def sample(self, rng: np.random.Generator, values: Floats) -> Floats:
        sd, rho = self._split(values)
        return sd[:, None] * self.laplacian.proper_coloured(rng.standard_normal((len(sd), self.size)), rho)


class Bym2(_WithRho):
    """s (sqrt(rho) u + sqrt(1 - rho) v). The nodes are the second part in each area, and then the first."""

    centred = True

    @property
    def size(self) -> int:
        return 2 * self.laplacian.graph.size

    def node_names(self) -> list[str]:
        return [f"{part},{label}" for part in ("independent", "structured") for label in self.labels]

    def at(self, areas: Ints) -> Placement:
        return Placement(((areas, None), (areas + self.size // 2, None)))

    def structure(self) -> Structure:
        scaled = scipy.sparse.diags_array(self.laplacian.typical) @ self.laplacian.matrix()
        both = scipy.sparse.block_diag([scipy.sparse.csr_array(scaled.shape), scaled])
        return structure_of(scipy.sparse.eye_array(self.size // 2), both)

    def constraints(self) -> Floats:
        return np.pad(self.laplacian.null_space, ((0, 0), (self.size // 2, 0)))

    def priority(self) -> Ints:
        return np.repeat([-1, 0], self.size // 2)

    @functools.cached_property
    def _log_det(self) -> float:
        own = self.laplacian
        return own.log_det + float(np.log(own.typical).sum() - np.log(own.typical[own.roots]).sum())

    def _variances(self, values: Floats) -> Floats:
        sd, rho = self._split(values)
        return sd**2 * np.array([1 - rho, rho])

    def precision(self, values: Floats) -> tuple[Floats, Floats]:
        variances = self._variances(values)
        return 1 / variances, self._log_det - [self.size // 2, self.laplacian.rank] @ np.log(variances)

    def typical_sds(self, values: Floats) -> float:
        return 1.0

    def sample(self, rng: np.random.Generator, values: Floats) -> Floats:
        v, u = np.sqrt(self._variances(values))[..., None] * rng.standard_normal(
            (2, len(values), self.size // 2)
        )
        return np.hstack([v, self.laplacian.coloured(u) / np.sqrt(self.laplacian.typical)])
