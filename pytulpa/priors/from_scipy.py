"""SciPy's continuous distributions as priors, held as a name and numbers."""

import reprlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.errors import InputError, InputTypeError
from pytulpa.imports import importing
from pytulpa.priors.arguments import as_floats
from pytulpa.priors.base import Prior, register


def _catalogued(name: object) -> Any:
    """The continuous distribution that scipy.stats lists under this name, or None."""
    with importing:
        from scipy import stats

    # vonmises repeats along the whole line, so it does not integrate to one there.
    found = vars(stats).get(name) if isinstance(name, str) and name != "vonmises" else None
    return found if isinstance(found, stats.rv_continuous) else None


def _parameter_names(family: Any) -> list[str]:
    return [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]


@register
@dataclass(frozen=True)
class ScipyPrior(Prior):
    name: str
    parameters: tuple[float, ...]  # the shapes, then loc and scale

    distribution = "scipy"

    def __post_init__(self) -> None:
        family = _catalogued(self.name)
        if family is None:
            raise InputError(f"{reprlib.repr(self.name)} is not a continuous distribution of scipy.stats.")
        values, names = as_floats("parameters", self.parameters), _parameter_names(family)
        if values.shape != (len(names),):
            raise InputError(f"scipy.stats.{self.name} needs one number each for {', '.join(names)}.")
        self._set(parameters=tuple(values.tolist()))
        if not np.isfinite(values[-2:]).all() or not self.support[0] < self.support[1]:
            raise InputError(f"{self} has parameters outside their range.")

    def __repr__(self) -> str:
        pairs = zip(_parameter_names(_catalogued(self.name)), self.parameters, strict=True)
        return f"scipy.stats.{self.name}({', '.join(f'{name}={value:g}' for name, value in pairs)})"

    @cached_property
    def support(self) -> tuple[float, float]:
        with np.errstate(invalid="ignore"):
            lower, upper = _catalogued(self.name).support(*self.parameters)
        return float(lower), float(upper)

    @cached_property
    def _quartiles(self) -> list[float]:
        return self.quantile(np.array([0.25, 0.5, 0.75])).tolist()

    def log_density(self, x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(np.isinf(x), -np.inf, _catalogued(self.name).logpdf(x, *self.parameters))

    def score(self, x: Floats) -> Floats:
        """A central difference, as SciPy has no derivatives; its step stays inside the support."""
        (lower, upper), (first, median, third) = self.support, self._quartiles
        with np.errstate(all="ignore"):
            step = 1e-5 * np.minimum(third - first + np.abs(x - median), np.minimum(x - lower, upper - x))
            left, right = x - step, x + step
            return np.where(
                right > left, (self.log_density(right) - self.log_density(left)) / (right - left), 0
            )

    def quantile(self, probability: Floats) -> Floats:
        return _catalogued(self.name).ppf(probability, *self.parameters)


def as_prior(obj: object, argument: str) -> Prior:
    """Accept a prior or a frozen continuous distribution of scipy.stats; errors name `argument`."""
    if isinstance(obj, Prior):
        return obj
    frozen: Any = obj
    family: Any = getattr(frozen, "dist", None)
    listed: Any = None if family is None else _catalogued(getattr(family, "name", None))
    if listed is None or type(family) is not type(listed) or (family.a, family.b) != (listed.a, listed.b):
        raise InputTypeError(
            f"`{argument}` must be a prior such as prior_normal(0, 1), or one of scipy.stats' own continuous "
            f"distributions with its parameters, such as scipy.stats.laplace(0, 1); got {reprlib.repr(obj)}."
        )
    names = _parameter_names(listed)
    given = {"loc": 0.0, "scale": 1.0, **dict(zip(names, frozen.args, strict=False)), **frozen.kwds}
    try:
        return ScipyPrior(listed.name, tuple(float(given[name]) for name in names))
    except TypeError:
        raise InputError(f"`{argument}`: each parameter of a scipy.stats prior must be one number.") from None
    except InputError as error:
        raise InputError(f"`{argument}`: {error}") from None
