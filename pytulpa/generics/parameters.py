"""Parameters by name: the columns of the draws, and `sigma`, which is computed from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pytulpa.arrays import Floats, distinct_names, listed
from pytulpa.errors import InputError, InputTypeError, suggestion
from pytulpa.fit_data import FitData
from pytulpa.model.base import Model
from pytulpa.model.regression import RegressionModel


def parameter_names(model: Model) -> tuple[str, ...]:
    """The draws' columns, then "sigma" if a residual SD is estimated. Positions count along these."""
    if not isinstance(model, RegressionModel) or not model.auxiliary.names:
        return model.names
    if model.family.residual_sd(np.ones((1, len(model.auxiliary.names)))) is None:
        return model.names
    return distinct_names([*model.names, "sigma"])


def positions_of(fit: FitData, argument: str, names: Any) -> list[int]:
    """Find parameters among `parameter_names`. None stands for the fixed effects."""
    if names is None:
        return list(range(fit.n_fixed))
    position = {name: j for j, name in enumerate(parameter_names(fit.model))}
    names = listed(names)
    for name in names:
        if not isinstance(name, str):
            raise InputTypeError(
                f"`{argument}` takes parameters by name, such as {fit.model.names[0]!r}; got {name!r}."
            )
        if name not in position:
            hint = _why_no_sigma(fit.model) if name == "sigma" else ""
            raise InputError(
                f"`{argument}`: the fit has no parameter {name!r}.{hint or suggestion(name, position)}"
            )
    return [position[name] for name in names]


def _why_no_sigma(model: Model) -> str:
    if not isinstance(model, RegressionModel) or model.family.dispersion is None:
        return ""
    if "phi" in model.held:
        return " The dispersion was held at the given `phi`."
    if "disp" in model.family.parts:
        return ' The dispersion follows `dispformula`: see predict(type="disp").'
    return f" The {model.family.name} family's dispersion is 'phi'."


def parameter_draws(model: Model, draws: Floats, positions: Sequence[int]) -> Floats:
    """Give (draws, positions), from any draws with the model's columns: the posterior's or the prior's."""
    derived = np.equal(positions, len(model.names))
    values = draws[:, np.where(derived, 0, positions).astype(int)]
    if derived.any():
        assert isinstance(model, RegressionModel)
        values[:, derived] = np.transpose([model.family.residual_sd(model.aux(draws))])
    return values


def parameter_quantiles(fit: FitData, positions: Sequence[int], probabilities: Sequence[float]) -> Floats:
    """Give (probabilities, positions). A Laplace fit's coefficients have their normal's."""
    derived = np.equal(positions, fit.n_params)
    limits = fit.inference.quantiles(np.where(derived, 0, positions).astype(int).tolist(), probabilities)
    if derived.any():
        sigma = parameter_draws(fit.model, fit.inference.sample, [fit.n_params])
        limits[:, derived] = np.quantile(sigma, probabilities, axis=0)
    return limits
