"""Dealers of fields in time and space, each from its definition in the manual."""

import numpy as np
from scipy import linalg, spatial, stats

from tests.stress import grid
from tests.stress.mixtures.model import Block, Made, Outer
from tests.stress.mixtures.part import by_level, differences, inverse_root, rms, standardised, typical_sd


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
            steps = differences(size, order, True)
        elif order == 1:
            steps = differences(size, 1) / np.sqrt(gaps)[:, None]
        else:
            steps = (
                np.diff(differences(size, 1) / gaps[:, None], axis=0)
                / np.sqrt((gaps[1:] + gaps[:-1]) / 2)[:, None]
            )
        return inverse_root(steps.T @ steps)


def _walk(part, times, order, prior, cyclic=False, groups=None, slope=None):
    root, label = times.walk(order, cyclic), f"rw{order}({times.name})"
    (members, group), (w, by) = groups or (np.ones((part.n, 1)), ""), slope or (np.ones(part.n), "")
    label += f":{by}" * bool(by)
    part.scaled(label, by_level(members, times.at @ root) * w[:, None], prior, typical_sd(root) * rms(w))
    if order == 2 and not cyclic:
        for level, own in zip("abc", members.T, strict=False):
            part.columns[f"{label}.linear" + f":{group}{level}" * bool(group)] = (
                standardised(times.positions) * own * w
            )
    if group:
        part.levels(members, group)


def _autoregression(part, times, prior, members=None, slope=None):
    (w, by), lags = slope or (np.ones(part.n), ""), times.nodes[:, None] - times.nodes
    label, members = (
        f"ar1({times.name})" + f":{by}" * bool(by),
        np.ones((part.n, 1)) if members is None else members,
    )
    design = by_level(members, times.at - bool(by) / len(lags)) * w[:, None]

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
            model, scale, f"sigma_field[{label}]", prior, lambda h: rms(w) / np.sqrt(1 - rho(h) ** 2)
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
        prior = part.sd_prior(typical_sd(times.walk(int(form[-1]), cyclic)))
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
    steps = differences(period, 1, True)
    root = inverse_root(steps.T @ steps)
    part.scaled(f"season({times.name})", root[times.positions.astype(int) % period], prior, typical_sd(root))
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
        self.root = inverse_root(np.diag(self.degrees) - self.w)


def _areal(part, areas, form):
    prior, label = part.sd_prior(1.0), f"{form}({areas.name})"
    keywords = dict(group_var=areas.name, prior_sigma=prior, proper=form == "car" or None)
    part.argument("spatial", Made("spatial_bym2" if form == "bym2" else "spatial_car", areas.w, **keywords))
    if form == "icar":
        return part.scaled(label, areas.at @ areas.root, prior, typical_sd(areas.root))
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
        unit = (lambda h: typical_sd(axes * sds(rho(h))[:, None])) if form == "car" else 1.0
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
        label,
        by_level(times.at @ in_time, areas.at @ in_space),
        prior,
        typical_sd(in_time) * typical_sd(in_space),
    )
    if kind in ("II", "IV") and order == 2:
        part.scaled(
            f"{label}.linear",
            areas.at @ linalg.orth(in_space) * standardised(times.positions)[:, None],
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
        sd = part.sd(model, scale, f"sigma_field[{label}]", prior, rms(w))
        model.blocks.append(Block(part.name, design, lambda h: sd(h)[:, None, None] * root(length(h))))

    part.pending.append(build)
