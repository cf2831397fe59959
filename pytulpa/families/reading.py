"""Checks of a response against what a family can take."""

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import InputError, listing
from pytulpa.families.base import Family
from pytulpa.families.numerical import LARGEST_COUNT
from pytulpa.formula.design import Design, Response
from pytulpa.formula.values import number_label


def response_of(design: Design) -> Response:
    if design.response is None:
        raise InputError("The formula needs a response on its left-hand side, as in 'y ~ x'.")
    return design.response


def weights_of(design: Design) -> Floats:
    return np.ones(len(design.index)) if design.weights is None else np.asarray(design.weights, float)


def require(design: Design, valid: Bools, values: Floats, rule: str, fix: str = "") -> None:
    """Refuse the complete rows that are not valid, by their labels and values."""
    failing = ~valid if design.incomplete is None else ~valid & ~design.incomplete
    if failing.any():
        found = ", ".join(repr(v) if isinstance(v, str) else f"{v:.10g}" for v in values[failing][:5])
        rows = "row" if failing.sum() == 1 else "rows"
        raise InputError(f"{rule}; got {found} in {rows} {listing(design.index[failing], 5)}. {fix}".strip())


def filled(design: Design, values: Floats, filler: float) -> Floats:
    """The values as floats, with one that the family accepts in the incomplete rows."""
    values = np.array(values, float)
    if design.incomplete is not None:
        values[design.incomplete] = filler
    return values


def is_count(values: Floats) -> Bools:
    """Whether each is a whole number from zero up, to within the rounding of arithmetic."""
    with np.errstate(invalid="ignore"):
        return (np.abs(values - np.rint(values)) < 1e-7) & (values > -0.5) & (values <= LARGEST_COUNT)


def single_column(family: Family, design: Design) -> Floats:
    """The response of a family that takes neither cbind() nor trials."""
    response = response_of(design)
    if design.n_trials is not None:
        raise InputError(
            f"`n_trials` is for the binomial and beta_binomial families; got it with {family.name!r}. "
            "For an exposure, add offset(log(exposure)) to the formula."
        )
    if response.values.ndim == 2 and response.values.shape[1] != 1:
        raise InputError(
            f"The {family.name} family takes a response of one column; {response.label!r} has "
            f"{response.values.shape[1]}. For cbind(successes, failures), use family='binomial'."
        )
    return response.values.reshape(-1)


def numeric_response(family: Family, design: Design) -> Floats:
    response = response_of(design)
    if response.levels is not None:
        other = "'binomial'" if len(response.levels) == 2 else "'multinomial' or 'ordinal'"
        raise InputError(
            f"The {family.name} family takes a numeric response; {response.label!r} is a factor or text with "
            f"levels {listing(response.levels)}. Convert it to numbers, or use family={other}."
        )
    return single_column(family, design)


def level_codes(design: Design, levels: tuple[str, ...]) -> Floats:
    """Match a response to the training levels by label, whatever its own coding."""
    response = response_of(design)
    if response.levels is None:
        distinct, codes = np.unique(response.values.reshape(-1), return_inverse=True)
        labels = [number_label(value) for value in distinct]
    else:
        codes, labels = filled(design, response.values, 0).astype(int), list(response.levels) or [""]
    position = {level: code for code, level in enumerate(levels)}
    matched = np.array([position.get(label, -1) for label in labels])[codes]
    rule = f"The response {response.label!r} must be one of the fitted levels {listing(levels)}"
    require(design, matched >= 0, np.array(labels, object)[codes], rule)
    return filled(design, matched, 0)
