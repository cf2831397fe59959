"""A model whose likelihood is the user's own function."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, distinct_names
from pytulpa.criteria import LogLik, tulpa_loglik
from pytulpa.errors import InputError, InputTypeError
from pytulpa.model.base import Model, ModelTarget, tabulate_priors
from pytulpa.model.custom_checks import check_defined, check_gradient, check_repeatable
from pytulpa.model.custom_parameters import Parameters
from pytulpa.model.custom_target import CustomTarget
from pytulpa.threads import BLOCK_SIZE, slices

UserFunction = Callable[[dict[str, Floats]], Any]

_PROBES = 40


@dataclass(frozen=True, eq=False)
class CustomModel(Model):
    """Every parameter counts as a fixed effect. A loaded model has no functions until they are attached."""

    parameters: Parameters
    n_observations: int
    log_lik: UserFunction | None
    gradient: UserFunction | None = None

    @classmethod
    def build(cls, log_lik: Any, prior: Any, gradient: Any = None) -> "CustomModel":
        """Try the functions at some ordinary prior draws, so that their faults show before sampling."""
        for argument, function in (("log_lik", log_lik), ("gradient", gradient)):
            if not callable(function) and (function is not None or argument == "log_lik"):
                raise InputTypeError(f"`{argument}` must be a function; got {type(function).__name__}.")
        parameters = Parameters.read(prior)
        chances = np.random.default_rng(0).uniform(0.02, 0.98, (_PROBES, len(parameters.priors)))
        values = parameters.each(lambda free, p: free.constrain(free.quantile(p)), chances)
        with np.errstate(all="ignore"):
            first = _as_numbers("log_lik", _call("log_lik", log_lik, parameters, values[:3]))
            n_observations = first.shape[1] if first.ndim == 2 and first.shape[0] == 3 else 0
            if not n_observations:
                raise _wrong_shape(first.shape, "(3, n_obs)")
            model = cls(parameters, n_observations, log_lik, gradient)
            check_defined(parameters, model.totals, values)
            check_repeatable(first, model.pointwise(values[:8])[:3])
            if gradient is not None:
                check_gradient(parameters, model.totals, model.slopes(values), values)
        return model

    @property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        return distinct_names(self.parameters.names)

    @property
    def n_fixed(self) -> int:
        return len(self.parameters.priors)

    @property
    def n_rows(self) -> int:
        return self.n_observations

    def call(self, mode: str) -> str:
        return f"tulpa_smc_fit(log_lik, prior for {', '.join(self.parameters.shapes)})"

    def target(self) -> CustomTarget:
        slopes = None if self.gradient is None else self.slopes
        return CustomTarget(self.parameters, self.n_observations, self.totals, slopes)

    def pointwise(self, values: Floats, reduce: Callable[[Floats], Floats] = np.asarray) -> Floats:
        """Call the user's function on blocks of particles, applying `reduce` to each block's matrix."""
        if self.log_lik is None:
            raise InputError("This loaded fit lacks its function. Attach it: load_fit(path, log_lik=...).")
        parts = []
        for block in slices(len(values), max(2 * BLOCK_SIZE // self.n_observations, 8)):
            matrix = _as_numbers("log_lik", _call("log_lik", self.log_lik, self.parameters, values[block]))
            if matrix.shape != (expected := (block.stop - block.start, self.n_observations)):
                raise _wrong_shape(matrix.shape, str(expected))
            parts.append(reduce(matrix))
        return np.concatenate(parts)

    def totals(self, values: Floats) -> Floats:
        return self.pointwise(values, lambda matrix: matrix.sum(axis=1))

    def slopes(self, values: Floats) -> Floats:
        """The user's gradient of the summed log-likelihood, as columns."""
        assert self.gradient is not None
        given, columns = _call("gradient", self.gradient, self.parameters, values), []
        for name, shape in self.parameters.shapes.items():
            part = (
                _as_numbers("gradient", given[name]) if isinstance(given, Mapping) and name in given else None
            )
            if part is None or part.shape != (len(values), *shape):
                got = "no such entry" if part is None else f"shape {part.shape}"
                raise InputError(
                    f"`gradient` must return a dict of arrays shaped as its argument's: for {name!r}, "
                    f"{(len(values), *shape)}; got {got}."
                )
            columns.append(part.reshape(len(values), -1))
        return np.concatenate(columns, axis=1)

    def loglik(self, draws: Floats, newdata: Any = None) -> LogLik:
        if newdata is not None:
            raise InputError("A custom model keeps its data inside `log_lik`, so it cannot take `newdata`.")
        with np.errstate(all="ignore"):
            return tulpa_loglik(self.pointwise(draws))

    def fixed_log_prior(self, draws: Floats) -> Floats:
        return self.parameters.each(lambda free, x: free.prior.log_density(x), draws).sum(axis=1)

    def fixed_log_prior_at(self, target: ModelTarget, theta: Floats) -> Floats:
        """From the unconstrained values: a reported one may round to a bound, where a density is infinite."""
        return self.parameters.each(lambda free, u: free.log_density(u) - free.log_slope(u), theta).sum(
            axis=1
        )

    def prior_table(self) -> pd.DataFrame:
        words = (" ".join(str(prior).split()) for prior in self.parameters.priors)
        return tabulate_priors((name, text, False) for name, text in zip(self.names, words, strict=True))


def _call(argument: str, function: UserFunction, parameters: Parameters, values: Floats) -> Any:
    arrays = parameters.unpack(values)
    try:
        return function(arrays)
    except MemoryError:
        raise
    except Exception as error:
        shapes = {name: (len(values), *shape) for name, shape in parameters.shapes.items()}
        raise InputError(
            f"`{argument}` raised {type(error).__name__}: {error}. It was given a dict of arrays with "
            f"particles on the first axis: {shapes}. To pair one with data, write p[name][:, None]."
        ) from error


def _as_numbers(argument: str, result: Any) -> Floats:
    with contextlib.suppress(TypeError, ValueError):
        if result is not None and not np.iscomplexobj(result):
            return np.asarray(result, dtype=float)
    raise InputError(f"`{argument}` must return arrays of real numbers; got {result!r:.80}.")


def _wrong_shape(got: tuple[int, ...], expected: str) -> InputError:
    return InputError(
        f"`log_lik` must return [particles x n_obs], here {expected}; got shape {got}. "
        "Keep a column for each observation, not their sum, and put particles on the first axis."
    )
