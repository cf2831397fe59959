"""From the keys of `beta_prior` to coefficients, and from their priors to scores."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats, Ints, variance_divisor
from pytulpa.errors import InputError, UnusedPrior, listing, suggestion
from pytulpa.families.base import Auxiliary, Family, Predictor
from pytulpa.families.rows import Rows
from pytulpa.formula.design import Columns
from pytulpa.formula.layout import Layout, Part
from pytulpa.imports import scipy
from pytulpa.linalg.geometry import Geometry
from pytulpa.model.block import term_labels, term_spans
from pytulpa.priors import Prior, prior_normal, prior_student_t
from pytulpa.priors.coefficients import NORMAL, CoefficientPrior
from pytulpa.priors.coefficients_given import PLAIN, GivenPrior, independent_prior
from pytulpa.priors.shrinkage import Horseshoe, Jzs, Laplace
from pytulpa.priors.special import HorseshoeScores, JzsScores, LaplaceScores, Special, Stated

OTHERS = "."
_SHRINKING = Laplace | Horseshoe | Jzs


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Those of one part of the model: each of its predictors has one for every kept column."""

    argument: str
    family: Family
    rows: Rows
    predictors: Sequence[Predictor]
    layout: Layout
    columns: Columns
    kept: Ints
    geometry: Geometry  # of the kept columns

    @functools.cached_property
    def labels(self) -> list[str]:
        return [p.prefix + self.columns.names[j] for p in self.predictors for j in self.kept]

    @functools.cached_property
    def _spans(self) -> tuple[slice, ...]:
        return term_spans(self.layout)

    def _within(self, span: slice) -> list[int]:
        inside = (span.start <= self.kept) & (self.kept < span.stop)
        return np.flatnonzero(np.tile(inside, len(self.predictors))).tolist()

    def by_name(self, given: GivenPrior) -> GivenPrior:
        """Give each coefficient the prior of its own key, or else of its term, or else of "."."""
        if given is None or isinstance(given, PLAIN):
            return given
        if isinstance(given, Prior):
            given = {OTHERS: given} if isinstance(given, _SHRINKING) else dict.fromkeys(self.labels, given)
        labels = term_labels(self.layout)
        terms = {
            _spelling(label): self._within(span) for label, span in zip(labels, self._spans, strict=True)
        }
        slopes = self._within(slice(self._spans[0].stop, len(self.columns.names)))
        chosen: dict[int, Prior] = {}
        # The narrowest keys come first, and keep what they take.
        for key in sorted(given, key=lambda key: (key not in self.labels, key == OTHERS)):
            if key in self.labels:
                places = [self.labels.index(key)]
            elif key == OTHERS:
                places = [j for j in slopes if j not in chosen]
            elif not (places := terms.get(_spelling(key), [])):
                known = list(dict.fromkeys([*self.labels, *labels[1:]]))
                raise UnusedPrior(
                    f"`{self.argument}` names {key!r}, which is not a coefficient or a term."
                    f"{suggestion(key, known)} The coefficients are {listing(self.labels)}.",
                    self.argument,
                    key,
                )
            if isinstance(given[key], _SHRINKING) and not set(places) <= set(slopes):
                raise InputError(f"In `{self.argument}`, {given[key]} is for slopes, not for the intercept.")
            each = _one_each(f"{self.argument}[{key!r}]", given[key], [self.labels[j] for j in places])
            chosen = dict(zip(places, each, strict=True)) | chosen
        return {self.labels[j]: prior for j, prior in chosen.items()}

    def in_place_of(
        self, default: CoefficientPrior, given: Mapping[str, Prior], auxiliary: Auxiliary
    ) -> CoefficientPrior:
        """`given` is `by_name`. Coefficients with equal shrinkage priors share their scales."""
        groups: dict[object, list[int]] = {}
        for j, name in enumerate(self.labels):
            if name in given:
                groups.setdefault(given[name] if isinstance(given[name], _SHRINKING) else j, []).append(j)
        if not groups:
            return default
        parts = [
            self._scores(given[self.labels[own[0]]], np.array(own), auxiliary) for own in groups.values()
        ]
        return default.overridden(np.concatenate([*groups.values()]), CoefficientPrior.stacked(parts))

    def _scores(self, prior: Prior, places: Ints, auxiliary: Auxiliary) -> CoefficientPrior:
        if isinstance(prior, PLAIN):
            return CoefficientPrior.independent(*independent_prior(self.argument, prior, [""]))
        if isinstance(prior, Jzs):
            return self._jzs(prior, places)
        if not isinstance(prior, Laplace | Horseshoe):
            stated = Stated.of(0, prior)
            return _with(np.array([[1 / stated.scale]]), [stated], stated.location / stated.scale)
        which, columns = np.arange(len(places)), places % len(self.kept)
        root = np.diag(self._sds(self.geometry.columns[:, columns]) / self.predictors[0].scale)
        if isinstance(prior, Laplace):
            special = LaplaceScores(which, f"{prior}, standardised")
            return _with(root / prior.scale, [special], prior.location / prior.scale)
        count = len(places)
        p0 = min(max(count / 10, 1), count / 2) if prior.p0 is None else prior.p0
        if p0 >= count:
            raise InputError(
                f"`p0` must be below the number of slopes with the horseshoe, {count}; got {p0:g}."
            )
        words = f"{dataclasses.replace(prior, p0=p0)}, standardised"
        tau = p0 / (count - p0) / math.sqrt(self._information(auxiliary)) / self.predictors[0].scale
        return _with(root, [HorseshoeScores(which, words, tau, prior.slab_df, prior.slab_scale)])

    def _sds(self, columns: Floats) -> Floats:
        """Of columns in the geometry's basis. A constant's size stands in for its SD."""
        n_obs, sizes = float(self.rows.weights.sum()), np.linalg.norm(columns, axis=0)
        sds = np.linalg.norm(Geometry(columns, self.geometry.constant).centred, axis=0)
        unbiased = math.sqrt(n_obs / variance_divisor(n_obs))
        return np.where(sds > 1e-11 * sizes, sds * unbiased, np.where(sizes > 0, sizes, 1.0))

    def _information(self, auxiliary: Auxiliary) -> float:
        """What the rows say about a shift in the predictor, with no slopes: n, for unit normal noise."""
        family, rows = self.family, self.rows
        if (squares := family.least_squares(rows)) is not None:
            return float(squares[1].sum())
        every = list(family.predictors(rows, None))
        place = [predictor.part for predictor in every].index(self.predictors[0].part)
        every[place : place + len(self.predictors)] = self.predictors
        eta = np.array([np.full((1, len(rows.y)), predictor.start) for predictor in every])
        if self.columns.offset is not None:
            eta[place : place + len(self.predictors)] += self.columns.offset
        with np.errstate(all="ignore"):
            information = family.information(eta, rows, auxiliary.values(auxiliary.start()[None]))
        each_row = np.broadcast_to(information[place, place, 0], rows.weights.shape)
        return max(abs(float(each_row @ rows.weights)), 1 / self.predictors[0].scale ** 2)

    def _jzs(self, prior: Jzs, places: Ints) -> CoefficientPrior:
        if self.family.least_squares(self.rows) is None:
            raise InputError(
                "prior_jzs() is for a normal response with one `phi`: the gaussian or lognormal family, "
                "with no other link, `dispformula` or censoring. Otherwise try prior_cauchy() on the slopes."
            )
        if (
            not self.layout.intercept
            or not len(places) + 1 == len(self.columns.names) == self._spans[-1].stop
        ):
            raise InputError(
                "prior_jzs() needs an intercept, and covers every other column, of which none is aliased. "
                "Pass it as the whole of `beta_prior`, and drop any interaction that has empty cells."
            )
        recoded = np.hstack([self._recoded(term) for term in self.layout.terms])
        special: list[Special] = []
        numeric, scale = np.empty(0, np.intp), self.predictors[0].scale
        for term, span in zip(self.layout.terms, self._spans[1:], strict=True):
            which = np.arange(span.start, span.stop) - 1
            if all(part.coding for part in term):
                special.append(JzsScores(which, f"JZS(r={prior.r_fixed:g})", prior.r_fixed / scale))
            else:
                numeric = np.append(numeric, which)
                # Contrasts are scaled together, since their orientation is arbitrary.
                sds = self._sds(self.geometry.columns @ recoded[:, which])
                recoded[:, which] /= np.sqrt(np.mean(sds**2)) if any(part.coding for part in term) else sds
        if len(numeric):
            special.append(JzsScores(numeric, f"JZS(r={prior.r_continuous:g})", prior.r_continuous / scale))
        return _with(np.linalg.inv(recoded[1:]) / scale, special)

    def _recoded(self, term: tuple[Part, ...]) -> Floats:
        """The coefficients, (columns, effects), that give a term's contrasts times its centred numbers."""
        spans = {frozenset(part.variable for part in own): (own, span) for own, span in self._terms()}
        pieces = [self._pieces(part, spans) if len(term) > 1 or part.coding else None for part in term]
        recoded = np.zeros((len(self.columns.names), math.prod(len(part.suffixes) for part in term)))
        if pieces[0] is None:
            span = spans[frozenset([term[0].variable])][1]
            recoded[span] = np.eye(recoded.shape[1])
            return recoded
        # Multiply out: each variable gives either its own columns or the constant.
        for used in np.ndindex(*[2] * len(term)):
            variables = [part.variable for part, own in zip(term, used, strict=True) if own]
            if frozenset(variables) not in spans:
                raise self._not_hierarchical(term)
            other, span = spans[frozenset(variables)]
            factors = [piece[own] for piece, own in zip(pieces, used, strict=True) if piece]
            product = functools.reduce(np.kron, factors[::-1])  # the first variable changes fastest
            axes = [len(factor) for factor, own in zip(factors, used, strict=True) if own]
            order = [variables.index(part.variable) for part in other]
            rows = np.arange(len(product)).reshape(axes, order="F").transpose(order).ravel(order="F")
            recoded[span] = product[rows]
        return recoded

    def _terms(self) -> list[tuple[tuple[Part, ...], slice]]:
        return list(zip([(), *self.layout.terms], self._spans, strict=True))

    def _pieces(
        self, part: Part, spans: Mapping[frozenset[str], tuple[tuple[Part, ...], slice]]
    ) -> tuple[Floats, Floats]:
        """A variable's contrasts or centred values, as a row for the constant and a row for each column."""
        own, span = spans.get(frozenset([part.variable]), (None, None))
        if own is None or span is None or own[0].suffixes != part.suffixes:
            raise self._not_hierarchical((part,))
        if part.coding is None:
            return -self.geometry.means[None, span], np.eye(len(part.suffixes))
        coding = part.coding
        count = len(part.suffixes) + 1
        if coding.matrix is not None and len(coding.matrix) != count:
            raise InputError(f"prior_jzs() needs a full set of contrasts for {part.variable}.")
        coded = np.column_stack([np.ones(count), coding.columns(np.arange(count)).T])
        solved = np.linalg.solve(coded, scipy.linalg.helmert(count).T)
        return solved[:1], solved[1:]

    def _not_hierarchical(self, term: tuple[Part, ...]) -> InputError:
        return InputError(
            "prior_jzs() needs every term that is marginal to an interaction, and one with "
            f"{listing([part.variable for part in term])} lacks some. Write a * b, not a:b or a / b."
        )


def _spelling(label: str) -> tuple[str, ...]:
    """A term's label, whatever its spaces and the order of its variables."""
    return tuple(sorted("".join(label.split()).split(":")))


def _one_each(argument: str, prior: Prior, names: Sequence[str]) -> list[Prior]:
    if not isinstance(prior, PLAIN) or not names:
        return [prior] * len(names)
    return [
        prior_normal(location, scale) if df == NORMAL else prior_student_t(df, location, scale)
        for location, scale, df in independent_prior(argument, prior, names).T.tolist()
    ]


def _with(root: Floats, special: list[Special], shift: float = 0.0) -> CoefficientPrior:
    return CoefficientPrior.of_special(root, np.full(len(root), shift), special)
