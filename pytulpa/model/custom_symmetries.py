"""What a custom likelihood cannot tell apart: components' order, factors' signs, a product's factors."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.model.custom_parameters import Parameters
from pytulpa.samplers.kernels.slide import Product

_MOST_CANDIDATES = 64  # sets of axes tried, for each length and kind

Axes = tuple[tuple[str, int], ...]  # parameters' names, with axes counted after the particles' own


@dataclass(frozen=True, eq=False)
class Symmetry:
    """Axes of one length that are shuffled together, or if `signs`, that change sign together."""

    parameters: Parameters
    axes: Axes
    length: int
    signs: bool

    def __call__(self, rng: np.random.Generator, theta: Floats) -> Floats:
        labels = np.tile(np.arange(self.length), (len(theta), 1))
        choice = rng.choice([-1, 1], labels.shape) if self.signs else rng.permuted(labels, axis=1)
        arrays = self.parameters.unpack(theta)
        for name, axis in self.axes:
            array = arrays[name]
            along = np.expand_dims(choice, [other for other in range(1, array.ndim) if other != axis])
            arrays[name] = array * along if self.signs else np.take_along_axis(array, along, axis)
        return np.concatenate([array.reshape(len(theta), -1) for array in arrays.values()], axis=1)


def find_symmetries(
    parameters: Parameters, log_lik: Callable[[Floats], Floats], probes: Floats
) -> list[Symmetry]:
    """For each length and kind, the largest set of axes that leaves `log_lik` at the `probes` unchanged."""
    rng, before = np.random.default_rng(0), log_lik(probes)

    def holds(symmetry: Symmetry) -> bool:
        images = symmetry(rng, probes)
        telling = np.isfinite(before) & (images != probes).any(axis=1)
        return bool(telling.any()) and np.allclose(log_lik(images)[telling], before[telling], 1e-6, 0)

    found: list[Symmetry] = []
    for length in sorted({length for shape in parameters.shapes.values() for length in shape}):
        for signs in (False, True):
            candidates = (
                Symmetry(parameters, axes, length, signs) for axes in _axis_sets(parameters, length)
            )
            found.extend(itertools.islice(filter(holds, candidates), 1))
    return found


def find_products(
    parameters: Parameters, log_lik: Callable[[Floats], Floats], probes: Floats
) -> list[Product]:
    """Pairs of parameters that `log_lik` sees only through their product, summed over an axis of each."""
    columns = {
        name: index[0].astype(int)
        for name, index in parameters.unpack(np.arange(probes.shape[1])[None]).items()
    }
    factors = [
        (name, np.moveaxis(index, axis, 0).reshape(index.shape[axis], -1))
        for name, index in columns.items()
        for axis in range(index.ndim)
    ] + [(name, index.reshape(1, -1)) for name, index in columns.items() if index.ndim == 1]
    pairs = (
        Product(left, right)
        for (one, left), (other, right) in itertools.combinations(factors, 2)
        if one != other and len(left) == len(right)
    )
    found, steps = [], np.full(len(probes), 0.3)
    for product in itertools.islice(pairs, _MOST_CANDIDATES):
        images = product.shifted(product.shifted(probes, 0, 0, steps)[0], 0, len(product.left) - 1, steps)[0]
        before, after = np.split(log_lik(np.concatenate([probes, images])), 2)
        telling = np.isfinite(before)
        if telling.any() and np.allclose(after[telling], before[telling], 1e-6, 0):
            found.append(product)
    return found


def _axis_sets(parameters: Parameters, length: int) -> Iterator[Axes]:
    axes = [
        (name, axis)
        for name, shape in parameters.shapes.items()
        for axis, size in enumerate(shape, 1)
        if size == length
    ]
    sets = (itertools.combinations(axes, count) for count in range(len(axes), 0, -1))
    return itertools.islice(itertools.chain.from_iterable(sets), _MOST_CANDIDATES)
