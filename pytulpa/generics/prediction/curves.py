"""Each row's survival curve, its hazard, and its quantiles."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.criteria.inputs import numeric_array
from pytulpa.errors import InputError
from pytulpa.generics.prediction.cases import MOST_CELLS, Cases
from pytulpa.model.regression import RegressionModel

# Each type, and the argument that says where.
CURVES = {"survival": "times", "hazard": "times", "quantile": "p"}
_DEFAULT_P = (0.1, 0.9)  # survreg's
_MOST_DEFAULT_TIMES = 200


def require_tails(model: RegressionModel, what: str) -> None:
    family = model.family
    if family.categorical or family.takes_trials or 1 in family.atoms:
        raise InputError(
            f"{what} is for times, amounts and counts, not the {family.name} family. "
            "For its whole distribution, use posterior_predict()."
        )


@dataclass(frozen=True, eq=False)
class Curve:
    type: str
    points: Floats
    single: bool  # given as one number, so the result has no column for it

    @classmethod
    def of(cls, model: RegressionModel, type: Any, interval: str, **given: Any) -> "Curve | None":
        """None for the types that give one value a row."""
        for name, value in given.items():
            if value is not None and type not in (others := [own for own in CURVES if CURVES[own] == name]):
                wanted = " or ".join(f'"{own}"' for own in others)
                raise InputError(f"`{name}` is for type={wanted}; got type={type!r}.")
        if not isinstance(type, str) or type not in CURVES:
            return None
        require_tails(model, f'type="{type}"')
        if interval in ("normal", "prediction"):
            raise InputError(f'type="{type}" has credible intervals from the draws. Pass se_fit=True alone.')
        name = CURVES[type]
        if (value := given[name]) is None:
            value = _DEFAULT_P if type == "quantile" else _observed_times(model)
        points = np.atleast_1d(numeric_array(name, value)).astype(float)
        valid = (points > 0) & (points < 1) if type == "quantile" else ~np.isnan(points)
        if points.ndim != 1 or not len(points) or not valid.all():
            wanted = "probabilities strictly between 0 and 1" if type == "quantile" else "numbers"
            raise InputError(f"`{name}` must be one or more {wanted}; got {value!r}.")
        if type == "hazard":
            points = _with_density(model, points, given[name] is not None)
        return cls(type, points, np.ndim(value) == 0)

    @property
    def label(self) -> str:
        """Of the points, in a table."""
        return "p" if self.type == "quantile" else "time"

    def table(
        self,
        cases: Cases,
        point: Floats,
        draws: Floats,
        se_fit: bool,
        tails: tuple[float, float],
        rng: np.random.Generator,
    ) -> pd.Series | pd.DataFrame:
        """At the `point`, and with `se_fit` also the posterior SD and limits."""
        if 4 * len(cases) * len(self.points) > MOST_CELLS:
            raise InputError(
                f"{len(cases):,} rows at {len(self.points):,} points are too many. Ask for fewer."
            )
        (centre,) = self._summary(cases, cases.central(point, draws), cases.model.aux(point), np.asarray, 1)
        if not se_fit:
            return self._labelled(cases, centre)

        def spread(values: Floats) -> Floats:
            return np.vstack([values.std(axis=0, ddof=1), np.quantile(values, tails, axis=0)])

        others = self._summary(cases, cases.coefficients(draws, rng), cases.model.aux(draws), spread, 3)
        parts = [self._labelled(cases, part) for part in (centre, *others)]
        return pd.concat(parts, axis=1, keys=["fit", "se.fit", "lower", "upper"])

    def values(
        self, model: RegressionModel, eta: Floats, aux: Floats, size: Floats | None
    ) -> Iterator[Floats]:
        """Give (draws, rows) at each of the points."""
        for at in self.points[:, None]:
            if self.type == "survival":
                yield np.exp(model.family.log_tail(eta, aux, at, True, size))
            elif self.type == "hazard":
                yield np.exp(model.family.log_hazard(eta, aux, at, size))
            else:
                below, above = np.log(at) + 0 * eta[0], np.log1p(-at) + 0 * eta[0]
                yield model.family.quantile(eta, aux, below, above, size)

    def _summary(
        self,
        cases: Cases,
        coefficients: Floats,
        aux: Floats,
        summarise: Callable[[Floats], Floats],
        depth: int,
    ) -> Floats:
        def work(rows: slice) -> Floats:
            eta = cases.predictor.take(rows).evaluate(coefficients)
            values = self.values(cases.model, eta, aux, cases.bounds_at(rows))
            return np.stack([summarise(each) for each in values], axis=-1)

        return cases.fill(work, depth, len(self.points), max(len(coefficients), 4))

    def _labelled(self, cases: Cases, values: Floats) -> pd.Series | pd.DataFrame:
        if self.single:
            return cases.labelled(values, None)
        columns = pd.Index(self.points, name=self.label)
        return pd.DataFrame(values, cases.design.index, columns, copy=False)


def _with_density(model: RegressionModel, times: Floats, given: bool) -> Floats:
    """Those at which there is a hazard. Any other is refused if it was `given`."""
    if model.family.discrete:
        raise InputError(
            f'type="hazard" is for continuous times, not the {model.family.name} family. Use type="survival".'
        )
    low, high = model.family.limits
    if not (inside := (times > low) & (times < high)).all() and given:
        raise InputError(
            f"A hazard needs `times` above {low:g} and below {high:g}; got {times[~inside][0]:g}."
        )
    return times[inside]


def _observed_times(model: RegressionModel) -> Floats:
    times = np.unique(model.rows.y[model.rows.weights > 0])
    return times[np.unique(np.linspace(0, len(times) - 1, _MOST_DEFAULT_TIMES).round().astype(int))]
