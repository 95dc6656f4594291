"""The public documentation, and the rules on imports that import-linter cannot state."""

import ast
import doctest
import inspect
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import numpy as np
import pytest
from conftest import ROOT

import howsure
from howsure import kernels

SOURCES = sorted((ROOT / "models" / "howsure").rglob("*.py"))
HEAVY = {"arviz_plots", "arviz_stats", "chardet", "dask", "h5py", "jinja2", "joblib", "matplotlib", "nutpie", "pyarrow"}
HEAVY |= {"numba"}
HEAVY |= {"pymc", "pytensor", "python_calamine", "regex", "rich", "scipy", "sklearn", "threadpoolctl", "xarray"}


def public():
    tops = {name: getattr(howsure, name) for name in howsure.__all__}
    tops |= {f"kernels.{name}": getattr(kernels, name) for name in kernels.__all__}
    for name, value in tops.items():
        if not inspect.ismodule(value):
            yield name, value
        if inspect.isclass(value) and not issubclass(value, kernels.Kernel):
            for member, method in inspect.getmembers(value, inspect.isroutine):
                if not member.startswith("_") and (getattr(method, "__module__", None) or "").startswith("howsure"):
                    yield f"{name}.{member}", method


@pytest.mark.parametrize(("name", "value"), list(public()), ids=[name for name, _ in public()])
def test_help_explains_every_parameter_with_an_example_that_runs(name, value, tmp_path, monkeypatch):
    text = inspect.getdoc(value) or ""
    if value is not howsure.InputError:
        explained = re.findall(r"^\*{0,2}(\w+)(?: : .*)?\n    \S", text.partition("Parameters\n---")[2], re.MULTILINE)
        assert set(inspect.signature(value).parameters) - {"self"} <= set(explained)
    monkeypatch.chdir(tmp_path)
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, name, None, None))
    assert result.attempted and not result.failed


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            own = [f"{node.module}.{alias.name}" for alias in node.names]
            yield from [name for name in own if source_of(name).exists()] or [node.module]


def source_of(module):
    return (ROOT / "models").joinpath(*module.split(".")).with_suffix(".py")


def loads_a_heavy_library(module):
    if not module.startswith("howsure."):
        return module.partition(".")[0] in HEAVY
    top = [
        node for node in ast.parse(source_of(module).read_text()).body if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    names = [name for node in top for name in imported(node)]
    return any(
        name.partition(".")[0] in HEAVY - {"scipy"} or name.endswith((".recursions", ".reader")) for name in names
    )


def test_an_import_inside_a_function_is_for_a_heavy_library():
    found = [
        (path.name, name)
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.FunctionDef) and path.name != "upward.py"
        for name in imported(node)
        if not loads_a_heavy_library(name)
    ]
    assert found == []


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {
        re.match(r"[\w-]+", each)[0] for each in project["dependencies"] + project["optional-dependencies"]["dask"]
    }
    used = {name.partition(".")[0] for path in SOURCES for name in imported(ast.parse(path.read_text()))}
    owners = packages_distributions()
    needed = {owners[name][0].lower().replace("_", "-") for name in used - sys.stdlib_module_names - {"howsure"}}
    assert needed <= declared


def test_default_fits_compile_nothing():
    script = """
import sys
from howsure import GaussianProcess, NaiveBayes, report
for fit in (GaussianProcess().fit([[0], [1], [3]], [1, 2, 0]), NaiveBayes().fit([[0.5], [1], [3]], [0, 0, 1])):
    fit.idata_, report(fit, full=False)
assert not {"pymc", "pytensor", "nutpie"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_scipy_still_has_the_routines_that_the_solver_calls_directly():
    from scipy.linalg import cython_blas, cython_lapack

    from howsure.gp.solvers import lapack

    moved = "SciPy has moved or changed its private table of routines. Mend gp/solvers/lapack.py."
    for name, arguments in lapack.ROUTINES.items():
        table = getattr(cython_blas if name in ("dtrsm", "dtrmm") else cython_lapack, "__pyx_capi__", {})
        assert name in table and lapack.signature(table[name]).count(b"*") == arguments, moved
    K = np.cov(np.random.default_rng(0).normal(size=(70, 200)))
    factors = K[None].copy()
    assert lapack.factor(factors).all(), moved
    np.testing.assert_allclose(np.triu(lapack.invert(factors)[0]), np.triu(np.linalg.inv(K)), atol=1e-9, err_msg=moved)
