"""Figures, panels and labels."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.errors import InputError, InputTypeError
from pytulpa.imports import importing
from pytulpa.plots.smoothing import heavy_tailed, wants_log

Axes = Any  # matplotlib's, which is not imported until it is needed

MAIN, ALERT, FAINT = "C0", "C3", "0.6"
MOST_PANELS = 48
_PANEL = (2.7, 1.9)  # inches


def pyplot() -> Any:
    try:
        with importing:
            from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib, the `plot` extra: pip install matplotlib.") from error
    return pyplot


def ink() -> str:
    """The colour of observed data: that of text, so that it shows under a dark style too."""
    return pyplot().rcParams["text.color"]


def panels(ax: Any, count: int, size: tuple[float, float] = _PANEL, across: int | None = None) -> list[Axes]:
    """Check the caller's axes, or make a figure of `count` panels, each of `size` inches."""
    plt = pyplot()
    if ax is not None:
        given = list(np.ravel(np.array(ax, dtype=object)))
        if not all(isinstance(each, plt.Axes) for each in given):
            raise InputTypeError(
                f"`ax` must be matplotlib Axes, or an array of them; got {type(ax).__name__}."
            )
        if len(given) < count:
            raise InputError(
                f"This plot has {count} panels, and `ax` holds {len(given)}. Pass more axes, or choose "
                "fewer panels with `term`."
            )
        return given[:count]
    across = across or (count if count <= 3 else min(math.ceil(math.sqrt(count)), 5))
    down = math.ceil(count / across)
    figure = plt.figure(figsize=(max(size[0] * across, 4.5), max(size[1] * down, 2.4)), layout="constrained")
    grid = figure.add_gridspec(down, across)
    made = [figure.add_subplot(grid[divmod(k, across)]) for k in range(count)]
    for each in made:
        each.spines[["top", "right"]].set_visible(False)
        each.tick_params(labelsize="small")
    return made


def one_panel(ax: Any, size: tuple[float, float] = (6.0, 3.6)) -> Axes:
    return panels(ax, 1, size)[0]


def returned(axes: Sequence[Axes]) -> Any:
    """As ``plt.subplots``: one Axes, or an array of several."""
    return axes[0] if len(axes) == 1 else np.array(axes, dtype=object)


def literal(name: object, width: int = 30, lines: int = 3) -> str:
    """A user's text as a label: wrapped, cut in the middle if too long, and never read as mathematics."""
    text = " ".join("".join(c if c.isprintable() else " " for c in str(name)).split())
    if len(text) > width * lines:
        half = (width * lines - 1) // 2
        text = f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"
    wrapped = re.findall(rf".{{1,{width}}}(?:$|(?<=[ ,:_]))|.{{1,{width}}}", text)
    if len(wrapped) > lines:
        wrapped = [text[start : start + width] for start in range(0, len(text), width)]
    text = "\n".join(line.strip() for line in wrapped)
    return text.replace("$", r"\$") if pyplot().rcParams["text.parse_math"] else text


def heading(ax: Axes, text: object, width: int = 30) -> None:
    ax.set_title(literal(text, width), fontsize="medium")


def legend(ax: Axes, handles: Sequence[Any], labels: Iterable[object], **options: Any) -> None:
    # matplotlib drops a label that starts with an underscore, so the texts are set afterwards.
    box = ax.legend(handles, ["-"] * len(handles), fontsize="small", frameon=False, **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(literal(label, 32, 2))


def without_repeated_legends(axes: Sequence[Axes]) -> None:
    """A legend that is the same in every panel stays only in the first."""
    boxes = [ax.get_legend() for ax in axes if ax.get_legend()]
    if len({tuple(text.get_text() for text in box.get_texts()) for box in boxes}) == 1:
        for box in boxes[1:]:
            box.remove()


def name_ticks(ax: Axes, names: Sequence[object], most: int = 40) -> None:
    """Label the x positions 0, 1, ..., slanting the names where they would collide."""
    step = math.ceil(len(names) / most)
    shown = [literal(name, 24, 1) for name in names[::step]]
    inches = ax.bbox.width / ax.figure.dpi
    crowded = len(shown) * (max(map(len, shown)) + 1) > 13 * inches
    slant = dict(
        rotation=90 if len(shown) > 5 * inches else 45, ha="right", va="center", rotation_mode="anchor"
    )
    ax.set_xticks(range(0, len(names), step), shown, **(slant if crowded else {}))
    ax.set_xlim(-0.6, len(names) - 0.4)


def tame_y(ax: Axes, values: Floats) -> None:
    """Show every value, on a scale that keeps the bulk in sight when a few lie far out."""
    if wants_log(values):
        ax.set_yscale("log")
    elif heavy_tailed(values):
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(np.nanquantile(np.abs(values), 0.8) or 1)))
    few_ticks(ax.yaxis, 6)


def few_ticks(axis: Any, count: int = 4, integer: bool = False) -> None:
    with importing:
        from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, ScalarFormatter

    if axis.get_scale() == "linear":
        axis.set_major_locator(MaxNLocator(count, steps=[1, 2, 5, 10], integer=integer))
        axis.set_major_formatter(formatter := ScalarFormatter())
        formatter.set_powerlimits((-3, 5))
    elif axis.get_scale() == "symlog":
        axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    else:
        decades = np.ptp(np.log10(axis.get_view_interval()))
        subs = (1, 2, 5) if decades < 1.4 else (1, 3) if decades < 2.2 else (1,)
        axis.set_major_locator(LogLocator(subs=subs, numticks=9 if len(subs) > 1 else count + 1))
        axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
        axis.set_tick_params(which="minor", label1On=False)


def date_ticks(ax: Axes, count: int) -> None:
    with importing:
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=count // 2, maxticks=count + 2))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def number(value: float, digits: int = 3) -> str:
    """To `digits` significant digits, with an exponent only where that is shorter."""
    text = f"{value:.{digits}g}"
    return f"{float(text):.0f}" if 10**digits <= abs(float(text)) < 1e5 else text


def words(value: Any) -> str:
    """A value from the data, in short."""
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if value % 1 == 0 and abs(float(value)) < 1e15 else f"{value:.4g}"
    return str(value).removesuffix(" 00:00:00")


def percent(level: float) -> str:
    return f"{100 * level:g}%"
