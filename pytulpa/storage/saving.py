"""A whole fit to a document and back, with the checks that the model built again is the same one."""

import dataclasses
import os
from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.criteria import loglik_matrix
from pytulpa.dispatch import generic, no_method
from pytulpa.errors import InputError
from pytulpa.fit_data import FitData
from pytulpa.model.base import Model
from pytulpa.model.custom import CustomModel
from pytulpa.partitioned.model import PartitionedModel
from pytulpa.storage.archive import as_path, blaming, read_archive, require, write_archive
from pytulpa.storage.models import nested_priors, pack_model, read_model
from pytulpa.storage.modes import pack_results, read_results
from pytulpa.storage.plain import read_array, read_text
from pytulpa.storage.upgrade import upgraded

_CHECKED_DRAWS = 3


@generic
def save(fit: Any, path: str | os.PathLike[str]) -> None:
    """Write a fit to one file of arrays and JSON, which `load_fit` reads. In R this is ``saveRDS``.

    The file has the data's index, and only those columns that the model uses. A custom model's functions
    are not kept. If writing fails, a file that was already there stays whole.

    Parameters
    ----------
    path : str or Path
        Used as given; ``.tulpa`` is the usual suffix.

    Examples
    --------
    >>> import tempfile
    >>> from pytulpa import load_data, load_fit, tulpa
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tulpa("mpg ~ wt", load_data("mtcars")).save(f"{folder}/cars.tulpa")
    ...     load_fit(f"{folder}/cars.tulpa").formula
    'mpg ~ wt'
    """
    no_method("save", fit)


@save.register
def _(fit: FitData, path: str | os.PathLike[str]) -> None:
    target = as_path(path)
    document = {
        "mode": fit.mode_asked,
        "backend": fit.backend,
        "selection_reason": fit.selection_reason,
        "names": list(fit.model.names),
        "log_lik_check": _check_values(fit.model, fit.inference.sample),
        "model": pack_model(fit.model),
        "results": pack_results(fit.inference),
    }
    try:
        _from_document(document)  # the time to learn that a file will not load is while the fit still exists
    except ValueError as error:
        raise InputError(f"This fit could not be loaded again, so it was not saved: {error}") from error
    write_archive(target, document)


def read_fit(path: Any, log_lik: Any, gradient: Any) -> FitData:
    source = as_path(path)
    document = read_archive(source)
    with blaming(source):
        fit = _from_document(upgraded(document))
    if log_lik is None and gradient is None:
        return fit
    if not isinstance(fit.model, CustomModel):
        raise InputError("`log_lik` and `gradient` are for custom models; this file's came from a formula.")
    model = CustomModel.build(log_lik, nested_priors(fit.model), gradient)
    if model.n_obs != fit.model.n_obs or not _agrees(model, fit.inference.sample, document["log_lik_check"]):
        raise InputError(
            "`log_lik` gives other values than the function that was fitted, which had "
            f"{fit.model.n_obs} observations. Attach the same function, with the same data."
        )
    return dataclasses.replace(fit, model=model)


def _from_document(document: dict[str, Any]) -> FitData:
    with np.errstate(all="ignore"):
        model, backend = read_model(document["model"]), read_text(document["backend"])
    require(
        list(model.names) == document["names"], "its data and formula give other parameters than it lists"
    )
    inference, check = read_results(document["results"], model, backend), document["log_lik_check"]
    if check is not None or not isinstance(model, CustomModel):
        read_array(check, len(inference.sample[:_CHECKED_DRAWS]))
    require(_agrees(model, inference.sample, check), "its model does not give the log-likelihood it recorded")
    return FitData(
        model, inference, backend, read_text(document["mode"]), read_text(document["selection_reason"])
    )


def _check_values(model: Model, sample: Floats) -> Floats | None:
    if isinstance(model, CustomModel) and model.log_lik is None:
        return None
    model = model.at_own_rows if isinstance(model, PartitionedModel) else model
    with np.errstate(all="ignore"):
        return np.nansum(loglik_matrix(model.loglik(sample[:_CHECKED_DRAWS])), axis=1)


def _agrees(model: Model, sample: Floats, recorded: Floats | None) -> bool:
    """To within what another processor or library's rounding can change."""
    found = _check_values(model, sample)
    return found is None or recorded is None or np.allclose(found, recorded, rtol=1e-7, atol=1e-5)
