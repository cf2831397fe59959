"""Finding, before any sampling, a likelihood whose integral over the flat coefficients is infinite."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.errors import InputError, listing
from pytulpa.families.rows import Rows
from pytulpa.likelihood.predictor import LinearPredictor
from pytulpa.linalg.geometry import Geometry
from pytulpa.model.base import Model
from pytulpa.model.recession import free_directions
from pytulpa.model.regression import RegressionModel
from pytulpa.priors import Unconstrained
from pytulpa.priors.coefficients import FLAT
from pytulpa.threads import slices, thread_pool

_FIRST_ROWS = 500  # and ten more a column; if these leave no direction free, neither do all the rows
_ROUNDING = 1e-7  # of the most that a direction moves any row
_FAR = np.array([1e50, 1e100])  # linear predictors at which to measure a density's tail
_PRIOR_ENDS = np.array([[-20.0, -25.0], [20.0, 25.0]])  # of an unconstrained dispersion, from its start
_MOST_TRIALS = 80  # sets of rows left out in search of one that alone prevents separation


def require_proper_posterior(model: Model) -> None:
    """Refuse flat priors on coefficients that the likelihood does not confine."""
    if isinstance(model, RegressionModel) and (reason := why_not_integrable(model)):
        raise InputError(f"There is no posterior under a flat prior: {reason} Give a finite `sd`.")


def why_not_integrable(model: RegressionModel) -> str | None:
    """Say why the likelihood is not integrable over the coefficients whose prior is flat, if it is not."""
    flat = model.prior.df == FLAT
    if not flat.any():
        return None
    model = model.sampled
    with thread_pool(1), np.errstate(all="ignore"):
        parts = np.repeat([b.predictor.part for b in model.blocks], [len(b.names) for b in model.blocks])
        # A direction that moves both of a zero-inflated family's predictors implies one that moves only one.
        for chosen in (flat & (parts == part) for part in model.family.parts):
            if chosen.any():
                free = _Free.of(model, chosen)
                for check in (_plateau, _slow_tails, _wide_noise, _vanishing_noise, _wide_groups):
                    if reason := check(free):
                        return reason
    return None


@dataclass(frozen=True, eq=False)
class _Free:
    """The flat coefficients' columns, on the rows that count."""

    model: RegressionModel
    names: list[str]
    predictor: LinearPredictor
    rows: Rows
    positions: Ints

    @classmethod
    def of(cls, model: RegressionModel, chosen: Bools) -> "_Free":
        ends, matrices = np.cumsum([len(block.names) for block in model.blocks]), []
        for block, own in zip(model.blocks, np.split(chosen, ends[:-1]), strict=True):
            matrix = block.matrix(model.design)
            matrix = matrix if block.centre is None else matrix - block.centre
            matrices.append(matrix if own.all() else matrix[:, own])
        predictor = LinearPredictor(tuple(matrices), (None,) * len(matrices))
        names = [model.names[j] for j in np.flatnonzero(chosen)]
        free = cls(model, names, predictor, model.rows, np.arange(predictor.n_rows))
        return free if model.rows.weights.all() else free.take(model.rows.weights > 0)

    def take(self, which: Ints | Bools | slice) -> "_Free":
        parts = self.predictor.take(which), self.rows.take(which), self.positions[which]
        return dataclasses.replace(self, predictor=parts[0], rows=parts[1], positions=parts[2])

    @property
    def moving(self) -> int:
        """The first predictor that has a flat coefficient."""
        return next(k for k, matrix in enumerate(self.predictor.matrices) if matrix.shape[1])

    @property
    def part(self) -> str:
        return self.model.blocks[self.moving].predictor.part

    def survives(self) -> Bools:
        """(2, rows): whether each density stays away from zero as that predictor rises, and as it falls."""
        return np.array(self.model.family.recession_signs(self.rows))[:, self.moving]

    def constraints(self) -> Floats:
        row, signs = self.model.family.recession_constraints(self.rows)
        return np.hstack([m[row] * s[:, None] for m, s in zip(self.predictor.matrices, signs.T, strict=True)])

    def slack(self, direction: Floats) -> tuple[Floats, Bools]:
        """Each row's least slack along a direction, below zero if its density vanishes; and if it moves."""
        eta = self.predictor.evaluate(direction[None])[:, 0]
        largest = [np.abs(m[:: len(m) // 64 + 1]).max(axis=0, initial=0) for m in self.predictor.matrices]
        tolerance = max(_ROUNDING * np.abs(eta).max(), 1e-11 * np.concatenate(largest) @ np.abs(direction))
        least = np.full(eta.shape[1], np.inf)
        for part in slices(len(least), 2**20 // len(eta) ** 2):
            row, signs = self.model.family.recession_constraints(self.rows.take(part))
            np.minimum.at(least[part], row, np.vecdot(signs, eta[:, part][:, row].T))
        return least + tolerance, (np.abs(eta) > tolerance).any(axis=0)

    def recession(self) -> Floats | None:
        """A direction along which no row's density vanishes. Rows join the search as they rule one out."""
        count, batch = self.predictor.n_rows, _FIRST_ROWS + 10 * self.predictor.size
        held = np.zeros(count, bool)
        held[np.random.default_rng(0).choice(count, min(batch, count), replace=False)] = True
        while len(directions := free_directions(self.take(held).constraints())):
            before = held.copy()
            for direction in directions:
                slack = np.where(before, np.inf, self.slack(direction)[0])
                if not len(against := np.flatnonzero(slack < 0)):
                    return direction
                most = max(batch // (4 * len(directions)), 8)
                held[against[np.argsort(slack[against])[:: len(against) // most + 1]]] = True
        return None

    def involved(self, direction: Floats) -> str:
        sizes = np.abs(direction) * np.concatenate([np.abs(m).max(axis=0) for m in self.predictor.matrices])
        large = sizes > 1e-6 * sizes.max() if sizes.any() else direction != 0
        return listing([self.names[j] for j in np.flatnonzero(large)])

    def labels(self, which: Bools | Ints) -> str:
        return listing(self.model.design.index[self.positions[which]].tolist(), 5)

    def density(self, eta: Floats, aux: Floats) -> Floats:
        """(len(eta), rows), with the moving predictor at each `eta` and any other at its start."""
        starts = np.array([block.predictor.start for block in self.model.blocks])
        grid = np.tile(starts[:, None, None], (1, len(eta), len(self.positions)))
        grid[self.moving] = eta[:, None]
        return self.model.family.log_density(grid, self.rows, aux)

    def dispersions(self) -> list[Floats]:
        """Two unconstrained values towards each end of an estimated dispersion's prior."""
        auxiliary = self.model.auxiliary
        return list((auxiliary.start() + _PRIOR_ENDS)[:, :, None]) if auxiliary.names == ("phi",) else []


def _plateau(free: _Free) -> str | None:
    widest, count = max(matrix.shape[1] for matrix in free.predictor.matrices), free.predictor.n_rows
    if widest > count:
        return f"there are more columns ({widest:,}) than rows ({count:,})."
    if (direction := free.recession()) is None:
        return None
    columns, moved = free.involved(direction), free.slack(direction)[1]
    if not moved.any():
        return f"no row identifies {columns}."
    rows, family = free.rows.take(moved), free.model.family
    cause = "the data are separated"
    if not rows.y.any() and not family.categorical:
        cause = "the response is zero in every row affected"
    if free.part == "disp":
        cause = "the data do not rule out a dispersion of zero or infinity"
    elif free.part == "zi":
        cause = "the data do not rule out a zero-inflation probability of 0 or 1"
    elif not family.discrete:
        cause = f"the {family.name} density levels off as the mean goes to its limit"
    return (
        f"the likelihood does not vanish along a direction in {columns}: {cause} (rows {free.labels(moved)})."
    )


def _tail_orders(free: _Free) -> Floats:
    """(2, rows): the power of |eta| by which each weighted density falls, up and down. inf if faster."""
    auxiliary = free.model.auxiliary

    def measured(u: Floats) -> Floats:
        drops = [-np.diff(free.density(sign * _FAR, auxiliary.values(u)), axis=0) for sign in (1, -1)]
        return np.abs(np.vstack(drops)) / np.log(_FAR[1] / _FAR[0])

    orders = measured(auxiliary.start()[None])
    power = (orders > 1e-6) & (orders < 1e6)  # no drop at all is a density that has hit its floor
    for ends in free.dispersions():
        orders = np.fmin(orders, measured(ends[1:]))
    return np.where(free.survives(), 0.0, np.where(power, orders * free.rows.weights, np.inf))


def _slow_tails(free: _Free) -> str | None:
    """Densities that fall as a power must, together, outpace the volume of the directions that move them."""
    probe = free.take(slice(None, None, len(free.positions) // 200 + 1))
    if (
        len(free.names) > free.predictor.matrices[free.moving].shape[1]
        or (np.isinf(_tail_orders(probe)) | probe.survives()).all()
    ):
        return None
    orders, matrix = _tail_orders(free), free.predictor.matrices[free.moving]
    slow = f"the {free.model.family.name} density falls only as a power of the linear predictor"
    for likely in _likely_directions(free, matrix):
        eta = matrix @ likely
        if eta.all() and np.where(eta > 0, orders[0], orders[1]).sum() <= len(free.names) + 1e-6:
            mass = ", where the prior lets `phi` go" if free.dispersions() else ""
            return f"{slow}, too slowly for {len(free.names)} coefficients on these rows{mass}."
    # One row whose density falls as 1 / |eta| cannot confine even one direction.
    weak = np.flatnonzero(orders.max(axis=0) <= 1 + 1e-6)
    suspects = [weak] if len(weak) else []
    for _ in range(_MOST_TRIALS):
        if not suspects:
            break
        left_out = suspects.pop()
        rest = free.take(np.delete(np.arange(len(matrix)), left_out))
        direction = rest.recession() if len(rest.positions) else np.ones(len(free.names))
        if direction is not None and len(left_out) == 1:
            return f"only row {free.labels(left_out)} confines {free.involved(direction)}, and {slow}."
        if direction is not None:
            suspects += [left_out[::2], left_out[1::2]]
    return None


def _likely_directions(free: _Free, matrix: Floats) -> Iterator[Floats]:
    """Those that move all rows together, and that move each row the way its density survives."""
    up, down = free.survives()
    ones = np.ones(len(matrix))
    yield from np.linalg.lstsq(matrix, np.column_stack([ones, -ones, 1.0 * up - down]), rcond=None)[0].T


def _wide_noise(free: _Free) -> str | None:
    """As noise widens by s, each confining row's density falls by s, and each coefficient roams s."""
    confining = ~free.survives().any(axis=0)
    excess = len(free.names) - free.rows.weights[confining].sum()
    if excess <= 0 or not confining.any() or free.part == "disp":
        return None
    auxiliary, row = free.model.auxiliary, free.take(np.flatnonzero(confining)[:1])
    start = np.array([free.model.blocks[free.moving].predictor.start])
    for ends in free.dispersions():
        peaks = np.array([row.density(start, auxiliary.values(u[None]))[0, 0] for u in ends])
        away = row.density(start + np.exp(-peaks[1]) * np.array([-1e-3, 1e-3]), auxiliary.values(ends[1:]))
        widens = peaks[1] < peaks[0] - 1 and np.fmax(*away[:, 0]) > peaks[1] - 10
        if widens and np.diff(auxiliary.log_prior(ends) - excess * peaks)[0] > -1e-3:
            return (
                f"{free.rows.weights[confining].sum():g} informative observations are too few for "
                f"{len(free.names)} coefficients and an estimated `phi`."
            )
    return None


def _vanishing_noise(free: _Free) -> str | None:
    """Rows with a dispersion of their own, which the mean can fit exactly, lose nothing as it vanishes."""
    model = free.model
    if free.part != "disp" or model.family.discrete:
        return None
    patterns, member = np.unique(free.predictor.matrices[free.moving], axis=0, return_inverse=True)
    leverages = np.square(np.linalg.qr(patterns)[0]).sum(axis=1)
    columns = model.blocks[0].matrix(model.design)[free.positions]
    for pattern in np.flatnonzero(leverages > 1 - _ROUNDING):
        own = np.flatnonzero(member.ravel() == pattern)
        distinct = np.unique(np.column_stack([columns[own], free.rows.y[own]]), axis=0)
        constant = (
            np.ptp(distinct[:, -1]) == 0 and Geometry.of(columns[own], np.ones(len(own))).spans_constant()
        )
        if constant or np.linalg.matrix_rank(distinct[:, :-1]) == len(distinct):
            return f"rows {free.labels(own)} can be fitted exactly, and their noise can then go to zero."
    return None


def _wide_groups(free: _Free) -> str | None:
    """The same holds as a random intercept's SD grows, with groups in place of rows."""
    model = free.model
    if free.moving or not model.random:
        return None
    matrix, blocked = free.predictor.matrices[0], ~free.survives()
    for term, covariance in zip(model.design.groups, model.random.terms, strict=True):
        if "(Intercept)" not in term.names or covariance.held:
            continue
        codes = term.codes[free.positions]
        confining = int(np.all([np.bincount(codes, side) > 0 for side in blocked], axis=0).sum())
        if confining >= len(free.names):
            continue
        member = np.zeros(len(term.levels), int)
        member[codes] = np.arange(len(codes))
        between = Geometry.of(matrix - matrix[member[codes]], free.rows.weights).aliased().sum()
        excess = between - confining if confining else len(free.names)
        prior, far = Unconstrained(covariance.priors[term.names.index("(Intercept)")]), _PRIOR_ENDS[1]
        if excess > 0 and np.diff(prior.log_density(far) + excess * np.log(prior.constrain(far)))[0] > -1e-3:
            return (
                f"the response varies within only {confining} of the groups of {term.label!r}, too few to "
                "confine the coefficients as the groups' SD grows."
            )
    return None
