"""What the families of successes in trials share: the ways to write their response."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import InputError, listing
from pytulpa.families.base import Predictor
from pytulpa.families.counts import Inflatable
from pytulpa.families.inversion import LARGEST_MEAN, draw_small_counts
from pytulpa.families.links import PROBABILITY_LINKS
from pytulpa.families.reading import filled, is_count, level_codes, require, response_of, weights_of
from pytulpa.families.rows import Rows, per_rows
from pytulpa.families.scales import probability_predictor
from pytulpa.families.special import log_choose
from pytulpa.formula.design import Design


@per_rows
def trials_of(rows: Rows) -> Floats:
    return np.ones_like(rows.y) if rows.trials is None else rows.trials


@per_rows
def failures_of(rows: Rows) -> Floats:
    return trials_of(rows) - rows.y


@per_rows
def log_choose_sum(rows: Rows) -> float:
    mixed = (rows.y > 0) & (failures_of(rows) > 0)
    return float(log_choose(rows.y[mixed], failures_of(rows)[mixed]) @ rows.weights[mixed])


def draw_binomial(rng: np.random.Generator, trials: Floats | float, p: Floats) -> Floats:
    known = ~np.isnan(p + trials)
    if known.all() and np.max(trials, initial=0) <= 2 * LARGEST_MEAN:
        p = np.broadcast_to(p, known.shape)
        if np.all(trials == 1):
            return 1.0 * (rng.random(p.shape) < p)
        rarer = np.minimum(p, 1 - p)
        odds = rarer / (1 - rarer)
        counts = np.minimum(draw_small_counts(rng, -trials * np.log1p(-rarer), trials * odds, odds), trials)
        return np.where(p > 0.5, trials - counts, counts)
    draws = rng.binomial(np.where(known, trials, 0).astype(np.int64), np.where(known, p, 0))
    return np.where(known, draws, np.nan)


def _counts(design: Design, values: Floats, what: str, fix: str = "") -> Floats:
    values = filled(design, values, 0)
    require(design, is_count(values), values, f"{what} must be whole numbers of at least 0", fix)
    return np.abs(np.rint(values))


def _rounding(shares: Floats) -> Floats:
    """The most that each may have lost by being saved to the decimals that it shows, two at least."""
    float32_error = 1e-7
    lost = np.zeros(len(shares))
    for decimals in range(6, 1, -1):
        lost[np.abs(shares - shares.round(decimals)) < float32_error] = 10.0**-decimals / 2
    return lost + float32_error


@dataclass(frozen=True, kw_only=True)
class Trials(Inflatable):
    """z = eta."""

    proportions: bool = False  # the response is successes / trials

    @property
    def takes_trials(self) -> bool:
        return True

    @property
    def boundary(self) -> int:
        return -1 if self.link == "log" else 0

    @property
    def response_note(self) -> str | None:
        if self.levels is not None:
            return f"success is {self.levels[1]!r}, failure is {self.levels[0]!r}"
        return "proportions of successes" if self.proportions else None

    def bind(self, design: Design) -> Self:
        response = response_of(design)
        if response.levels is None:
            y = response.values
            shares = y.size == len(y) and bool(((y >= 0) & (y <= 1)).all() and not is_count(y).all())
            return replace(self, levels=None, proportions=shares)
        if len(response.levels) != 2:
            fix = (
                "Use family='multinomial', or name the success"
                if len(response.levels) > 2
                else "Name the success"
            )
            raise InputError(
                f"The {self.name} family needs a factor response to have two levels; {response.label!r} has "
                f"{len(response.levels)}: {listing(response.levels)}. {fix}, as in I(y == 'yes')."
            )
        return replace(self, levels=response.levels, proportions=False)

    def read(self, design: Design) -> Rows:
        response = response_of(design)
        if response.values.ndim == 2 and response.values.shape[1] != 1:
            return self._read_pair(design)
        if self.levels is not None:
            if design.n_trials is not None and (filled(design, design.n_trials, 1) != 1).any():
                raise InputError(
                    f"The response {response.label!r} is a factor, so each row is one trial and `n_trials` "
                    "does not apply. To repeat rows, use `weights`."
                )
            return Rows(
                level_codes(design, self.levels), weights_of(design), trials=np.ones(len(design.index))
            )
        if response.levels is not None:
            raise InputError(
                f"The response {response.label!r} must be numeric, as it was in the fitted data."
            )
        y, name = filled(design, response.values.reshape(-1), 0), f"The response {response.label!r}"
        if self.proportions:
            return self._read_proportions(design, y, name)
        y = _counts(design, y, f"{name} counts successes, which")
        if design.n_trials is None:
            fix = "For counts of successes, pass `n_trials` or write cbind(successes, failures)."
            require(design, y <= 1, y, f"{name} must be 0 or 1", fix)
            return Rows(y, weights_of(design), trials=np.ones(len(y)))
        trials = _counts(design, design.n_trials, "`n_trials`")
        require(design, y <= trials, y, f"{name} must not exceed `n_trials`")
        return Rows(y, weights_of(design), trials=trials)

    def _read_pair(self, design: Design) -> Rows:
        response = response_of(design)
        if response.values.shape[1] != 2:
            raise InputError(
                f"The {self.name} family takes cbind(successes, failures); {response.label!r} has "
                f"{response.values.shape[1]} columns."
            )
        y = _counts(design, response.values[:, 0], f"The successes in {response.label!r}")
        trials = y + _counts(design, response.values[:, 1], f"The failures in {response.label!r}")
        if design.n_trials is not None:
            rule = f"`n_trials` must equal the row sums of {response.label!r}"
            require(design, design.n_trials == trials, design.n_trials, rule, "Leave `n_trials` out.")
        return Rows(y, weights_of(design), trials=trials)

    def _read_proportions(self, design: Design, y: Floats, name: str) -> Rows:
        """As in glm, weights are the trials of a proportion that has no others."""
        fix = "Pass each row's trials as `n_trials`, or use family='beta' for proportions without trials."
        if design.n_trials is not None:
            source, trials, weights = "`n_trials`", design.n_trials, weights_of(design)
        elif design.weights is not None:
            source, trials, weights = "`weights`", design.weights, (design.weights > 0).astype(float)
        else:
            require(design, is_count(y), y, f"{name} must be 0 or 1", fix)
            source, trials, weights = "`n_trials`", np.ones(len(y)), weights_of(design)
        trials = _counts(design, trials, f"{source}, as the trials of a proportion,", fix)
        require(design, (y >= 0) & (y <= 1), y, f"{name} must be a proportion, as it was in the fitted data")
        successes = np.rint(y * trials)
        whole = np.abs(y * trials - successes) <= trials * _rounding(y)
        require(design, whole, y * trials, f"{name} times {source} must be a whole number of successes", fix)
        return Rows(successes, weights, trials=trials)

    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]:
        share = float((rows.y @ rows.weights + 0.5) / (trials_of(rows) @ rows.weights + 1))
        return (probability_predictor(self.link, min(share, 1 - 1e-15), rows.weights, offset),)

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        return ((failures_of(rows) == 0) & (self.link != "log"))[None], (rows.y == 0)[None]

    def _mean(self, z: Floats, phi: Floats) -> Floats:
        return PROBABILITY_LINKS[self.link].p(z)
