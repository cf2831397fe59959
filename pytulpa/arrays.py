"""The array types, and a few small calls on arrays and lists that every layer needs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[Any]


def qr_root(matrix: Floats) -> Floats:
    """R of the QR decomposition."""
    # numpy's stubs give this mode the type of the full decomposition.
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def listed(value: Any) -> list[Any]:
    """Read an argument that may be one value or several."""
    return list(value) if pd.api.types.is_list_like(value) else [value]


def distinct_names(names: Iterable[str]) -> tuple[str, ...]:
    """Suffix a later copy of a name with .1, .2 and so on, as R's ``make.unique`` does."""
    result = list(names)
    taken, repeats = set(result), dict[str, int]()
    for place, name in enumerate(result):
        if name in repeats:
            while result[place] in taken:
                repeats[name] += 1
                result[place] = f"{name}.{repeats[name]}"
            taken.add(result[place])
        repeats.setdefault(name, 0)
    return tuple(result)


def variance_divisor(total: float) -> float:
    """R's n - 1, for weights that sum to `total`. Those that sum to less than two are not counts."""
    return max(total - 1, total / 2)


def niederreiter_points(places: Floats, dim: int) -> Floats:
    """Those at these `places` of a low-discrepancy sequence in the unit cube."""
    return places[:, None] * 2 ** (np.arange(1, dim + 1) / (dim + 1)) % 1
