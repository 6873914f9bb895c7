"""TRANSITIONAL: import from `uqlib.factors` instead."""

from typing import Any

from .fit.details import PALETTE, as_image, as_labels  # noqa: F401
from .fit.details import as_class_names as class_names  # noqa: F401
from .fit.details import as_colors as colors  # noqa: F401
from .fit.details import as_label as label  # noqa: F401
from .fit.details import as_orthogonal as orthogonal  # noqa: F401
from .fit.details import as_pixel as pixel  # noqa: F401


def image(value: Any, shape: Any) -> Any:
    return None if value is None else as_image(value, shape).array


def labels(value: Any, shape: Any) -> Any:
    return None if value is None else as_labels(value, shape, 0).array
