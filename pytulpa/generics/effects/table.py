"""The table that every effect is returned in, which keeps its draws."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools, Floats, Ints, distinct_names
from pytulpa.errors import InputError, InputTypeError, check_choice, listing, warn
from pytulpa.generics.effects.variables import label_of
from pytulpa.imports import Deferred
from pytulpa.model.estimability import NullSpace
from pytulpa.results import html_block, paragraphs

SUMMARY = ("estimate", "std.error", "conf.low", "conf.high", "pd")


@dataclass(frozen=True, eq=False)
class Source:
    """What a table was summarised from. Arrays have a row for each of its rows."""

    draws: Floats  # (rows, draws)
    tails: tuple[float, float]
    quantity: str  # what the estimates are, for an axis
    notes: tuple[str, ...] = ()
    null: float | None = None  # the value of no effect, if the rows are effects. It is 1 for ratios
    within: tuple[str, ...] = ()  # the labels that contrasts hold fixed
    linear: Floats | None = None  # the draws on the scale where contrasts are taken, if that is another
    ratio: str | None = None  # what the exponential of such a contrast is, if it is to be shown so
    # For rows that are linear in the coefficients: the sums of the model matrix, and of the constant.
    aliasing: tuple[tuple[NullSpace, Floats, Floats], ...] = field(default=())
    groups: tuple[str, ...] = ()  # columns that name groups, so are no scale even if they are numbers

    def estimable(self) -> Bools:
        found = np.ones(len(self.draws), bool)
        for space, columns, constant in self.aliasing:
            found &= space.estimable(columns, constant[:, None])  # type: ignore[arg-type]
        return found


class Effects(pd.DataFrame):
    """Labels, then `estimate`, `std.error`, `conf.low`, `conf.high` and `pd`.

    It is a DataFrame that keeps its draws, also when its rows are picked or sorted. `pairs`, `contrast`,
    `hypothesis`, `posterior_draws` and `plot` take one, and are its methods too.
    """

    _metadata: ClassVar[list[str]] = ["_source", "_keys"]
    _source: Source | None = None
    _keys: pd.MultiIndex | None = None

    plot = Deferred("pytulpa.plots.generic").table_plot

    @property
    def _constructor(self) -> type["Effects"]:
        return Effects

    @classmethod
    def of(cls, labels: pd.DataFrame, source: Source, reasons: Sequence[tuple[Bools, str]] = ()) -> "Effects":
        """Summarise the draws. Rows that are flagged in `reasons`, or have undefined draws, warn."""
        draws, null = source.draws, source.null or 0.0
        with np.errstate(all="ignore"):
            # The mean of a ratio depends on which way up it is taken, and often does not exist.
            centre = np.median(draws, axis=1) if null == 1 else draws.mean(axis=1)
            spread = draws.std(axis=1, ddof=1) if draws.shape[1] > 1 else np.full(len(draws), np.nan)
            limits = np.quantile(draws, source.tails, axis=1)
        sign = np.maximum((draws > null).mean(axis=1), (draws < null).mean(axis=1))
        sign = np.where(np.isnan(draws).any(axis=1), np.nan, np.maximum(sign, 0.5))
        labels = labels.reset_index(drop=True).set_axis(label_names(labels.columns), axis=1)
        table = cls(labels.assign(**dict(zip(SUMMARY, (centre, spread, *limits, sign), strict=True))))
        table._source, table._keys = source, _keys_of(table)
        unexplained = ~np.isfinite(draws).all(axis=1)
        for flagged, reason in (*reasons, (unexplained, _UNDEFINED)):
            if (rows := flagged & unexplained).any():
                warn(f"The result is not a number for {listing(row_names(labels[rows]), 5)}: {reason}")
            unexplained = unexplained & ~flagged
        return table

    @property
    def _notes(self) -> tuple[str, ...]:
        return self._source.notes if self._source is not None and self.is_result() else ()

    def is_result(self) -> bool:
        """Whether these are still rows of the table as it was made, so that they have draws."""
        return self._places() is not None

    def _places(self) -> Ints | None:
        if self._keys is None or not (len(self) and self.columns.is_unique and set(SUMMARY[:4]) <= set(self)):
            return None
        first = np.flatnonzero(~self._keys.duplicated())
        places = self._keys[first].get_indexer(_keys_of(self))
        return first[places] if (places >= 0).all() else None

    def __repr__(self) -> str:
        most = pd.get_option("display.max_rows")
        table = self.to_string(max_rows=most, min_rows=most, show_dimensions="truncate")
        return "\n".join([table, *self._notes])

    def _repr_html_(self) -> str:
        table = self.to_html(escape=True, border=0, max_rows=pd.get_option("display.max_rows"))
        return html_block(table, paragraphs(*self._notes))


INESTIMABLE = (
    "it cannot be estimated, since the fitted data have no such combination of predictors, as in an empty "
    "cell of a * b."
)
INCOMPLETE = "some of its rows have missing values. Drop those from `newdata`."
_UNDEFINED = (
    "at some draws it is infinite or undefined, as where a linear predictor leaves its link's domain."
)


def interval_note(what: str, tails: tuple[float, float], ratio: bool = False) -> str:
    centre = "medians" if ratio else "means"
    return f"{what[0].upper()}{what[1:]}: posterior {centre}, with {interval_size(tails)}."


def interval_size(tails: tuple[float, float]) -> str:
    return f"{100 * (tails[1] - tails[0]):.6g}% intervals"


def label_names(names: Sequence[str]) -> list[str]:
    """A column of the data may have the name of one of ours. The later one gets a suffix."""
    return list(distinct_names([*SUMMARY, *names])[len(SUMMARY) :])


def row_names(labels: pd.DataFrame) -> list[str]:
    """Name each row by its labels. A bare number is given its column's name, as emmeans does."""
    columns = []
    for name, column in labels.items():
        texts = [label_of(value) for value in column]
        numeric = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce").notna().all()
        columns.append([f"{name}{text}" for text in texts] if numeric else texts)
    return [" ".join(parts) for parts in zip(*columns, strict=True)] if columns else ["overall"] * len(labels)


def _keys_of(table: pd.DataFrame) -> pd.MultiIndex:
    """Rows are known by their numbers, which survive a new index. Those without any, by their labels too."""
    blank = table["estimate"].isna().to_numpy()
    names = np.full(len(table), "", object)
    names[blank] = [" ".join(map(label_of, row)) for row in labels_of(table)[blank].to_numpy(object)]
    return pd.MultiIndex.from_arrays([table["estimate"], table["std.error"], names])


def labels_of(table: pd.DataFrame) -> pd.DataFrame:
    """The columns before `estimate`, after any that were made the index."""
    labels = pd.DataFrame(table).iloc[:, : table.columns.get_loc("estimate")]
    return labels.reset_index(
        [name for name in labels.index.names if name is not None and name not in labels]
    )


def source_of(result: Any, caller: str) -> tuple[Source, Ints]:
    """Give what a table came from, and where its present rows are in that."""
    if not isinstance(result, Effects) or result._source is None or result._keys is None:
        raise InputTypeError(
            f"{caller}() needs a table as emmeans(), emtrends(), avg_predictions(), avg_comparisons(), "
            f"avg_slopes() or hypothesis() gave it, or some of its rows; got {type(result).__name__}."
        )
    if (places := result._places()) is not None:
        return result._source, places
    raise InputError(
        f"{caller}() finds a row's draws by its `estimate` and `std.error`, and this table has no rows, or "
        "its estimates were changed or dropped. Use the table as it was returned, or some of its rows."
    )


def posterior_draws(result: pd.DataFrame, shape: str = "long") -> Any:
    """The draws behind a table of effects, as marginaleffects' function of this name.

    Parameters
    ----------
    result : Effects
        From `emmeans`, `pairs`, `contrast`, `hypothesis` or an ``avg_`` function, or some of its rows.
    shape : {"long", "DxP", "PxD"}
        A DataFrame with `drawid`, `draw` and the row's labels; or an array of draws by rows, or of rows
        by draws.

    Examples
    --------
    >>> from pytulpa import emmeans, load_data, posterior_draws, tulpa
    >>> means = emmeans(tulpa("breaks ~ tension", load_data("warpbreaks")), "tension")
    >>> list(posterior_draws(means)), posterior_draws(means, "DxP").shape
    (['drawid', 'draw', 'tension'], (1000, 3))
    """
    source, rows = source_of(result, "posterior_draws")
    draws = source.draws[rows]
    if check_choice("shape", shape, ("long", "DxP", "PxD")) != "long":
        return draws.T if shape == "DxP" else draws
    drawid, row = np.divmod(np.arange(draws.size), len(rows))
    labels = labels_of(result).iloc[row].reset_index(drop=True)
    long = pd.concat([pd.DataFrame({"drawid": drawid, "draw": draws.T.ravel()}), labels], axis=1)
    return long.set_axis(distinct_names(long.columns), axis=1)
