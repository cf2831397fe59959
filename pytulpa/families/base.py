"""What a model needs of a family.

Shapes throughout: `eta` is (predictors, particles, rows), and `aux`, the parameters other than
coefficients on their natural scale, is (particles, n_aux), or (1, n_aux) when all particles share them.
A family with a phi also takes one for each row, (particles, rows), except in the sums over rows. `size` is
that of `Rows`.
Callers silence numpy's floating-point warnings; a particle outside the model's domain gets -inf or NaN.
"""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.errors import InputError
from pytulpa.families.numerical import as_one_particle, central_differences, least_amount, least_count
from pytulpa.families.rows import Rows
from pytulpa.formula.design import Design
from pytulpa.priors.base import Prior

PHI = -1  # beside the predictors' positions, the axis of a derivative in log phi


@dataclass(frozen=True)
class Predictor:
    """One linear predictor, and where its default prior sits."""

    prefix: str  # of its coefficients' names: "", "zi_", "setosa:"
    location: float  # m: the prior mean of the predictor's average, net of the offset
    scale: float  # s: its natural scale
    start: float  # a constant value at which every row has a finite density, net of the offset
    part: str = "mu"  # whose formula gives its columns: "mu", "zi" or "disp"


@dataclass(frozen=True)
class Phi:
    """What phi is to a family."""

    power: int  # phi = x ** power for an x that acts as a standard deviation; the default prior is on x
    prior_on_sd: bool = False  # a given prior is on x too, rather than on phi
    has_units: bool = False

    @property
    def stated_power(self) -> int:
        """phi is this power of what `phi_prior` is on."""
        return self.power if self.prior_on_sd else 1


class Auxiliary(ABC):
    """A family's parameters besides the coefficients, with their prior. `u` is (particles, len(names))."""

    names: tuple[str, ...]  # of the sampled parameters: none when phi is absent or held fixed
    held: float | None = None  # phi, where it is held fixed

    def of_phi(self) -> "Auxiliary":
        """For a family that has a phi, the part that is phi. Most have no other."""
        return self

    def with_phi(self, phi: "Auxiliary") -> "Auxiliary":
        return phi

    @abstractmethod
    def start(self) -> Floats:
        """An unconstrained point to start from, (len(names),)."""

    @abstractmethod
    def values(self, u: Floats) -> Floats:
        """The `aux` that the family takes. With `names`, these are also the columns of the draws."""

    @abstractmethod
    def unconstrain(self, aux: Floats) -> Floats:
        """The inverse of `values`, from the columns of the draws."""

    @abstractmethod
    def log_prior(self, u: Floats) -> Floats:
        """The normalised log density of `u`, Jacobian included, (particles,)."""

    @abstractmethod
    def log_prior_gradient(self, u: Floats) -> Floats: ...

    @abstractmethod
    def pull_back(self, u: Floats, gradient: Floats) -> Floats:
        """Turn a gradient in `aux` into one in `u`."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Draws of `u` from the prior."""

    @abstractmethod
    def describe(self) -> list[tuple[str, str, bool]]:
        """Rows for `prior_summary`: the parameter, its prior in words, and whether the data set it."""


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    """A response distribution with its link. Subclasses are frozen dataclasses of plain data."""

    link: str
    phi2: float | None = None
    baseline: str | None = None
    levels: tuple[str, ...] | None = None  # of a factor response, once bound

    base_name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    links: ClassVar[tuple[str, ...]]  # the default first
    concave_links: ClassVar[tuple[str, ...]] = ()  # those with which it is `log_concave`
    # The links with which it stays so: when rows are censored, truncated, or truncated only from below.
    concave_if_censored: ClassVar[tuple[str, ...]] = ()
    concave_if_truncated: ClassVar[tuple[str, ...]] = ()
    concave_if_late: ClassVar[tuple[str, ...]] = ()
    categorical: ClassVar[bool] = False  # y is a level's code, and `mean` gives each level's probability
    absorbs_intercept: ClassVar[bool] = False  # cutpoints stand in for the main predictor's constant

    @property
    def name(self) -> str:
        """As `resolve_family` takes it back, with the link's suffix unless that is the default."""
        return self.base_name if self.link == self.links[0] else f"{self.base_name}_{self.link}"

    @property
    def parts(self) -> tuple[str, ...]:
        """The parts that its predictors belong to, in their order."""
        return ("mu",)

    @property
    def log_concave(self) -> bool:
        """Whether the log density is jointly concave in all the predictors, for every y and `aux`."""
        return self.link in self.concave_links

    @property
    def boundary(self) -> int:
        """The sign that the first predictor must keep, or 0 if the link takes any value."""
        return 0

    @property
    def dispersion(self) -> Phi | None:
        """What its phi is, if it has one."""
        return None

    @property
    def takes_trials(self) -> bool:
        return False

    @property
    def on_logs(self) -> bool:
        """Whether the predictor locates log y, whatever the link is called."""
        return False

    @property
    def discrete(self) -> bool:
        """Whether y is a count or a level."""
        return self.categorical

    @property
    def limits(self) -> tuple[float, float]:
        """The ends of the support, trials aside."""
        return -np.inf, np.inf

    @property
    def atoms(self) -> tuple[float, ...]:
        """The values to which a family that is not `discrete` gives a probability, not a density."""
        return ()

    @property
    def response_note(self) -> str | None:
        """How the response was read, where a summary should say so."""
        return None

    def with_phi2(self, phi2: Any) -> Self:
        if phi2 is not None:
            raise InputError(
                f"`phi2` is the t family's degrees of freedom or tweedie's power; {self.name!r} takes none."
            )
        return self

    def with_baseline(self, baseline: Any) -> Self:
        if baseline is not None:
            raise InputError(
                f"`baseline` is the multinomial family's reference level; {self.name!r} has none."
            )
        return self

    def observed(self, rows: Rows) -> Floats:
        """The response on the scale of `mean`: (rows,), or (rows, levels) indicators if categorical."""
        return rows.y

    def residual_sd(self, aux: Floats) -> Floats | None:
        """The SD of normal noise, (len(aux),), for the families that have one."""
        return None

    @abstractmethod
    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        """Whether a row's density stays away from zero as one predictor goes to +inf, and to -inf.

        Each is (predictors, rows). The other predictors and `aux` stay where they are.
        """

    def recession_constraints(self, rows: Rows) -> tuple[Ints, Floats]:
        """The directions in which the likelihood does not vanish, as linear inequalities.

        Gives `row` (m,) and `signs` (m, predictors). Along a direction d of eta, (predictors, rows), every
        density stays away from zero if and only if ``signs[i] @ d[:, row[i]] >= 0`` for each i. Where there
        are several parts, this is for directions that move only one.
        """
        up, down = self.recession_signs(rows)
        side, predictor, row = np.nonzero(~np.stack([down, up]))
        return row, np.eye(len(up))[predictor] * (1.0 - 2.0 * side)[:, None]

    @abstractmethod
    def bind(self, design: Design) -> Self:
        """Learn from the training rows whatever later calls need, such as the response's levels."""

    @abstractmethod
    def read(self, design: Design) -> Rows:
        """Check the response, trials and weights against the support, naming the rows that fail."""

    @abstractmethod
    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]: ...

    @abstractmethod
    def auxiliary(self, rows: Rows, phi: float | None, phi_prior: Prior | None) -> Auxiliary:
        """Hold `phi` fixed if given, else estimate it under `phi_prior` or the family's default."""

    @abstractmethod
    def log_density(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        """Each row's normalised, unweighted log density, (particles, rows)."""

    def kernel_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        """The weighted sum of `log_density` less `constant_sum`, (particles,). May overwrite `eta`.

        This is the sampler's inner loop. It is called on cache-sized tiles, and the tiles are added.
        """
        return self.log_density(eta, rows, aux) @ rows.weights

    def constant_sum(self, rows: Rows, aux: Floats) -> Floats:
        """The part free of eta that `kernel_sum` leaves out, (len(aux),). Called once, on all the rows."""
        return np.zeros(len(aux))

    def kernel_is_linear(self, rows: Rows) -> bool:
        """Whether rows that share their eta may be pooled.

        If so `kernel_sum`, `score` and `information` give the same totals on one row with the summed
        weight and the weighted means of y and trials, and there is no `aux`.
        """
        return False

    def least_squares(self, rows: Rows) -> tuple[Floats, Floats] | None:
        """Give r and w if `kernel_sum` is -sum(w (r - eta)^2) / (2 phi), so that sufficient statistics serve.

        `constant_sum` is then -sum(rows.weights) log(phi) / 2, plus a term free of phi.
        """
        return None

    @abstractmethod
    def score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        """The unweighted derivative of `log_density` in eta, shaped as `eta`, which it may overwrite.

        This is HMC's inner loop: given float32 throughout, it computes in float32.
        """

    @abstractmethod
    def information(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        """Minus the unweighted second derivative in eta, (predictors, predictors, particles, rows)."""

    @abstractmethod
    def aux_score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        """The derivative in `aux` of the weighted sum of `log_density`, (particles, n_aux)."""

    # The next five are for the families that have a phi.

    def phi_in(self, aux: Floats) -> Floats:
        """Its columns of `aux`."""
        return aux

    def phi_unit(self, rows: Rows) -> float:
        """The scale of the default prior on phi ** (1 / dispersion.power)."""
        raise NotImplementedError

    def survives_phi(self, rows: Rows) -> tuple[Bools, Bools]:
        """Whether each row's density stays away from zero as phi goes to infinity, and to zero."""
        raise NotImplementedError

    def log_phi_score(self, eta: Floats, rows: Rows, phi: Floats) -> Floats:
        """The unweighted derivative of `log_density` in log phi, (particles, rows)."""
        raise NotImplementedError

    def log_phi_information(self, eta: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        """Minus the derivatives of `log_phi_score` in eta, shaped as it, and in log phi."""
        raise NotImplementedError

    @abstractmethod
    def mean(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        """E[y], (particles, rows); for a categorical family, probabilities (particles, rows, levels)."""

    @abstractmethod
    def variance(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        """Var[y], (particles, rows); for a categorical family, that of each level's indicator."""

    @abstractmethod
    def simulate(
        self, rng: np.random.Generator, eta: Floats, aux: Floats, size: Floats | None = None
    ) -> Floats:
        """One draw of y, (particles, rows); level codes for a categorical family."""

    @abstractmethod
    def cdf(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
        """P(Y < y) and P(Y <= y), each (particles, rows). In a censored row, P(Y <= each bound)."""

    def completed(
        self, eta: Floats, rows: Rows, aux: Floats, rng: np.random.Generator | None = None
    ) -> Floats:
        """y, (particles, rows). A censored row has its mean given its bounds, or with `rng` a draw."""
        return np.broadcast_to(rows.y, eta.shape[1:])

    # The rest are for the families that can be censored. Their y is any number, (rows,) or (particles, rows).

    def log_tail(
        self, eta: Floats, aux: Floats, y: Floats, upper: bool, size: Floats | None = None
    ) -> Floats:
        """log P(Y > y) if `upper`, else log P(Y <= y). It stays accurate however small the probability."""
        raise NotImplementedError

    def log_hazard(self, eta: Floats, aux: Floats, y: Floats, size: Floats | None = None) -> Floats:
        """The log of the density over P(Y > y), for a continuous family at one y inside its limits, (1,)."""
        rows = Rows(np.repeat(y, eta.shape[-1]), np.ones(eta.shape[-1]))
        return self.log_density(eta, rows, aux) - self.log_tail(eta, aux, y, True, size)

    def log_tail_sum(self, eta: Floats, rows: Rows, aux: Floats, y: Floats, upper: bool) -> Floats:
        """The weighted sum of `log_tail` at points inside the support, (particles,)."""
        return self.log_tail(eta, aux, y, upper, rows.trials) @ rows.weights

    def log_between_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats | None:
        """The weighted sum of the log probabilities of finite intervals, if there is a quick way."""
        return None

    def log_tail_derivative(
        self,
        eta: Floats,
        aux: Floats,
        y: Floats,
        upper: bool,
        size: Floats | None,
        order: int,
        axes: tuple[int, ...],
        known: Floats | None = None,
    ) -> Floats:
        """The gradient or Hessian of `log_tail` in the `axes`, before its own two. `PHI` comes last.

        `known` is `log_tail` itself, if the caller has it.
        """
        eta, aux, y = (array.astype(float, copy=False) for array in (eta, aux, y))
        size = None if size is None else size.astype(float, copy=False)
        units = np.ones((len(axes), *eta.shape[1:]))
        if self.boundary and axes[0] == 0:
            units[0] = np.abs(eta[0])

        def shifted(shifts: Floats) -> Floats:
            if known is not None and not shifts.any():
                return known
            moved, phi = eta.copy(), aux
            for axis, shift, unit in zip(axes, shifts, units, strict=True):
                if axis == PHI:
                    phi = aux * np.exp(shift)
                elif shift:
                    moved[axis] += shift * unit
            return self.log_tail(moved, phi, y, upper, size)

        return central_differences(shifted, len(axes), order) / (
            units if order == 1 else units[:, None] * units
        )

    def quantile(
        self, eta: Floats, aux: Floats, below: Floats, above: Floats, size: Floats | None = None
    ) -> Floats:
        """The least y with log P(Y <= y) >= `below`. `above` is the log of the complement, for precision."""
        below, above, unknown = np.broadcast_arrays(below, above, np.isnan(eta.sum(axis=0) + below + above))
        out = np.full(below.shape, np.nan)
        for upper, target in ((False, below), (True, above)):
            if (chosen := ((above < below) == upper) & ~unknown).any():
                arguments = as_one_particle(eta, aux, size, chosen)
                excess = functools.partial(self._excess, *arguments, target[chosen], upper)
                guess = np.nan_to_num(self.mean(*arguments)[0], nan=1, posinf=1)
                out[chosen] = (least_count if self.discrete else least_amount)(excess, guess)
        return out

    def _excess(
        self, eta: Floats, aux: Floats, size: Floats | None, target: Floats, upper: bool, y: Floats
    ) -> Floats:
        """Above zero where y is beyond the quantile."""
        return (self.log_tail(eta, aux, y, upper, size)[0] - target) * (-1 if upper else 1)
