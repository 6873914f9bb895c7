from typing import Any


def edit(model: Any, clicks: Any, z: Any = None) -> Any:
    raise NotImplementedError
