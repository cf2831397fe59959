"""From what a user passes as `family` to a `Family`."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from pytulpa.errors import InputError, InputTypeError, check_between, listing, suggestion
from pytulpa.families.base import Family
from pytulpa.families.beta import Beta
from pytulpa.families.beta_binomial import BetaBinomial
from pytulpa.families.binomial import Binomial
from pytulpa.families.counts import Inflatable
from pytulpa.families.from_statsmodels import translate
from pytulpa.families.gamma import Gamma
from pytulpa.families.gaussian import Gaussian
from pytulpa.families.inverse_gaussian import InverseGaussian
from pytulpa.families.lifetimes import Exponential, LogLogistic, Weibull
from pytulpa.families.lognormal import Lognormal
from pytulpa.families.multinomial import Multinomial
from pytulpa.families.neg_binomial_1 import NegBinomial1
from pytulpa.families.neg_binomial_2 import NegBinomial2
from pytulpa.families.ordbeta import OrderedBeta
from pytulpa.families.ordbeta_dispersion import OrderedBetaDispersion
from pytulpa.families.ordinal import Ordinal, OrdinalProbit
from pytulpa.families.poisson import Poisson
from pytulpa.families.single import SinglePredictor
from pytulpa.families.student_t import StudentT
from pytulpa.families.truncated import TruncatedNegBinomial2, TruncatedPoisson
from pytulpa.families.tweedie import Tweedie
from pytulpa.families.wrappers.censored import Censored
from pytulpa.families.wrappers.dispersion_model import DispersionModel
from pytulpa.families.wrappers.hurdle import Hurdle
from pytulpa.families.wrappers.known_errors import KnownErrors, KnownErrorsAndNoise
from pytulpa.families.wrappers.precision_weighted import PrecisionWeighted
from pytulpa.families.wrappers.truncated import Truncated
from pytulpa.families.wrappers.zero_inflated import ZeroInflated
from pytulpa.spellings import OTHER_FAMILIES, answer

FAMILIES: tuple[type[Family], ...] = (
    Gaussian,
    Lognormal,
    StudentT,
    Binomial,
    BetaBinomial,
    Poisson,
    NegBinomial2,
    NegBinomial1,
    TruncatedPoisson,
    TruncatedNegBinomial2,
    Gamma,
    InverseGaussian,
    Weibull,
    Exponential,
    LogLogistic,
    Beta,
    OrderedBeta,
    Tweedie,
    Multinomial,
    Ordinal,
    OrdinalProbit,
)
_BY_NAME = {name: kind for kind in FAMILIES for name in (kind.base_name, *kind.aliases)}


def family_names() -> list[str]:
    """List the families that `tulpa` fits, as R's ``family_names()`` does.

    Returns
    -------
    list of str
        One name a family, without aliases. A link other than the default is a suffix: ``"binomial_probit"``.

    Examples
    --------
    >>> from pytulpa import family_names
    >>> "neg_binomial_2" in family_names()
    True
    """
    return [kind.base_name for kind in FAMILIES]


def _unknown(text: str) -> InputError:
    """The fix, where one is known, is not left behind the list of families."""
    name, called, _ = text.lower().partition("(")
    fix = answer(OTHER_FAMILIES, name)
    if called and name in _BY_NAME and not fix:
        kind = _BY_NAME[name]
        fix = f" Write {name!r} for the {kind.links[0]} link"
        fix += f", or add another as a suffix, as in '{name}_{kind.links[1]}'." if kind.links[1:] else "."
    if fix:
        return InputError(f"`family` cannot be {text!r}.{fix}")
    choices = listing(family_names(), 30)
    return InputError(f"`family` must be one of {choices}; got {text!r}.{suggestion(text, _BY_NAME)}")


def _parse(text: str) -> Family:
    # The longest name wins: "beta_binomial" is not beta with a link.
    names = [name for name in _BY_NAME if text == name or text.startswith(name + "_")]
    if not names or text in OTHER_FAMILIES:
        raise _unknown(text)
    name = max(names, key=len)
    kind = _BY_NAME[name]
    link = kind.links[0] if text == name else text[len(name) + 1 :]
    if link not in kind.links:
        raise InputError(
            f"`family` is {text!r}, but the {kind.base_name} family has no link {link!r}; it has "
            f"{listing(kind.links)}.{suggestion(link, kind.links) or suggestion(text, _BY_NAME)}"
        )
    return kind(link=link)


def resolve_family(
    family: Any,
    *,
    phi2: float | None = None,
    baseline: Any = None,
    zero_inflated: bool = False,
    dispersion_model: bool = False,
    precision_weights: bool = False,
    additions: Collection[str] = (),
    phi: Any = None,
) -> Family:
    """Build the family from a name, with a link's suffix or without, or from a statsmodels family.

    `additions` are those of the formula's left-hand side: any of "cens", "trunc", "se" and "sigma".
    """
    if isinstance(family, str):
        resolved = _parse(family)
    elif (translated := translate(family)) is not None:
        resolved = _parse(translated.name)
        if isinstance(resolved, SinglePredictor):
            resolved = replace(resolved, default_phi=None if dispersion_model else translated.phi)
        if phi2 is None:
            phi2 = translated.phi2
        elif translated.phi2 not in (None, phi2):
            raise InputError(
                f"`phi2` is {phi2!r}, but the family's var_power is {translated.phi2}. Give one."
            )
    else:
        raise InputTypeError(
            f"`family` must be a name such as 'poisson', or a statsmodels family such as "
            f"sm.families.Poisson(); got {family!r}."
        )
    resolved = resolved.with_phi2(phi2).with_baseline(baseline)
    if zero_inflated:
        resolved = _with_zeros(resolved)
    if isinstance(resolved, OrderedBeta):
        resolved = _ordered_beta(resolved, phi, precision_weights)
    for addition, wrapper in (("cens", Censored), ("trunc", Truncated)):
        if addition in additions:
            _require_tails(resolved)
            resolved = wrapper.around(resolved)
    if "se" in additions:
        resolved = _with_errors(resolved, "sigma" in additions, precision_weights, dispersion_model)
    if precision_weights:
        resolved = _with_precision(resolved)
    return _with_dispersion(resolved) if dispersion_model else resolved


def _with_zeros(family: Family) -> Family:
    if isinstance(family, Inflatable) and family.limits[0] == 0:
        return ZeroInflated.around(family)
    if family.limits[0] >= 0 and not family.atoms:
        return Hurdle.around(family)
    reason = "already gives exact zeros" if family.atoms else "is not one"
    raise InputError(
        f"`ziformula` needs a family of counts, amounts above zero or proportions, such as 'poisson', "
        f"'gamma' or 'beta'; {family.name!r} {reason}."
    )


def _ordered_beta(family: OrderedBeta, phi: Any, precision_weights: bool) -> Family:
    if precision_weights:
        raise InputError(
            "The ordbeta family takes no precision weights, since its zeros and ones have no variance to "
            'divide. To scale phi inside, write dispformula="~ offset(log(w))".'
        )
    return family if phi is None else replace(family, held_phi=check_between("phi", phi, 0))


def _require_tails(family: Family) -> None:
    if family.categorical or isinstance(family, OrderedBeta):
        raise InputError(
            f"The {family.name} family cannot be censored or truncated. Use a family of counts, amounts or "
            "other numbers."
        )


def _with_errors(family: Family, sigma: bool, precision_weights: bool, dispersion_model: bool) -> Family:
    if family.limits[0] > -math.inf or family.categorical:
        raise InputError(
            f"se() is for the gaussian and t families; got {family.name!r}. For ratios, model their logs "
            "with the standard errors of those."
        )
    if precision_weights:
        raise InputError('se() already gives each row its precision. Leave out weights_type="precision".')
    if dispersion_model and not sigma:
        raise InputError(
            "se() gives all of each row's noise, which leaves none for `dispformula` to model. "
            "Write se(s, sigma = TRUE)."
        )
    return (KnownErrorsAndNoise if sigma else KnownErrors).around(family)


def _with_precision(family: Family) -> Family:
    if family.discrete:
        raise InputError(
            f'weights_type="precision" divides the variance of a continuous response; {family.name!r} is '
            'discrete. Use "frequency" or "sampling". For rates, model the counts with offset(log(exposure)).'
        )
    if family.dispersion is None:
        raise InputError(
            f'weights_type="precision" scales phi, and the {family.name} family has none. '
            'Use "frequency" or "sampling".'
        )
    return PrecisionWeighted.around(family)


def _with_dispersion(family: Family) -> Family:
    if family.dispersion is None:
        raise InputError(
            f"`dispformula` models phi, and the {family.name} family has none. For overdispersed counts use "
            "'neg_binomial_2', for overdispersed successes 'beta_binomial', and for times 'weibull'."
        )
    return (OrderedBetaDispersion if isinstance(family, OrderedBeta) else DispersionModel).around(family)
