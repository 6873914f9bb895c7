"""Imports run one way."""

import ast
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
MAY_USE = {
    "io": set(),
    "batch": {"io"},
    "factors": {"io"},
    "rft": {"io"},
    "calibration": {"io", "factors"},
    "warp": {"io", "rft"},
    "inference": {"io", "rft", "warp"},
    "explain": {"io", "factors", "inference"},
    "datasets": {"io", "factors", "rft"},
    "nets": {"io", "factors", "datasets"},
    "viz": {"io", "factors", "calibration", "rft", "warp", "inference"},
    "explorer": {"io", "factors", "calibration", "inference", "explain", "loading", "viz"},
    "loading": {"io", "factors", "calibration", "warp"},
}
# Released calls that lead upward; each imports only when it is called.
UPWARD = {
    ("uqlib/inference/result.py", "viz"),  # result.plot()
    ("uqlib/viz/__init__.py", "explorer"),  # uq.viz.Explorer
    ("uqlib/datasets.py", "nets"),  # the shipped networks' predictions
    ("uqlib/calibration/_inputs.py", "loading"),  # a folder of saved models
}


def names_imported(file):
    package = ".".join(file.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        names = [alias.name for alias in getattr(node, "names", []) if isinstance(alias, ast.alias)]
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{name}" for name in names]
        yield from (name.split(".")[1:] for name in names if name.startswith("uqlib."))


def test_no_package_imports_what_is_private_to_another():
    for file in ROOT.glob("uqlib/**/*.py"):
        home = file.relative_to(ROOT).parts[1].removesuffix(".py")
        for package, *inside in names_imported(file):
            assert package == home or not any(part.startswith("_") for part in inside), file


def test_each_package_uses_only_those_below_it():
    upward = set()
    for file in ROOT.glob("uqlib/**/*.py"):
        name = file.relative_to(ROOT)
        home = name.parts[1].removesuffix(".py")
        allowed = set() if home.startswith("_") else MAY_USE[home] | {home}
        used = {package for package, *_ in names_imported(file) if not package.startswith("_")}
        upward |= {(name.as_posix(), package) for package in used - allowed}
    assert upward == UPWARD
