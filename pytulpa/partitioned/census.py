"""The pass that checks every row, and sums what the default priors are made from."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, qr_root
from pytulpa.families.base import Family
from pytulpa.families.rows import Rows
from pytulpa.formula import Design, Recipe
from pytulpa.formula.evaluate import Evaluator
from pytulpa.likelihood.predictor import LinearPredictor
from pytulpa.likelihood.summary import Request, Summary
from pytulpa.linalg.geometry import Geometry, triangular_root
from pytulpa.model.weights import WeightSums
from pytulpa.partitioned.recombination import Responses
from pytulpa.partitioned.table import BLOCK_ROWS, added

_BLOCK_CELLS = 2**22  # of the model matrix that a task holds at one time: 32 MB
_SPARE_SHARE, _SPARE_ROWS = 2, 20  # over a block's share of the pilot, which chance then hardly exceeds


def block_rows(design: Design) -> int:
    return min(_BLOCK_CELLS // (1 + sum(len(part.names) for part in design.parts.values())), BLOCK_ROWS)


def complete_rows(recipe: Recipe, frame: pd.DataFrame) -> tuple[pd.DataFrame, Design | None]:
    """Drop the rows that lack a value, and give the design of any that are left."""
    design, evaluator = recipe.apply(frame, response=True), Evaluator(frame, recipe.memory)
    lacking = np.zeros(len(frame), bool) if design.incomplete is None else design.incomplete.copy()
    for node in recipe.structure.removed_variables():
        is_column = node.kind == "name" and node.value in frame
        lacking |= frame[node.value].isna().to_numpy() if is_column else evaluator.variable(node).missing()
    if not lacking.any():
        return frame, design
    return frame[~lacking], None if lacking.all() else recipe.apply(frame[~lacking], response=True)


@dataclass(frozen=True, eq=False)
class Totals:
    """Of the complete rows."""

    weights: WeightSums
    responses: Responses
    roots: dict[str, Floats]  # by part: R of the weighted columns and then the constant
    digest: int  # of what the likelihood is a density of, in any order of the rows

    def __add__(self, other: "Totals") -> "Totals":
        roots = {part: qr_root(np.vstack([root, other.roots[part]])) for part, root in self.roots.items()}
        digest = (self.digest + other.digest) % 2**64
        return Totals(self.weights + other.weights, self.responses + other.responses, roots, digest)

    def agrees(self, other: "Totals") -> bool:
        """Whether they are of the same rows, however those were partitioned."""
        for part, root in self.roots.items():
            sizes = np.linalg.norm(root, axis=0) + np.finfo(float).tiny
            ours, theirs = root / sizes, other.roots[part] / sizes
            if not np.allclose(ours.T @ ours, theirs.T @ theirs, rtol=0, atol=1e-10):
                return False
        return self.digest == other.digest

    def in_few_rows(self, design_of: Callable[[int], Design]) -> tuple[Design, Rows]:
        """Made-up rows whose responses, and whose columns' means and covariances, are the table's.

        The heaviest of the recombined rows is split into sigma points (Julier and Uhlmann 1997), and the
        others have the columns' means. `design_of` gives any design of so many rows.
        """
        weights, count = self.responses.rows.weights, max(map(len, self.roots.values()))
        heaviest = weights.argmax()
        few = self.responses.take(np.append(np.full(2 * count - 1, heaviest), np.arange(len(weights))))
        split = np.append(np.arange(2 * count - 1), 2 * count - 1 + heaviest)
        few.rows.weights[split] /= 2 * count
        design = design_of(len(few.rows.y))
        parts = design.parts
        for part, root in self.roots.items():
            geometry = Geometry(*(each / np.linalg.norm(root[:, -1]) for each in (root[:, :-1], root[:, -1])))
            steps = geometry.centred * math.sqrt(count * weights.sum() / weights[heaviest])
            matrix = np.asfortranarray(np.tile(geometry.means, (len(few.rows.y), 1)))
            matrix[split[: 2 * len(steps)]] += np.vstack([steps, -steps])
            parts[part] = dataclasses.replace(parts[part], matrix=matrix, offset=few.offsets.get(part))
        return design.with_parts(parts), few.rows


@dataclass(frozen=True, eq=False)
class Census:
    n_rows: int
    totals: Totals | None  # None without a complete row
    pilot: Summary | None  # its predictors are the parts, with all their columns

    def __add__(self, other: "Census") -> "Census":
        totals, pilot = added(self.totals, other.totals), added(self.pilot, other.pilot)
        return Census(self.n_rows + other.n_rows, totals, pilot)


@dataclass(frozen=True, eq=False)
class CensusTaker:
    recipe: Recipe
    family: Family
    pilot: Request | None = None
    n_rows: int = 0  # of the table, for each block's share of the pilot

    def __call__(self, frame: pd.DataFrame, key: int) -> Census:
        if (design := complete_rows(self.recipe, frame)[1]) is None:
            return Census(len(frame), None, None)
        rows, parts, ones = self.family.read(design), design.parts, np.ones(len(design.index))
        offsets = {part: own.offset for part, own in parts.items() if own.offset is not None}
        totals = Totals(
            WeightSums.of(design, rows),
            Responses(rows, offsets, self.family.categorical).reduced(),
            {part: triangular_root(own.matrix, ones, rows.weights) for part, own in parts.items()},
            _digest(rows.take(rows.weights > 0), self.family),
        )
        return Census(len(frame), totals, self._pilot(design, rows, key))

    def _pilot(self, design: Design, rows: Rows, key: int) -> Summary | None:
        """Half is drawn by how far out a row is, since a rare level that it missed would cost a pass."""
        if (request := self.pilot) is None or not (used := rows.weights > 0).any():
            return None
        parts = design.parts.values()
        predictor = LinearPredictor(tuple(own.matrix for own in parts), tuple(own.offset for own in parts))
        outlying, columns = np.zeros(len(used)), [rows.y, *(x for own in parts for x in own.matrix.T)]
        for column in columns:
            squares = np.square(column - column.mean())
            outlying += squares / (squares.mean() * len(columns) or 1.0)
        sizes = rows.weights * (1 + outlying)
        uniforms = request.uniforms(key, len(used))
        if not used.all():
            predictor, rows, sizes, uniforms = (
                predictor.take(used),
                rows.take(used),
                sizes[used],
                uniforms[used],
            )
        # Without weights a block's share is known, and it need not send as many rows as the whole pilot has.
        share = min(_SPARE_SHARE * len(used) / self.n_rows, 1) if design.weights is None else 1
        own = Summary(
            int(share * request.capacity) + _SPARE_ROWS, len(sizes), None, predictor, rows, sizes, uniforms
        )
        return dataclasses.replace(own.trimmed(), capacity=request.capacity)


def _digest(rows: Rows, family: Family) -> int:
    y = np.where(rows.censored, 0.0, rows.y)
    if family.levels is not None:
        y = pd.util.hash_array(np.array(family.levels, object))[y.astype(np.intp)]
    trials = np.ones(len(y)) if rows.trials is None else rows.trials
    # Adding zero makes a negative zero plain.
    columns = [y if family.levels else y + 0.0, rows.weights, trials]
    columns += [each + 0.0 for each in (rows.lower, rows.upper) if each is not None]
    hashes = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns)), copy=False), index=False)
    return int(hashes.to_numpy().sum())
