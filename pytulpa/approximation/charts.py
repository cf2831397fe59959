"""The coordinates in which the terms' priors are stated, where samplers use others.

The data see a random slope's covariance through centred columns, but a user's prior is on the raw ones. Where
that prior decides, the posterior is a thin, curved sheet in the samplers' coordinates, and round in its own.
"""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from pytulpa.approximation.joint import Joint
from pytulpa.arrays import Floats


@runtime_checkable
class Restated(Protocol):
    """A term whose prior may be stated in other coordinates than its `u`."""

    @property
    def restated(self) -> bool: ...

    def to_stated(self, u: Floats) -> Floats: ...

    def from_stated(self, stated: Floats) -> tuple[Floats, Floats]:
        """Give `u`, and the log of the Jacobian's determinant."""

    def stated_median(self) -> Floats: ...


@dataclass(frozen=True, eq=False)
class StatedChart:
    parts: tuple[tuple[slice, Restated], ...]  # each term's place among all the hyperparameters

    @classmethod
    def of(cls, joint: Joint) -> "StatedChart":
        first, terms = (
            int(joint.has_dispersion),
            zip(joint.latent.hyper_spans, joint.latent.terms, strict=True),
        )
        return cls(
            tuple(
                (slice(first + span.start, first + span.stop), term)
                for span, term in terms
                if isinstance(term, Restated) and term.restated
            )
        )

    def forward(self, stated: Floats) -> tuple[Floats, Floats]:
        hyper, total = stated.copy(), np.zeros(len(stated))
        for span, term in self.parts:
            hyper[:, span], log_det = term.from_stated(stated[:, span])
            total += log_det
        return hyper, total

    def inverse(self, hyper: Floats) -> Floats:
        stated = hyper.copy()
        for span, term in self.parts:
            stated[:, span] = term.to_stated(hyper[:, span])
        return stated

    def starts(self, hyper: Floats) -> Floats:
        """`hyper`; then with all, or all but one, of a term's coordinates at their prior's median."""
        points = [here := self.inverse(hyper[None])[0]]
        for span, term in self.parts:
            count = span.stop - span.start
            for kept in np.eye(count + 1, count, dtype=bool):
                points.append(here.copy())
                points[-1][span] = np.where(kept, here[span], term.stated_median())
        return np.array(points)
