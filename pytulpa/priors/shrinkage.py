"""Priors that shrink the slopes together, as users state them. `special` has their arithmetic."""

import math
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.errors import InputError, check_between
from pytulpa.priors.arguments import check_finite, shown
from pytulpa.priors.base import Prior, register


@register
@dataclass(frozen=True)
class Laplace(Prior):
    location: float
    scale: float

    distribution = "laplace"
    support = (-math.inf, math.inf)

    def __post_init__(self) -> None:
        self._set(
            location=check_finite("location", self.location), scale=check_between("scale", self.scale, 0)
        )

    def __repr__(self) -> str:
        return f"Laplace({shown(self.location)}, {shown(self.scale)})"

    def log_density(self, x: Floats) -> Floats:
        return -np.abs(np.subtract(x, self.location)) / self.scale - math.log(2 * self.scale)

    def score(self, x: Floats) -> Floats:
        return np.sign(np.subtract(self.location, x)) / self.scale

    def quantile(self, probability: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            distance = np.log(2 * np.minimum(probability, np.subtract(1, probability)))
        return np.copysign(distance, np.subtract(probability, 0.5)) * self.scale + self.location


class JointPrior(Prior):
    """Its coefficients share a scale, so one value alone has no distribution."""

    support = (-math.inf, math.inf)

    def _refuse(self, _: Floats) -> NoReturn:
        raise InputError(
            f"{self} is a joint prior of a formula's slopes. Pass it to tulpa() as `beta_prior`."
        )

    log_density = score = quantile = _refuse  # type: ignore[assignment]


@register
@dataclass(frozen=True)
class Horseshoe(JointPrior):
    p0: float | None
    slab_df: float
    slab_scale: float

    distribution = "horseshoe"

    def __post_init__(self) -> None:
        given = {name: value for name, value in self.arguments().items() if (name, value) != ("p0", None)}
        self._set(**{name: check_between(name, value, 0) for name, value in given.items()})

    def __repr__(self) -> str:
        guess = "" if self.p0 is None else f"p0={self.p0:.4g}, "
        return f"Horseshoe({guess}slab_df={self.slab_df:g}, slab_scale={self.slab_scale:g})"


@register
@dataclass(frozen=True)
class Jzs(JointPrior):
    r_fixed: float
    r_continuous: float

    distribution = "jzs"

    def __post_init__(self) -> None:
        self._set(**{name: check_between(name, value, 0) for name, value in self.arguments().items()})

    def __repr__(self) -> str:
        return f"JZS(r_fixed={self.r_fixed:g}, r_continuous={self.r_continuous:g})"


def prior_laplace(location: float = 0, scale: float = 2.5) -> Laplace:
    """The lasso's prior, as rstanarm's ``laplace()``. R's tulpa has none.

    As `beta_prior` it is on the slopes of standardised columns, in units of the predictor's natural scale,
    and never on the intercept.

    Parameters
    ----------
    location, scale : float
        The centre, and the mean distance from it.

    Examples
    --------
    >>> from pytulpa import prior_laplace
    >>> prior_laplace(scale=0.1)
    Laplace(0.00, 0.10)
    """
    return Laplace(location, scale)


def prior_horseshoe(p0: float | None = None, slab_df: float = 4, slab_scale: float = 2.5) -> Horseshoe:
    """Piironen and Vehtari's regularised horseshoe, as rstanarm's ``hs()``, for when few columns matter.

    It is on the slopes of standardised columns, and never on the intercept.

    Parameters
    ----------
    p0 : float, optional
        A guess at how many slopes are far from zero. By default a tenth of them, or one if that is more,
        but no more than half.
    slab_df, slab_scale : float
        Those slopes have about this Student-t prior, in units of the predictor's natural scale.

    Examples
    --------
    >>> from pytulpa import prior_horseshoe
    >>> prior_horseshoe(p0=5)
    Horseshoe(p0=5, slab_df=4, slab_scale=2.5)
    """
    return Horseshoe(p0, slab_df, slab_scale)


def prior_jzs(r_fixed: float = 0.5, r_continuous: float = 0.354) -> Jzs:
    """Rouder et al.'s default priors for Bayes factors in a gaussian model, after R's BayesFactor.

    Effects are normal with variance g phi, where g is inverse-gamma(1/2, r^2 / 2).

    Parameters
    ----------
    r_fixed : float
        For each term made of factors, which has its own g, on orthonormal sum-to-zero contrasts.
    r_continuous : float
        For all other columns, which are standardised and share one g.

    Examples
    --------
    >>> from pytulpa import prior_jzs
    >>> prior_jzs()
    JZS(r_fixed=0.5, r_continuous=0.354)
    """
    return Jzs(r_fixed, r_continuous)
