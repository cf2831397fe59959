"""From `re_prior` and `sigma_re` to each term's prior."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pytulpa.arrays import Floats, qr_root, variance_divisor
from pytulpa.errors import InputError, InputTypeError, UnusedPrior, check_between, listing, suggestion
from pytulpa.families.base import Predictor
from pytulpa.formula.design import GroupTerm
from pytulpa.linalg.geometry import Geometry, aliased_columns
from pytulpa.model.default_prior import WIDTH
from pytulpa.model.terms.grouped import GroupedTerm
from pytulpa.priors import Prior, as_prior, prior_half_cauchy
from pytulpa.priors.arguments import check_vector
from pytulpa.priors.positive import folded_name

MOST_COLUMNS = 20  # that vary by one grouping factor

SETTINGS = ("sigma_re_scale", "eta")
_ADVICE = {
    "prior_sigma": " Pass re_prior=prior_pc(U, alpha).",
    "prior_sigma_scale": " Use 'sigma_re_scale'.",
    **dict.fromkeys(("prior_df", "prior_scale"), " There is no inverse-Wishart prior: give the SDs' own."),
}


def random_terms(
    groups: Sequence[GroupTerm],
    predictors: Sequence[Predictor],
    weights: Floats,
    re_prior: Any,
    sigma_re: Any,
) -> tuple[GroupedTerm, ...]:
    """Check the arguments against the formulas' terms."""
    if not groups:
        if re_prior is not None or sigma_re is not None:
            argument = "re_prior" if re_prior is not None else "sigma_re"
            raise UnusedPrior(
                f"`{argument}` needs a random effect in the formula, such as (1 | g).", argument
            )
        return ()
    _check_size(groups, predictors)
    shared, by_label, eta = _read_prior(re_prior, groups)
    if (shared is not None or by_label) and sigma_re is not None:
        raise InputError("`sigma_re` holds the SDs fixed and `re_prior` estimates them: pass only one.")
    terms, labels = [], []
    for group, held in zip(groups, _read_held(sigma_re, groups), strict=True):
        own = {k: predictor for k, predictor in enumerate(predictors) if predictor.part == group.part}
        scale, prefixes = next(iter(own.values())).scale, {k: each.prefix for k, each in own.items()}
        label = group.label if len(own) > 1 else "".join([*prefixes.values(), group.label])
        labels += (stems := [label if name == "(Intercept)" else f"{label}.{name}" for name in group.names])
        given = [by_label.get(stem, shared) for stem in stems]
        from_data = not any(given) and not held
        # A prior with bounds has them on the raw columns, where the sampler must then work.
        free = not held and all(prior.support == (0, math.inf) for prior in given if prior)
        basis = _centring_basis(group, weights) if free else None
        spreads, sizes = _spreads(group.matrix if basis is None else group.matrix @ basis, weights)
        stated = spreads if from_data else _spreads(group.matrix, weights)[0]
        defaults = (prior_half_cauchy(WIDTH * scale / sd) for sd in stated)
        terms.append(
            GroupedTerm(
                factor=group.label,
                levels=group.levels,
                columns=group.names,
                correlated=group.correlated,
                priors=() if held else tuple(a or b for a, b in zip(given, defaults, strict=True)),
                held=held,
                from_data=from_data,
                eta=eta,
                guesses=tuple((scale / 2 / sizes).tolist()),
                predictors=prefixes,
                basis=basis,
                standardised=from_data and basis is not None,
            )
        )
    for key in by_label:
        if key not in labels:
            raise _unknown(key, labels)
    return tuple(terms)


def _centring_basis(group: GroupTerm, weights: Floats) -> Floats | None:
    """Take from each column those marginal to it. With `||` or no intercept, its origin matters."""
    if not (group.correlated and "(Intercept)" in group.names and len(group.names) > 1):
        return None
    basis, columns = np.eye(len(group.names)), Geometry.of(group.matrix, weights).columns
    for j, marginal in enumerate(map(list, group.marginal)):
        own = columns[:, [*marginal, j]]
        aliased = aliased_columns(own)
        if marginal and not aliased[-1]:
            root = qr_root(own[:, ~aliased])
            basis[np.array(marginal)[~aliased[:-1]], j] = -np.linalg.solve(root[:-1, :-1], root[:-1, -1])
    return basis


def _check_size(groups: Sequence[GroupTerm], predictors: Sequence[Predictor]) -> None:
    parts = [predictor.part for predictor in predictors]
    for label in dict.fromkeys(group.label for group in groups):
        width = sum(len(group.names) * parts.count(group.part) for group in groups if group.label == label)
        if width > MOST_COLUMNS:
            raise InputError(
                f"{width} columns vary by {label!r}, above the limit of {MOST_COLUMNS}. For a factor f with "
                f"many levels, write (1 | {label}) + (1 | {label}:f)."
            )


def _read_prior(re_prior: Any, groups: Sequence[GroupTerm]) -> tuple[Prior | None, dict[str, Prior], float]:
    """Give the prior of the SDs that no key names, those that keys name, and LKJ's shape."""
    if re_prior is not None and not isinstance(re_prior, Mapping):
        return _sd_prior("re_prior", re_prior), {}, 2.0
    settings, by_label = {}, {}
    for key, value in (re_prior or {}).items():
        # A factor may itself be called eta, so the value decides.
        if isinstance(value, Prior) or hasattr(value, "dist"):
            label = re.sub(r"^sigma_re\[(.*)]$", r"\1", str(key))
            by_label[label] = _sd_prior(f"re_prior[{key!r}]", value)
        elif key in SETTINGS:
            settings[key] = value
        elif any(group.label in str(key).split(".") for group in groups):
            raise InputTypeError(
                f"`re_prior[{key!r}]` must be a prior such as prior_half_normal(1); got {value!r}."
            )
        else:
            raise _unknown(key, [])
    if "eta" in settings and not any(group.correlated and len(group.names) > 1 for group in groups):
        reason = "`eta` in `re_prior` shapes the prior of correlations, and this formula has none."
        raise UnusedPrior(reason, "re_prior", "eta")
    shared = by_label.pop(".", None)
    if "sigma_re_scale" in settings:
        if shared is not None:
            raise InputError("In `re_prior`, '.' and 'sigma_re_scale' are both for every other SD: keep one.")
        shared = prior_half_cauchy(check_between("sigma_re_scale", settings["sigma_re_scale"], 0))
    return shared, by_label, check_between("eta", settings.get("eta", 2.0), 0)


def _unknown(key: str, labels: Sequence[str]) -> InputError:
    known = [*labels, *SETTINGS]
    fix = _ADVICE.get(key) or suggestion(key, known)
    message = (
        f"`re_prior` has no key {key!r}.{fix} It takes a prior by each SD's label, and its keys include "
        f"{listing(known, 20)}."
    )
    return UnusedPrior(message, "re_prior", key, f"sigma_re[{key}]")


def _sd_prior(argument: str, given: Any) -> Prior:
    prior = as_prior(given, argument)
    if prior.support[0] < 0:
        raise InputError(
            f"`{argument}` is a prior on SDs, so it must have no mass below zero; got {prior}. "
            f"Use {folded_name(prior)}()."
        )
    return prior


def _read_held(sigma_re: Any, groups: Sequence[GroupTerm]) -> list[tuple[float, ...]]:
    if sigma_re is None:
        return [()] * len(groups)
    sds, widths = np.atleast_1d(check_vector("sigma_re", sigma_re, 0)), [len(g.names) for g in groups]
    if len(sds) in (1, len(groups)):
        sds = np.broadcast_to(sds, len(groups)).repeat(widths)
    if len(sds) != sum(widths):
        raise InputError(
            f"`sigma_re` must be one number, one for each term ({len(groups)}) or one for each SD "
            f"({sum(widths)}); got {len(sds)}."
        )
    return [tuple(part.tolist()) for part in np.split(sds, np.cumsum(widths)[:-1])]


def _spreads(matrix: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's SD, for which a constant's size stands in, and its root mean square."""
    total = float(weights.sum())
    means = weights @ matrix / total
    sds = np.sqrt(weights @ (matrix - means) ** 2 / variance_divisor(total))
    sizes = np.sqrt(weights @ matrix**2 / total)
    sizes[sizes == 0] = 1
    return np.where(sds > 1e-11 * sizes, sds, sizes), sizes
