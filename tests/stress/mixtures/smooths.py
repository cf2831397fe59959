"""Dealers of smooths, each from its definition in the manual."""

import numpy as np
from scipy import interpolate, linalg

from tests.stress.mixtures.model import Block
from tests.stress.mixtures.part import by_level, differences, inverse_root, rms, standardised, typical_sd


def _splines(x, size, period=None, spacing=None):
    """Cubic B-splines on equally spaced knots."""
    lower, upper = period or (x.min(), x.max())
    intervals = size if period else size - 3
    place = np.minimum((x - lower) / (spacing or (upper - lower) / intervals), intervals)
    basis = interpolate.BSpline.design_matrix(place, np.arange(-3.0, intervals + 4), 3).toarray()
    return basis @ np.eye(size)[np.arange(intervals + 3) % size]


def _suited(part, x, size, order):
    """An open curve's basis and differences, with each crowded interval between its knots halved."""
    place, knots = (x - x.min()) / np.ptp(x) * (size - 3), np.arange(size - 2.0)
    for _ in range(12):
        counts = np.histogram(place, knots)[0]
        crowded = counts > max(4.5 * len(x) / (size - 3), 6)
        knots = np.union1d(knots, (knots[:-1] + knots[1:])[crowded] / 2)
    if len(knots) == size - 2:
        return _splines(x, size), differences(size, order)
    part.dice.twists.append("halved knots")
    outside = np.arange(1, 4) * np.diff(knots)[[0, -1], None]
    knots = np.concatenate([-outside[0, ::-1], knots, knots[-1] + outside[1]])
    basis = interpolate.BSpline.design_matrix(place, knots, 3).toarray()
    steps, gaps = differences(basis.shape[1], 1), np.diff(np.convolve(knots[1:-1], np.ones(3) / 3, "valid"))
    bends = np.diff(steps / gaps[:, None], axis=0) * np.sqrt(gaps[1:] * gaps[:-1])[:, None]
    return basis, bends if order == 2 else steps


def _centred(design, free, rows=slice(None)):
    """Less its regression, over some rows, on what the penalty leaves free."""
    return design - free @ np.linalg.lstsq(free[rows], design[rows])[0]


def _curve(basis, penalty, rows=slice(None)):
    return _centred(basis @ inverse_root(penalty), basis @ linalg.null_space(penalty, 1e-11), rows)


def _prior_words(prior):
    return f", prior_sigma = prior_{prior.name}({', '.join(map(str, prior.arguments))})" if prior else ""


def smooth(part):
    dice, forms = (
        part.dice,
        ["plain"] * 3 + ["rw1", "cyclic"] + ["by factor", "by number"] * (part.name == "mu"),
    )
    dice.twists.append("s " + (form := dice.pick(forms)))
    size = dice.pick([5, 8, 12] + [30] * (form == "plain" and part.name == "mu"))
    period, order = (0, 24) if form == "cyclic" else None, 1 if form == "rw1" else 2
    x, name = (hours := dice.rng.uniform(0, 24, part.n), part.new("x", hours)) if period else part.number()
    if period:
        basis, steps = _splines(x, size, period), differences(size, order, True)
    else:
        basis, steps = _suited(part, x, size, order)
    penalty, label = steps.T @ steps, f"s({name})"
    words = {"rw1": ', structure = "rw1"', "cyclic": ', bs = "cc", period = c(0, 24)'}.get(form, "")
    copies = {label: (np.ones(part.n), np.ones(part.n, bool))}
    if form == "by factor":
        members, by = part.factor(2)
        part.levels(members, by)
        copies = {f"{label}:{by}{level}": (own, own > 0) for level, own in zip("ab", members.T, strict=True)}
    elif form == "by number":
        w, by = part.multiplier()
        copies = {f"{label}:{by}": (w, np.ones(part.n, bool))}
    prior = part.sd_prior(typical_sd(_curve(basis, penalty)))
    for label, (column, rows) in copies.items():
        design = _curve(basis, penalty, rows)
        part.scaled(label, design * column[:, None], prior, typical_sd(design[rows]) * rms(column[rows]))
        if order == 2 and not period:
            part.columns[f"{label}.linear"] = standardised(x, rows) * column
    words += (f", by = {by}" if "by" in form else "") + f", k = {size}" * (size != 30) + _prior_words(prior)
    part.words.append(f"s({name}{words})")


def surface(part):
    """A thin plate, whose covariates share their units and knots."""
    dice, count = part.dice, part.dice.pick([20, 25, 36])
    points = dice.rng.uniform(size=(2, part.n)) * [[1], [dice.between(0.4, 0.95)]] * dice.between(0.01, 1e4)
    names, ranges = [part.new("x", each) for each in points], np.ptp(points, axis=1)
    options = [np.ceil(ranges / ranges.max() * k - 1e-9).astype(int) + 3 for k in range(1, 9)]
    sizes = [each for each in options if each.prod() <= count][-1]
    spacing = ranges.max() / (sizes.max() - 3)
    basis = by_level(*(_splines(x, size, spacing=spacing) for x, size in zip(points, sizes, strict=True)))
    steps = [np.kron(differences(sizes[0], j), differences(sizes[1], 2 - j)) for j in range(3)]
    design = _curve(basis, sum(times * each.T @ each for times, each in zip((1, 2, 1), steps, strict=True)))
    label, prior = f"s({','.join(names)})", part.sd_prior(typical_sd(design))
    part.scaled(label, design, prior, typical_sd(design))
    part.columns |= {f"{label}.{name}": standardised(x) for name, x in zip(names, points, strict=True)}
    part.words.append(f"s({', '.join(names)}, k = {count}{_prior_words(prior)})")


def tensor(part):
    (x, first), (z, second), size = part.number(), part.number(), part.dice.pick([4, 5])
    steps, label = differences(size, 2), f"te({first},{second})"
    sizes, axes = np.linalg.eigh(steps.T @ steps)
    sizes[:2] = 0
    penalties = np.array([sizes.repeat(size), np.tile(sizes, size)])
    basis, rough = by_level(_splines(x, size) @ axes, _splines(z, size) @ axes), penalties.any(axis=0)
    design, penalties = _centred(basis[:, rough], basis[:, ~rough]), penalties[:, rough]
    units = [
        typical_sd(design[:, other == 0] / np.sqrt(own[other == 0]))
        for own, other in (penalties, penalties[::-1])
    ]
    prior = part.sd_prior(units[0])
    part.simulate(design / np.sqrt(penalties.sum(axis=0)))
    lines = {
        first: standardised(x),
        second: standardised(z),
        f"{first}:{second}": standardised(x) * standardised(z),
    }
    part.columns |= {f"{label}.{name}": line for name, line in lines.items()}
    part.words.append(f"te({first}, {second}, k = {size}{_prior_words(prior)})")

    def build(model, scale):
        names = (f"sigma_field[{label}.{name}]" for name in (first, second))
        sds = [part.sd(model, scale, name, prior, unit) for name, unit in zip(names, units, strict=True)]
        model.blocks.append(
            Block(
                part.name,
                design,
                lambda h: (np.column_stack([sd(h) ** -2 for sd in sds]) @ penalties) ** -0.5,
            )
        )

    part.pending.append(build)
