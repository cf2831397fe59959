"""The main call."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import Any

from pytulpa.errors import InputError, InputTypeError, suggestion
from pytulpa.fit import Fit
from pytulpa.formula.frames import is_dask
from pytulpa.imports import importing
from pytulpa.inference.base import BACKENDS, Inference
from pytulpa.inference.selection import read_mode, select, select_smc
from pytulpa.inference.tall import NeedsAllRows, TallFit, infer_if_tall
from pytulpa.memory import within_memory
from pytulpa.model.base import Model
from pytulpa.model.build import build_model
from pytulpa.model.integrability import require_proper_posterior
from pytulpa.model.overruling import warn_if_overruled
from pytulpa.model.spec import ModelSpec
from pytulpa.model.suiting import with_suited_bases
from pytulpa.model.yielding import yield_to_data
from pytulpa.samplers.control import Control
from pytulpa.samplers.smc import SmcControl
from pytulpa.spellings import ARGUMENTS, answer
from pytulpa.threads import thread_pool

_SETTINGS = {
    field.name: f"Pass control=dict({field.name}=...)."
    for backend in BACKENDS.values()
    for field in dataclasses.fields(backend.control)
}


def tulpa(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    mode: str = "auto",
    *,
    n_trials: Any = None,
    weights: Any = None,
    weights_type: str | None = None,
    phi: float | None = None,
    phi2: float | None = None,
    phi_prior: Any = None,
    beta_prior: Any = None,
    re_prior: Any = None,
    sigma_re: Any = None,
    ziformula: str | None = None,
    zi_prior: Any = None,
    dispformula: str | None = None,
    disp_prior: Any = None,
    spatial: Any = None,
    temporal: Any = None,
    spatiotemporal: Any = None,
    baseline: Any = None,
    na_action: str = "fail",
    control: Any = None,
    **unknown: Any,
) -> Fit:
    """Fit a Bayesian regression, as R's ``tulpa``.

    Parameters
    ----------
    formula : str
        In R's grammar, with lme4's ``(1 | g)`` for random effects. It is never run as Python. The
        response may be ``Surv(time, event)``, or be followed by ``|`` and any of ``cens()``, ``trunc()``,
        ``se()``, ``trials()`` and ``weights()``, joined by ``+``.
    data : table
        A pandas, polars or Arrow table, or a dict of columns. It is copied, never changed. The rows of a Dask
        table stay on its workers, and the model then has no random effects, smooths or fields.
    family : str or statsmodels family
        One of `family_names`, with an optional link suffix, as in ``"binomial_probit"``.
    mode : str
        ``"auto"`` takes the SMC wherever it will finish in reasonable time. Or name one: ``"smc"``,
        ``"hmc"``, ``"mala"``, ``"mh"``, ``"ess"``, ``"imh_laplace"`` or ``"laplace"``.
    n_trials, weights : str, array-like (rows,) or number, optional
        Binomial trials, and each row's weight.
    weights_type : {"frequency", "precision", "sampling"}, optional
        Whether `weights` count repeats, divide a row's variance as in ``lm`` and ``glm``, or come from a
        survey. It may be omitted if they average within 10% of one, or are whole numbers and either the
        response is discrete or `phi` is given. They then count repeats.
    phi, phi2 : float, optional
        The family's dispersion, which is estimated if omitted, and its second, fixed parameter.
    phi_prior : prior, optional
        For an estimated `phi`. With a `dispformula`, for its value at the columns' means.
    beta_prior, zi_prior, disp_prior : optional
        ``dict(mean=, sd=)`` or a prior, on the raw columns and the intercept too; or a dict of those by
        coefficient or term, in which ``"."`` is every other slope. `prior_horseshoe`, `prior_laplace` and
        `prior_jzs` are on standardised slopes alone. The default is scaled to the data.
    re_prior, sigma_re : optional
        The prior on random-effect SDs, or a dict of priors by their labels; or values at which to hold them.
    ziformula : str, optional
        The predictor of extra zeros, as ``"~ x"``: for counts, amounts above zero and the beta family.
    dispformula : str, optional
        A predictor for the log of `phi`, or of the SD for the gaussian and lognormal families.
    spatial, temporal, spatiotemporal : optional
        A field such as ``temporal_rw1("year")``, or a list of them, which add to the predictor.
    baseline : optional
        The multinomial family's reference level.
    na_action : {"fail", "omit"}
        What to do with rows that have missing values. `fit.omitted` lists those dropped.
    control : dict or dataclass, optional
        The mode's settings: see `SmcControl`.

    Returns
    -------
    Fit

    Raises
    ------
    InputError
        A `ValueError`, before any sampling, naming the cause and the fix.
    SamplerError
        If the sampler, having tried harder, cannot vouch for its answer.

    Examples
    --------
    >>> from pytulpa import load_data, tulpa, wbic
    >>> fit = tulpa("y ~ x", load_data("poisson80"), "poisson", control=dict(wbic=True, seed=1))
    >>> round(wbic(fit).wbic)
    121
    """
    if isinstance(data, str) and "~" in data and not isinstance(formula, str):
        raise InputTypeError("The formula comes first, then the data: tulpa(formula, data).")
    given = locals()
    spec = ModelSpec(**{field.name: given[field.name] for field in dataclasses.fields(ModelSpec)})
    refuse_unknown("tulpa", unknown)
    settings = read_mode(mode, control)
    if not is_dask(data):
        return fit_model(build_model(spec, data), mode, settings)
    if not isinstance(settings, SmcControl):
        raise InputError(f"A Dask table is fitted by the SMC, so leave `mode` out; got mode={mode!r}.")
    with importing:
        from pytulpa.api.partitioned import as_fit
        from pytulpa.partitioned.fitting import build_partitioned
    built = build_partitioned(spec, data, settings.seed)
    try:
        return as_fit(fit_model(built.model, mode, settings, built.infer))
    except NeedsAllRows as reason:
        model = built.with_all_rows(reason)
    return as_fit(fit_model(model, mode, settings, lambda model, control: None))


@within_memory
def fit_model(
    model: Model,
    mode: str,
    control: Control,
    summarised: Callable[[Model, SmcControl], TallFit | None] = infer_if_tall,
) -> Fit:
    if getattr(control, "wbic", False) and model.why_no_likelihood:
        raise InputError(f"`control` has wbic=True. {model.why_no_likelihood}")
    require_proper_posterior(model)
    model = with_suited_bases(model)
    inference: Inference
    if isinstance(control, SmcControl) and (tall := summarised(model, control)):
        model, inference, selection = tall.model, tall.inference, select_smc(mode, control)
        warn_if_overruled(model, tall.target)
    else:
        with thread_pool(control.n_threads):
            model, target = yield_to_data(model)
            warn_if_overruled(model, target)
        selection = select(mode, control, target)
        inference = selection.backend.run(model, selection.control, target)
    if model.why_no_likelihood:
        inference = dataclasses.replace(inference, log_evidence=math.nan, log_evidence_mcse=math.nan)
    return Fit(model, inference, selection.backend.name, mode, selection.reason)


def refuse_unknown(caller: str, given: Iterable[str]) -> None:
    """Refuse any keyword that `tulpa` lacks."""
    known = ["data", "mode", "control", *(field.name for field in dataclasses.fields(ModelSpec))]
    for name in (name for name in given if name not in known):
        fix = answer(ARGUMENTS | _SETTINGS, name) or suggestion(name, known)
        raise InputError(f"{caller}() has no argument `{name}`.{fix}")
