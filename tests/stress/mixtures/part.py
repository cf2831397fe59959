"""A predictor that terms are dealt to, and the algebra that the dealers share."""

from dataclasses import dataclass, field

import numpy as np

from tests.stress.mixtures.model import WIDTH, Block, Outer, half_cauchy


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


def typical_sd(root):
    return np.exp(np.log(np.linalg.norm(root, axis=-1)).mean(axis=-1))


def standardised(x, rows=slice(None)):
    return (x - x[rows].mean()) / x[rows].std(ddof=1)


def inverse_root(precision):
    """Of the generalised inverse."""
    sizes, axes = np.linalg.eigh(precision)
    kept = sizes > 1e-11 * sizes.max()
    return axes[:, kept] / np.sqrt(sizes[kept])


def differences(size, order, cyclic=False):
    if cyclic:
        return np.linalg.matrix_power(np.roll(np.eye(size), 1, axis=1) - np.eye(size), order)
    return np.diff(np.eye(size), order, axis=0)


def by_level(indicators, design):
    return (indicators[:, :, None] * design[:, None]).reshape(len(design), -1)


def rms(x):
    return np.sqrt(np.mean(x**2))
