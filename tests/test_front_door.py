"""`import crankscope`: its names, their docstrings, and the reference and notebook that show them."""

import ast
import doctest
import inspect
import json
import subprocess
import sys
import tomllib
from operator import attrgetter
from pathlib import Path

import pytest
from docstring_parser import numpydoc

import crankscope as cs
from docs import make_api

ROOT = Path(__file__).parents[1]
MODEL_METHODS = ("predict", "evaluate", "diagnose", "explain", "save")


def test_importing_loads_nothing_else():
    code = "import sys, crankscope; dir(crankscope); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "crankscope" in loaded and not {"diag_core", "numpy", "importlib.metadata"} & set(loaded)


def test_type_checkers_see_the_names_that_programs_get():
    module = ast.parse(inspect.getsource(cs))
    (branch,) = (node for node in module.body if isinstance(node, ast.If))
    seen = {}
    exec(compile(ast.Module(branch.body, []), "crankscope", "exec"), seen)
    seen = {
        name: value
        for name, value in seen.items()
        if name[0] != "_" and name not in ("read_record", "check_health", "engine_history", "list_engines")
    }
    assert seen == {name: getattr(cs, name) for name in cs.__all__}
    assert set(dir(cs)) == {*seen, "__version__"}


def test_the_version_is_the_projects():
    assert cs.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="'crankscope' has no attribute 'reed'"):
        cs.reed  # noqa: B018


@pytest.mark.parametrize("name", [*make_api.documented_names(), *(f"Model.{name}" for name in MODEL_METHODS)])
def test_every_parameter_is_documented(name):
    value = attrgetter(name)(cs)
    described = numpydoc.parse(inspect.getdoc(value)).params
    documented = {word.strip(" *") for item in described for word in item.arg_name.split(",")}
    assert {parameter.name for parameter in make_api.parameters(value)} - documented == set()


@pytest.mark.parametrize("name", make_api.documented_names())
def test_the_docstring_examples_run(name, in_examples):
    value = getattr(cs, name)
    tests = [test for test in doctest.DocTestFinder().find(value, name, globs={}) if test.examples]
    assert tests or inspect.isclass(value), "every function needs an example"
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert sum(runner.run(test).failed for test in tests) == 0


def test_the_api_reference_is_current():
    assert make_api.PAGE.read_text("utf-8") == make_api.render(), "run: python -m docs.make_api"


def test_the_notebook_runs_and_stores_no_output(in_examples):
    cells = json.loads((ROOT / "examples" / "tour.ipynb").read_text("utf-8"))["cells"]
    names = {}
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        assert cell["outputs"] == [] and cell["execution_count"] is None
        exec("".join(cell["source"]), names)
    assert names["diagnosis"].verdict == names["explanation"].verdict == "I19"
