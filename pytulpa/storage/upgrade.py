"""A document of an earlier format, rewritten to mean the same in the current one."""

import re
from typing import Any

from pytulpa.formula.parser import parse
from pytulpa.formula.syntax import composed, quote_name
from pytulpa.storage.tables import table_from_format_1

_NEGATIVE_ZERO = re.compile(r"^-0(?=[:|])|(?<=\|)-0$")  # as format 1 named that level of a response
_CUTPOINT_SD = 10.0  # of every ordinal fit in format 1, which did not store it


def upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """Changes the document in place."""
    if document["version"] == 1 and document["model"]["kind"] == "regression":
        _model_from_format_1(document["model"])
        document["names"] = [_NEGATIVE_ZERO.sub("0", composed(name)) for name in document["names"]]
    return document


def _model_from_format_1(model: dict[str, Any]) -> None:
    call, priors = model["call"], model["priors"]
    if "weights" in call:
        call["weights_type"] = "frequency"
    model["fractional_repeats"], model["data"] = True, table_from_format_1(model["data"])
    priors["coefficients"]["yielded"], priors["cutpoint_sd"] = [], _CUTPOINT_SD
    for term in priors["random"]:
        term["standardised"] = False
    if "ziformula" in call:
        call["ziformula"] = _with_dot_spelled_out(call, [part["name"] for part in model["data"]["columns"]])


def _with_dot_spelled_out(call: dict[str, Any], columns: list[str]) -> str:
    """The ``.`` of a `ziformula` was every column but the response, groups, weights and trials."""
    text, sides = composed(call["ziformula"]), parse(call["formula"])
    bars = [node for node in sides.right.walk() if node.is_chain("|", "||")]
    taken = {name for node in (sides.left, *(bar.args[-1] for bar in bars)) if node for name in node.names()}
    taken.update(call[key] for key in ("weights", "n_trials") if isinstance(call.get(key), str))
    spelled = " + ".join(quote_name(name) for name in columns if name not in taken) or "1"
    dots = [node.position for node in parse(text).right.walk() if node.kind == "name" and node.value == "."]
    for position in sorted(dots, reverse=True):
        text = f"{text[:position]}({spelled}){text[position + 1 :]}"
    return text
