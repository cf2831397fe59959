"""Reading `beta_prior` and `zi_prior`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.errors import InputError, InputTypeError, listing, suggestion
from pytulpa.priors.arguments import is_labelled
from pytulpa.priors.base import Prior
from pytulpa.priors.coefficients import NORMAL
from pytulpa.priors.from_scipy import as_prior
from pytulpa.priors.real import Cauchy, Normal, StudentT, prior_normal

GivenPrior = Prior | dict[str, Prior] | None

PLAIN = Normal | StudentT | Cauchy  # these may hold a value for each coefficient

_KINDS = "a prior such as prior_normal()"


def read_given(argument: str, given: Any) -> GivenPrior:
    """Reduce the accepted forms to one prior for all coefficients, or a prior for each named one."""
    if given is None:
        return None
    if isinstance(given, Prior) or hasattr(given, "dist"):
        return as_prior(given, argument)
    if not isinstance(given, Mapping):
        raise InputTypeError(
            f"`{argument}` must be dict(mean=, sd=), {_KINDS}, or a dict of those by coefficient or term; "
            f"got {type(given).__name__}."
        )
    if any(map(is_labelled, given.values())):
        given = _by_label(argument, given)
    if any(isinstance(value, Prior | Mapping) or hasattr(value, "dist") for value in given.values()):
        return {str(name): _single(f"{argument}[{name!r}]", value) for name, value in given.items()}
    return _single(argument, given)


def _by_label(argument: str, given: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Split ``dict(mean=coef(fit), sd=1)`` into one such dict a coefficient."""
    labels = next(value.index for value in given.values() if is_labelled(value))
    for key, value in given.items():
        same = is_labelled(value) and value.index.is_unique and set(value.index) == set(labels)
        if not (same or np.isscalar(value)):
            raise InputError(
                f"In `{argument}`, {key!r} must be one number, or a Series that has each of "
                f"{listing(labels.unique())} once."
            )
    return {
        label: {key: value[label] if isinstance(value, pd.Series) else value for key, value in given.items()}
        for label in labels
    }


def _single(argument: str, given: Any) -> Prior:
    if isinstance(given, Prior) or hasattr(given, "dist"):
        return as_prior(given, argument)
    if not isinstance(given, Mapping):
        raise InputTypeError(f"`{argument}` must be dict(mean=, sd=) or {_KINDS}; got {given!r}.")
    for key in given:
        if key not in ("mean", "sd"):
            raise InputError(
                f"`{argument}` takes the keys 'mean' and 'sd'; got {key!r}.{suggestion(key, ['mean', 'sd'])} "
                "For one coefficient, write {name: prior_normal(mean, sd)}."
            )
    if "sd" not in given:
        raise InputError(f"`{argument}` needs an `sd`, as in dict(mean=0, sd=2.5). Omit it for the default.")
    try:
        return prior_normal(**given)
    except InputError as error:
        raise InputError(f"In `{argument}`: {error}") from None


def independent_prior(argument: str, prior: Prior, names: Sequence[str]) -> Floats:
    """Each coefficient's location, scale and degrees of freedom, (3, len(names))."""
    if isinstance(prior, Normal):
        parts = prior.mean, prior.sd, NORMAL
    else:
        parts = prior["location"], prior["scale"], prior.df  # type: ignore[attr-defined]
    for part in parts:
        if np.size(part) not in (1, len(names)):
            raise InputError(
                f"`{argument}` has {np.size(part)} values, but needs one, or one for each of "
                f"{listing(names)} ({len(names)} in all)."
            )
    return np.array([np.broadcast_to(part, len(names)) for part in parts], dtype=float)
