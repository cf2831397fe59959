"""The versions of a table that show one variable's effect."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import InputError, check_choice
from pytulpa.generics.effects.averaging import Averager, Settings
from pytulpa.generics.effects.contrasts import paired
from pytulpa.generics.effects.variables import Variable, label_of

_OF_LEVELS = {
    "reference": "trt.vs.ctrl",
    "sequential": "consec",
    "pairwise": "pairwise",
    "revpairwise": "pairwise",
}
_OF_NUMBERS = ("sd", "2sd", "iqr", "minmax")
_STEP = 1e-5  # of a column's scale: about the cube root of rounding, as suits a central difference
_JUMP = 100  # times as steep as just beside it: a smooth curve changes by about _STEP
_CUSP = 1.2  # the same, at an end of the range: x^p has 2 / (3^p - 1), which is 1.2 at p = 0.9


@dataclass(frozen=True, eq=False)
class Change:
    """Versions of the table, and the pairs of them to compare: the one changed to, and the one from."""

    settings: Settings
    pairs: list[tuple[int, int]]
    names: list[str]  # of the versions
    step: str | None = None  # the name of the one difference, if it is not made from `names`


def change_of(variable: Variable, table: pd.DataFrame, how: Any) -> Change:
    """Read an entry of ``variables=``, as marginaleffects does. None is the default for the column's kind."""
    argument, name = f"variables[{variable.name!r}]", variable.name
    if pd.api.types.is_list_like(how):
        values = variable.given(how, argument)
        if len(values) != 2:
            raise InputError(f"`{argument}` takes two values, to change from and to; got {len(values)}.")
        return Change(Settings(2, {name: values}), [(1, 0)], [label_of(value) for value in values])
    if variable.is_factor or (how is None and variable.is_binary):
        method = check_choice(argument, "reference" if how is None else how, _OF_LEVELS)
        pairs = paired(_OF_LEVELS[method], len(variable.levels))
        if not pairs:
            raise InputError(f"{name!r} has one level in the fitted rows, so it has no effect to compare.")
        pairs = [(j, k) for k, j in pairs] if method == "pairwise" else pairs
        return Change(Settings(len(variable.levels), {name: variable.levels}), pairs, variable.labels)
    how = 1 if how is None else how
    if isinstance(how, numbers.Real) and not isinstance(how, bool):
        if not (np.isfinite(gap := float(how)) and gap):
            raise InputError(f"`{argument}` must be a finite step other than 0; got {how!r}.")
        start, step = variable.numbers(table), "+" * (gap > 0) + label_of(gap)
        ends, names = np.append(start, start + gap), ["x", f"x{step}"]
        return Change(Settings(2, {name: variable.from_numbers(ends)}), [(1, 0)], names, step)
    if check_choice(argument, how, _OF_NUMBERS) == "iqr":
        ends, names = variable.quantiles([0.25, 0.75]), ["Q1", "Q3"]
    elif how == "minmax":
        ends, names = np.array(variable.limits), ["Min", "Max"]
    else:
        half, text = (0.5, "sd/2") if how == "sd" else (1, "sd")
        ends, names = (
            variable.mean + variable.sd * np.array([-half, half]),
            [f"(x - {text})", f"(x + {text})"],
        )
    return Change(Settings(2, {name: variable.from_numbers(ends)}), [(1, 0)], names)


def small_steps(averager: Averager, variable: Variable, table: pd.DataFrame) -> tuple[Change, Floats, Bools]:
    """Give ends for each row's difference quotient, their distances, and the rows whose slope is infinite.

    The ends stay within the values that occur, where the terms are defined. A row that sits on a jump, as
    in ``I(x > 0)``, takes the slope just beside it.
    """
    x = variable.numbers(table)
    low, high = np.nanmin(x, initial=variable.limits[0]), np.nanmax(x, initial=variable.limits[1])
    if not (scale := variable.sd):
        raise InputError(f"{variable.name!r} has one value in the fitted rows, so it has no slope.")
    # Near zero the step shrinks with x, since log(x) and 1 / x bend on that scale. A column of both signs
    # has no such terms, and if it is centred its mean is so near zero that rounding would swamp the step.
    nearest = scale if low < 0 < high else np.min(np.abs(x), initial=scale, where=np.abs(x) > 0)
    step = _STEP * np.clip(np.abs(x), max(nearest, _STEP * scale), scale)
    step = np.maximum(step, 1e4 * np.spacing(np.abs(x)))
    beside = np.where(x + 3 * step <= high, step, -step)
    ends = np.array([np.maximum(x - step, low), np.minimum(x + step, high), x + beside, x + 3 * beside])
    settings, rise = Settings(4, {variable.name: variable.from_numbers(ends.ravel())}), np.empty((2, len(x)))
    ends = variable.numbers(settings.columns[variable.name].to_frame(variable.name)).reshape(
        4, -1
    )  # dates round
    for piece in averager.pieces(table, 4):
        cases = averager.cases(settings.stacked(table, np.r_[piece]))
        eta = cases.predictor.evaluate(averager.coefficients(cases, averager.draws[:2]))
        eta = eta.reshape(-1, 2, 2, piece.stop - piece.start)
        rise[:, piece] = np.abs(eta[:, :, 1] - eta[:, :, 0]).max(axis=0)
        rise[1, piece] += 1e3 * np.spacing(np.abs(eta).max(axis=(0, 1, 2)))  # so that rounding is no jump
    here, near = rise / np.abs(ends[1::2] - ends[::2])
    on_jump = here > _JUMP * near
    infinite = ~on_jump & ((x == low) | (x == high)) & (here > _CUSP * near)
    ends = np.where(on_jump, ends[2:], ends[:2])
    change = Change(Settings(2, {variable.name: variable.from_numbers(ends.ravel())}), [(1, 0)], [], "dY/dX")
    return change, np.nan_to_num(ends[1] - ends[0], nan=1.0), infinite
