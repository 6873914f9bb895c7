from typing import Any


def from_features(cls: Any, features: Any, points: Any) -> Any:
    raise NotImplementedError
