"""Gaussian processes over sites, in space or in time: s^2 times a correlation of distance / lengthscale."""

import functools
import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pytulpa.approximation.latent_prior import Structure
from pytulpa.approximation.operators import Operator
from pytulpa.arrays import Floats
from pytulpa.errors import InputError
from pytulpa.formula.variables import Variables
from pytulpa.imports import scipy
from pytulpa.model.fields.base import Field, Hyper, Placement
from pytulpa.model.fields.spatial.correlation import Correlation
from pytulpa.model.fields.spatial.kernels import JITTER, Kernel
from pytulpa.model.fields.spatial.sites import Sites

_SAME = 1e-9  # of the sites' extent: a row this near to a site is at it


@dataclass(frozen=True, eq=False)
class Process(Field):
    sites: Sites
    kernel: Kernel
    parameters: tuple[Hyper, Hyper]  # s, and the lengthscale

    @property
    def hypers(self) -> tuple[Hyper, ...]:
        return self.parameters

    def typical_sds(self, values: Floats) -> float:
        return 1.0

    @abstractmethod
    def at(self, points: Floats) -> Placement: ...

    def place(self, variables: Variables) -> Placement:
        return self.at(self.sites.read(variables))

    def units(self) -> tuple[pd.DataFrame, Placement]:
        return self.sites.table(), self.at(self.sites.points)


@dataclass(frozen=True, eq=False)
class AtSites(Process):
    """A node at each distinct site."""

    correlation: Correlation
    method: str
    dense: bool = False

    @property
    def size(self) -> int:
        return len(self.correlation.sites)

    def describe(self) -> str:
        return f"{self.size:,} {self.sites.noun}, {self.method}"

    def node_names(self) -> list[str]:
        names = self.sites.names()
        return [
            names[site] for site in scipy.spatial.KDTree(self.sites.points).query(self.correlation.sites)[1]
        ]

    def structure(self) -> Structure:
        first, second = self.correlation.entries
        return Structure(first, second, np.arange(len(first)), np.ones(len(first)))

    def precision(self, values: Floats) -> tuple[Floats, Floats]:
        return self.correlation.precision(*np.log(values.T))

    def operator(self, values: Floats) -> tuple[Operator, Floats]:
        return self.correlation.operator(*np.log(values.T))

    def at(self, points: Floats) -> Placement:
        gaps, index = scipy.spatial.KDTree(self.correlation.sites).query(points)
        unknown = gaps > _SAME * self.sites.extent
        new, later = np.unique(points[unknown], axis=0, return_inverse=True)
        index[unknown] = self.size + later.ravel()
        return Placement(((index, None),), new=new)

    def extend(self, new: Floats, values: Floats, effects: Floats, rng: np.random.Generator | None) -> Floats:
        logs = np.log(values[:, 1])
        mean = self.correlation.kriged(new, logs, effects)
        return mean if rng is None else mean + values[:, :1] * self.correlation.kriging_errors(rng, new, logs)

    def sample(self, rng: np.random.Generator, values: Floats) -> Floats:
        return values[:, :1] * self.correlation.sample(rng, np.log(values[:, 1]))


@dataclass(frozen=True, eq=False)
class Hilbert(Process):
    """A node for each sine wave that fits in a box about the sites (Solin and Sarkka 2020)."""

    counts: tuple[int, ...]  # along each axis
    halves: tuple[float, ...]  # of the box's sides
    served: tuple[float, float]  # the least and the greatest lengthscale that those were chosen for
    grown_by: object  # the spec, if it lets them change
    centred: bool = False

    dense = True

    @property
    def size(self) -> int:
        return math.prod(self.counts)

    def describe(self) -> str:
        return (
            f"{len(self.sites.points):,} {self.sites.noun}, by {' x '.join(map(str, self.counts))} sine waves"
        )

    @functools.cached_property
    def _frequencies(self) -> list[Floats]:
        return [
            np.arange(1, m + 1) * np.pi / (2 * half) for m, half in zip(self.counts, self.halves, strict=True)
        ]

    def _basis(self, points: Floats) -> Floats:
        offsets, basis = points - self.sites.middle, np.ones((len(points), 1))
        for x, frequencies, half in zip(offsets.T, self._frequencies, self.halves, strict=True):
            basis = (basis[..., None] * np.sin(np.outer(x + half, frequencies))[:, None]).reshape(len(x), -1)
        return basis

    @functools.cached_property
    def _means(self) -> Floats | float:
        return self._basis(self.sites.points).mean(axis=0) if self.centred else 0.0

    def at(self, points: Floats) -> Placement:
        """The waves vanish at the box, so near it the process would seem to be known."""
        half = np.ptp(self.sites.points, axis=0) / 2
        if (outside := (np.abs(points - self.sites.middle) > (half + self.halves) / 2).any(axis=1)).any():
            raise InputError(
                f"{outside.sum():,} rows of `newdata` lie too far beyond the fitted {self.sites.noun} for "
                'approx="hsgp". Fit with a larger `c`, or with approx="nngp".'
            )
        return Placement(matrix=self._basis(points) - self._means)

    def structure(self) -> Structure:
        nodes = np.arange(self.size)
        return Structure(nodes, nodes, nodes, np.ones(self.size))

    def _log_variances(self, values: Floats) -> Floats:
        """Give (nodes, particles). The floor keeps the precision finite."""
        squares = functools.reduce(np.add.outer, [each**2 for each in self._frequencies]).reshape(-1, 1)
        (sd, scale), dims = values.T, len(self.counts)
        logs = (
            self.kernel.log_spectrum(squares * scale**2, dims)
            + dims * np.log(scale)
            - np.log(self.halves).sum()
        )
        return 2 * np.log(sd) + np.logaddexp(logs, math.log(JITTER / self.size))

    def precision(self, values: Floats) -> tuple[Floats, Floats]:
        logs = self._log_variances(values)
        return np.exp(-logs), -logs.sum(axis=0)

    def sample(self, rng: np.random.Generator, values: Floats) -> Floats:
        return np.exp(self._log_variances(values).T / 2) * rng.standard_normal((len(values), self.size))
