"""Priors on the whole real line, for regression coefficients."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pytulpa.arrays import Floats
from pytulpa.errors import InputError, check_between
from pytulpa.imports import scipy
from pytulpa.priors.arguments import Numbers, check_vector, common_shape, shown
from pytulpa.priors.base import Prior, register

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@register
@dataclass(frozen=True)
class Normal(Prior):
    mean: Numbers
    sd: Numbers

    distribution = "normal"
    support = (-math.inf, math.inf)

    def __post_init__(self) -> None:
        self._set(mean=check_vector("mean", self.mean), sd=check_vector("sd", self.sd, 0, infinite=True))
        common_shape(mean=self.mean, sd=self.sd)

    def __repr__(self) -> str:
        return f"Normal({shown(self.mean)}, {shown(self.sd)})"

    @property
    def proper(self) -> bool:
        return bool(np.isfinite(self.sd).all())

    def log_density(self, x: Floats) -> Floats:
        constant = np.where(np.isfinite(self.sd), -np.log(self.sd) - LOG_ROOT_TWO_PI, 0.0)
        with np.errstate(over="ignore"):
            return constant - 0.5 * (np.subtract(x, self.mean) / self.sd) ** 2

    def score(self, x: Floats) -> Floats:
        return np.subtract(self.mean, x) / self.sd / self.sd

    def quantile(self, probability: Floats) -> Floats:
        if not self.proper:
            raise InputError("A flat prior (`sd=inf`) has no quantiles or draws. Give a finite `sd`.")
        return scipy.special.ndtri(probability) * self.sd + self.mean


class _StudentShaped(Prior):
    df: float
    location: Numbers
    scale: Numbers

    support = (-math.inf, math.inf)

    def __post_init__(self) -> None:
        self._set(
            location=check_vector("location", self.location), scale=check_vector("scale", self.scale, 0)
        )
        common_shape(location=self.location, scale=self.scale)

    def _width(self) -> Floats:
        return np.multiply(self.scale, math.sqrt(self.df))

    def log_density(self, x: Floats) -> Floats:
        width = self._width()
        z = np.abs(np.subtract(x, self.location)) / width
        capped = np.minimum(z, 1e100)  # z^2 would overflow long before the density is negligible
        log_kernel = np.log1p(capped * capped)
        if np.any(z > capped):
            log_kernel = log_kernel + 2 * np.log(np.maximum(z / 1e100, 1))
        return -scipy.special.betaln(0.5, self.df / 2) - np.log(width) - (self.df + 1) / 2 * log_kernel

    def score(self, x: Floats) -> Floats:
        width = self._width()
        z = np.subtract(x, self.location) / width
        with np.errstate(over="ignore"):
            return -(self.df + 1) / width * (z / (1 + z * z))

    def quantile(self, probability: Floats) -> Floats:
        tail = np.minimum(probability, np.subtract(1, probability))
        distance = np.where(tail == 0, np.inf, scipy.special.stdtrit(self.df, tail))
        return np.copysign(distance, np.subtract(probability, 0.5)) * self.scale + self.location


@register
@dataclass(frozen=True)
class StudentT(_StudentShaped):
    df: float
    location: Numbers
    scale: Numbers

    distribution = "student_t"

    def __post_init__(self) -> None:
        self._set(df=check_between("df", self.df, 0))
        super().__post_init__()

    def __repr__(self) -> str:
        return f"Student-t({shown(self.df)}, {shown(self.location)}, {shown(self.scale)})"


@register
@dataclass(frozen=True)
class Cauchy(_StudentShaped):
    location: Numbers
    scale: Numbers

    distribution = "cauchy"
    df = 1.0

    def __repr__(self) -> str:
        return f"Cauchy({shown(self.location)}, {shown(self.scale)})"


def prior_normal(mean: ArrayLike = 0, sd: ArrayLike = 2.5) -> Normal:
    """A normal prior, as R's ``prior_normal()``.

    Parameters
    ----------
    mean, sd : float or array_like, shape (n_coefficients,)
        ``sd=inf`` is a flat prior, with log density 0. A fit under it has no evidence.

    Examples
    --------
    >>> from pytulpa import prior_normal
    >>> prior_normal()
    Normal(0.00, 2.50)
    >>> prior_normal(sd=[10, 1])["sd"]
    (10.0, 1.0)
    """
    return Normal(mean, sd)  # type: ignore[arg-type]


def prior_cauchy(location: ArrayLike = 0, scale: ArrayLike = 2.5) -> Cauchy:
    """A Cauchy prior, which gives way to data that contradict it. R's tulpa has none.

    Parameters
    ----------
    location, scale : float or array_like, shape (n_coefficients,)
        The median, and half of the interquartile range.

    Examples
    --------
    >>> from pytulpa import prior_cauchy
    >>> prior_cauchy()
    Cauchy(0.00, 2.50)
    """
    return Cauchy(location, scale)  # type: ignore[arg-type]


def prior_student_t(df: float = 3, location: ArrayLike = 0, scale: ArrayLike = 2.5) -> StudentT:
    """A Student-t prior, between the Cauchy (``df=1``) and the normal. R's tulpa has none.

    Parameters
    ----------
    df : float
        Degrees of freedom, above 0.
    location, scale : float or array_like, shape (n_coefficients,)

    Examples
    --------
    >>> from pytulpa import prior_student_t
    >>> prior_student_t(df=7)
    Student-t(7.00, 0.00, 2.50)
    """
    return StudentT(df, location, scale)  # type: ignore[arg-type]
