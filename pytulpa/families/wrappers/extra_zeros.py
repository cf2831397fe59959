"""What the families share that have a second predictor, the logit of the probability of an extra zero."""

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.base import Predictor
from pytulpa.families.rows import Rows, per_rows
from pytulpa.families.special import expit, softplus
from pytulpa.families.sums import total_weight
from pytulpa.families.wrappers.base import Inner, Wrapper
from pytulpa.families.wrappers.parts import Part


@per_rows
def zeros_and_rest(rows: Rows) -> tuple[Part, Part]:
    return Part.where(rows, rows.y == 0), Part.where(rows, rows.y != 0)


def zero_predictor(rows: Rows, share: float) -> Predictor:
    """It starts where the extra zeros have this `share` of the odds of a zero."""
    zeros, rest = (total_weight(part.rows) + 0.5 for part in zeros_and_rest(rows))
    return Predictor("zi_", 0.0, 1.0, float(np.log(zeros / rest * share)), part="zi")


class ExtraZeros(Wrapper[Inner]):
    @property
    def parts(self) -> tuple[str, ...]:
        return ("mu", "zi")

    @property
    def limits(self) -> tuple[float, float]:
        return 0.0, self.inner.limits[1]

    def survives_phi(self, rows: Rows) -> tuple[Bools, Bools]:
        large, small = self.inner.survives_phi(rows)
        return large | (rows.y == 0), small | (rows.y == 0)

    def constant_sum(self, rows: Rows, aux: Floats) -> Floats:
        return self.inner.constant_sum(zeros_and_rest(rows)[1].rows, aux)

    def mean(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        return expit(-eta[1]) * self.inner.mean(eta[:1], aux, size)

    def variance(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        between = expit(eta[1]) * np.square(self.inner.mean(eta[:1], aux, size))
        return expit(-eta[1]) * (self.inner.variance(eta[:1], aux, size) + between)

    def simulate(
        self, rng: np.random.Generator, eta: Floats, aux: Floats, size: Floats | None = None
    ) -> Floats:
        counts, extra = self.inner.simulate(rng, eta[:1], aux, size), expit(eta[1])
        unknown = np.isnan(counts + extra)
        return np.where(unknown, np.nan, np.where(rng.random(extra.shape) < extra, 0, counts))

    def log_tail(
        self, eta: Floats, aux: Floats, y: Floats, upper: bool, size: Floats | None = None
    ) -> Floats:
        own = self.inner.log_tail(eta[:1], aux, y, upper, size) - softplus(eta[1])
        return (
            np.where(y < 0, 0, own) if upper else np.where(y < 0, own, np.logaddexp(own, -softplus(-eta[1])))
        )

    def cdf(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
        extra, (lower, upper) = expit(eta[1]), self.inner.cdf(eta[:1], rows, aux)
        return (extra + (1 - extra) * lower) * (rows.y > 0), extra + (1 - extra) * upper
