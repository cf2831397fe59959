"""Random effects, and the odds of every kind of term.

A dealer adds its columns to the table, its words to the call and its blocks to the model.
"""

import numpy as np

from tests.stress.mixtures.fields import (
    areal,
    interaction,
    process,
    series,
    trend_and_season,
    varying_in_time,
)
from tests.stress.mixtures.model import Block, Outer
from tests.stress.mixtures.part import Part, by_level, standardised
from tests.stress.mixtures.smooths import smooth, surface, tensor

__all__ = ["ANYWHERE", "TERMS", "Part", "interaction", "random_effect"]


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
    design = by_level(members, np.column_stack([np.ones(part.n), x - (centre := 0 if first else x.mean())]))
    part.simulate(by_level(members, np.column_stack([np.ones(part.n), standardised(x)])))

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


ANYWHERE = [random_effect, smooth]
TERMS = [*ANYWHERE * 4, surface, tensor, *[series, areal, process] * 3, trend_and_season, varying_in_time]
TERMS += [interaction] * 2
