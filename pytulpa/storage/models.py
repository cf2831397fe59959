"""A model as its call, its data and its resolved priors, from which it is built again."""

import dataclasses
import itertools
import warnings
from typing import Any

import numpy as np

from pytulpa.errors import InputTypeError, TulpaWarning, check_between
from pytulpa.families.base import Auxiliary
from pytulpa.families.cutpoints import Cutpoints
from pytulpa.families.dispersion import SCALE_NAMES, Estimated
from pytulpa.families.ordbeta import PhiAndCutpoints
from pytulpa.model.base import Model
from pytulpa.model.build import build_model
from pytulpa.model.custom import CustomModel
from pytulpa.model.custom_parameters import Parameters
from pytulpa.model.regression import RegressionModel
from pytulpa.model.spec import ModelSpec
from pytulpa.model.terms.grouped import GroupedTerm
from pytulpa.model.terms.layout import Fields, RandomEffects
from pytulpa.partitioned.model import PartitionedModel
from pytulpa.priors import prior_from_dict, prior_to_dict
from pytulpa.priors.coefficients import CoefficientPrior
from pytulpa.storage.archive import require
from pytulpa.storage.partitioned import pack_sums, read_partitioned
from pytulpa.storage.plain import (
    pack_argument,
    pack_number,
    read_argument,
    read_array,
    read_count,
    read_number,
)
from pytulpa.storage.tables import pack_index, pack_table, read_index, read_table

# The keys of a stored call. They belong to the format, so renaming a field of `ModelSpec` needs an upgrade.
CALL_FIELDS = (
    *("formula", "ziformula", "dispformula", "family", "baseline", "na_action", "n_trials", "weights"),
    *("weights_type", "phi", "phi2", "sigma_re", "phi_prior", "beta_prior", "zi_prior", "disp_prior"),
    *("re_prior", "spatial", "temporal", "spatiotemporal"),
)


def pack_model(model: Model) -> dict[str, Any]:
    if isinstance(model, RegressionModel):
        return {
            "kind": "regression",
            "call": _pack_call(model),
            "data": pack_table(model.recipe.needed(model.data)),
            "omitted": pack_index(model.recipe.omitted),
            "fractional_repeats": model.weighting.fractional_repeats,
            "priors": _pack_priors(model),
            **({"sums": pack_sums(model)} if isinstance(model, PartitionedModel) else {}),
        }
    if isinstance(model, CustomModel):
        return {"kind": "custom", "prior": pack_argument(nested_priors(model)), "n_obs": model.n_observations}
    raise InputTypeError(f"A fit of a {type(model).__name__} cannot be saved.")


def read_model(stored: dict[str, Any]) -> Model:
    if stored["kind"] == "custom":
        return CustomModel(
            Parameters.read(read_argument(stored["prior"])), read_count(stored["n_obs"], 1), None
        )
    require(stored["kind"] == "regression", "its model is of an unknown kind")
    spec = ModelSpec(**{key: read_argument(value) for key, value in stored["call"].items()})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TulpaWarning)  # they were given when the model was fitted
        table = read_table(stored["data"])
        if "sums" in stored:
            return _with_priors(read_partitioned(spec, table, stored["sums"]), stored["priors"])
        model = build_model(spec, table)
    # Without the other columns, a row that was omitted can look like an empty one, which is only skipped.
    omitted = read_index(stored["omitted"])
    require(len(omitted) <= len(model.data), "it omits more rows than it has")
    recipe = dataclasses.replace(model.recipe, omitted=omitted)
    weighting = dataclasses.replace(model.weighting, fractional_repeats=bool(stored["fractional_repeats"]))
    model = dataclasses.replace(model, recipe=recipe, weighting=weighting)
    return _with_priors(model, stored["priors"])


def nested_priors(model: CustomModel) -> dict[str, Any]:
    """The `prior` argument of `tulpa_smc_fit`."""
    priors = iter(model.parameters.priors)

    def nested(shape: tuple[int, ...]) -> Any:
        return [nested(shape[1:]) for _ in range(shape[0])] if shape else next(priors)

    return {name: nested(shape) for name, shape in model.parameters.shapes.items()}


def _pack_call(model: RegressionModel) -> dict[str, Any]:
    call = {key: getattr(model.spec, key) for key in CALL_FIELDS}
    if not isinstance(call["family"], str):  # statsmodels' object may also have set the other two
        call |= {"family": model.family.name, "phi": model.auxiliary.held, "phi2": model.family.phi2}
    by_row = model.counts_by_row()
    others = {name: value for name, value in call.items() if value is not None and name not in by_row}
    return {name: pack_argument(value) for name, value in others.items()} | by_row


def _pack_priors(model: RegressionModel) -> dict[str, Any]:
    """The priors as resolved, so that a fit keeps them if the defaults ever change."""
    prior = model.prior
    stored: dict[str, Any] = {
        "coefficients": {
            "root": prior.root,
            "shift": prior.shift,
            "df": prior.df,
            "log_det": pack_number(prior.log_det),
            "from_data": prior.from_data,
            "yielded": list(prior.yielded),
        },
        "random": [
            {
                "sds": list(map(prior_to_dict, term.priors)),
                "eta": term.eta,
                "from_data": term.from_data,
                "standardised": term.standardised,
            }
            for term in model.random.terms
        ],
        "fields": [list(map(prior_to_dict, term.priors)) for term in model.fields.terms],
    }
    return stored | _pack_auxiliary(model.sampled.auxiliary)


def _pack_auxiliary(own: Auxiliary) -> dict[str, Any]:
    if isinstance(own, PhiAndCutpoints):
        return _pack_auxiliary(own.phi) | _pack_auxiliary(own.cutpoints)
    if isinstance(own, Estimated):
        return {"phi": {"prior": prior_to_dict(own.prior), "power": own.power, "from_data": own.from_data}}
    return {"cutpoint_sd": own.sd} if isinstance(own, Cutpoints) else {}


def _with_priors(model: RegressionModel, stored: dict[str, Any]) -> RegressionModel:
    size, part = len(model.prior.df), stored["coefficients"]
    prior = CoefficientPrior(
        root=read_array(part["root"], size, size),
        shift=read_array(part["shift"], size),
        df=read_array(part["df"], size),
        log_det=read_number(part["log_det"]),
        from_data=read_array(part["from_data"], size, kinds="b"),
        yielded=tuple(map(read_count, part["yielded"])),
        special=model.prior.special,
    )
    require(((prior.df < 0) == (model.prior.df < 0)).all(), "its priors are not those of its call")
    require(all(place < size for place in prior.yielded), "its prior widens a coefficient that it lacks")
    sign, log_det = np.linalg.slogdet(prior.root)
    require(np.isfinite(prior.root).all() and sign, "its prior is singular")
    finite = np.isfinite([*prior.shift, prior.log_det]).all()
    require(finite and not np.isnan(prior.df).any(), "its prior has a number that is missing or infinite")
    require(np.isclose(log_det, prior.log_det, rtol=1e-6, atol=1e-3), "its prior's scales disagree")
    terms = tuple(
        itertools.starmap(_term_with_priors, zip(model.random.terms, stored["random"], strict=True))
    )
    random = RandomEffects(terms)
    stored_fields = zip(model.fields.terms, stored.get("fields", ()), strict=True)
    fields = Fields(tuple(term.with_priors(tuple(map(prior_from_dict, own))) for term, own in stored_fields))
    model = dataclasses.replace(model, random=random, fields=fields)
    return model.with_priors(prior, _auxiliary_with_priors(model.sampled.auxiliary, stored))


def _auxiliary_with_priors(auxiliary: Auxiliary, stored: dict[str, Any]) -> Any:
    if isinstance(auxiliary, PhiAndCutpoints):
        return PhiAndCutpoints(
            *(_auxiliary_with_priors(each, stored) for each in (auxiliary.phi, auxiliary.cutpoints))
        )
    if isinstance(auxiliary, Estimated):
        part = stored["phi"]
        require(part["power"] in SCALE_NAMES, "phi's prior is on an unknown scale")
        return dataclasses.replace(
            auxiliary,
            prior=prior_from_dict(part["prior"]),
            power=part["power"],
            guess=auxiliary.guess ** (auxiliary.power / part["power"]),
            from_data=bool(part["from_data"]),
        )
    if isinstance(auxiliary, Cutpoints):
        return dataclasses.replace(auxiliary, sd=check_between("cutpoint_sd", stored["cutpoint_sd"], 0))
    return auxiliary


def _term_with_priors(term: GroupedTerm, stored: dict[str, Any]) -> GroupedTerm:
    priors, eta = tuple(map(prior_from_dict, stored["sds"])), check_between("eta", stored["eta"], 0)
    require(len(priors) == len(term.priors), f"the priors of {term.label} do not match its SDs")
    from_data, standardised = bool(stored["from_data"]), bool(stored["standardised"])
    require(term.basis is not None or not standardised, f"{term.label} has no columns to centre")
    return dataclasses.replace(term, priors=priors, eta=eta, from_data=from_data, standardised=standardised)
