"""Random effects, smooths and fields, each from its definition in the manual.

A dealer adds its columns to the table, its words to the call and its blocks to the model.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import interpolate, linalg, spatial, stats

from tests.stress import grid
from tests.stress.mixtures.model import WIDTH, Block, Made, Outer, half_cauchy


@dataclass
class Part:
    """One predictor in the making. `scale` is its natural one, or None if no default prior may use it."""

    name: str
    dice: object
    table: dict
    call: dict
    n: int
    words: list = field(default_factory=list)
    columns: dict = field(default_factory=dict)  # of the fixed effects, but for the intercept
    pending: list = field(default_factory=list)  # functions of the model, the scale and a typical SD
    signal: np.ndarray | float = 0.0

    @property
    def prefix(self):
        return "" if self.name == "mu" else f"{self.name}_"

    def new(self, stem, values):
        """Put a column in the table, under a name that is free."""
        name = next(name for k in range(99) if (name := stem + str(k or "")) not in self.table)
        self.table[name] = values
        return name

    def number(self, stem="x"):
        return self.table[name := self.new(stem, self.dice.recorded(self.dice.column(self.n)))], name

    def multiplier(self):
        """A column whose slope varies, and its name."""
        w = self.dice.column(self.n)
        self.columns[name := self.new("w", w)] = w
        return w, name

    def factor(self, count):
        """Its indicators and name. Every level has at least a few rows."""
        codes = self.dice.rng.permutation(np.arange(self.n) % count)
        return np.eye(count)[codes], self.new("f", np.array(list("abcdefg"))[codes])

    def levels(self, indicators, name):
        self.columns |= {name + "abcdefg"[k]: indicators[:, k] for k in range(1, indicators.shape[1])}

    def codes(self, count):
        """Each row's unit. The first two and the last have rows."""
        rng = self.dice.rng
        if self.dice.twist("unbalanced", 0.35):
            codes = rng.choice(count, self.n, p=rng.dirichlet(np.ones(count)))
            codes[:4] = 0, 1, count // 2, count - 1
            return rng.permutation(codes)
        return rng.permutation(np.linspace(0, count - 0.01, self.n).astype(int))

    def simulate(self, design):
        """Add a draw to the signal, and give its SD."""
        own = design @ self.dice.rng.normal(size=design.shape[1])
        size = self.dice.sd(8) / (2 if self.name == "mu" else 5)
        self.signal = self.signal + size * own / (own.std() + 1e-9)

    def sd_prior(self, unit):
        """None for the default. `unit` is the typical SD that an SD of one gives."""
        given = self.call["given"] or self.dice.twist("given SD prior", 0.25)
        return self.dice.scale_prior(self.call["unit"] ** (self.name == "mu") / unit) if given else None

    def sd(self, model, scale, name, prior, unit):
        """The function that gives an SD. `unit` may be a function of h."""
        units = unit if callable(unit) else lambda h: unit
        if prior:
            return model.add(Outer.positive(prior, scale / 2 / (1 if callable(unit) else unit)), name)
        typical = model.add(Outer.positive(half_cauchy(WIDTH * scale), scale / 2))
        model.shown[name] = lambda h: typical(h) / units(h)
        return model.shown[name]

    def scaled(self, label, design, prior, unit, kind="field"):
        """A term that is an SD times `design` times standard normals."""
        self.simulate(design)

        def build(model, scale):
            sd = self.sd(model, scale, f"sigma_{kind}[{self.prefix}{label}]", prior, unit)
            model.blocks.append(Block(self.name, design, lambda h: np.outer(sd(h), np.ones(design.shape[1]))))

        self.pending.append(build)

    def argument(self, key, made):
        self.call.setdefault(key, []).append(made)


def _typical(root):
    return np.exp(np.log(np.linalg.norm(root, axis=-1)).mean(axis=-1))


def _standard(x, rows=slice(None)):
    return (x - x[rows].mean()) / x[rows].std(ddof=1)


def _root(precision):
    """Of the generalised inverse."""
    sizes, axes = np.linalg.eigh(precision)
    kept = sizes > 1e-11 * sizes.max()
    return axes[:, kept] / np.sqrt(sizes[kept])


def _differences(size, order, cyclic=False):
    if cyclic:
        return np.linalg.matrix_power(np.roll(np.eye(size), 1, axis=1) - np.eye(size), order)
    return np.diff(np.eye(size), order, axis=0)


def _by(indicators, design):
    return (indicators[:, :, None] * design[:, None]).reshape(len(design), -1)


def _rms(x):
    return np.sqrt(np.mean(x**2))


def random_effect(part):
    dice, form = part.dice, part.dice.pick(["1 | {g}"] * 4 + ["{x} || {g}", "{x} | {g}"])
    form = form if part.name == "mu" else "1 | {g}"
    codes = np.unique(part.codes(int(dice.between(4, 20 if form[0] == "1" else 10))), return_inverse=True)[1]
    g, members = part.new("g", codes), np.eye(codes.max() + 1)[codes]
    x, name = part.number() if form[0] != "1" else (None, None)
    part.words += [name] * bool(name) + [f"({form.format(x=name, g=g)})"]
    labels, units = [g, f"{g}.{name}"][: 1 + bool(name)], [1.0, name and x.std(ddof=1)]
    first = part.sd_prior(1.0)
    priors = [first, first and name and dice.scale_prior(part.call["unit"] / units[1])]
    if first:
        part.call.setdefault("re_prior", {}).update(
            {part.prefix + k: p for k, p in zip(labels, priors, strict=False)}
        )
    part.columns |= {name: x} if name else {}
    if form != "{x} | {g}":
        for label, column, prior, unit in zip(labels, (np.ones(part.n), x), priors, units, strict=False):
            part.scaled(label, members * column[:, None], prior, unit, "re")
        return
    design = _by(members, np.column_stack([np.ones(part.n), x - (centre := 0 if first else x.mean())]))
    part.simulate(_by(members, np.column_stack([np.ones(part.n), _standard(x)])))

    def build(model, scale):
        level, slope = (
            part.sd(model, scale, f"sigma_re[{k}]", *own)
            for k, *own in zip(labels, priors, units, strict=True)
        )
        rho = model.add(Outer.between(-1, 1, 2, 2))  # LKJ(2)

        def root(h):
            return np.array(
                [[level(h), 0 * rho(h)], [slope(h) * rho(h), slope(h) * np.sqrt(1 - rho(h) ** 2)]]
            ).transpose(2, 0, 1)

        model.shown[f"sigma_re[{g}]"] = lambda h: np.linalg.norm([1, -centre] @ root(h), axis=1)
        model.blocks.append(
            Block(part.name, design, lambda h: np.kron(np.eye(members.shape[1])[None], root(h)))
        )

    part.pending.append(build)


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
        return _splines(x, size), _differences(size, order)
    part.dice.twists.append("halved knots")
    outside = np.arange(1, 4) * np.diff(knots)[[0, -1], None]
    knots = np.concatenate([-outside[0, ::-1], knots, knots[-1] + outside[1]])
    basis = interpolate.BSpline.design_matrix(place, knots, 3).toarray()
    steps, gaps = _differences(basis.shape[1], 1), np.diff(np.convolve(knots[1:-1], np.ones(3) / 3, "valid"))
    bends = np.diff(steps / gaps[:, None], axis=0) * np.sqrt(gaps[1:] * gaps[:-1])[:, None]
    return basis, bends if order == 2 else steps


def _centred(design, free, rows=slice(None)):
    """Less its regression, over some rows, on what the penalty leaves free."""
    return design - free @ np.linalg.lstsq(free[rows], design[rows])[0]


def _curve(basis, penalty, rows=slice(None)):
    return _centred(basis @ _root(penalty), basis @ linalg.null_space(penalty, 1e-11), rows)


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
        basis, steps = _splines(x, size, period), _differences(size, order, True)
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
    prior = part.sd_prior(_typical(_curve(basis, penalty)))
    for label, (column, rows) in copies.items():
        design = _curve(basis, penalty, rows)
        part.scaled(label, design * column[:, None], prior, _typical(design[rows]) * _rms(column[rows]))
        if order == 2 and not period:
            part.columns[f"{label}.linear"] = _standard(x, rows) * column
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
    basis = _by(*(_splines(x, size, spacing=spacing) for x, size in zip(points, sizes, strict=True)))
    steps = [np.kron(_differences(sizes[0], j), _differences(sizes[1], 2 - j)) for j in range(3)]
    design = _curve(basis, sum(times * each.T @ each for times, each in zip((1, 2, 1), steps, strict=True)))
    label, prior = f"s({','.join(names)})", part.sd_prior(_typical(design))
    part.scaled(label, design, prior, _typical(design))
    part.columns |= {f"{label}.{name}": _standard(x) for name, x in zip(names, points, strict=True)}
    part.words.append(f"s({', '.join(names)}, k = {count}{_prior_words(prior)})")


def tensor(part):
    (x, first), (z, second), size = part.number(), part.number(), part.dice.pick([4, 5])
    steps, label = _differences(size, 2), f"te({first},{second})"
    sizes, axes = np.linalg.eigh(steps.T @ steps)
    sizes[:2] = 0
    penalties = np.array([sizes.repeat(size), np.tile(sizes, size)])
    basis, rough = _by(_splines(x, size) @ axes, _splines(z, size) @ axes), penalties.any(axis=0)
    design, penalties = _centred(basis[:, rough], basis[:, ~rough]), penalties[:, rough]
    units = [
        _typical(design[:, other == 0] / np.sqrt(own[other == 0]))
        for own, other in (penalties, penalties[::-1])
    ]
    prior = part.sd_prior(units[0])
    part.simulate(design / np.sqrt(penalties.sum(axis=0)))
    lines = {first: _standard(x), second: _standard(z), f"{first}:{second}": _standard(x) * _standard(z)}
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


class _Times:
    """`nodes` are in steps, and `at` has each row's indicator of them."""

    def __init__(self, part, count, regular=False):
        dice, codes = part.dice, part.codes(count)
        self.regular, self.nodes = regular or not dice.twist("irregular times", 0.25), np.arange(float(count))
        if not self.regular:
            codes = np.unique(codes, return_inverse=True)[1]
            gaps = 0.05 + dice.rng.exponential(size=codes.max())
            self.nodes = np.append(0, gaps.cumsum()) / np.median(gaps)
        self.at, self.positions = np.eye(len(self.nodes))[codes], self.nodes[codes]
        self.name = part.new("t", dice.pick([1, 1990]) + dice.pick([1, 1, 0.25, 7]) * self.positions)

    def walk(self, order, cyclic=False):
        """A root of its covariance at the nodes."""
        size, gaps = len(self.nodes), np.diff(self.nodes)
        if cyclic:
            steps = _differences(size, order, True)
        elif order == 1:
            steps = _differences(size, 1) / np.sqrt(gaps)[:, None]
        else:
            steps = (
                np.diff(_differences(size, 1) / gaps[:, None], axis=0)
                / np.sqrt((gaps[1:] + gaps[:-1]) / 2)[:, None]
            )
        return _root(steps.T @ steps)


def _walk(part, times, order, prior, cyclic=False, groups=None, slope=None):
    root, label = times.walk(order, cyclic), f"rw{order}({times.name})"
    (members, group), (w, by) = groups or (np.ones((part.n, 1)), ""), slope or (np.ones(part.n), "")
    label += f":{by}" * bool(by)
    part.scaled(label, _by(members, times.at @ root) * w[:, None], prior, _typical(root) * _rms(w))
    if order == 2 and not cyclic:
        for level, own in zip("abc", members.T, strict=False):
            part.columns[f"{label}.linear" + f":{group}{level}" * bool(group)] = (
                _standard(times.positions) * own * w
            )
    if group:
        part.levels(members, group)


def _autoregression(part, times, prior, members=None, slope=None):
    (w, by), lags = slope or (np.ones(part.n), ""), times.nodes[:, None] - times.nodes
    label, members = (
        f"ar1({times.name})" + f":{by}" * bool(by),
        np.ones((part.n, 1)) if members is None else members,
    )
    design = _by(members, times.at - bool(by) / len(lags)) * w[:, None]

    def root(rho):
        """Of the correlation."""
        fresh = np.sqrt(1 - rho[:, None] ** (2 * np.diff(times.nodes, prepend=-np.inf)[1:]))
        own = (
            np.tril(rho[:, None, None] ** np.abs(lags))
            * np.pad(fresh, ((0, 0), (1, 0)), constant_values=1)[:, None]
        )
        return np.kron(np.eye(members.shape[1])[None], own)

    part.simulate(design @ root(np.array([part.dice.pick([0.3, 0.8, 0.98, -0.6 * times.regular])]))[0])

    def build(model, scale):
        rho = model.add(Outer.between(-1 * times.regular, 1), f"rho_field[{label}]")
        sd = part.sd(
            model, scale, f"sigma_field[{label}]", prior, lambda h: _rms(w) / np.sqrt(1 - rho(h) ** 2)
        )
        model.blocks.append(
            Block(
                part.name, design, lambda h: (sd(h) / np.sqrt(1 - rho(h) ** 2))[:, None, None] * root(rho(h))
            )
        )

    part.pending.append(build)


def series(part):
    dice = part.dice
    dice.twists.append(form := dice.pick(["rw1", "rw2", "ar1"]))
    groups = part.factor(dice.pick([2, 3])) if dice.twist("grouped series", 0.2) else None
    cyclic = form != "ar1" and dice.twist("cyclic", 0.2)
    times, group = _Times(part, int(dice.between(6, 12 if groups else 32)), cyclic), groups and groups[1]
    if groups and not times.regular:  # a step is then the median gap within groups
        gaps = [np.diff(np.unique(times.positions[own > 0])) for own in groups[0].T]
        times.nodes = times.nodes / np.median(np.concatenate(gaps))
    if form == "ar1":
        _autoregression(part, times, prior := part.sd_prior(1.0), groups and groups[0])
    else:
        prior = part.sd_prior(_typical(times.walk(int(form[-1]), cyclic)))
        _walk(part, times, int(form[-1]), prior, cyclic, groups)
    part.argument(
        "temporal",
        Made(f"temporal_{form}", times.name, group_var=group, cyclic=cyclic or None, prior_sigma=prior),
    )


def trend_and_season(part):
    dice, period = part.dice, part.dice.pick([4, 4, 7, 12])
    times, order, prior = (
        _Times(part, int(dice.between(12, 24)), True),
        dice.pick([1, 2, 2]),
        part.sd_prior(1.0),
    )
    _walk(part, times, order, prior)
    steps = _differences(period, 1, True)
    root = _root(steps.T @ steps)
    part.scaled(f"season({times.name})", root[times.positions.astype(int) % period], prior, _typical(root))
    if (short := dice.pick(["none", "none", "ar1", "iid"])) == "ar1":
        _autoregression(part, times, prior)
    elif short == "iid":
        part.scaled(f"iid({times.name})", times.at, prior, 1.0)
    part.argument(
        "temporal", Made("temporal_multiscale", times.name, f"rw{order}", period, short, prior_sigma=prior)
    )


def varying_in_time(part):
    dice = part.dice
    times, form, prior = (
        _Times(part, int(dice.between(6, 20))),
        dice.pick(["rw1", "rw2", "ar1"]),
        part.sd_prior(1.0),
    )
    w, by = part.multiplier()
    if form == "ar1":
        _autoregression(part, times, prior, slope=(w, by))
    else:
        _walk(part, times, int(form[-1]), prior, slope=(w, by))
    part.argument("temporal", Made("temporal_tvc", times.name, [by], form, prior_sigma=prior))


class _Areas:
    """Random points joined to their nearest. That may leave several components."""

    def __init__(self, part, count):
        dice = part.dice
        distances = spatial.distance.squareform(spatial.distance.pdist(dice.rng.uniform(size=(count, 2))))
        near = distances.argsort().argsort() <= (1 if dice.twist("components", 0.2) else 3)
        self.w = 1.0 * ((near | near.T) & (distances > 0))
        if count > 5 and dice.twist("island", 0.2):
            self.w[2] = self.w[:, 2] = 0
        self.degrees, codes = np.maximum(self.w.sum(axis=1), 1), part.codes(count)  # an island's u is N(0, 1)
        self.name, self.at = part.new("area", codes + 1), np.eye(count)[codes]
        self.root = _root(np.diag(self.degrees) - self.w)


def _areal(part, areas, form):
    prior, label = part.sd_prior(1.0), f"{form}({areas.name})"
    keywords = dict(group_var=areas.name, prior_sigma=prior, proper=form == "car" or None)
    part.argument("spatial", Made("spatial_bym2" if form == "bym2" else "spatial_car", areas.w, **keywords))
    if form == "icar":
        return part.scaled(label, areas.at @ areas.root, prior, _typical(areas.root))
    if form == "car":
        sizes, axes = np.linalg.eigh(areas.w / np.sqrt(np.outer(areas.degrees, areas.degrees)))
        axes /= np.sqrt(areas.degrees)[:, None]
    else:
        linked = np.linalg.matrix_power(areas.w + np.eye(len(areas.w)), len(areas.w)) > 0
        logs = np.log(np.linalg.norm(areas.root, axis=1))
        scaled = areas.root / np.exp(linked @ logs / linked.sum(axis=1))[:, None]
        sizes, axes = np.linalg.eigh(scaled @ scaled.T)

    def sds(rho):
        return (
            np.abs(1 - np.outer(rho, sizes)) ** -0.5
            if form == "car"
            else np.sqrt(np.abs(1 + np.outer(rho, sizes - 1)))
        )

    part.simulate(areas.at @ axes * sds(part.dice.pick([0.1, 0.7, 0.99])))

    def build(model, scale):
        rho = model.add(Outer.between(0, 1), f"rho_field[{label}]")
        unit = (lambda h: _typical(axes * sds(rho(h))[:, None])) if form == "car" else 1.0
        sd = part.sd(model, scale, f"sigma_field[{label}]", prior, unit)
        model.blocks.append(Block(part.name, areas.at @ axes, lambda h: sd(h)[:, None] * sds(rho(h))))

    return part.pending.append(build)


def areal(part):
    part.dice.twists.append(form := part.dice.pick(["icar", "car", "bym2"]))
    _areal(part, _Areas(part, int(part.dice.between(6, 30))), form)


def interaction(part):
    dice, order = part.dice, part.dice.pick([1, 1, 2])
    dice.twists.append("type " + (kind := dice.pick(["I", "II", "III", "IV"])))
    areas, times = _Areas(part, dice.pick([4, 5, 6])), _Times(part, dice.pick([4, 5]), True)
    _areal(part, areas, dice.pick(["icar", "icar", "bym2"]))
    _walk(part, times, order, prior := part.sd_prior(1.0))
    part.argument("temporal", Made(f"temporal_rw{order}", times.name, prior_sigma=prior))
    in_time = times.walk(order) if kind in ("II", "IV") else np.eye(len(times.nodes))
    in_space = areas.root if kind in ("III", "IV") else np.eye(len(areas.w))
    label, prior = f"type{kind}({areas.name},{times.name})", part.sd_prior(1.0)
    part.scaled(
        label, _by(times.at @ in_time, areas.at @ in_space), prior, _typical(in_time) * _typical(in_space)
    )
    if kind in ("II", "IV") and order == 2:
        part.scaled(
            f"{label}.linear",
            areas.at @ linalg.orth(in_space) * _standard(times.positions)[:, None],
            prior,
            1.0,
        )
    part.call["spatiotemporal"] = Made("spatiotemporal", type=kind, prior_sigma=prior)


_KERNELS = {
    ("exponential", None): lambda d: np.exp(-d),
    ("matern", 1.5): lambda d: (1 + 3**0.5 * d) * np.exp(-(3**0.5) * d),
    ("matern", 2.5): lambda d: (1 + 5**0.5 * d + 5 / 3 * d**2) * np.exp(-(5**0.5) * d),
    ("gaussian", None): lambda d: np.exp(-(d**2) / 2),
}


def _waves(sites, m, c, nu, lengths):
    """A Hilbert basis. Matern's spectrum is a t density, and the Gaussian kernel's a normal one."""
    dims, halves = sites.shape[1], c * np.ptp(sites, axis=0) / 2
    frequencies = grid.product(*[np.arange(1, m + 1)] * dims).reshape(-1, dims) * np.pi / (2 * halves)
    places = sites - (sites.min(axis=0) + sites.max(axis=0)) / 2 + halves
    basis = (np.sin(places[:, None] * frequencies) / np.sqrt(halves)).prod(axis=2)
    shape = (
        stats.multivariate_t(np.zeros(dims), df=2 * nu) if nu else stats.multivariate_normal(np.zeros(dims))
    )
    spectrum = shape.pdf(lengths[:, None, None] * frequencies).reshape(len(lengths), -1)
    return basis * np.sqrt((2 * np.pi * lengths[:, None]) ** dims * spectrum)[:, None]


def process(part):
    """With at most 16 sites, the 15 nearest neighbours give the exact process."""
    dice, (cov, nu) = part.dice, part.dice.pick(list(_KERNELS))
    dice.twists.append(
        form := dice.pick(["spatial_gp"] * 3 + ["temporal_gp"] * 2 + ["periodic", "spatial_svc"])
    )
    codes = np.unique(part.codes(int(dice.between(7, 26))), return_inverse=True)[1]
    count, dims, size = codes.max() + 1, 1 + form.startswith("spatial"), dice.between(0.01, 1e4)
    sites = size * (dice.rng.uniform(size=(count, dims)) ** dice.pick([1, 1, 3]) + dice.pick([0, 100]))
    names = [part.new("c", each[codes]) for each in sites.T]
    distances, kernel = spatial.distance.cdist(sites, sites), _KERNELS[cov, nu]
    median, shape, keywords = np.linalg.norm(np.ptp(sites, axis=0)) / 10, dims / 2, dict(cov=cov, nu=nu)
    if form == "periodic":
        form, keywords = "temporal_gp", dict(cov="periodic", period=size / 2.7)
        distances, kernel = 2 * np.sin(np.pi * distances / keywords["period"]), _KERNELS["gaussian", None]
        median, shape = 1.0, 1.0
    elif dims == 1 and cov == "gaussian":
        distances = distances * 2**0.5
    elif count <= 16 and cov != "gaussian" and dice.twist("nngp", 0.4):
        keywords["approx"] = "nngp"
    elif cov != "exponential" and dice.twist("hsgp", 0.3):
        box = dice.pick([1.5, 3])
        keywords |= {
            "approx": "hsgp",
            "m": 20 if dims == 1 else 5,
            "c_boundary" if "svc" in form else "c": box,
        }
    design, w, label = np.eye(count)[codes], np.ones(part.n), f"gp({','.join(names)})"
    if form == "spatial_svc":
        w, by = part.multiplier()
        design, label, keywords["terms"] = (design - 1 / count) * w[:, None], f"{label}:{by}", [by]
    prior, given = (
        part.sd_prior(1.0),
        dice.scale_prior(median) if dice.twist("given lengthscale", 0.3) else None,
    )
    made = Made(
        form, names if dims == 2 else names[0], **keywords, prior_sigma=prior, prior_lengthscale=given
    )
    part.argument(form.partition("_")[0], made)

    def root(lengths):
        if "m" in keywords:
            return _waves(sites, keywords["m"], box, nu, lengths)
        return np.linalg.cholesky(
            kernel(distances / np.maximum(lengths, 1e-30)[:, None, None]) + 1e-8 * np.eye(count)
        )

    def frechet(u):
        rate = np.log(2) * (median / np.exp(u)) ** shape
        return np.log(shape * rate) - rate

    part.simulate(design @ root(np.array([median * dice.between(0.5, 8)]))[0])

    def build(model, scale):
        outer = Outer.positive(given, median) if given else Outer(frechet, np.exp, (np.log(median),) * 2, 1.5)
        length = model.add(outer, f"lengthscale_field[{label}]")
        sd = part.sd(model, scale, f"sigma_field[{label}]", prior, _rms(w))
        model.blocks.append(Block(part.name, design, lambda h: sd(h)[:, None, None] * root(length(h))))

    part.pending.append(build)


ANYWHERE = [random_effect, smooth]
TERMS = [*ANYWHERE * 4, surface, tensor, *[series, areal, process] * 3, trend_and_season, varying_in_time]
TERMS += [interaction] * 2
