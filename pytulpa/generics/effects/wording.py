"""What a table of effects says about itself."""

import pandas as pd

from pytulpa.model.regression import RegressionModel


def quantity(model: RegressionModel, scale: str) -> str:
    """What is predicted on a scale, in a few words."""
    assert model.design.response is not None
    label, family = model.design.response.label, model.family
    if scale == "link":
        same = family.link == "identity" and not family.name.startswith("lognormal")
        return label if same else f"linear predictor of {label}"
    if scale in ("zprob", "disp"):
        return "probability of an extra zero" if scale == "zprob" else f"dispersion of {label}"
    if family.categorical or family.takes_trials:
        success = f" = {family.levels[-1]}" if family.levels and not family.categorical else ""
        label = "probability of success" if label.startswith("cbind(") else f"probability of {label}{success}"
    return f"{label} without extra zeros" if scale == "conditional" and "zi" in family.parts else label


def interval_note(what: str, tails: tuple[float, float], ratio: bool = False) -> str:
    centre = "medians" if ratio else "means"
    return (
        f"{what[0].upper()}{what[1:]}: posterior {centre}, with {100 * (tails[1] - tails[0]):.6g}% intervals."
    )


def with_levels(labels: pd.DataFrame, levels: tuple[str, ...] | None) -> pd.DataFrame:
    """Repeat the rows for each level of a categorical response, which marginaleffects calls `group`."""
    if levels is None:
        return labels.reset_index(drop=True)
    repeated = pd.concat([labels] * len(levels), ignore_index=True)
    group = pd.Series(pd.Categorical(levels, levels).repeat(len(labels)), name="group")
    return pd.concat([repeated, group], axis=1)
