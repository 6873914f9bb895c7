from typing import Any


def solution() -> Any:
    raise NotImplementedError
