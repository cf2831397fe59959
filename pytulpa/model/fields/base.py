"""What each kind of field says of itself. `FieldTerm` makes a model's term of any of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pytulpa.approximation.latent_prior import Structure
from pytulpa.approximation.operators import Operator
from pytulpa.arrays import Floats, Ints
from pytulpa.formula.variables import Variables
from pytulpa.imports import scipy
from pytulpa.priors import Prior

MOST_CONSTRAINED = 20_000_000  # nodes times constraints, which are held as one dense matrix


@dataclass(frozen=True, eq=False)
class Hyper:
    """A hyperparameter, named ``<kind>_field[<label><suffix>]``. An SD with no prior gets the default."""

    kind: str  # "sigma", "rho" or "lengthscale"
    prior: Prior | None
    suffix: str = ""
    from_data: bool = False
    signed: bool = False  # the prior is on (value + 1) / 2


@dataclass(frozen=True, eq=False)
class Placement:
    """How some rows load on a field's nodes, which those that the fit lacks follow."""

    entries: tuple[tuple[Ints, Floats | None], ...] = ()  # each row's node and its weight; None for ones
    matrix: Floats | None = None  # (rows, the first nodes), for a dense design
    new: Floats = field(default_factory=lambda: np.empty(0))  # a row for each new node, as `extend` needs


class Field(ABC):
    """Normal values at nodes, with mean zero. `values` is its hyperparameters, (particles, len(hypers))."""

    dense = False  # whether its design or its precision is
    centred = False  # whether it leaves its level to the fixed effects

    @property
    @abstractmethod
    def hypers(self) -> tuple[Hyper, ...]: ...

    @property
    @abstractmethod
    def size(self) -> int: ...

    def describe(self) -> str:
        """A few words for the summary."""
        return f"{self.size:,} nodes"

    def node_names(self) -> list[str]:
        return [str(node + 1) for node in range(self.size)]

    @abstractmethod
    def structure(self) -> Structure:
        """One triangle of the precision."""

    @abstractmethod
    def precision(self, values: Floats) -> tuple[Floats, Floats]:
        """The structure's coefficients, (coefficients, particles), and the log determinant.

        That is of the precision restricted to where the constraints hold, in orthonormal coordinates.
        """

    @abstractmethod
    def typical_sds(self, values: Floats) -> Floats | float:
        """The typical marginal SD that each SD gives if it is one. It broadcasts against `values`.

        It may depend on the hyperparameters that are not SDs. The entries for those are not used.
        """

    @abstractmethod
    def place(self, variables: Variables) -> Placement:
        """For the fitted rows or new ones. A row that can have no value is refused."""

    def operator(self, values: Floats) -> tuple[Operator, Floats] | None:
        """As `precision`, if there is a quicker way to apply that than through its entries."""
        return None

    def constraints(self) -> Floats:
        """Independent rows, (constraints, size), whose products with the values are zero."""
        return np.empty((0, self.size))

    def priority(self) -> Ints:
        """For each node: the lower, the sooner the solver eliminates it."""
        return np.zeros(self.size, np.intp)

    def for_sampling(self, copies: int = 1) -> "Field":
        """The same field in the coordinates that suit a sampler of so many copies. `to_nodes` undoes them."""
        return self

    def at_nodes(self, nodes: Ints) -> "Field | None":
        """The same process in time with only these of its nodes, which include the first and the last."""
        return None

    def end_to_end(self, parts: Sequence["Field"]) -> "Field | None":
        """The precision of independent fields that `at_nodes` gave, unless it is only an SD's scaling."""
        return None

    def to_nodes(self, effects: Floats, inverse: bool = False) -> Floats:
        return effects

    def flat_columns(self, variables: Variables) -> dict[str, Floats]:
        """What it leaves to the fixed effects, but for its level. In a name, {} is the term's label."""
        return {}

    def units(self) -> tuple[pd.DataFrame, Placement]:
        """What its tables have a row for: their labels, and how they load on the nodes."""
        return pd.DataFrame({"label": self.node_names()}), Placement(((np.arange(self.size), None),))

    def unit_lines(self) -> dict[str, Floats]:
        """Those of `flat_columns` that its tables count as part of it, at the units."""
        return {}

    def extend(self, new: Floats, values: Floats, effects: Floats, rng: np.random.Generator | None) -> Floats:
        """Draw a placement's `new` nodes given the fitted `effects`. Without `rng`, give their mean."""
        raise NotImplementedError(f"{type(self).__name__} has no new nodes.")

    @abstractmethod
    def sample(self, rng: np.random.Generator, values: Floats) -> Floats:
        """Draw (particles, size)."""


def precision_matrix(structure: Structure, coefficients: Floats) -> "scipy.sparse.csr_array":
    """Both triangles, at one particle's coefficients."""
    first, second = structure.first, structure.second
    entries = coefficients[structure.coefficient] * structure.value / (1 + (first == second))
    half = scipy.sparse.csr_array((entries, (first, second)), (max(first.max(), second.max()) + 1,) * 2)
    return half + half.T


def structure_of(*matrices: "scipy.sparse.sparray | Floats") -> Structure:
    """Of a precision that is a sum of these symmetric matrices, each times a coefficient."""
    parts = [scipy.sparse.tril(scipy.sparse.coo_array(matrix), format="coo") for matrix in matrices]
    return Structure(
        np.concatenate([part.row for part in parts]).astype(np.intp),
        np.concatenate([part.col for part in parts]).astype(np.intp),
        np.repeat(np.arange(len(parts)), [part.nnz for part in parts]),
        np.concatenate([part.data for part in parts]).astype(float),
    )


def noise(rng: np.random.Generator | None, *shape: int) -> Floats:
    return np.zeros(shape) if rng is None else rng.standard_normal(shape)
