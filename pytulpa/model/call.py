"""The call that made a fit, spelled alike before and after it is saved."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.model.spec import ModelSpec
from pytulpa.model.terms.layout import Fields
from pytulpa.priors import as_prior
from pytulpa.priors.base import Prior

_MOST_ITEMS = 6
_SHOWN = (
    *("ziformula", "dispformula", "weights_type", "phi", "sigma_re"),
    *("beta_prior", "phi_prior", "re_prior", "zi_prior", "disp_prior"),
)


def spell_call(spec: ModelSpec, family: str, mode: str, fields: Fields) -> str:
    """With the priors that were given, and without the data. A field shows as its label and its priors."""
    parts = [repr(spec.formula), f"family={family!r}", f"mode={mode!r}"]
    parts += [f"{name}={_spell(value)}" for name in _SHOWN if (value := getattr(spec, name)) is not None]
    for name in ("spatial", "temporal", "spatiotemporal"):
        if words := [term.label for term in fields.terms if term.source == name]:
            given = getattr(spec, name)
            for each in given if isinstance(given, list | tuple) else [given]:
                pairs = each.items() if isinstance(each, Mapping) else vars(each).items()
                words += [f"{key}={_spell(value)}" for key, value in pairs if isinstance(value, Prior)]
            parts.append(f"{name}=<{', '.join(words)}>")
    return f"tulpa({', '.join(parts)})"


def _spell(value: Any) -> str:
    if hasattr(value, "dist") and hasattr(value, "logpdf"):
        value = as_prior(value, "prior")
    if getattr(value, "distribution", "scipy") != "scipy" and dataclasses.is_dataclass(value):
        given = ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
        arguments = ", ".join(f"{name}={_spell(each)}" for name, each in given if each is not None)
        return f"prior_{value.distribution}({arguments})"  # type: ignore[union-attr]
    if isinstance(value, Mapping | pd.Series):
        return f"{{{_items([f'{_spell(key)}: {_spell(each)}' for key, each in value.items()])}}}"
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return f"[{_items([_spell(each) for each in value])}]"
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return f"{float(value):.6g}"
    return repr(value)


def _items(texts: list[str]) -> str:
    return ", ".join(texts if len(texts) <= _MOST_ITEMS else [*texts[:_MOST_ITEMS], "..."])
