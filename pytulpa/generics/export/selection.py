"""Which draws and rows leave the package, and how the draws' columns gather into variables."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.arrays import Floats, Ints, distinct_names
from pytulpa.dispatch import no_method
from pytulpa.errors import InputError, check_count
from pytulpa.fit_data import FitData, posterior_of, thinned
from pytulpa.generics.prediction.cases import Cases, check_cells
from pytulpa.inference.laplace import LaplaceInference, draw_inside
from pytulpa.model.base import Model
from pytulpa.model.custom import CustomModel
from pytulpa.model.regression import RegressionModel
from pytulpa.seeds import as_generator
from pytulpa.threads import thread_pool


def draws_by_chain(fit: Any, caller: str, n_draws: int | None, seed: Any) -> Floats:
    """A fresh array, (chains, draws, parameters). Independent draws are one chain."""
    if not isinstance(fit, FitData):
        no_method(caller, fit)
    inference, rng = posterior_of(fit, caller), as_generator(seed)
    if not isinstance(inference, LaplaceInference):
        return inference.sample[chosen_draws(fit, n_draws, rng)]
    if n_draws is None:
        raise InputError(
            f"A Laplace fit has no draws. Pass `n_draws`, as in {caller}(fit, n_draws=1000), to draw from "
            'its approximation, or fit again with mode="smc".'
        )
    count = check_count("n_draws", n_draws)
    check_cells("n_draws", count, fit.n_params)
    return _from_approximation(inference, count, rng)[None]


def chosen_draws(fit: FitData, n_draws: int | None, rng: np.random.Generator) -> Ints:
    """Rows of the sample, (chains, draws): evenly spaced in a chain, and otherwise at random."""
    total, chained = len(fit.inference.sample), fit.inference.kind == "chain"
    n_chains = fit.n_chains if chained else 1
    positions = np.arange(total).reshape(n_chains, -1)
    if n_draws is None:
        return positions
    count = check_count("n_draws", n_draws, 1, total)
    if count % n_chains:
        raise InputError(f"`n_draws` must be a multiple of the fit's {n_chains} chains; got {count}.")
    return thinned(positions.T, count // n_chains).T if chained else rng.choice(total, (1, count), False)


def _from_approximation(inference: LaplaceInference, count: int, rng: np.random.Generator) -> Floats:
    control, batches = inference.control, []
    with thread_pool(control.n_threads), np.errstate(all="ignore"):
        target = inference.model.target()
        found = target.approximation(control.tol, control.max_iter)
        while count > 0:
            theta = draw_inside(target, found, rng)[0]
            # The second half of a batch mirrors the first.
            batches.append(target.report(theta[: min(len(theta) // 2, count)]))
            count -= len(batches[-1])
    return np.concatenate(batches)


@dataclass(frozen=True, eq=False)
class Variable:
    """One parameter, or an array of them."""

    name: str
    columns: Ints  # among the draws, shaped as the variable
    group: str | None = None  # for random effects, with their `levels`
    levels: tuple[str, ...] = ()


def variables_of(model: Model) -> list[Variable]:
    """Gather random effects by level, and a custom model's parameters into their shapes."""
    columns = np.arange(len(model.names))
    if isinstance(model, CustomModel):
        shapes = model.parameters.shapes
        parts = np.split(columns, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
        return [Variable(name, part.reshape(shapes[name])) for name, part in zip(shapes, parts, strict=True)]
    assert isinstance(model, RegressionModel)
    found: list[tuple[Any, ...]] = [(model.names[j], np.array(j)) for j in range(model.effect_columns.start)]
    for term, span in zip(model.random.terms, model.random.effect_spans, strict=True):
        own = columns[model.effect_columns][span].reshape(-1, term.width)
        found += [(stem, own[:, j], term.label, term.levels) for j, stem in enumerate(term.stems)]
    for field, span in zip(model.fields.terms, model.fields.effect_spans, strict=True):
        own, nodes = columns[model.field_columns][span], distinct_names(field.field.node_names())
        stems = zip(field.stems, own.reshape(len(field.stems), -1), strict=True)
        found += [(stem, part, f"{field.label}_node", nodes) for stem, part in stems]
    names = distinct_names(each[0] for each in found)
    return [Variable(name, *each[1:]) for name, each in zip(names, found, strict=True)]


def cases_at(model: RegressionModel, rows: Ints) -> Cases:
    """Some of the fitted rows, which may repeat, with their own groups and trials."""
    if np.array_equal(rows, np.arange(len(model.rows.y))):
        return Cases.of(model)
    table, size = model.data[list(model.recipe.variables)].iloc[model.recipe.kept[rows]], model.rows.size
    return Cases(model, Cases.of(model, table).design, True, None if size is None else size[rows])
