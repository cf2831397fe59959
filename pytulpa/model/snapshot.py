"""A model's own copy of the user's table."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.formula import Recipe, as_frame
from pytulpa.formula.design import Design
from pytulpa.formula.frames import view_as_frame

_LARGE = 2**20  # cells, from which a second copy costs more than sharing does


def snapshot(
    data: Any, design_of: Callable[[pd.DataFrame], tuple[Design, Recipe]]
) -> tuple[pd.DataFrame, Design, Recipe]:
    """Give a table, its design and its recipe, which later changes to `data` cannot reach.

    In a large table, a column that is also one of the model matrix's is held only there.
    """
    view = view_as_frame(data)
    if view.size < _LARGE or not view.columns.is_unique:
        return (frame := as_frame(view)), *design_of(frame)
    design, recipe = design_of(view)
    fresh = [*(part.matrix for part in design.parts.values()), recipe.kept]
    design, recipe = copy.deepcopy((design, recipe), {id(array): array for array in fresh})
    own, columns = dict(zip(design.fixed.names, design.fixed.matrix.T, strict=True)), {}
    for name, column in view.items():
        same = name in own and column.dtype == np.float64 and np.array_equal(column.to_numpy(), own[name])
        columns[name] = own[name] if same else column.copy(deep=True).set_axis(range(len(view)))
    frame = pd.DataFrame(columns, copy=False)
    frame.index = view.index.copy(deep=True)
    return frame, design, recipe
