"""Where the terms' effects and hyperparameters lie in the draws."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.formula.design import Design, GroupTerm
from pytulpa.formula.variables import Variables
from pytulpa.likelihood.predictor import Dense, Effect, spans_of
from pytulpa.model.fields.term import FieldTerm
from pytulpa.model.terms.grouped import GroupedTerm

_Term = TypeVar("_Term", bound=GroupedTerm | FieldTerm, covariant=True)


@dataclass(frozen=True, eq=False)
class LatentTerms(Generic[_Term]):
    """The draws hold every term's hyperparameters, then every term's effects."""

    terms: tuple[_Term, ...] = ()

    def __add__(
        self, other: "LatentTerms[GroupedTerm | FieldTerm]"
    ) -> "LatentTerms[GroupedTerm | FieldTerm]":
        return LatentTerms((*self.terms, *other.terms))

    def __bool__(self) -> bool:
        return bool(self.terms)

    @property
    def names(self) -> list[str]:
        hyper = [name for term in self.terms for name in term.hyper_names]
        return hyper + [name for term in self.terms for name in term.effect_names]

    @functools.cached_property
    def hyper_spans(self) -> tuple[slice, ...]:
        return spans_of(term.n_hyper for term in self.terms)

    @functools.cached_property
    def effect_spans(self) -> tuple[slice, ...]:
        return spans_of(term.size for term in self.terms)

    @property
    def n_hyper(self) -> int:
        return self.hyper_spans[-1].stop if self.terms else 0

    @property
    def size(self) -> int:
        return self.effect_spans[-1].stop if self.terms else 0

    def by_term(self, hyper: Floats) -> list[tuple[_Term, Floats]]:
        return [(term, hyper[:, span]) for term, span in zip(self.terms, self.hyper_spans, strict=True)]


class RandomEffects(LatentTerms[GroupedTerm]):
    def design(self, groups: Sequence[GroupTerm], sampled: bool = False) -> tuple[tuple[Effect, ...], int]:
        """These rows' design, for effects that lie as `extended` gives them, and their number."""
        effects, start = [], 0
        for term, group in zip(self.terms, groups, strict=True):
            effects += term.design(group, start, sampled)
            start += term.width * len(group.levels)
        return tuple(effects), start

    def extended(
        self, hyper: Floats, effects: Floats, groups: Sequence[GroupTerm], rng: np.random.Generator | None
    ) -> Iterable[Floats]:
        """Each term's effects as reported, followed by draws, or else zeros, for its new levels."""
        for (term, values), span, group in zip(self.by_term(hyper), self.effect_spans, groups, strict=True):
            yield effects[:, span]
            if new := len(group.levels) - len(term.levels):
                shape = (len(hyper), new, term.width)
                standard = np.zeros(shape) if rng is None else rng.standard_normal(shape)
                yield (standard @ term.root_of_values(values).T).reshape(len(hyper), -1)


class Fields(LatentTerms[FieldTerm]):
    """The smooths and fields."""

    def for_sampling(self) -> "Fields":
        return Fields(tuple(term.for_sampling() for term in self.terms))

    def of(self, design: Design) -> "Fields":
        """The smooths, which come first, and the others unless the design leaves them out."""
        return self if design.has_fields else Fields(tuple(t for t in self.terms if t.source == "smooth"))

    def design(self, variables: Variables, start: int) -> tuple[list[Effect | Dense], int]:
        """These rows' design, for effects that lie from `start` as `extended` gives them, and their end."""
        designs = []
        for term in self.terms:
            placement = term.place(variables)
            designs += term.design(placement, start)
            start += term.size + len(term.predictors) * len(placement.new)
        return designs, start

    def extended(
        self, hyper: Floats, effects: Floats, variables: Variables, rng: np.random.Generator | None
    ) -> Iterable[Floats]:
        """Each term's effects, with draws, or else conditional means, for its new nodes."""
        for (term, values), span in zip(self.by_term(hyper), self.effect_spans, strict=True):
            yield term.extended(term.place(variables), values, effects[:, span], rng)
