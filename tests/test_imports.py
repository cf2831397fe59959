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
