"""The small public data sets that the examples use."""

from pathlib import Path
from typing import overload

import pandas as pd

from pytulpa.errors import check_choice

_SORTED = pd.CategoricalDtype()

# Each set's factors, with the levels that they have in R.
_FACTORS: dict[str, dict[str, pd.CategoricalDtype]] = {
    "bcg": {},
    "cbpp": {"herd": _SORTED, "period": _SORTED},
    "dyestuff2": {"Batch": _SORTED},
    "epil": {"trt": _SORTED},
    "galaxies": {},
    "insurance": {
        "District": _SORTED,
        "Group": pd.CategoricalDtype(["<1l", "1-1.5l", "1.5-2l", ">2l"], ordered=True),
        "Age": pd.CategoricalDtype(["<25", "25-29", "30-35", ">35"], ordered=True),
    },
    "kidney": {"disease": pd.CategoricalDtype(["Other", "GN", "AN", "PKD"])},
    "lung": {},
    "mauna_loa": {},
    "mtcars": {},
    "nile": {},
    "nc_sids": {"NAME": _SORTED},
    "nc_sids_edges": {},
    "penicillin": {"plate": _SORTED, "sample": _SORTED},
    "poisson80": {},
    "quine": {"Eth": _SORTED, "Sex": _SORTED, "Age": _SORTED, "Lrn": _SORTED},
    "sleepstudy": {"Subject": _SORTED},
    "warpbreaks": {"wool": _SORTED, "tension": pd.CategoricalDtype(["L", "M", "H"])},
}


def _folder() -> Path:
    """A wheel has data/ inside the package; a checkout has it alongside."""
    package = Path(__file__).parent
    return package / "data" if (package / "data").is_dir() else package.parent / "data"


@overload
def load_data(name: None = None) -> list[str]: ...
@overload
def load_data(name: str) -> pd.DataFrame: ...
def load_data(name: str | None = None) -> pd.DataFrame | list[str]:
    """Load a bundled data set, as R's ``data()`` does.

    A column that is a factor in R is a Categorical with R's levels in R's order, so a formula gives
    the same coefficients as there. ``data/README.md`` has each set's source and licence.

    Parameters
    ----------
    name : str, optional
        In any case, so R's ``"Dyestuff2"`` works. Leave it out to list the names.

    Returns
    -------
    pandas.DataFrame, or list of str

    Examples
    --------
    >>> from pytulpa import load_data
    >>> load_data()[:3]
    ['bcg', 'cbpp', 'dyestuff2']
    >>> load_data("warpbreaks")["tension"].cat.categories.tolist()
    ['L', 'M', 'H']
    """
    if name is None:
        return sorted(_FACTORS)
    name = check_choice("name", name.lower() if isinstance(name, str) else name, _FACTORS)
    return pd.read_csv(_folder() / f"{name}.csv").astype(_FACTORS[name])
