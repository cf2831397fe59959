"""Where the terms' effects and hyperparameters lie in the draws."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.formula.design import GroupTerm
from pytulpa.likelihood.predictor import Effect, spans_of
from pytulpa.model.terms.grouped import GroupedTerm


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The draws hold every term's hyperparameters, then every term's effects."""

    terms: tuple[GroupedTerm, ...] = ()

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

    def by_term(self, hyper: Floats) -> list[tuple[GroupedTerm, Floats]]:
        return [(term, hyper[:, span]) for term, span in zip(self.terms, self.hyper_spans, strict=True)]

    def design(self, groups: Sequence[GroupTerm], sampled: bool = False) -> tuple[tuple[Effect, ...], int]:
        """The sparse design of these rows, for effects that lie as `extended` gives them, and their number."""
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
