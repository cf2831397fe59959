"""Which rows each refit holds out."""

from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, Ints
from pytulpa.criteria.inputs import as_labels, check_order
from pytulpa.errors import InputError, listing
from pytulpa.fit_data import thinned
from pytulpa.generics.unseen import repeats_of
from pytulpa.model.regression import RegressionModel

Parts = dict[str, tuple[Ints, Floats]]  # for each refit, the rows held out and how many of their repeats

_CORRELATION_DRAWS = 256  # enough to tell a correlation of 0.3 from none


def random_folds(weights: Floats, count: int, rng: np.random.Generator) -> tuple[Ints, Parts]:
    """Deal the repeats of the shuffled rows to the folds in turn."""
    repeats, first = np.ceil(weights), np.zeros(len(weights))
    order = rng.permutation(np.flatnonzero(weights))
    first[order] = (repeats[order].cumsum() - repeats[order]) % count
    parts = {}
    for fold in range(count):
        dealt = np.ceil((repeats - (fold - first) % count) / count)
        rows = np.flatnonzero(dealt > 0)
        parts[f"fold {fold + 1}"] = rows, weights[rows] * (dealt[rows] / repeats[rows])
    return first.astype(int) + 1, parts


def given_folds(folds: Any, weights: Floats, index: pd.Index) -> tuple[Any, Parts]:
    check_order("folds", folds, index)
    labels = as_labels("folds", folds, len(weights), "row")
    used = np.flatnonzero(weights)
    codes, names = labels[used].factorize(sort=True)
    if (codes < 0).any():
        raise InputError(f"`folds` is missing for row {listing(index[used[codes < 0]].tolist())}.")
    if len(names) < 2:
        raise InputError(
            f"`folds` must have at least 2 different values; got only {listing(names.tolist())}."
        )
    members = np.split(used[np.argsort(codes, kind="stable")], np.bincount(codes).cumsum()[:-1])
    named = zip(names.tolist(), members, strict=True)
    return labels.to_flat_index().array, {f"fold {name!r}": (rows, weights[rows]) for name, rows in named}


def single_rows(model: RegressionModel, rows: Ints) -> Parts:
    """Give each row a refit of its own."""
    index, amounts = model.design.index, np.minimum(repeats_of(model), 1)
    names = [f"row {label!r}" for label in index[rows].tolist()]
    if index.has_duplicates:
        names = [f"{name} (position {row})" for name, row in zip(names, rows, strict=True)]
    return {name: (row, amounts[row]) for name, row in zip(names, rows[:, None], strict=True)}


def unrelated_folds(model: RegressionModel, draws: Floats, rows: Ints, count: int) -> Parts:
    """Share `rows` among folds so that each keeps the rows that say most about it, as if it went alone.

    Those are the rows whose predictors are most correlated with its own, such as the others of a small group.
    """
    few = thinned(draws, min(len(draws), _CORRELATION_DRAWS))
    eta = model.predictor().take(rows).evaluate(model.coefficients(few))
    unit = (eta - eta.mean(axis=1, keepdims=True)).reshape(-1, len(rows)).T.copy()
    unit /= np.fmax(np.linalg.norm(unit, axis=1, keepdims=True), np.finfo(float).tiny)
    folds = np.arange(len(rows))
    for j in range(count, len(rows)):
        # The fourth power keeps the noise of many unrelated rows from outweighing one related row.
        folds[j] = np.bincount(folds[:j], np.square(np.square(unit[:j] @ unit[j]))).argmin()
    amounts = np.minimum(repeats_of(model), 1)
    return {f"fold {k + 1}": (rows[folds == k], amounts[rows[folds == k]]) for k in range(count)}
