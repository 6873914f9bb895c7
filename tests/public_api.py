"""Describe uqlib's public names and signatures, and say where they break an older description.

`python -m tests.public_api > tests/files/api-VERSION.json` records a release.
"""

import ast
import dataclasses
import inspect
import json
import pkgutil
import sys
import textwrap

import uqlib as uq

PACKAGES = ("factors", "inference", "nets", "rft", "viz", "warp")
MODULES = ("batch", "datasets", "io")
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
REQUIRED = "required"


def parameters(function):
    """[name, kind, default] for each parameter."""

    def default(value):
        if value is inspect.Parameter.empty:
            return REQUIRED
        return getattr(value, "__name__", None) or repr(value)

    listed = inspect.signature(function).parameters.values()
    return [[one.name, one.kind.name, default(one.default)] for one in listed]


def members(cls):
    """What uqlib gives a class or assigns to its instances, as opposed to torch or ipywidgets."""
    names = (
        {field.name for field in dataclasses.fields(cls)}
        if dataclasses.is_dataclass(cls)
        else set()
    )
    for base in (base for base in cls.__mro__ if base.__module__.startswith("uqlib")):
        names |= {*vars(base), *inspect.get_annotations(base)}
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(base)))):
            stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if stored and getattr(node.value, "id", "") == "self":
                names.add(node.attr)
    return {name for name in names if not name.startswith("_")}


def describe(path):
    """The parameters of whatever `path` names; None if it is no function. Raises if it is gone."""
    owner, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(owner)
    if inspect.isclass(owner) and name in members(owner) and not hasattr(owner, name):
        return None  # set on instances
    value = getattr(owner, name)
    return parameters(value) if callable(value) else None


def snapshot():
    paths = {f"uqlib.{name}" for name in uq.__all__}
    for module in (getattr(uq, name) for name in PACKAGES + MODULES):
        own = [
            name
            for name, value in vars(module).items()
            if getattr(value, "__module__", "").startswith(module.__name__)
            or (name.isupper() and name != "TYPE_CHECKING")
        ]
        for name in getattr(module, "__all__", [*own, *["Raster"] * (module is uq.io)]):
            value = getattr(module, name)
            if name.startswith("_"):
                continue
            paths.add(f"{module.__name__}.{name}")
            if callable(value) and "._" not in value.__module__:
                paths.add(f"{value.__module__}.{name}")  # pickles name the defining module
            if inspect.isclass(value):
                paths |= {f"{module.__name__}.{name}.{member}" for member in members(value)}
    return {path: describe(path) for path in sorted(paths)}


def broken_calls(old, new):
    """Why a call that suits the parameters `old` could fail, or mean something else, with `new`."""
    if old is None:
        return []
    if new is None:
        return ["cannot be called"]
    reasons, known = [], {name for name, _, _ in old}
    now = {name: (index, kind, default) for index, (name, kind, default) in enumerate(new)}
    for index, (name, kind, default) in enumerate(old):
        if name not in now:
            reasons.append(f"lost {name}")
        elif kind in POSITIONAL and now[name][:2] != (index, kind):
            reasons.append(f"moved {name}")
        elif default not in (REQUIRED, now[name][2]):
            reasons.append(f"changed the default of {name}")
    added = [name for name, kind, default in new if default == REQUIRED and "VAR" not in kind]
    return reasons + [f"needs {name}" for name in added if name not in known]


def breaks(release):
    found = []
    for path, old in release.items():
        try:
            found += [f"{path} {reason}" for reason in broken_calls(old, describe(path))]
        except (AttributeError, ImportError):
            found.append(f"{path} is gone")
    return found


if __name__ == "__main__":
    lines = (f"{json.dumps(path)}: {json.dumps(entry)}" for path, entry in snapshot().items())
    sys.stdout.write("{\n" + ",\n".join(lines) + "\n}\n")
