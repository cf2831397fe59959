"""One table of rival models, best first."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.criteria import Criteria, total_and_se
from pytulpa.criteria.pareto import HIGH_K
from pytulpa.errors import InputError, check_choice, listing, warn
from pytulpa.fit_data import FitData
from pytulpa.generics.comparison.criteria import loo, waic
from pytulpa.generics.comparison.cross_validation import CrossValidation
from pytulpa.generics.comparison.odds import approximated, approximation_notes, evidence_notes, evidence_of
from pytulpa.generics.comparison.refitting import mended_loo
from pytulpa.generics.comparison.rivals import (
    for_each,
    latent_terms,
    named_models,
    observed_by,
    require_same_count,
    require_same_data,
)
from pytulpa.generics.comparison.table import CaptionedTable
from pytulpa.generics.evidence import logLik, wbic
from pytulpa.imports import scipy

_STRONG_EVIDENCE = 3.0  # nats: a Bayes factor of 20
_CAPTIONS = {
    "waic": "Models by WAIC, best first: higher elpd is better, and so is lower ic = -2 elpd.",
    "loo": "Models by leave-one-out, best first: higher elpd is better, and so is lower ic = -2 elpd.",
    "kfold": "Models by K-fold cross-validation, best first: higher elpd is better, and so is lower ic.",
    "wbic": "Models by WBIC, best first: lower is better, on the scale of -log p(y).",
    "evidence": "Models by log evidence, best first: higher is better. Weights assume equal prior odds.",
    "loglik": "Models by logLik, best first: higher is better.",
}


def compare_models(*fits: Any, criterion: str = "loo", **named_fits: Any) -> pd.DataFrame:
    """Rank models of the same data, as R's ``compare_models``.

    Parameters
    ----------
    *fits, **named_fits : Fit
        Unnamed ones become model1, model2, ... A dict of fits, or the result of `tulpa_many`, gives its
        own names. Log-likelihood matrices serve for "waic", "loo" and "wbic", and results of `tulpa_reloo`
        for "loo". "kfold" takes results of `tulpa_kfold`.
    criterion : {"loo", "waic", "wbic", "loglik", "evidence", "kfold"}
        "loo" scores a fit's rows with a high Pareto k by refitting, at most ten times a fit. "waic" warns
        where it is unreliable.

    Returns
    -------
    pandas.DataFrame
        One row a model, best first. Its print says which direction is better. The columns are

        - waic, loo, kfold: `model`, `elpd`, `se_elpd`, `p_eff`, `ic`, `delta`, `se_diff`, `weight`;
        - wbic: `model`, `wbic`, `delta`, `weight`, `mcse`, `log_evidence`;
        - evidence: `model`, `log_evidence`, `delta`, `weight`, `mcse`;
        - loglik: `model`, `n_params`, `logLik`, `quantity`, `conditioned_on`, `mcse`.

        `delta` is the difference from the best, `se_diff` its standard error over the observations, and
        `mcse` the Monte Carlo error of the model's own value.

    Raises
    ------
    InputError
        For fits of different rows, responses or weights, and for a fit that lacks the criterion. Under
        "wbic", for models with different random effects whose order the evidence reverses by over 3 nats.

    Examples
    --------
    >>> from pytulpa import compare_models, load_data, tulpa
    >>> d = load_data("poisson80")
    >>> table = compare_models(flat=tulpa("y ~ 1", d, "poisson"), slope=tulpa("y ~ x", d, "poisson"))
    >>> table["model"].tolist()
    ['slope', 'flat']
    """
    check_choice("criterion", criterion, _CAPTIONS)
    models = named_models("compare_models", fits, named_fits, ["criterion"])
    require_same_data(models)
    if criterion in ("waic", "loo", "kfold"):
        return Predictions.of(models, criterion).table()
    return {"wbic": _by_wbic, "evidence": by_evidence, "loglik": _by_loglik}[criterion](models)


@dataclass(frozen=True, eq=False)
class Predictions:
    """Each model's estimated log density of one repeat of each row, as if it were new."""

    criterion: str
    names: list[str]
    elpd: Floats  # (rows, models)
    repeats: Floats
    p_eff: list[float]
    notes: list[str]

    @classmethod
    def of(cls, models: Mapping[str, Any], criterion: str) -> "Predictions":
        for_each(models, observed_by)  # refuses a fit to a Dask table, before any pass over it
        scores = for_each(models, lambda model: _scored(model, criterion))
        elpd, repeats, p_eff, remarks, doubtful = zip(*scores, strict=True)
        require_same_count(dict(zip(models, map(len, elpd), strict=True)))
        for name, counts in zip(models, repeats, strict=True):
            if not np.allclose(counts, repeats[0]):
                raise InputError(f"{name!r} cannot be compared: it gives the rows other weights.")
        if (
            criterion == "kfold"
            and len({model.folds.dropna().factorize()[0].tobytes() for model in models.values()}) > 1
        ):
            raise InputError(
                "These results have different folds. Give each the same `K` and `seed`, or `folds`."
            )
        notes = [f"{name!r}: {remark}" for name, remark in zip(models, remarks, strict=True)]
        if any(doubtful):
            warn(" ".join(itertools.compress(notes, doubtful)))
        notes = list(itertools.compress(notes, remarks))
        return cls(criterion, list(models), np.column_stack(elpd), repeats[0], list(p_eff), notes)

    def table(self) -> pd.DataFrame:
        elpd, se = np.array([total_and_se(column, self.repeats) for column in self.elpd.T]).T
        best = int(elpd.argmax())
        se_diff = [total_and_se(column - self.elpd[:, best], self.repeats)[1] for column in self.elpd.T]
        se_diff[best] = math.nan
        columns = dict(elpd=elpd, se_elpd=se, p_eff=self.p_eff, ic=-2 * elpd, delta=elpd - elpd[best])
        columns.update(se_diff=se_diff, weight=scipy.special.softmax(elpd))
        return _ranked(self.criterion, self.names, elpd, columns, self.notes)


class _Score(NamedTuple):
    elpd: Floats
    repeats: Floats
    p_eff: float
    remark: str = ""
    doubtful: bool = False


def _scored(model: Any, criterion: str) -> _Score:
    if isinstance(model, CrossValidation):
        if model.criterion != criterion:
            raise InputError(f"This result is compared by criterion={model.criterion!r}, not {criterion!r}.")
        if model.failures:
            raise InputError(f"The refit for {listing(model.failures)} failed, so it has no total.")
        return _Score(model.pointwise.dropna().to_numpy(), model._observed.repeats, model.p_eff)
    if criterion == "kfold":
        raise InputError('criterion="kfold" compares results of tulpa_kfold(); call that on each fit first.')
    if isinstance(model, Criteria):
        raise InputError(
            "Pass the fit itself, not its criteria, so that its rows and response can be checked."
        )
    result: Criteria = waic(model) if criterion == "waic" else loo(model, quiet=True)
    assert result.pointwise is not None
    table = result.pointwise.dropna(subset=f"elpd_{criterion}")
    doubt = ""
    if result.n_high_k:
        rows = f"Pareto k >= {HIGH_K} at index {listing(table.index[table['pareto_k'] >= HIGH_K].tolist())}"
        if observed_by(model) is not None:
            refitted = _scored(mended_loo(model, "compare_models", result), criterion)
            return refitted._replace(remark=f"{rows}, scored by refitting.")
        doubt = f"{rows}, where elpd is unreliable. Only a fit made from a formula can be refitted."
    elif result.n_high_p_waic:
        doubt = (
            f'WAIC is unreliable: p_waic > 0.4 in {result.n_high_p_waic} of the rows. Use criterion="loo".'
        )
    repeats = table["repeats"].to_numpy() if "repeats" in table else np.ones(len(table))
    return _Score(
        table[f"elpd_{criterion}"].to_numpy(), repeats, result[f"p_{criterion}"], doubt, bool(doubt)
    )


def _by_wbic(models: Mapping[str, Any]) -> pd.DataFrame:
    results = for_each(models, wbic)
    require_same_count({name: result.n_obs for name, result in zip(models, results, strict=True)})
    values = np.array([result.wbic for result in results])
    evidence = np.array([_evidence_if_any(model) for model in models.values()])
    columns = dict(wbic=values, delta=values - values.min(), weight=scipy.special.softmax(-values))
    columns.update(mcse=[result.mcse for result in results], log_evidence=evidence)
    return _ranked("wbic", list(models), -values, columns, _check_wbic(models, values, evidence))


def _evidence_if_any(model: Any) -> float:
    """A run that stopped at WBIC's temperature has only a tempered evidence."""
    return model.log_evidence if isinstance(model, FitData) and model.inference.temperature == 1 else math.nan


def _check_wbic(models: Mapping[str, Any], values: Floats, evidence: Floats) -> list[str]:
    """WBIC estimates minus the log evidence, and can miss by tens of nats for each latent term."""
    names, terms = list(models), [latent_terms(model) for model in models.values()]
    notes, unchecked = [], False
    for ahead, behind in itertools.combinations(np.argsort(values, kind="stable"), 2):
        gap, differ = evidence[behind] - evidence[ahead], terms[ahead] != terms[behind]
        unchecked |= differ and math.isnan(gap) and None not in (terms[ahead], terms[behind])
        if gap > _STRONG_EVIDENCE:
            notes.append(
                f"WBIC puts {names[ahead]!r} before {names[behind]!r}, but the log evidence, which WBIC only "
                f'approximates, favours {names[behind]!r} by {gap:.1f}. Use criterion="evidence".'
            )
            if differ:
                raise InputError(
                    f"WBIC cannot rank these models, which differ in their latent terms. {notes[-1]}"
                )
    if unchecked:
        notes.append(
            "These models differ in their latent terms, where WBIC can be tens of nats out, and some have no "
            'evidence to check it by. Fit them with proper priors and `bridge_end=1`, or use criterion="loo".'
        )
        warn(notes[-1])
    return notes


def by_evidence(models: Mapping[str, Any]) -> pd.DataFrame:
    values, errors = np.array(for_each(models, evidence_of)).T
    columns = dict(
        log_evidence=values, delta=values - values.max(), weight=scipy.special.softmax(values), mcse=errors
    )
    return _ranked("evidence", list(models), values, columns, evidence_notes(models), approximated(models))


def _by_loglik(models: Mapping[str, Any]) -> pd.DataFrame:
    results = for_each(models, logLik)
    quantities = [result.quantity for result in results]
    if others := [name for name, kind in zip(models, quantities, strict=True) if kind != "log_evidence"]:
        raise InputError(
            f"logLik of {listing(others)} is a mean log posterior, which is no basis for choosing a model. "
            'Fit with mode="smc" for the evidence, or use criterion="loo".'
        )
    values = np.array([float(result) for result in results])
    columns = {
        "n_params": [result.df for result in results],
        "logLik": values,
        "quantity": quantities,
        "conditioned_on": [", ".join(result.conditioned_on) for result in results],
        "mcse": [result.mc_se for result in results],
    }
    return _ranked("loglik", list(models), values, columns, approximation_notes(models), approximated(models))


def _ranked(
    criterion: str,
    names: list[str],
    merit: Floats,
    columns: Mapping[str, Any],
    notes: Any = (),
    approximate: Any = (),
) -> pd.DataFrame:
    table = pd.DataFrame({"model": names, **columns}).iloc[np.argsort(-merit, kind="stable")]
    return CaptionedTable.of(
        table.reset_index(drop=True),
        _CAPTIONS[criterion],
        notes,
        criterion=criterion,
        approximate=tuple(approximate),
    )
