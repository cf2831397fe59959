"""Estimated marginal trends: slopes on a reference grid, as R's emmeans computes them."""

from collections.abc import Mapping
from typing import Any

from pytulpa.dispatch import generic_for
from pytulpa.errors import InputError
from pytulpa.fit_data import FitData
from pytulpa.generics.effects.averaging import Averager
from pytulpa.generics.effects.differences import slope_of
from pytulpa.generics.effects.means import transformation
from pytulpa.generics.effects.reference import FIXED, ReferenceGrid
from pytulpa.generics.effects.table import INESTIMABLE, Effects, Source, interval_note
from pytulpa.generics.effects.variables import Variable, field_indexes, names_in, predictor_columns
from pytulpa.generics.estimates import tail_probabilities


@generic_for(FitData)
def emtrends(
    fit: FitData,
    specs: Any = None,
    var: str | None = None,
    by: Any = None,
    at: Mapping[str, Any] | None = None,
    type: str = "link",
    weights: str = "equal",
    level: float = 0.95,
    ndraws: int | None = None,
    *,
    times: Any = None,
    p: Any = None,
) -> Effects:
    """Slopes in one column on the reference grid of `emmeans`, as R's function of this name.

    Parameters
    ----------
    var : str
        A column of numbers, or of dates, whose slope is for one day. It has the grid's values, usually its
        mean, unless `at` gives others. It may be among the `specs`.
    type : str
        As in `emmeans`. Any but "link" averages each grid row's slope on that scale, as R's
        ``regrid = "response"`` does.
    specs, by, at, weights, level, ndraws, times, p
        As in `emmeans`.

    Returns
    -------
    Effects
        A row a slope. `pairs` and `contrast` give their differences.

    Examples
    --------
    >>> from pytulpa import emtrends, load_data, tulpa
    >>> fit = tulpa("mpg ~ wt * factor(am)", load_data("mtcars"))
    >>> emtrends(fit, "am", var="wt")["estimate"].round().tolist()
    [-4.0, -9.0]
    """
    averager = Averager.of(fit, "emtrends", (type, times, p), "NA", ndraws, True)
    tails, grid = tail_probabilities("level", level), ReferenceGrid.of(averager, specs, by, at, weights)
    variable, quantity = _variable(averager, var, grid), averager.quantity
    if (response := transformation(averager.model, type)) is not None:
        raise InputError(
            f'emtrends() does not undo {response.text}. For slopes of that, leave out type="response". For '
            f"changes in the original units, use emmeans() with values of {variable.name!r} in `at`."
        )
    slopes, what = (
        slope_of(grid.averager, variable, grid.cells),
        f"slope of {quantity.name} in {variable.name}",
    )
    source = Source(slopes.draws, tails, what, (interval_note(what, tails), *grid.notes), 0.0, grid.within)
    reasons = [
        (rows, grid.why_inestimable if reason == INESTIMABLE else reason)
        for reason, rows in slopes.reasons.items()
    ]
    return Effects.of(quantity.labelled(grid.cells.labels), source, reasons)


def _variable(averager: Averager, var: Any, grid: ReferenceGrid) -> Variable:
    model = averager.model
    if len(names := names_in("var", var, averager.needed, FIXED)) != 1:
        raise InputError(
            'emtrends() needs the one column to take slopes in, as in emtrends(fit, "g", var="x").'
        )
    variable = Variable.of(model, names[0])
    if variable.is_factor:
        raise InputError(
            f"`var`: {variable.name!r} has levels, so it has no slope. Compare them with pairs(emmeans(...))."
        )
    if variable.name in field_indexes(model) and (
        grid.averager.fields or variable.name not in predictor_columns(model, False)
    ):
        raise InputError(
            f"There is no slope in {variable.name!r}, on which a field is indexed. Use avg_comparisons(), or "
            "emmeans() with its values in `at`."
        )
    if variable.name not in grid.cells.table:
        raise InputError(f"The grid is not truncated by {variable.name!r}. Give it values in `at`.")
    return variable
