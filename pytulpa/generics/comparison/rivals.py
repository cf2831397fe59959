"""Naming the models that are compared, and refusing those that explain different data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import InputError, InputTypeError, listing, suggestion, warn
from pytulpa.executors import Outcomes
from pytulpa.fit_data import FitData
from pytulpa.generics.comparison.censoring import Censoring
from pytulpa.generics.unseen import repeats_of
from pytulpa.model.regression import RegressionModel
from pytulpa.partitioned.model import PartitionedModel, refuse_by_name, require_same_totals

R = TypeVar("R")


def named_models(
    caller: str, unnamed: Sequence[Any], named: Mapping[str, Any], options: Sequence[str]
) -> dict[str, Any]:
    """Give each model a name. A dict among `unnamed` has its own; the rest become model1, model2, ..."""
    pairs: list[tuple[str, Any]] = []
    for item in unnamed:
        if isinstance(item, Outcomes) and item.failures:
            raise InputError(
                f"{listing(item.failures)} could not be fitted, so it cannot be compared. See `.failures`, "
                "or pass dict(fits) for the others."
            )
        if isinstance(item, Mapping):
            pairs += [(str(name), model) for name, model in item.items()]
            continue
        several = isinstance(item, list | tuple) and any(isinstance(part, FitData) for part in item)
        for model in item if several else [item]:
            pairs.append((f"model{len(pairs) + 1}", model))
    models = dict([*pairs, *named.items()])
    if len(models) < len(pairs) + len(named):
        raise InputError(f"Two models share a name among {listing([*(n for n, _ in pairs), *named])}.")
    if not models:
        raise InputError(f"{caller}() needs at least one fit.")
    for name, model in models.items():
        if model is None or np.isscalar(model):
            hint = suggestion(name, options) or f" Options go by name, as in {options[0]}=..."
            raise InputTypeError(f"{caller}() takes fits, but {name!r} is {model!r}.{hint}")
    return models


def for_each(models: Mapping[str, Any], function: Callable[[Any], R]) -> list[R]:
    """Apply `function` to each model, putting the model's name in front of a refusal."""
    results = []
    for name, model in models.items():
        try:
            results.append(function(model))
        except (InputError, InputTypeError) as error:
            raise type(error)(f"Model {name!r}: {error}") from None
    return results


@dataclass(frozen=True, eq=False)
class Observed:
    """The rows with a positive weight: what a model's densities are densities of."""

    label: str
    index: pd.Index
    positions: Floats  # in the data, since labels may repeat
    n_data: int
    y: Floats
    levels: tuple[str, ...] | None
    trials: Floats | None
    weights: Floats
    repeats: Floats
    massed: Bools  # the rows that have a probability, not a density
    censoring: Censoring

    @classmethod
    def of(cls, model: RegressionModel) -> "Observed":
        used, response = model.rows.weights > 0, model.design.response
        assert response is not None
        rows, family = model.rows.take(used), model.family
        trials = np.ones(len(rows.y)) if rows.trials is None else rows.trials
        return cls(
            response.label,
            model.design.index[used],
            model.recipe.kept[used],
            len(model.data),
            np.where(rows.censored, 0, rows.y),
            family.levels,
            trials if family.takes_trials else None,
            rows.weights,
            repeats_of(model)[used],
            family.discrete | np.isin(rows.y, family.atoms) | rows.censored,
            Censoring.of(model, used),
        )

    @property
    def values(self) -> Floats:
        """The response as text, whatever the order of its levels."""
        if self.levels is None:
            return np.char.mod("%.15g", self.y)
        return np.array(self.levels)[self.y.astype(int)]

    def difference(self, other: "Observed") -> str | None:
        """Say how the two differ, and what to do."""
        if not self.index.equals(other.index) or (
            self.n_data == other.n_data
            and self.index.has_duplicates
            and (self.positions != other.positions).any()
        ):
            odd = self.index.symmetric_difference(other.index, sort=False).tolist()
            which = f"rows {listing(odd)} are in only one" if odd else "they differ in order or position"
            return (
                f"different rows ({len(self.index):,} and {len(other.index):,}; {which}). Fit both to one "
                "table, with incomplete rows dropped first, and with binomial trials grouped in the same way."
            )
        if not self.censoring.agrees(other.censoring):
            return (
                "responses that are censored differently, so their likelihoods are of different events. "
                "Give both the same left-hand side."
            )
        same = np.allclose(self.y, other.y, rtol=1e-12, atol=0)
        if self.levels != other.levels and not (same and None in (self.levels, other.levels)):
            same = np.array_equal(self.values, other.values)
        if not same:
            return (
                f"different responses ({self.label} and {other.label} differ in value), so their densities "
                'are on different scales. Keep one response: for log(y), fit y with family="lognormal".'
            )
        if self.trials is not None and other.trials is not None and (self.trials != other.trials).any():
            return "different numbers of trials. Give both the same `n_trials`."
        if not np.allclose(self.weights, other.weights, rtol=1e-12, atol=0):
            return "different weights. Give both the same `weights`."
        return None


def observed_by(model: Any) -> Observed | None:
    """None where the data are not known: for a matrix, or a custom model."""
    if isinstance(model, FitData) and isinstance(model.model, PartitionedModel):
        refuse_by_name("Comparing row by row", 'Use criterion="evidence" or "wbic", or the totals of loo().')
    if isinstance(model, FitData):
        return Observed.of(model.model) if isinstance(model.model, RegressionModel) else None
    return getattr(model, "_observed", None)


def latent_terms(model: Any) -> frozenset[str] | None:
    """Name the parameters of a fit's latent terms. None where they are not known."""
    if not (isinstance(model, FitData) and isinstance(model.model, RegressionModel)):
        return None
    return frozenset(model.model.names[model.model.hyper_columns.start :])


def require_same_data(models: Mapping[str, Any]) -> None:
    if any(isinstance(getattr(model, "model", None), PartitionedModel) for model in models.values()):
        require_same_totals({name: getattr(model, "model", None) for name, model in models.items()})
        return
    known = [(name, seen) for name, model in models.items() if (seen := observed_by(model)) is not None]
    for name, seen in known[1:]:
        if problem := known[0][1].difference(seen):
            raise InputError(
                f"{known[0][0]!r} and {name!r} cannot be compared: they were fitted to {problem}"
            )
    require_same_count({n: m.model.n_obs for n, m in models.items() if isinstance(m, FitData)})
    masses = np.array([seen.massed for _, seen in known])
    if known and (disputed := masses.any(axis=0) & ~masses.all(axis=0)).any():
        names = [name for (name, _), own in zip(known, masses[:, disputed.argmax()], strict=True) if own]
        what, so = "exact zeros or ones", "The ranking then depends on the response's units."
        if masses.all(axis=1).any():
            what = "the response"
            so = (
                "The two are comparable only where the density changes little from one whole number "
                "to the next."
            )
        warn(f"{listing(names)} gives {what} a probability, and the others a density. {so}")


def require_same_count(counts: Mapping[str, float]) -> None:
    if counts and not np.allclose(list(counts.values()), next(iter(counts.values())), rtol=1e-12, atol=0):
        sizes = ", ".join(f"{name!r} has {count:,}" for name, count in counts.items())
        raise InputError(f"Models of different rows cannot be compared: {sizes} observations.")
