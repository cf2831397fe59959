"""phi: absent, held fixed, or estimated under a prior on it or on a power of it."""

from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.errors import InputError
from pytulpa.families.base import Auxiliary
from pytulpa.priors import Unconstrained, as_prior
from pytulpa.priors.base import Prior
from pytulpa.priors.positive import folded_name

SCALE_NAMES = {1: "phi", 2: "sqrt(phi)", -1: "1 / phi", -2: "1 / sqrt(phi)"}


@dataclass(frozen=True)
class Held(Auxiliary):
    """Nothing to sample: phi is given, or the family has none."""

    held: float | None = None
    names: tuple[str, ...] = ()

    def start(self) -> Floats:
        return np.empty(0)

    def values(self, u: Floats) -> Floats:
        return np.empty((1, 0)) if self.held is None else np.full((1, 1), self.held)

    def unconstrain(self, aux: Floats) -> Floats:
        return np.empty((len(aux), 0))

    def log_prior(self, u: Floats) -> Floats:
        return np.zeros(len(u))

    def log_prior_gradient(self, u: Floats) -> Floats:
        return np.zeros_like(u)

    def pull_back(self, u: Floats, gradient: Floats) -> Floats:
        return np.zeros_like(u)

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        return np.empty((count, 0))

    def describe(self) -> list[tuple[str, str, bool]]:
        return [] if self.held is None else [("phi", f"held at {self.held:.6g}", False)]


@dataclass(frozen=True)
class Estimated(Auxiliary):
    """phi = x ** power, with `prior` on x."""

    prior: Prior
    power: int
    guess: float  # of x
    from_data: bool
    names: tuple[str, ...] = ("phi",)

    def start(self) -> Floats:
        free = Unconstrained(self.prior)
        plausible = free.constrain(free.quantile(np.array([1e-6, 1 - 1e-6])))
        return free.unconstrain(np.clip(np.array([self.guess]), *plausible))

    def values(self, u: Floats) -> Floats:
        return Unconstrained(self.prior).constrain(u) ** self.power

    def unconstrain(self, aux: Floats) -> Floats:
        return Unconstrained(self.prior).unconstrain(aux ** (1 / self.power))

    def log_prior(self, u: Floats) -> Floats:
        return Unconstrained(self.prior).log_density(u[:, 0])

    def log_prior_gradient(self, u: Floats) -> Floats:
        return Unconstrained(self.prior).score(u)

    def pull_back(self, u: Floats, gradient: Floats) -> Floats:
        free = Unconstrained(self.prior)
        return gradient * self.power * free.constrain(u) ** (self.power - 1) * free.slope(u)

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        return Unconstrained(self.prior).sample(rng, (count, 1))

    def describe(self) -> list[tuple[str, str, bool]]:
        words = " ".join(str(self.prior).split())
        return [("phi", f"{words} on {SCALE_NAMES[self.power]}", self.from_data)]


def is_noise_prior(prior: Prior | None) -> bool:
    """Whether it is the distribution of an SD whose precision is gamma."""
    return prior is not None and prior.distribution in ("noise_sd", "precision")


def check_phi_prior(family: str, given: object, on_sd: bool) -> Prior:
    prior = as_prior(given, "phi_prior")
    if prior.support[0] < 0:
        half = folded_name(prior)
        raise InputError(f"`phi_prior` must have no mass below zero; got {prior}. Use {half}() instead.")
    if is_noise_prior(prior) and not on_sd:
        raise InputError(
            "prior_noise_sd() and prior_precision() describe the SD of noise, so `phi_prior` takes them only "
            f"for the gaussian, lognormal and t families; got {family!r}. Use prior_gamma() on phi itself."
        )
    return prior


def refuse_phi(family: str, phi: float | None, phi_prior: Prior | None) -> None:
    """For the families that have no phi."""
    if phi is not None or phi_prior is not None:
        argument = "phi" if phi is not None else "phi_prior"
        raise InputError(f"The {family} family has no dispersion parameter, so leave `{argument}` out.")
