from typing import Any


def probabilities(model: Any) -> Any:
    raise NotImplementedError
