"""The parts of `make reproduce`. A benchmark declares its own at the top of its module:

    PARTS = {"clicks": {"needs": ["lidc_ssn"], "minutes": 6, "arguments": "--data lidc"}}

`needs` names data sets and networks of `benchmarks.data`, and `minutes` is the time on two cores
without them. Only `minutes` is required. The declaration is a literal, read without an import.
"""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Part:
    module: str
    minutes: float
    needs: Sequence[str] = ()
    arguments: str = ""

    @property
    def command(self) -> str:
        return f"python -m {self.module} {self.arguments}".strip()


def _declared(file: Path) -> dict:
    for statement in ast.parse(file.read_text("utf-8")).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id="PARTS")], value=ast.Dict() as literal):
                if all(isinstance(value, ast.Dict) for value in literal.values):
                    return ast.literal_eval(literal)
    return {}


@cache
def parts() -> dict[str, Part]:
    found = {}
    for file in sorted(ROOT.glob("benchmarks/**/*.py")):
        module = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__main__")
        for name, declaration in _declared(file).items():
            if name in found:
                raise ValueError(f"{found[name].module} and {module} both declare {name!r}")
            found[name] = Part(module, **declaration)
    return found
