"""Say where today's uqlib breaks the names and calls that a release documented.

tests/files/api-VERSION.json maps each name that the README, the manual or a lesson showed to null,
or for a function to its parameters as [name, kind, default]: the positional ones, and the keywords
that were shown. `f().x` stands for the member x of what f returns.
"""

import ast
import inspect
import pkgutil
import textwrap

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


def instance_attributes(cls):
    """What uqlib's classes declare, or assign to `self`."""
    names = set()
    for base in (base for base in cls.__mro__ if base.__module__.startswith("uqlib")):
        names |= set(inspect.get_annotations(base))
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(base)))):
            stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if stored and getattr(node.value, "id", "") == "self":
                names.add(node.attr)
    return names


def describe(path):
    """The parameters of whatever `path` names; None if it is no function. Raises if it is gone."""
    owner_path, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(owner_path.removesuffix("()"))
    if owner_path.endswith("()"):
        function = inspect.unwrap(owner)
        owner = function.__annotations__["return"]
        owner = function.__globals__[owner] if isinstance(owner, str) else owner
    if inspect.isclass(owner) and not hasattr(owner, name) and name in instance_attributes(owner):
        return None
    value = getattr(owner, name)
    return parameters(value) if callable(value) else None


def broken_calls(old, new):
    """Why a call that suits the parameters `old` could fail, or mean something else, with `new`."""
    if old is None:
        return []
    if new is None:
        return ["cannot be called"]
    reasons, known = [], {name for name, _, _ in old}
    now = {name: (index, kind, default) for index, (name, kind, default) in enumerate(new)}
    takes_any_keyword = any(kind == "VAR_KEYWORD" for _, kind, _ in new)
    for index, (name, kind, default) in enumerate(old):
        if name not in now:
            reasons += [f"lost {name}"] * (kind != "KEYWORD_ONLY" or not takes_any_keyword)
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
