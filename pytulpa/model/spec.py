"""The arguments of `tulpa` that define a model."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """As the user gave them, so that `update` and `prior_predict` can build the model again."""

    formula: str
    family: Any = "gaussian"
    n_trials: Any = None
    weights: Any = None
    weights_type: str | None = None
    phi: Any = None
    phi2: Any = None
    phi_prior: Any = None
    beta_prior: Any = None
    re_prior: Any = None
    sigma_re: Any = None
    ziformula: str | None = None
    zi_prior: Any = None
    dispformula: str | None = None
    disp_prior: Any = None
    spatial: Any = None
    temporal: Any = None
    spatiotemporal: Any = None
    baseline: Any = None
    na_action: str = "fail"
