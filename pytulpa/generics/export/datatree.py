"""A fit as the xarray DataTree that ArviZ works on."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, Ints, distinct_names
from pytulpa.criteria import LogLik
from pytulpa.dispatch import generic_for
from pytulpa.errors import InputError, warn
from pytulpa.fit_data import FitData
from pytulpa.generics.export.selection import cases_at, chosen_draws, draws_by_chain, variables_of
from pytulpa.generics.prediction.cases import MOST_CELLS
from pytulpa.generics.prediction.posterior import replicates
from pytulpa.imports import importing
from pytulpa.inference.chains import ChainInference
from pytulpa.model.base import Model
from pytulpa.model.regression import RegressionModel
from pytulpa.seeds import as_generator
from pytulpa.threads import BLOCK_SIZE, slices, thread_pool

if TYPE_CHECKING:
    import xarray

_SAMPLE = ("chain", "draw")
_RAMP = 1e-9
_WORTH_THREADS = 8 * BLOCK_SIZE  # values. With fewer, starting threads costs more than they save


@generic_for(FitData)
def to_arviz(
    fit: FitData, n_draws: int | None = None, seed: Any = None, *, pointwise: bool = True
) -> "xarray.DataTree":
    """Give a fit to ArviZ. It needs xarray, the ``arviz`` extra. R's tulpa has no counterpart.

    Parameters
    ----------
    n_draws, seed
        As in `as_draws_df`. The seed also serves the simulated responses.
    pointwise : bool
        Include the two groups that have every draw of every observation.

    Returns
    -------
    xarray.DataTree
        With `posterior`, `log_likelihood`, `posterior_predictive`, `observed_data` and, for chains,
        `sample_stats`. A custom model has the first two. A row of weight k is k observations, so that
        ArviZ's ``loo`` leaves out one repeat, as `loo` does. ArviZ 0.23 takes the tree through
        ``arviz.from_datatree``, and 1.x takes it as it is.

    Examples
    --------
    >>> from pytulpa import load_data, to_arviz, tulpa
    >>> tree = to_arviz(tulpa("y ~ x", load_data("poisson80"), "poisson"))
    >>> tree["log_likelihood"]["y"].shape
    (1, 1000, 80)
    """
    try:
        with importing:
            import xarray
    except ImportError as error:
        raise ImportError("to_arviz() needs xarray, the `arviz` extra: pip install xarray.") from error
    rng = as_generator(seed)
    draws = draws_by_chain(fit, "to_arviz", n_draws, rng)
    groups = {"posterior": _posterior(fit.model, draws)}
    with thread_pool(1 if draws[..., 0].size * fit.N < _WORTH_THREADS else None):
        groups |= _observations(fit.model, draws, rng, pointwise)
    if isinstance(fit.inference, ChainInference):
        groups["sample_stats"] = _sample_stats(fit.inference, chosen_draws(fit, n_draws, rng)), {}
    places = {name: np.arange(size) for name, size in zip(_SAMPLE, draws.shape, strict=False)}
    about = {"inference_library": "pytulpa", "call": fit.call, "backend": fit.backend}
    tree = xarray.DataTree()
    # The constructors would copy each group, which is a third of a small export's time.
    tree.children = {
        group: xarray.DataTree(
            xarray.Dataset(arrays, labels if group == "observed_data" else places | labels, about)
        )
        for group, (arrays, labels) in groups.items()
    }
    return tree


def _legal(names: list[str], taken: tuple[str, ...]) -> tuple[str, ...]:
    """A DataTree reads "/" as a path, and a variable cannot share its name with a dimension."""
    return distinct_names([*taken, *(name.replace("/", "\N{DIVISION SLASH}") for name in names)])[
        len(taken) :
    ]


def _posterior(model: Model, draws: Floats) -> tuple[dict[str, Any], dict[str, Any]]:
    variables, axes, labels = variables_of(model), [], {}
    for variable in variables:
        stems = [f"{variable.name}_dim_{k}" for k in range(variable.columns.ndim)]
        axes.append(_legal([f"{variable.group}_level"] if variable.group else stems, ()))
        for axis, size in zip(axes[-1], variable.columns.shape, strict=True):
            labels[axis] = list(variable.levels) or np.arange(size)
    names = _legal([variable.name for variable in variables], (*_SAMPLE, *labels))
    return {
        name: ((*_SAMPLE, *own), draws[..., variable.columns])
        for name, own, variable in zip(names, axes, variables, strict=True)
    }, labels


def _observations(model: Model, draws: Floats, rng: np.random.Generator, pointwise: bool) -> dict[str, Any]:
    flat = draws.reshape(-1, draws.shape[2])
    groups: dict[str, Any] = {}
    regression = model if isinstance(model, RegressionModel) else None
    weights = np.ones(model.n_rows) if regression is None else regression.rows.weights
    whole = pointwise and bool((weights % 1 == 0).all())
    counts = weights if whole else weights > 0
    if pointwise and len(flat) * counts.sum() > MOST_CELLS:
        raise InputError(
            f"{len(flat):,} draws of {counts.sum():,.0f} observations, repeats included, are above the limit "
            f"of {MOST_CELLS:,} values. Pass a smaller `n_draws`, or pointwise=False; loo(fit) has no limit."
        )
    rows, name, index = (
        np.repeat(np.arange(len(weights)), counts.astype(int)),
        "y",
        pd.RangeIndex(len(weights)),
    )
    if regression is not None:
        assert regression.design.response is not None
        (name,) = _legal([regression.design.response.label], (*_SAMPLE, "obs", "row"))
        index = regression.design.index
    labels, dims = _row_labels(index[rows]), (*_SAMPLE, "obs")
    if pointwise:
        density = _log_likelihood(model.loglik(flat), rows)
        if not whole:
            if regression is not None and regression.repeats:  # or the weights are already in
                density *= weights[rows]
            warn(
                "Some weights are not whole numbers, so each row's log-likelihood is exported times its "
                "weight. ArviZ's loo then leaves out whole rows."
            )
        groups["log_likelihood"] = {name: (dims, density.reshape(*draws.shape[:2], -1))}, labels
    if regression is not None:
        groups["observed_data"] = {name: ("obs", _typed(regression, regression.rows.y[rows]))}, labels
        if regression.rows.censored.any():
            bounds = zip(("lower", "upper"), regression.rows.interval, strict=True)
            groups["constant_data"] = {f"{name}_{end}": ("obs", each[rows]) for end, each in bounds}, labels
        if pointwise:
            simulated = _typed(regression, replicates(cases_at(regression, rows), flat, rng))
            groups["posterior_predictive"] = {name: (dims, simulated.reshape(*draws.shape[:2], -1))}, labels
    return groups


def _row_labels(index: pd.Index) -> dict[str, Any]:
    """ArviZ selects by label, so labels that repeat go in a second coordinate."""
    labels = index.to_numpy() if index.dtype.kind in "iuf" else np.array([str(label) for label in index])
    return (
        {"obs": labels}
        if pd.Index(labels).is_unique
        else {"obs": np.arange(len(index)), "row": ("obs", labels)}
    )


def _log_likelihood(source: LogLik, rows: Ints) -> Floats:
    density = np.empty((source.n_draws, len(rows)))
    # ArviZ's loo raises on a constant column. A ramp this small has a bounded tail, and changes no total.
    ramp = np.linspace(-_RAMP, _RAMP, source.n_draws)[:, None]

    def place(block: Floats, columns: slice) -> None:
        own = slice(*np.searchsorted(rows, [columns.start, columns.stop]))
        wanted, out = rows[own] - columns.start, density[:, own]
        out[:] = block if np.array_equal(wanted, np.arange(block.shape[1])) else block[:, wanted]
        if len(alike := np.flatnonzero(np.abs(out[0] - out[-1]) <= _RAMP)):
            out[:, alike] += ramp * (out[:, alike].max(axis=0) <= out[:, alike].min(axis=0) + _RAMP)

    with np.errstate(invalid="ignore"):
        source.stream(place, allow_impossible=True)
    return density


def _typed(model: RegressionModel, y: Floats) -> Floats:
    """ArviZ's plots tell counts from amounts by their dtype. The counts take over the memory of `y`."""
    if not (model.family.discrete and 0 <= y.min() <= y.max() < 2**62):
        return y
    flat = y.reshape(-1)
    for part in slices(len(flat), BLOCK_SIZE):
        flat.view(np.int64)[part] = flat[part].astype(np.int64)
    return flat.view(np.int64).reshape(y.shape)


def _sample_stats(chains: ChainInference, chosen: Ints) -> dict[str, Any]:
    stats = {"lp": chains.log_prob, "acceptance_rate": chains.accept_prob}
    if chains.n_leapfrog.any():
        stats.update(diverging=chains.divergent, n_steps=chains.n_leapfrog)
    return {name: (_SAMPLE, values[chosen]) for name, values in stats.items()}
