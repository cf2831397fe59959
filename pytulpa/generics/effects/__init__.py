"""Marginal means, contrasts and average effects: predictions on a changed table, averaged draw by draw."""

import functools
from typing import Any

from pytulpa.generics.effects import intervals  # noqa: F401  (it registers methods)
from pytulpa.generics.effects.averages import avg_comparisons, avg_predictions, avg_slopes
from pytulpa.generics.effects.contrasts import contrast, pairs
from pytulpa.generics.effects.grid import datagrid
from pytulpa.generics.effects.hypothesis import hypothesis
from pytulpa.generics.effects.means import emmeans
from pytulpa.generics.effects.table import Effects, posterior_draws
from pytulpa.generics.effects.trends import emtrends


def _column_or_method(table: Effects, function: Any) -> Any:
    """``table.contrast`` and ``table.hypothesis`` stay the columns of those names, where there are such."""
    return table[function.__name__] if function.__name__ in table else functools.partial(function, table)


for _function in (contrast, hypothesis, pairs, posterior_draws):
    setattr(Effects, _function.__name__, property(functools.partial(_column_or_method, function=_function)))

__all__ = [
    "Effects",
    "avg_comparisons",
    "avg_predictions",
    "avg_slopes",
    "contrast",
    "datagrid",
    "emmeans",
    "emtrends",
    "hypothesis",
    "pairs",
    "posterior_draws",
]
