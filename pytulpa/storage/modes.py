"""What each mode found, under keys that stay as they are whatever becomes of the classes."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.errors import InputTypeError
from pytulpa.inference.base import BACKENDS, Inference
from pytulpa.inference.chains import ChainInference
from pytulpa.inference.laplace import LaplaceInference
from pytulpa.inference.smc import SmcInference, Tempered
from pytulpa.model.base import Model
from pytulpa.samplers.chains.convergence import Convergence
from pytulpa.samplers.smc import Estimate
from pytulpa.storage.archive import require
from pytulpa.storage.plain import (
    pack_argument,
    pack_number,
    read_argument,
    read_array,
    read_count,
    read_number,
    read_text,
)
from pytulpa.storage.tables import pack_table, read_table

Stored = dict[str, Any]


@dataclass(frozen=True)
class _Kind:
    inference: type[Inference]
    pack: Callable[[Any], Stored]
    read: Callable[[Stored, Model], dict[str, Any]]  # gives the fields that the class adds to `Inference`


def pack_results(inference: Inference) -> Stored:
    control = inference.control
    for name, kind in _KINDS.items():
        if type(inference) is kind.inference:
            return {
                "kind": name,
                "control": {
                    f.name: pack_argument(getattr(control, f.name)) for f in dataclasses.fields(control)
                },
                "draws": inference.sample,
                "temperature": inference.temperature,
                "log_evidence": _pack_estimate(Estimate(inference.log_evidence, inference.log_evidence_mcse)),
                **kind.pack(inference),
            }
    raise InputTypeError(f"A fit whose results are a {type(inference).__name__} cannot be saved.")


def read_results(stored: Stored, model: Model, backend: str) -> Inference:
    kind, evidence = _KINDS[stored["kind"]], _read_estimate(stored["log_evidence"])
    # Settings are only a record of the run, so one that a later release has retired is no obstacle.
    known = {field.name for field in dataclasses.fields(BACKENDS[backend].control)}
    control = {name: read_argument(value) for name, value in stored["control"].items() if name in known}
    temperature = read_number(stored["temperature"])
    require(0 < temperature <= 1, "its temperature is not between 0 and 1")
    return kind.inference(
        control=BACKENDS[backend].control.read(control, backend),
        sample=_read_draws(stored["draws"], model),
        log_evidence=evidence.value,
        log_evidence_mcse=evidence.mcse,
        temperature=temperature,
        **kind.read(stored, model),
    )


def _read_draws(stored: Any, model: Model) -> Floats:
    draws = read_array(stored, None, len(model.names))
    require(len(draws) and not np.isnan(draws).any(), "draws are missing")
    return draws


def _pack_estimate(estimate: Estimate) -> Stored:
    return {"value": pack_number(estimate.value), "mcse": pack_number(estimate.mcse)}


def _read_estimate(stored: Stored) -> Estimate:
    return Estimate(read_number(stored["value"]), read_number(stored["mcse"]))


def _pack_smc(inference: SmcInference) -> Stored:
    tempered = inference.tempered
    return {
        "stages": pack_table(inference.stages),
        "mean_log_lik": _pack_estimate(inference.mean_log_lik),
        "mean_fixed_log_prior": _pack_estimate(inference.mean_fixed_log_prior),
        "mean_mcse": inference.mean_mcse,
        "tempered": tempered
        and {
            "beta": tempered.beta,
            "draws": tempered.sample,
            "wbic": _pack_estimate(tempered.wbic),
            "var_log_lik": _pack_estimate(tempered.var_log_lik),
        },
    }


def _read_smc(stored: Stored, model: Model) -> dict[str, Any]:
    part, tempered, stages = stored["tempered"], None, read_table(stored["stages"])
    read_array(stages["moves"].to_numpy(), None, kinds="i")
    errors = read_array(stored["mean_mcse"], None)
    require(0 < len(errors) <= len(model.names), "its Monte Carlo errors do not match its parameters")
    if part is not None:
        tempered = Tempered(
            beta=read_number(part["beta"]),
            sample=_read_draws(part["draws"], model),
            wbic=_read_estimate(part["wbic"]),
            var_log_lik=_read_estimate(part["var_log_lik"]),
        )
    return {
        "stages": stages,
        "tempered": tempered,
        "mean_log_lik": _read_estimate(stored["mean_log_lik"]),
        "mean_fixed_log_prior": _read_estimate(stored["mean_fixed_log_prior"]),
        "mean_mcse": errors,
    }


def _pack_chains(inference: ChainInference) -> Stored:
    found = inference.convergence
    return {
        "n_chains": inference.n_chains,
        "warmup": inference.warmup,
        "thin": inference.thin,
        "moves": list(inference.moves),
        "epsilon": pack_number(inference.epsilon),
        "log_prob": inference.log_prob,
        "accept_prob": inference.accept_prob,
        "divergent": inference.divergent,
        "n_leapfrog": inference.n_leapfrog,
        "convergence": {
            "ok": found.ok,
            "max_rhat": pack_number(found.max_rhat),
            "min_ess_bulk": pack_number(found.min_ess_bulk),
            "min_ess_tail": pack_number(found.min_ess_tail),
            "n_divergent": int(found.n_divergent),
            "divergent_share": pack_number(found.divergent_share),
        },
    }


def _read_chains(stored: Stored, model: Model) -> dict[str, Any]:
    count, n_chains, found = len(stored["draws"]), read_count(stored["n_chains"], 1), stored["convergence"]
    require(count % n_chains == 0, "its chains differ in length")
    return {
        "n_chains": n_chains,
        "warmup": read_count(stored["warmup"]),
        "thin": read_count(stored["thin"], 1),
        "moves": tuple(map(read_text, stored["moves"])),
        "epsilon": read_number(stored["epsilon"]),
        "log_prob": read_array(stored["log_prob"], count),
        "accept_prob": read_array(stored["accept_prob"], count),
        "divergent": read_array(stored["divergent"], count, kinds="b"),
        "n_leapfrog": read_array(stored["n_leapfrog"], count, kinds="fi"),
        "convergence": Convergence(
            ok=bool(found["ok"]),
            max_rhat=read_number(found["max_rhat"]),
            min_ess_bulk=read_number(found["min_ess_bulk"]),
            min_ess_tail=read_number(found["min_ess_tail"]),
            n_divergent=read_count(found["n_divergent"]),
            divergent_share=read_number(found["divergent_share"]),
        ),
    }


def _pack_laplace(inference: LaplaceInference) -> Stored:
    return {
        "mode": inference.peak,
        "fixed_covariance": inference.fixed_covariance,
        "log_proposal": inference.log_proposal,
        "mass_elsewhere": pack_number(inference.mass_elsewhere),
    }


def _read_laplace(stored: Stored, model: Model) -> dict[str, Any]:
    covariance = read_array(stored["fixed_covariance"], model.n_fixed, model.n_fixed)
    require((covariance.diagonal() >= 0).all(), "a variance is negative")
    return {
        "model": model,
        "peak": read_array(stored["mode"], len(model.names)),
        "fixed_covariance": covariance,
        "log_proposal": read_array(stored["log_proposal"], len(stored["draws"])),
        "mass_elsewhere": read_number(stored["mass_elsewhere"]),
    }


_KINDS = {
    "smc": _Kind(SmcInference, _pack_smc, _read_smc),
    "chains": _Kind(ChainInference, _pack_chains, _read_chains),
    "laplace": _Kind(LaplaceInference, _pack_laplace, _read_laplace),
}
