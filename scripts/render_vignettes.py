"""Run vignettes/<name>.py, and write vignettes/<name>.md with its prose, code, output and figures."""

import argparse
import contextlib
import io
import re
import sys
import tempfile
import types
import warnings
from dataclasses import dataclass
from pathlib import Path

from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from PIL import Image

VIGNETTES = Path(__file__).resolve().parents[1] / "vignettes"


@dataclass(frozen=True)
class Cell:
    prose: bool
    text: str
    line: int  # the number of lines above it in the script


def cells_of(script: str) -> list[Cell]:
    """Split a script in percent format. Its docstring is for readers of the source, and is left out."""
    cells = []
    docstring = re.match(r'""".*?"""', script, re.DOTALL)
    start, prose = docstring.end() if docstring else 0, False
    for marker in re.finditer(r"^# %%(.*)|\Z", script, re.MULTILINE):
        body = script[start : marker.start()].lstrip("\n")
        text = re.sub(r"^# ?", "", body, flags=re.MULTILINE) if prose else body
        if text.strip():
            cells.append(Cell(prose, text.rstrip(), script.count("\n", 0, marker.start() - len(body))))
        start, prose = marker.end(), "[markdown]" in (marker[1] or "")
    return cells


def fenced(language: str, text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def small_png(figure: Figure, dpi: int = 90) -> bytes:
    """A plot has few colours, so a palette makes its file several times smaller."""
    full, small = io.BytesIO(), io.BytesIO()
    figure.savefig(full, format="png", dpi=dpi, bbox_inches="tight")
    Image.open(full).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
        small, "png", optimize=True
    )
    return small.getvalue()


def output_of(cell: Cell, script: Path, namespace: dict) -> str:
    """What a cell prints, with its warnings in their place."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        warnings.showwarning = lambda message, category, *_: print(f"{category.__name__}: {message}")
        exec(compile("\n" * cell.line + cell.text, script, "exec"), namespace)
    return "\n".join(line.rstrip() for line in printed.getvalue().splitlines()).strip("\n")


def render(script: Path) -> None:
    """Nothing is written unless the whole script runs."""
    parts, figures, topic = [], {}, script.stem
    own, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
    try:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), warnings.catch_warnings():
            for cell in cells_of(script.read_text(encoding="utf-8")):
                if cell.prose:
                    parts.append(cell.text)
                    topic = [topic, *re.findall(r"^#+ (.*)", cell.text, re.MULTILINE)][-1]
                    continue
                parts.append(fenced("python", cell.text))
                if output := output_of(cell, script, vars(sys.modules["__main__"])):
                    parts.append(fenced("text", output))
                for number in plt.get_fignums():
                    name = f"figures/{script.stem}-{len(figures) + 1}.png"
                    figures[name] = small_png(plt.figure(number))
                    parts.append(f"![{topic}]({name})")
                plt.close("all")
    finally:
        sys.modules["__main__"] = own
    parts.append(f"*Made from [{script.name}]({script.name}) by `scripts/render-vignettes {script.stem}`.*")
    for stale in script.parent.glob(f"figures/{script.stem}-[0-9]*.png"):
        stale.unlink()
    for name, content in figures.items():
        (script.parent / "figures").mkdir(exist_ok=True)
        (script.parent / name).write_bytes(content)
    script.with_suffix(".md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def main() -> None:
    known = sorted(script.stem for script in VIGNETTES.glob("*.py"))
    parser = argparse.ArgumentParser(prog="scripts/render-vignettes", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(known)}")
    names = [Path(name).stem for name in parser.parse_args().names] or known
    if unknown := set(names) - set(known):
        parser.error(f"no vignette {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    plt.switch_backend("Agg")
    for name in names:
        render(VIGNETTES / f"{name}.py")
        print(f"vignettes/{name}.md")


if __name__ == "__main__":
    main()
