from typing import Any


def plot_reliability() -> Any:
    raise NotImplementedError


plot_review = plot_reliability
