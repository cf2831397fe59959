"""Libraries that are imported at first use are safe to reach from several threads at once."""

import ast
import subprocess
import sys
from pathlib import Path

import pytulpa

FIRST_FITS = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import pytulpa as pt

cars, terms = pt.load_data("mtcars"), ["C(cyl, contr.sum)", "factor(cyl)", "ns(wt, 2)", "(1 | cyl)"]
together = threading.Barrier(len(terms))
sys.setswitchinterval(1e-4)

def fit(term):
    together.wait()
    return pt.tulpa(f"mpg ~ {term}", cars).N

with ThreadPoolExecutor(len(terms)) as pool:
    assert list(pool.map(fit, terms)) == [32] * len(terms)
"""


def unguarded(node, in_function=False):
    if isinstance(node, ast.With) and ast.unparse(node.items[0]) == "importing":
        return
    if isinstance(node, ast.Import | ast.ImportFrom) and (in_function or ast.unparse(node) == "import scipy"):
        yield ast.unparse(node)
    for child in ast.iter_child_nodes(node):
        yield from unguarded(child, in_function or isinstance(node, ast.FunctionDef))


def test_every_late_import_takes_the_lock():
    paths = Path(pytulpa.__file__).parent.rglob("*.py")
    found = [(path.name, line) for path in paths for line in unguarded(ast.parse(path.read_text("utf-8")))]
    assert found == [("imports.py", "import scipy")]


def test_first_fits_on_several_threads():
    subprocess.run([sys.executable, "-c", FIRST_FITS], check=True, timeout=300)


def test_a_first_fit_imports_no_more_than_it_needs():
    code = """
import gc, sys, pytulpa as pt
fit = pt.tulpa("mpg ~ wt", pt.load_data("mtcars"))
fit.update(". ~ 1").coef(), fit.logLik()
assert gc.isenabled()
print(*sys.modules)
assert "pytulpa" in type(fit.emmeans("wt").plot).__module__ and fit.loo().plot.__func__ is pt.plot
"""
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    unwanted = {f"pytulpa.{name}" for name in ("plots", "storage", "generics.effects", "generics.unseen")}
    unwanted |= {f"pytulpa.samplers.smc.{name}_bridge" for name in ("split", "swept")}
    assert not unwanted & set(loaded.stdout.split())


def test_a_file_with_a_field_opens_in_a_new_process(tmp_path):
    data, walk = pytulpa.load_data("mtcars"), pytulpa.temporal_rw1("carb")
    pytulpa.tulpa("mpg ~ wt", data, mode="laplace", temporal=walk).save(tmp_path / "a")
    code = f"import pytulpa; pytulpa.load_fit({str(tmp_path / 'a')!r}).temporal()"
    subprocess.run([sys.executable, "-c", code], check=True)
